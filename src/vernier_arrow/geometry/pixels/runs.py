"""Masks as runs of set pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, reduce_lists
from vernier_arrow.core.arrow import bytes_of, from_numpy, strings_at

RUNS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class Masks:
    """Pixels are numbered down each column in turn, as in COCO's run-length encoding."""

    runs: Array  # (r, 2) int32: start and stop of each run of set pixels, ascending in a mask
    offsets: Array  # (n + 1,) into runs
    area: Array  # (n,) float64

    @classmethod
    def from_runs(cls, runs: Array, offsets: Array) -> "Masks":
        runs = runs.astype(np.int32, copy=False)
        area = reduce_lists(np.add, runs[:, 1] - runs[:, 0], offsets, 0)
        return cls(runs, offsets, area.astype(np.float64))

    @classmethod
    def join(cls, parts: Sequence["Masks"]) -> "Masks":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([np.zeros((0, 2), np.int32), *(part.runs for part in parts)]),
            offsets_of(np.concatenate([np.zeros(0, int), *(part.n_runs for part in parts)])),
            np.concatenate([np.zeros(0), *(part.area for part in parts)]),
        )

    @property
    def n_runs(self) -> Array:
        return np.diff(self.offsets)

    def __getitem__(self, rows: Array) -> "Masks":
        return Masks(*take_lists(self.runs, self.offsets, rows), self.area[rows])

    def spans(self) -> Array:
        """Return where each mask's first run starts and its last run stops, as (n, 2)."""
        spans, filled = np.zeros((len(self.area), 2), np.int32), np.flatnonzero(self.n_runs)
        spans[filled, 0] = self.runs[self.offsets[filled], 0]
        spans[filled, 1] = self.runs[self.offsets[filled + 1] - 1, 1]
        return spans

    def boxes(self, height: Array) -> Array:
        """Return a box that holds each mask, as (n, 4)."""
        rows = np.repeat(height.astype(np.int32), self.n_runs)
        top = self.runs[:, 0] % rows
        bottom = top + (self.runs[:, 1] - self.runs[:, 0])
        top *= bottom <= rows  # a run that enters the next column spans the whole height
        start, stop = self.spans().T
        x0, y0 = start // height, reduce_lists(np.minimum, top, self.offsets, 0)
        x1 = -(-stop // height)
        y1 = np.minimum(reduce_lists(np.maximum, bottom, self.offsets, 0), height)
        return np.column_stack([x0, y0, x1 - x0, y1 - y0]).astype(np.float64)


def take_lists(pairs: Array, offsets: Array, rows: Array) -> tuple[Array, Array]:
    """Take some of the lists into which `offsets` cut an (r, 2) array, with new offsets."""
    # As strings of bytes, each list is copied at once and not element by element.
    size = 2 * pairs.itemsize
    lists = strings_at(pairs.ravel(), offsets * np.int64(size))
    taken, bounds = bytes_of(lists.take(from_numpy(rows)))
    taken = taken[bounds[0] : bounds[-1]].view(pairs.dtype)
    return taken.reshape(-1, 2), (bounds - bounds[0]) // size


class Coverage:
    """Up to 2**21 masks on one line, 2**32 apart, with the count of set pixels before each edge.

    Between edges that count is level or rises by one, so interpolating it is exact.
    """

    def __init__(self, masks: Masks) -> None:
        self._edges = _on_line(masks, np.arange(len(masks.area)))
        after = np.cumsum(np.subtract(masks.runs[:, 1], masks.runs[:, 0], dtype=np.int64))
        self._before = np.zeros(len(self._edges))
        self._before[1::2], self._before[2::2] = after, after[:-1]

    def within(self, which: Array, spans: Array) -> Array:
        """Count the pixels of mask `which[i]` from `spans[i, 0]` up to `spans[i, 1]`."""
        return self._between((spans + which[:, None] * 2.0**32).ravel())

    def shared(self, which: Array, others: Masks) -> Array:
        """Count the pixels that mask `which[i]` has in common with `others[i]`."""
        return reduce_lists(np.add, self._between(_on_line(others, which)), others.offsets, 0)

    def _between(self, edges: Array) -> Array:
        if not len(self._edges):
            return np.zeros(len(edges) // 2)
        # Unlike searchsorted, interp starts each search where the last one ended.
        before = np.interp(edges, self._edges, self._before)
        return before[1::2] - before[::2]


def _on_line(masks: Masks, place: Array) -> Array:
    edges = np.repeat(place[:, None] * [2.0**32, 2.0**32], masks.n_runs, axis=0).ravel()
    edges += masks.runs.ravel()
    return edges


def union(starts: Array, stops: Array) -> Array:
    """Merge runs that overlap or touch, into (r, 2). Both arguments are ascending."""
    opens = np.ones(len(starts), bool)
    opens[1:] = starts[1:] > stops[:-1]
    return np.column_stack([starts[opens], stops[np.roll(opens, -1)]])
