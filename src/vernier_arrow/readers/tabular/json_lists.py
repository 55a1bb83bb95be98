"""A long JSON list of like records as arrays, with no Python code run for each record."""

import re
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from vernier_arrow.core.arrays import Array

_PIECE_BYTES = 1 << 17
_BETWEEN_RECORDS = re.compile(rb"\}\s*,\s*(?=\{)")
_DOUBLE = b"\xcb"  # in MessagePack, eight bytes follow


def pieces(data: bytes) -> Iterator[bytes]:
    """The list as short lists, whose objects stay in cache and never fill memory.

    A cut inside a string or a nested value leaves its piece invalid, so it cannot be misread.
    """
    start, opening, view = 0, b"", memoryview(data)
    while cut := _BETWEEN_RECORDS.search(data, start + _PIECE_BYTES):
        yield b"".join((opening, view[start : cut.start()], b"}]"))
        start, opening = cut.end(), b"["
    yield opening + data[start:]


def float_table(records: Sequence[msgspec.Struct], width: int) -> Array:
    """(records, width): the floats of structs that hold nothing else, in the order of their fields.

    In MessagePack such structs are all of one length, so numpy can read them where they lie.
    """
    if not records:
        return np.zeros((0, width))
    first, packed = msgspec.msgpack.encode(records[0]), msgspec.msgpack.encode(records)
    start, table = len(packed) - len(first) * len(records), np.empty((len(records), width))
    assert start <= 5  # the list's header
    place = 0
    for column in table.T:
        place = first.index(_DOUBLE, place) + 9  # names and headers never hold that byte
        column[:] = np.ndarray(len(records), ">f8", packed, start + place - 8, len(first))
    return table


def whole_numbers(values: Array) -> Array:
    """Ids that were read as floats. OverflowError unless each is exactly the integer written."""
    if not ((np.abs(values) < 2**53) & (values == np.rint(values))).all():
        raise OverflowError("not whole numbers that a float holds exactly")
    return values.astype(np.int64)
