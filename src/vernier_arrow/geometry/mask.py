"""Masks, and their overlap, computed on runs of pixels. No dense image is ever built."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, blocks, run_starts, stable_order
from vernier_arrow.core.arrow import column, flat_values, from_numpy, lists_from_numpy
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import Geometry, Instances, Outlines, Shapes, box_corners
from vernier_arrow.geometry.box import ratio
from vernier_arrow.geometry.pixels.encoded import EncodedMasks
from vernier_arrow.geometry.pixels.reading import checked_sizes, read_encoded, read_masks
from vernier_arrow.geometry.pixels.runs import RUNS_PER_BLOCK, Coverage, Masks
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells
from vernier_arrow.kernel.threads import in_parallel

_SIDES = ("mask_width", "mask_height")


class Mask(Geometry):
    """The truth's masks are held as runs, and a run's as text, which is a quarter of the size."""

    column = "segmentation"
    sized_by = ("bbox",)

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        checked_sizes(objects.rows, objects.sizes)  # or else a run's masks could be of any size
        masks = read_masks(objects)
        return {"mask": masks}, masks.area

    def read_detections(
        self, found: Instances, truth: Truth
    ) -> tuple[EncodedMasks, Array, Outlines]:
        masks = read_encoded(found)
        return masks, masks.area, _Outlines(masks)

    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        return MaskOverlap(objects, truth.annotations.shapes["mask"])

    def stored(self, shapes: Shapes) -> dict[str, pa.Array]:
        return {"mask": lists_from_numpy(shapes["mask"].runs, 2 * shapes["mask"].offsets)}

    def restored(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Shapes:
        runs, offsets = flat_values(table["mask"])
        return {"mask": Masks.from_runs(runs.reshape(-1, 2), offsets // 2)}

    def stored_detections(self, shapes: EncodedMasks) -> dict[str, pa.Array]:
        sides = zip(_SIDES, map(from_numpy, shapes.sizes.T), strict=True)
        return {"mask_counts": shapes.text, **dict(sides)}

    def restored_detections(
        self, table: pa.Table, sizes: Array, sigmas: Array | None
    ) -> EncodedMasks:
        own_sizes = np.column_stack([column(table, side) for side in _SIDES])
        return EncodedMasks.from_text(table["mask_counts"].combine_chunks(), own_sizes)

    def corners(self, shapes: EncodedMasks, height: int) -> Array:
        return self.truth_corners({"mask": shapes.decoded()}, height)

    def truth_corners(self, shapes: Shapes, height: int) -> Array:
        return box_corners(shapes["mask"].boxes(np.full(len(shapes["mask"].area), height)))

    def content(self, shapes: Shapes) -> list[Array]:
        return [shapes["mask"].runs, shapes["mask"].offsets]


@dataclass(frozen=True)
class _Outlines:
    masks: EncodedMasks

    def __getitem__(self, rows: Array) -> Array:
        chosen = self.masks[rows]
        return chosen.decoded().boxes(chosen.sizes[:, 1])


class MaskOverlap:
    """A detection is decoded only if its area and its span leave it a chance against an object."""

    def __init__(self, objects: Objects, masks: Masks) -> None:
        self._objects, self._masks = objects, masks
        self._spans, self._n_runs = masks.spans(), masks.n_runs

    def candidates(
        self, shapes: EncodedMasks, rows: Array, cell: Array, floor: float
    ) -> Candidates:
        return whole_cells(self._objects, cell)

    def measure(self, shapes: EncodedMasks, rows: Array, objects: Array, floor: float) -> Array:
        own, other = shapes.spans.take(rows, axis=0), self._spans.take(objects, axis=0)
        in_both = np.minimum(own[:, 1], other[:, 1]) - np.maximum(own[:, 0], other[:, 0])
        at_most = np.minimum(in_both, self._masks.area.take(objects))
        hopeful = self._hopeful(shapes, rows, objects, at_most, floor)
        hopeful = hopeful.take(stable_order(objects.take(hopeful)))
        cost = shapes.n_characters(rows.take(hopeful)) // 4
        cost += run_starts(objects.take(hopeful)) * self._n_runs.take(objects.take(hopeful))
        iou = np.zeros(len(rows))

        def fill(block: slice) -> None:
            pairs = hopeful[block]
            iou[pairs] = self._block(shapes, rows.take(pairs), objects.take(pairs), floor)

        list(in_parallel(fill, blocks(cost, RUNS_PER_BLOCK), size=int(cost.sum())))
        return iou

    def _hopeful(
        self, shapes: EncodedMasks, rows: Array, objects: Array, at_most: Array, floor: float
    ) -> Array:
        """The pairs that could reach `floor` if they shared `at_most` pixels."""
        own, other = shapes.area.take(rows), self._masks.area.take(objects)
        at_most = np.clip(at_most, 0, own)
        best = ratio(at_most, own, other, self._objects.crowd.take(objects))
        return np.flatnonzero((at_most > 0) & (best >= floor))

    def _block(self, shapes: EncodedMasks, rows: Array, objects: Array, floor: float) -> Array:
        distinct, which = np.unique(objects, return_inverse=True)
        coverage, iou = Coverage(self._masks[distinct]), np.zeros(len(rows))
        at_most = coverage.within(which, shapes.spans.take(rows, axis=0))
        hopeful = self._hopeful(shapes, rows, objects, at_most, floor)
        found, objects = shapes[rows.take(hopeful)], objects.take(hopeful)
        masks = found.decoded()
        shared = coverage.shared(which.take(hopeful), masks)
        own = ratio(shared, masks.area, self._masks.area[objects], self._objects.crowd[objects])
        iou[hopeful] = self._final(own, masks, objects, floor)
        return iou

    def _final(self, iou: Array, found: Masks, objects: Array, floor: float) -> Array:
        """The overlap of pairs whose masks have this IoU. It must be no higher."""
        return iou
