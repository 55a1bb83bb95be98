"""Tensors and arrays of any library and on any device, without importing that library."""

from collections.abc import Sequence
from itertools import compress
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of
from vernier_arrow.core.arrow import from_numpy


def plain(value: Any) -> Any:
    """Turn a tensor of any dtype into lists."""
    if hasattr(value, "tolist"):
        return value.tolist()
    return np.asarray(value).tolist() if hasattr(value, "__array__") else value


def plain_list(value: Any) -> Any:
    return list(value) if isinstance(value, tuple) else plain(value)


def as_array(values: Any, is_large: bool = False) -> Array:
    """Read a tensor, which may be on a device, need gradients, or have a type that numpy lacks."""
    if hasattr(values, "is_floating_point"):
        if not getattr(values, "is_cpu", False) or values.requires_grad:
            values = values.detach().cpu()
        is_half = values.element_size() < 4 and values.is_floating_point()
        values = (values.float() if is_half else values).numpy()
    elif not (is_large or isinstance(values, np.ndarray)):
        values = plain(values)
    array = np.asarray(values)
    return array.astype(np.float32) if array.dtype == np.float16 else array


def float_array(values: list[Any]) -> Array | None:
    """Copy Python's floats, or equally long lists of them. None for anything else.

    In MessagePack they are all of one length, so numpy can read them where they lie.
    """
    first = values[0] if values else None
    numbers = first if isinstance(first, list | tuple) else [first]
    if set(map(type, numbers)) != {float}:
        return None
    try:
        packed, one = msgspec.msgpack.encode(values), msgspec.msgpack.encode(first)
    except (msgspec.EncodeError, OverflowError, RecursionError, TypeError, ValueError):
        return None
    header = len(packed) - len(one) * len(values)
    if header != (1 if len(values) < 16 else 3 if len(values) < 1 << 16 else 5):
        return None
    rows = np.frombuffer(packed, np.uint8, offset=header).reshape(len(values), -1)
    start = len(one) - 9 * len(numbers)  # after a list's length, each has a mark and eight bytes
    if any(
        (rows[:, mark] != one[mark]).any() for mark in (*range(start), *range(start, len(one), 9))
    ):
        return None
    shape = len(values), len(numbers)
    floats = np.ndarray(shape, ">f8", packed, header + start + 1, (len(one), 9)).astype(np.float64)
    return floats if numbers is first else floats.ravel()


def end_to_end(cells: Sequence[Any]) -> tuple[Array, list[int]] | None:
    """Copy arrays into one, and count the rows of each.

    None unless those with any rows are of one shape, and all numbers or all flags. Images' masks
    are too large to be joined.
    """
    if set(map(type, cells)) != {np.ndarray}:
        if not all(map(_has_small_rows, cells)):
            return None
        cells = list(map(as_array, cells))
    try:
        counts = list(map(len, cells))
        filled = list(compress(cells, counts)) or cells[:1]
        kinds = {dtype.kind for dtype in set(map(attrgetter("dtype"), filled))}
        if not (kinds <= {*"iuf"} or kinds == {"b"}) or not _has_small_rows(filled[0]):
            return None
        return as_array(np.concatenate(filled)), counts
    except (IndexError, TypeError, ValueError):  # no arrays, one without an axis, or unlike shapes
        return None


def _has_small_rows(cell: Any) -> bool:
    ndim = getattr(cell, "ndim", 0)
    return ndim in (1, 2) or (ndim == 3 and cell.shape[2] <= 3)


def arrow_lists(joined: Array, counts: Sequence[int]) -> pa.Array:
    """Cut an array's rows into Arrow lists of these lengths."""
    elements = from_numpy(joined.astype(joined.dtype.newbyteorder("="), copy=False).ravel())
    for size in () if joined.shape[1:] == (1,) else joined.shape[:0:-1]:
        elements = pa.FixedSizeListArray.from_arrays(elements, size)
    return pa.LargeListArray.from_arrays(from_numpy(offsets_of(np.array(counts))), elements)
