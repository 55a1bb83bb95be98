"""Masks as runs of set pixels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array, blocks, offsets_of, ranges, reduce_lists

RUNS_PER_BLOCK = 1 << 16


@dataclass(frozen=True)
class Masks:
    """Pixels are numbered down each column in turn, as in COCO's run-length encoding."""

    runs: Array  # (r, 2) int32: start and stop of each run of set pixels, ascending in a mask
    offsets: Array  # (n + 1,) into runs
    area: Array  # (n,) float64
    box: Array  # (n, 4): a box that holds the mask

    @classmethod
    def from_runs(cls, runs: Array, offsets: Array, height: Array) -> "Masks":
        runs = runs.astype(np.int32, copy=False)
        rows = np.repeat(height.astype(np.int32), np.diff(offsets))
        left, top = np.divmod(runs[:, 0], rows)
        length = runs[:, 1] - runs[:, 0]
        bottom = top + length
        top *= bottom <= rows  # a run that enters the next column spans the whole height
        right = reduce_lists(np.maximum, runs[:, 1], offsets, 0)
        x0, y0 = (reduce_lists(np.minimum, edge, offsets, 0) for edge in (left, top))
        x1 = -(-right // height)
        y1 = np.minimum(reduce_lists(np.maximum, bottom, offsets, 0), height)
        box = np.column_stack([x0, y0, x1 - x0, y1 - y0]).astype(np.float64)
        area = reduce_lists(np.add, length, offsets, 0).astype(np.float64)
        return cls(runs, offsets, area, box)

    @classmethod
    def join(cls, parts: Sequence["Masks"]) -> "Masks":
        if len(parts) == 1:
            return parts[0]
        return cls(
            np.concatenate([np.zeros((0, 2), np.int32), *(part.runs for part in parts)]),
            offsets_of(np.concatenate([np.zeros(0, int), *(np.diff(p.offsets) for p in parts)])),
            np.concatenate([np.zeros(0), *(part.area for part in parts)]),
            np.concatenate([np.zeros((0, 4)), *(part.box for part in parts)]),
        )

    def __getitem__(self, rows: Array) -> "Masks":
        first, lengths = self.offsets[rows], self.offsets[rows + 1] - self.offsets[rows]
        offsets = offsets_of(lengths)
        runs = np.empty((offsets[-1], 2), np.int32)
        for block in blocks(lengths, RUNS_PER_BLOCK):
            chosen = ranges(first[block], lengths[block])
            runs[offsets[block.start] : offsets[block.stop]] = self.runs.take(chosen, axis=0)
        return Masks(runs, offsets, self.area[rows], self.box[rows])
