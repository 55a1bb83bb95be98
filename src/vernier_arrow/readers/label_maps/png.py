"""A label map's PNG file as an array."""

import struct
import zlib
from collections.abc import Iterator
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError
from vernier_arrow.readers.formats.images import open_image, reading_image
from vernier_arrow.storage.files import File
from vernier_arrow.storage.inputs import reading_inputs
from vernier_arrow.storage.paths import AnyPath

if TYPE_CHECKING:
    from PIL.Image import Image

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_HEADER = struct.Struct(">24xBBxxB4x")  # the signature and the first chunk
_CHANNELS = {2: 3, 4: 2, 6: 4}  # by colour type; grey and a palette have one
_ADAM7 = (  # the first column and row of each pass of an interlaced file, and their steps
    (0, 0, 8, 8),
    (4, 0, 8, 8),
    (0, 4, 4, 8),
    (2, 0, 4, 4),
    (0, 2, 2, 4),
    (1, 0, 2, 2),
    (0, 1, 1, 2),
)


class _Layout(NamedTuple):
    mode: str
    size: tuple[int, int]
    unpacking: tuple[str, int]  # the arguments of Pillow's decoder
    n_bytes: int  # of all rows, each of which starts with one that names its filter


@reading_inputs()
def read_png(path: AnyPath, has_segments: bool) -> Array:
    """Read a palette's indices, grey values, or the ids R + 256 G + 256² B."""
    content = File(path).data
    if not content.startswith(_SIGNATURE):
        with open_image(path, content) as image:
            problem = f"{path} is a {image.format} file, whatever it is called."
        raise InputError(problem, "Save each label map as PNG, which loses nothing.", "bad-map")
    with reading_image(path):
        image = _decoded(content)
    pixels = _pixels_of(image)
    if image.mode not in ("RGB", "RGBA"):
        return pixels
    labels: Array = pixels & (0xFFFFFF if has_segments else 0xFF)
    if not has_segments and (labels * 0x010101 != pixels & 0xFFFFFF).any():
        fix = "Save each pixel's class number, as a grey or palette PNG."
        raise InputError(f"{path} holds colours, not labels.", fix, "colour-map")
    return labels


def _decoded(content: bytes) -> "Image":
    """Decode a file. Raises ValueError if it is damaged.

    Left to itself, Pillow skips the checksums, and fills in rows that are missing. libdeflate also
    inflates long runs ten times as fast as zlib, so Pillow gets the rows uncompressed.
    """
    import deflate
    from PIL import Image

    compressed, layout = b"".join(_pixel_chunks(content)), _layout(content[: _HEADER.size])
    try:
        rows = deflate.zlib_decompress(compressed, layout.n_bytes)
    except deflate.DeflateError:
        raise ValueError("its pixels are damaged") from None
    if len(rows) != layout.n_bytes:
        raise ValueError("it is truncated")
    stored = deflate.zlib_compress(rows, 0)
    return Image.frombytes(layout.mode, layout.size, stored, "zip", *layout.unpacking)


def _pixel_chunks(content: bytes) -> Iterator[bytes]:
    start = len(_SIGNATURE)
    while (kind := content[start + 4 : start + 8]) != b"IEND":
        stop = start + 8 + int.from_bytes(content[start : start + 4])
        if stop + 4 > len(content):
            raise ValueError("it is truncated")
        if zlib.crc32(content[start + 4 : stop]) != int.from_bytes(content[stop : stop + 4]):
            raise ValueError("a checksum is wrong")
        if kind == b"IDAT":
            yield content[start + 8 : stop]
        start = stop + 4


@lru_cache(1024)  # a data set has few sizes
def _layout(header: bytes) -> _Layout:
    from PIL import Image

    image: Any = Image.open(BytesIO(header + b"\0\0\0\0IDAT"))
    (width, height), (depth, colours, is_interlaced) = image.size, _HEADER.unpack(header)
    bits, n_bytes = depth * _CHANNELS.get(colours, 1), 0
    for left, top, x_step, y_step in _ADAM7 if is_interlaced else [(0, 0, 1, 1)]:
        if n_columns := len(range(left, width, x_step)):
            n_bytes += len(range(top, height, y_step)) * (1 + (n_columns * bits + 7) // 8)
    return _Layout(image.mode, image.size, (image.tile[0][3], is_interlaced), n_bytes)


def _pixels_of(image: "Image") -> Array:
    """Give each pixel as one number: for a colour, its four bytes."""
    if image.mode not in ("L", "P", "RGB", "RGBA"):
        return np.asarray(image.getchannel(0) if image.mode == "LA" else image)
    is_colour = image.mode.startswith("RGB")
    try:  # Pillow lends its memory, if that is one block
        lent = pa.array(image)
        content = (lent.values if is_colour else lent).buffers()[1]
    except (TypeError, ValueError):  # TypeError: pillow before 11.2 lends nothing
        content = image.tobytes("raw", "RGBX" if image.mode == "RGB" else image.mode)
    return np.frombuffer(content, "<u4" if is_colour else "u1").reshape(image.height, image.width)
