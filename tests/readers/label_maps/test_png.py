"""Pillow's own decoding is the oracle, on files of every kind that PNG allows."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from support.helpers import refused

from vernier_arrow.readers.label_maps.png import read_png

PASSES = ["0 0 8 8", "4 0 8 8", "0 4 4 8", "2 0 4 4", "0 2 2 4", "1 0 2 2", "0 1 1 2"]
GREY, RGB, PALETTE, GREY_ALPHA, RGBA = 0, 2, 3, 4, 6


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(width, height, depth, colours, is_interlaced=False, edit=lambda rows: rows):
    """Any bytes are valid rows, under any of the five filters."""
    random, rows = np.random.default_rng(0), b""
    bits = depth * {RGB: 3, GREY_ALPHA: 2, RGBA: 4}.get(colours, 1)
    for numbers in PASSES if is_interlaced else ["0 0 1 1"]:
        left, top, x_step, y_step = map(int, numbers.split())
        part = np.zeros((height, width))[top::y_step, left::x_step]
        for row in part if part.size else ():
            rows += bytes([random.integers(5)]) + random.bytes(-(-len(row) * bits // 8))
    header = struct.pack(">IIBBBBB", width, height, depth, colours, 0, 0, is_interlaced)
    data = zlib.compress(edit(rows))
    chunks = [
        (b"IHDR", header),
        *[(b"PLTE", bytes(3 << depth))] * (colours == PALETTE and depth < 9),
    ]
    chunks += [(b"tEXt", b"a\0b"), (b"IDAT", data[:7]), (b"IDAT", data[7:]), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(chunk(*one) for one in chunks)


@pytest.mark.parametrize("size", [(1, 1), (3, 2), (37, 21)])
@pytest.mark.parametrize("is_interlaced", [False, True])
@pytest.mark.parametrize(
    ("colours", "depth"),
    [(GREY, 1), (GREY, 8), (GREY, 16), (GREY_ALPHA, 8), (RGB, 8), (RGBA, 8)]
    + [(PALETTE, depth) for depth in (1, 2, 4, 8)],
)
def test_every_kind_of_file(size, is_interlaced, colours, depth, tmp_path):
    (path := tmp_path / "a.png").write_bytes(content := png(*size, depth, colours, is_interlaced))
    expected = np.atleast_3d(Image.open(io.BytesIO(content))).astype(np.int64)
    weights = [1, 256, 65536] if colours in (RGB, RGBA) else [1]
    pixels = read_png(path, has_segments=True)
    assert (pixels == expected[..., : len(weights)] @ weights).all()


@pytest.mark.parametrize(
    "edit", [lambda rows: rows[:-9], lambda rows: rows[:-1], lambda rows: b"\5" + rows[1:]]
)
def test_rows_that_are_missing_or_invalid_under_right_checksums(edit, tmp_path):
    (path := tmp_path / "a.png").write_bytes(png(8, 8, 8, GREY, edit=edit))
    with refused("bad-image", "a.png"):
        read_png(path, has_segments=False)


def test_no_cut_or_flipped_file_is_read(tmp_path):
    content, path = png(8, 8, 8, GREY), tmp_path / "a.png"
    for place in range(1, len(content) - 12):  # the last chunk holds nothing
        flipped = content[:place] + bytes([content[place] ^ 4]) + content[place + 1 :]
        for damaged in (content[:place], flipped):
            path.write_bytes(damaged)
            with refused("bad-image", "a.png"):
                read_png(path, has_segments=False)
