"""Image files: opening them, their sizes, and what their EXIF orientation does to those."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedReader, BytesIO
from typing import TYPE_CHECKING

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.vocabulary import IMAGE_EXTENSIONS
from vernier_arrow.storage.inputs import note_input
from vernier_arrow.storage.paths import AnyPath, open_seekable

if TYPE_CHECKING:
    from PIL.Image import Image

_HEADER_BYTES = 1 << 16
_ORIENTATION = 0x0112  # EXIF's tag. 1 is upright, 2 to 4 keep the sides, and 5 to 8 swap them.


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS) and not name.startswith("._")


@contextmanager
def open_image(path: AnyPath, content: bytes | None = None) -> Iterator["Image"]:
    """Open an image, or its `content`. A fault is an `InputError`, also if decoding shows it."""
    from PIL import Image

    with reading_image(path):
        raw = open_seekable(path) if content is None else BytesIO(content)
        # Pillow reads a header a few bytes at a time, and in a store each read is a request.
        with BufferedReader(raw, _HEADER_BYTES) as source, Image.open(source) as image:
            yield image


@contextmanager
def reading_image(path: AnyPath) -> Iterator[None]:
    """Turn what Pillow raises for a damaged file into an `InputError`."""
    from PIL import Image, UnidentifiedImageError

    try:
        yield
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        reason = "it is not an image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(
            f"{path} cannot be read: {reason}.", "Save it anew.", "bad-image"
        ) from None


def turned_size(image: "Image") -> tuple[int, int] | None:
    """Give the width and height after the EXIF orientation, or None if that changes no pixel."""
    orientation = image.getexif().get(_ORIENTATION)
    if orientation not in range(2, 9):
        return None
    return (image.height, image.width) if orientation in range(5, 9) else image.size


def turned(image: "Image") -> "Image":
    """Apply the EXIF orientation."""
    from PIL import ImageOps

    return ImageOps.exif_transpose(image)


def image_size(path: AnyPath) -> tuple[int, int]:
    """Read the size from the header, as a photo is shown: labels are drawn after it is turned."""
    note_input(path)
    # Pillow warns of large images and odd metadata, but no pixel is decoded.
    with warnings.catch_warnings(action="ignore"), open_image(path) as image:
        is_photo = image.format in ("JPEG", "MPO")  # a PNG would be decoded for its EXIF
        return (turned_size(image) if is_photo else None) or image.size
