"""Arrow arrays as numpy and back, without copies where that is possible."""

from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def is_text(kind: pa.DataType) -> bool:
    return bool(pa.types.is_string(kind) or pa.types.is_large_string(kind))


def is_numeric(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind))


def is_null(array: pa.Array) -> Array:
    return to_numpy(array.is_null()) if array.null_count else np.zeros(len(array), bool)


def to_numpy(array: pa.Array) -> Array:
    """Convert text to Python strings, and numbers to a read-only view, or with NaN for null."""
    if pa.types.is_dictionary(array.type):
        return to_numpy(array.dictionary).take(to_numpy(array.indices))
    if is_text(array.type):
        return np.array(array.to_pylist(), object)
    if array.null_count or not len(array):
        values: Array = array.to_numpy(zero_copy_only=False)
        return values
    if pa.types.is_boolean(array.type):  # pyarrow's own conversion would import pandas
        bits = np.frombuffer(array.buffers()[1], np.uint8)
        flags = np.unpackbits(bits, count=array.offset + len(array), bitorder="little")
        return flags[array.offset :].view(bool)
    dtype = numpy_dtype(array.type)
    return np.frombuffer(array.buffers()[1], dtype, len(array), array.offset * dtype.itemsize)


def flatten(array: pa.Array) -> tuple[pa.Array, Array]:
    """Return a list array's elements and offsets. A null is an empty list."""
    if pa.types.is_null(array.type):
        return array.slice(0, 0), np.zeros(len(array) + 1, np.int64)
    if array.null_count:
        return array.flatten(), offsets_of(to_numpy(array.value_lengths().fill_null(0)))
    if pa.types.is_fixed_size_list(array.type):
        offsets = np.arange(len(array) + 1) * array.type.list_size
        start = array.offset * array.type.list_size
    else:
        offsets = to_numpy(array.offsets) if len(array) else np.zeros(1, np.int64)
        start = int(offsets[0])
        offsets = offsets - start if start else offsets
    return array.values.slice(start, int(offsets[-1])), offsets


def numpy_dtype(kind: pa.DataType) -> np.dtype[Any]:
    """Map a number's or flag's type to numpy's. Older pyarrow's own way needs pandas."""
    return np.dtype(f"float{kind.bit_width}" if pa.types.is_floating(kind) else str(kind))


def from_numpy(values: Array, valid: Array | None = None) -> pa.Array:
    """Wrap a numeric or boolean array without a copy; null where `valid` is false."""
    data = np.packbits(values, bitorder="little") if values.dtype == bool else values
    validity = None if valid is None or valid.all() else np.packbits(valid, bitorder="little")
    buffers = [
        None if b is None else pa.py_buffer(np.ascontiguousarray(b)) for b in (validity, data)
    ]
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), buffers)


def filtered(values: Array, is_kept: Array) -> Array:
    """Compute a read-only `values[is_kept]`, in half of numpy's time where most are kept."""
    return to_numpy(from_numpy(values).filter(from_numpy(is_kept)))


def lists_from_numpy(values: Array, offsets: Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(
        from_numpy(offsets.astype(np.int64)), from_numpy(values.ravel())
    )


def id_array(ids: Array) -> pa.Array:
    return pa.array(ids.tolist(), pa.string()) if ids.dtype == object else from_numpy(ids)


def column(table: pa.Table, name: str) -> Array:
    return to_numpy(table[name].combine_chunks())


def fixed_lists(matrix: Array) -> pa.Array:
    return pa.FixedSizeListArray.from_arrays(from_numpy(matrix.ravel()), matrix.shape[1])


def flat_values(lists: pa.Array | pa.ChunkedArray) -> tuple[Array, Array]:
    """Return the numbers of a list array, end to end, and their offsets."""
    values, offsets = flatten(lists if isinstance(lists, pa.Array) else lists.combine_chunks())
    return to_numpy(values), offsets


def rows_as_lists(values: Array) -> pa.Array:
    return lists_from_numpy(values, np.arange(len(values) + 1) * int(np.prod(values.shape[1:])))


def bytes_of(strings: pa.LargeBinaryArray) -> tuple[Array, Array]:
    """Return the strings' uint8 buffer, and their offsets in it."""
    if not len(strings):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, data = strings.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(strings) + 1, strings.offset * 8)
    return np.frombuffer(data or b"", np.uint8), bounds


def strings_at(characters: Array, offsets: Array, valid: Array | None = None) -> pa.Array:
    """Cut bytes into strings without a copy; null where `valid` is false."""
    validity = None if valid is None else pa.py_buffer(np.packbits(valid, bitorder="little"))
    buffers = [
        validity,
        pa.py_buffer(offsets.astype(np.int64, copy=False)),
        pa.py_buffer(characters),
    ]
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, buffers)
