"""A label map's PNG file as runs of labels."""

import struct
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError
from vernier_arrow.geometry.label_maps import LabelMap
from vernier_arrow.readers.formats.images import open_image
from vernier_arrow.storage.files import File
from vernier_arrow.storage.inputs import reading_inputs
from vernier_arrow.storage.paths import AnyPath

if TYPE_CHECKING:
    from PIL.Image import Image

_SIGNATURE_BYTES = 8
_HEADER = struct.Struct(">16xIIBBxxB")
_CHANNELS = {2: 3, 4: 2, 6: 4}  # by colour type; grey and a palette have one
# The first column and row of each pass of an interlaced file, and their steps.
_ADAM7 = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2)]
_ADAM7 += [(0, 1, 1, 2)]


@reading_inputs()
def decode_png(path: AnyPath, has_segments: bool) -> LabelMap:
    """Read a palette's indices, grey values, or the ids R + 256 G + 256² B."""
    content = File(path).data
    with open_image(path, content) as image:
        if image.format != "PNG":
            problem = f"{path} is a {image.format} file, whatever it is called."
            raise InputError(problem, "Save each label map as PNG, which loses nothing.", "bad-map")
        mode, pixels = image.mode, _pixels_of(_decoded(image, content))
    runs = LabelMap.encode(pixels)
    if mode not in ("RGB", "RGBA"):
        return runs
    labels = runs.labels & (0xFFFFFF if has_segments else 0xFF)
    if not has_segments and (labels * 0x010101 != runs.labels & 0xFFFFFF).any():
        fix = "Save each pixel's class number, as a grey or palette PNG."
        raise InputError(f"{path} holds colours, not labels.", fix, "colour-map")
    return runs._replace(labels=labels)


def _decoded(header: Any, content: bytes) -> "Image":
    """Decode a file that Pillow has opened. Raises ValueError if it is damaged.

    Left to itself, Pillow skips the checksums, and fills in rows that are missing. libdeflate also
    inflates long runs ten times as fast as zlib, so Pillow gets the rows uncompressed.
    """
    import deflate
    from PIL import Image

    compressed, size = b"".join(_pixel_chunks(content)), _filtered_size(content)
    try:
        rows = deflate.zlib_decompress(compressed, size)
    except deflate.DeflateError:
        raise ValueError("its pixels are damaged") from None
    if len(rows) != size:
        raise ValueError("it is truncated")
    layout = header.tile[0][3], header.info.get("interlace", 0)
    return Image.frombytes(header.mode, header.size, deflate.zlib_compress(rows, 0), "zip", *layout)


def _pixel_chunks(content: bytes) -> Iterator[bytes]:
    start = _SIGNATURE_BYTES
    while (kind := content[start + 4 : start + 8]) != b"IEND":
        stop = start + 8 + int.from_bytes(content[start : start + 4])
        if stop + 4 > len(content):
            raise ValueError("it is truncated")
        if zlib.crc32(content[start + 4 : stop]) != int.from_bytes(content[stop : stop + 4]):
            raise ValueError("a checksum is wrong")
        if kind == b"IDAT":
            yield content[start + 8 : stop]
        start = stop + 4


def _filtered_size(content: bytes) -> int:
    """Count the bytes of all rows, each of which starts with one that names its filter."""
    width, height, depth, colours, is_interlaced = _HEADER.unpack_from(content)
    bits, size = depth * _CHANNELS.get(colours, 1), 0
    for left, top, x_step, y_step in _ADAM7 if is_interlaced else [(0, 0, 1, 1)]:
        if n_columns := len(range(left, width, x_step)):
            size += len(range(top, height, y_step)) * (1 + (n_columns * bits + 7) // 8)
    return size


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
