"""The image files of a data set whose labels do not state their sizes."""

import warnings

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.vocabulary import IMAGE_EXTENSIONS
from vernier_arrow.storage.inputs import note_input
from vernier_arrow.storage.paths import AnyPath, open_seekable

_ORIENTATION, _TURNED = 0x0112, (5, 6, 7, 8)  # in EXIF


def is_image(name: str) -> bool:
    return name.lower().endswith(IMAGE_EXTENSIONS) and not name.startswith("._")


def image_size(path: AnyPath) -> tuple[int, int]:
    """From the header, as the image is shown: labels are drawn on a photo that has been turned."""
    from PIL import Image, UnidentifiedImageError

    note_input(path)
    try:
        # Pillow warns of large images and odd metadata, but no pixel is decoded.
        with warnings.catch_warnings(action="ignore"), open_seekable(path) as source:
            image = Image.open(source)
            is_photo = image.format in ("JPEG", "MPO")
            is_turned = is_photo and image.getexif().get(_ORIENTATION) in _TURNED
            return (image.height, image.width) if is_turned else image.size
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        reason = "it is no known image" if isinstance(error, UnidentifiedImageError) else error
        raise InputError(f"cannot read the size of {path}: {reason}.", "Save it anew.") from None
