"""Label maps, which give each pixel a class or a segment, and the pixels that two of them share.

A map is held as runs of equal labels, row by row. It has some fifty times fewer runs than pixels.
"""

import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import Any, NamedTuple

import numpy as np
import xxhash

from vernier_arrow.core.arrays import Array, run_starts, sparse_nonzero

LARGEST_LABEL = 2**30 - 1  # either side of zero, so that a pair of labels fits 63 bits
_MOST_BINS = 1 << 17
_IN_MEMORY_BYTES = 8 << 20


class LabelMap(NamedTuple):
    shape: tuple[int, int]  # height and width
    lengths: Array  # of each run
    labels: Array

    @classmethod
    def encode(cls, pixels: Array) -> "LabelMap":
        flat = pixels.ravel()
        starts = sparse_nonzero(run_starts(flat))
        return cls(pixels.shape, _lengths(starts, flat.size), flat.take(starts))

    def pixels(self) -> Array:
        return self.labels.repeat(self.lengths).reshape(self.shape)

    def to_bytes(self) -> bytes:
        """Write little-endian int32: the height, the width, each run's length, each run's label."""
        return np.concatenate(self, dtype="<i4", casting="unsafe").tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> "LabelMap":
        numbers = np.frombuffer(content, "<i4")
        middle = len(numbers) // 2 + 1
        return cls((int(numbers[0]), int(numbers[1])), numbers[2:middle], numbers[middle:])

    def areas(self) -> tuple[Array, Array]:
        """List the labels that occur, in ascending order, and the pixels of each."""
        low = min(int(self.labels.min()), 0)
        keys = self.labels.astype(np.int64) - low
        labels, pixels = _totals(keys, self.lengths, int(keys.max()) + 1)
        return labels + low, pixels


class Overlap(NamedTuple):
    """The pixels of each pair of labels that occurs in one image, by `gt` and then by `dt`."""

    gt: Array
    dt: Array
    pixels: Array


def overlap_of_runs(gt: LabelMap, dt: Array) -> Overlap:
    """Count a map and an array of its shape, by the runs in which neither changes."""
    dt, gt_starts = dt.ravel(), gt.lengths[:-1].cumsum(dtype=np.intp)
    changes, gt_changes = run_starts(dt), np.zeros(dt.size, bool)
    changes[gt_starts] = gt_changes[gt_starts] = True
    starts = sparse_nonzero(changes)
    gt_run = gt_changes.take(starts).cumsum(dtype=np.intp)
    return _overlap(gt.labels.take(gt_run), dt.take(starts), _lengths(starts, dt.size))


def overlap_of_pixels(gt: Array, dt: Array) -> Overlap:
    """Count two arrays of one shape, by the runs in which neither changes."""
    gt, dt = gt.ravel(), dt.ravel()
    changes = run_starts(gt)
    changes |= run_starts(dt)
    starts = sparse_nonzero(changes)
    return _overlap(gt.take(starts), dt.take(starts), _lengths(starts, gt.size))


def _lengths(starts: Array, n_pixels: int) -> Array:
    lengths = np.empty(len(starts), np.int64)
    np.subtract(starts[1:], starts[:-1], out=lengths[:-1])
    lengths[-1] = n_pixels - starts[-1]
    return lengths


def _overlap(gt: Array, dt: Array, lengths: Array) -> Overlap:
    gt_low, dt_low = (0 if side.dtype.kind in "ub" else int(side.min()) for side in (gt, dt))
    width = int(dt.max()) - dt_low + 1
    keys = gt.astype(np.int64)
    keys *= width
    keys += dt.astype(np.int64, copy=False)
    if first := gt_low * width + dt_low:
        keys -= first
    keys, pixels = _totals(keys, lengths, (int(gt.max()) - gt_low + 1) * width)
    gt, dt = np.divmod(keys, width)
    return Overlap(gt + gt_low, dt + dt_low, pixels)


def _totals(keys: Array, lengths: Array, n_keys: int) -> tuple[Array, Array]:
    """Add up the lengths of each key, from 0 up to `n_keys`, and leave out the totals of 0."""
    distinct = None
    if n_keys > _MOST_BINS:
        distinct, keys = ranked(keys)
    totals = np.bincount(keys, lengths)
    used = (totals != 0).nonzero()[0]
    return used if distinct is None else distinct.take(used), totals.take(used).astype(np.int64)


def ranked(keys: Array) -> tuple[Array, Array]:
    """Compute `np.unique(keys, return_inverse=True)`, without its slow argsort."""
    in_order = np.sort(keys)
    distinct = in_order[run_starts(in_order)]
    return distinct, np.searchsorted(distinct, keys)


class MapStore:
    """A truth's maps, decoded once. Past a few megabytes they wait in a temporary file.

    Args:
        read: Gives each map's `to_bytes`. It is called when the first map is needed.
    """

    def __init__(self, read: Callable[[], Iterable[bytes]]) -> None:
        self._read: Callable[[], Iterable[bytes]] | None = read
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES)  # noqa: SIM115
        self._offsets, self._digest, self._lock = [0], "", Lock()
        weakref.finalize(self, self._file.close)

    def load(self) -> None:
        with self._lock:
            if self._read is None:
                return
            self._file.seek(0)
            offsets, digest = [0], xxhash.xxh3_128()
            for content in self._read():
                offsets.append(offsets[-1] + self._file.write(content))
                digest.update(content)
            self._offsets, self._digest, self._read = offsets, digest.hexdigest(), None

    @property
    def digest(self) -> str:
        self.load()
        return self._digest

    def _content(self, position: int) -> bytes:
        self.load()
        start, end = self._offsets[position : position + 2]
        with self._lock:
            self._file.seek(start)
            return self._file.read(end - start)

    def __getitem__(self, position: int) -> LabelMap:
        return LabelMap.from_bytes(self._content(position))

    def contents(self) -> Iterator[bytes]:
        self.load()
        return map(self._content, range(len(self._offsets) - 1))

    def __reduce__(self) -> tuple[Any, ...]:
        return MapStore, (partial(list, [*self.contents()]),)
