"""Ragged arrays: many short lists laid end to end, with offsets where each begins."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import numpy.typing as npt

Array = npt.NDArray[Any]


def offsets_of(lengths: Array) -> Array:
    """Return running totals along the last axis, after a leading zero."""
    offsets = np.empty((*lengths.shape[:-1], lengths.shape[-1] + 1), np.int64)
    offsets[..., 0] = 0
    np.cumsum(lengths, axis=-1, out=offsets[..., 1:])
    return offsets


def _count_bits_by_halves(words: Array) -> Array:
    """Count the set bits of each 64-bit word, by summing ever wider fields."""
    pairs = words - (words >> 1 & 0x5555555555555555)
    nibbles = (pairs & 0x3333333333333333) + (pairs >> 2 & 0x3333333333333333)
    octets = (nibbles + (nibbles >> 4)) & 0x0F0F0F0F0F0F0F0F
    counts: Array = octets * 0x0101010101010101 >> 56
    return counts.astype(np.uint8)


count_bits = getattr(np, "bitwise_count", _count_bits_by_halves)  # numpy 1 lacks it


def count_before(flags: Array, positions: Array) -> Array:
    """Compute `offsets_of(flags)[positions]`, counting 64 flags at a time."""
    words = np.zeros(len(flags) // 64 + 1, "<u8")
    words.view(np.uint8)[: (len(flags) + 7) // 8] = np.packbits(flags, bitorder="little")
    word, below = (
        positions >> 6,
        (np.uint64(1) << (positions & 63).astype(np.uint64)) - np.uint64(1),
    )
    counts = offsets_of(count_bits(words)).take(word)
    counts += count_bits(words.take(word) & below)
    return counts


def sparse_nonzero(flags: Array) -> Array:
    """Compute `np.flatnonzero` of contiguous flags of which a few percent are set.

    numpy is twice as fast if the flags are dense, so the words that have none are dropped first.
    """
    whole = len(flags) & ~7
    words = flags[:whole].view(np.uint64)
    (word,) = (words != 0).nonzero()
    (place,) = words.take(word).view(bool).nonzero()
    word <<= 3
    found: Array = word.take(place >> 3)
    place &= 7
    found |= place
    return found if whole == len(flags) else np.append(found, flags[whole:].nonzero()[0] + whole)


def owners(lengths: Array) -> Array:
    """Give each element the number of its list."""
    return np.repeat(np.arange(len(lengths)), lengths)


def ranges(first: Array, lengths: Array) -> Array:
    """Concatenate `arange(first[i], first[i] + lengths[i])` for every i."""
    offsets = offsets_of(lengths)
    indices = np.repeat(first - offsets[:-1], lengths)
    indices += np.arange(offsets[-1])
    return indices


def sums(values: Array, offsets: Array) -> Array:
    """Sum each list of integers; an empty one gives zero."""
    return np.diff(offsets_of(values)[offsets])


def reduce_lists(operation: np.ufunc, values: Array, offsets: Array, empty: float) -> Array:
    """Reduce each list along the last axis by `operation`; one without elements gives `empty`."""
    filled = np.flatnonzero(np.diff(offsets))
    reduced = np.full((*values.shape[:-1], len(offsets) - 1), empty, values.dtype)
    if len(filled):
        reduced[..., filled] = operation.reduceat(values, offsets[filled], axis=-1)
    return reduced


def share(part: Array, whole: Array) -> Array:
    """Divide, giving NaN where the whole is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(whole != 0, part / whole, np.nan)


def run_starts(keys: Array) -> Array:
    """Flag each key that differs from the one before it."""
    starts = np.empty(len(keys), bool)
    starts[:1] = True
    np.not_equal(keys[1:], keys[:-1], out=starts[1:])
    return starts


def place_after(starts: Array) -> Array:
    """Count 0, 1, 2, ... from each element that is true."""
    index = np.arange(len(starts), dtype=np.int32)
    index -= np.maximum.accumulate(index * starts)
    return index


def stable_order(keys: Array) -> Array:
    """Argsort non-negative integers, keeping ties in order.

    Sorting keys with the row number packed below them uses vector instructions; argsort does not.
    """
    row_bits = len(keys).bit_length()
    total_bits = int(keys.max(initial=0)).bit_length() + row_bits
    if total_bits > 63:
        return np.argsort(keys, kind="stable")
    packed: Array = keys.astype(np.uint32 if total_bits <= 32 else np.int64)
    packed <<= row_bits
    packed |= np.arange(len(keys), dtype=packed.dtype)
    packed.sort()
    packed &= (1 << row_bits) - 1
    return packed.astype(np.int64, copy=False)


def blocks(lengths: Array, size: int) -> Iterator[slice]:
    """Group consecutive lists to about `size` elements, so that temporaries stay in cache."""
    offsets = offsets_of(lengths)
    cuts = np.searchsorted(offsets, np.arange(size, offsets[-1], size))
    bounds = sorted({0, *cuts.tolist(), len(lengths)})
    return (slice(start, stop) for start, stop in pairwise(bounds))
