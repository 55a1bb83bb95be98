"""Masks."""

import numpy as np

from vernier_arrow.core.arrays import Array, blocks, offsets_of, owners, sums
from vernier_arrow.geometry.box import box_intersection, ratio
from vernier_arrow.geometry.pixels.runs import RUNS_PER_BLOCK, Masks
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, whole_cells


class MaskOverlap:
    def __init__(self, objects: Objects, masks: Masks) -> None:
        self._objects, self._masks = objects, masks
        # All objects' runs on one line, each object 2**32 after the last, behind an empty run.
        shift = owners(np.diff(masks.offsets)) << 32
        self._starts = np.append(-1, masks.runs[:, 0] + shift)
        self._lengths = np.append(0, masks.runs[:, 1] - masks.runs[:, 0])
        self._before = offsets_of(self._lengths)

    def candidates(self, shapes: Masks, rows: Array, cell: Array, floor: float) -> Candidates:
        return whole_cells(self._objects, cell)

    def measure(self, shapes: Masks, rows: Array, objects: Array, floor: float) -> Array:
        own, other, crowd = (
            shapes.area[rows],
            self._masks.area[objects],
            self._objects.crowd[objects],
        )
        at_most = box_intersection(shapes.box[rows], self._masks.box[objects])
        at_most = np.minimum(at_most, np.minimum(own, other))
        hopeful = np.flatnonzero((at_most > 0) & (ratio(at_most, own, other, crowd) >= floor))
        shared = np.zeros(len(rows))
        for block in blocks(np.diff(shapes.offsets)[rows[hopeful]], RUNS_PER_BLOCK):
            pairs = hopeful[block]
            shared[pairs] = self._shared_pixels(shapes[rows[pairs]], objects[pairs])
        return ratio(shared, own, other, crowd)

    def _shared_pixels(self, masks: Masks, objects: Array) -> Array:
        """Each run shares the object's pixels before its stop, less those before its start."""
        edges = masks.runs + np.repeat(objects << 32, np.diff(masks.offsets))[:, None]
        run = np.searchsorted(self._starts, edges, side="right") - 1
        before = np.minimum(edges - self._starts.take(run), self._lengths.take(run))
        before += self._before.take(run)
        return sums(before[:, 1] - before[:, 0], masks.offsets)
