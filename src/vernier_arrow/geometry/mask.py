"""Masks, and their overlap, computed on runs of pixels. No dense image is ever built."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, blocks, owners, run_starts, stable_order
from vernier_arrow.core.arrow import (
    column,
    flatten,
    from_numpy,
    to_numpy,
)
from vernier_arrow.core.canonical import MASK_FORMS
from vernier_arrow.core.schemas import metadata_of
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import (
    Field,
    Geometry,
    Instances,
    Outlines,
    Scaling,
    Shapes,
    box_corners,
)
from vernier_arrow.geometry.box import BOX, ratio
from vernier_arrow.geometry.pixels.encoded import EncodedMasks
from vernier_arrow.geometry.pixels.reading import checked_sizes, read_encoded, read_masks
from vernier_arrow.geometry.pixels.runs import RUNS_PER_BLOCK, Coverage, Masks
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells

_SIDES = ("mask_width", "mask_height")
_CHARACTERS_PER_BLOCK = 1 << 19


def _scaled(masks: pa.Array, scaling: Scaling) -> pa.Array:
    """Scale the polygons. Run lengths state their own size."""
    if not len(masks):
        return masks
    outlines, *encoded = (masks.field(form) for form in range(len(MASK_FORMS)))
    polygons, offsets = flatten(outlines)
    row = np.flatnonzero(to_numpy(masks.type_codes) == 0)[owners(np.diff(offsets))]
    forms = [pa.LargeListArray.from_arrays(offsets, scaling.points(polygons, 2, row)), *encoded]
    return pa.UnionArray.from_dense(masks.type_codes, masks.offsets, forms, [*MASK_FORMS])


MASK = Field(
    column="segmentation",
    spellings=("segmentation",),
    tensor_key="masks",
    scaled=_scaled,
)


class Mask(Geometry):
    """The truth's masks are held as runs, and a run's as text, which is a quarter of the size."""

    field = MASK
    sized_by = (BOX,)

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        checked_sizes(objects.rows, objects.sizes)  # or else a run's masks could be of any size
        masks = read_masks(objects)
        return {"mask": masks}, masks.area

    def read_detections(
        self, detections: Instances, truth: Truth
    ) -> tuple[EncodedMasks, Array, Outlines]:
        masks, area = read_encoded(detections)
        return masks, area, _Outlines(masks)

    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        return MaskOverlap(objects, truth.annotations.shapes["mask"])

    def store(self, shapes: EncodedMasks) -> dict[str, pa.Array]:
        shapes.check()  # a diagnosis may need any of them, when the source is gone
        sides = zip(_SIDES, map(from_numpy, shapes.sizes.T), strict=True)
        return {"mask_counts": shapes.text, **dict(sides)}

    def restore(self, table: pa.Table, sigmas: Array | None) -> EncodedMasks:
        sizes = np.column_stack([column(table, side) for side in _SIDES])
        text, row = table["mask_counts"].combine_chunks(), column(table, "detection")
        return EncodedMasks(text, sizes, metadata_of(table)["run"], row, np.zeros(len(row), bool))

    def corners(self, shapes: EncodedMasks, height: int) -> Array:
        return self.truth_corners({"mask": shapes.decoded()}, height)

    def truth_corners(self, shapes: Shapes, height: int) -> Array:
        return box_corners(shapes["mask"].boxes(np.full(len(shapes["mask"].area), height)))


@dataclass(frozen=True)
class _Outlines:
    masks: EncodedMasks

    def __getitem__(self, rows: Array) -> Array:
        chosen = self.masks[rows]
        return chosen.decoded().boxes(chosen.sizes[:, 1])


class MaskOverlap:
    """Runs are compared only where the masks' areas and spans leave a pair a chance."""

    def __init__(self, objects: Objects, masks: Masks) -> None:
        self._objects, self._masks, self._spans = objects, masks, masks.spans()

    def candidates(
        self, shapes: EncodedMasks, rows: Array, cell: Array, floor: float
    ) -> Candidates:
        return whole_cells(self._objects, cell)

    def measure(self, shapes: EncodedMasks, rows: Array, objects: Array, floor: float) -> Array:
        # A block takes whole images, so that it needs each detection and each object just once.
        order = stable_order(self._objects.image.take(objects))
        cost = run_starts(rows.take(order)) * shapes.n_characters(rows.take(order)) + 1
        iou = np.zeros(len(rows))

        def fill(block: slice) -> None:
            pairs = order[block]
            iou[pairs] = self._block(shapes, rows.take(pairs), objects.take(pairs), floor)

        work = list(blocks(cost, _CHARACTERS_PER_BLOCK))
        list(in_parallel(fill, work, size=_CHARACTERS_PER_BLOCK * (len(work) - 1)))
        return iou

    def _block(self, shapes: EncodedMasks, rows: Array, objects: Array, floor: float) -> Array:
        is_new = run_starts(rows)
        dt, dt_index = shapes.run_lengths(rows[is_new]), np.cumsum(is_new) - 1
        spans, others = dt.spans.take(dt_index, axis=0), self._spans.take(objects, axis=0)
        areas = dt.area.take(dt_index), self._masks.area.take(objects)
        crowd, iou = self._objects.crowd.take(objects), np.zeros(len(rows))

        def overlap(pairs: Array | slice, shared: Array) -> Array:
            shared = np.clip(shared, 0, np.minimum(areas[0][pairs], areas[1][pairs]))
            return ratio(shared, areas[0][pairs], areas[1][pairs], crowd[pairs])

        def could_match(pairs: Array | slice, at_most: Array) -> Array:
            return np.flatnonzero((at_most > 0) & (overlap(pairs, at_most) >= floor))

        in_both = np.minimum(spans[:, 1], others[:, 1]) - np.maximum(spans[:, 0], others[:, 0])
        viable = could_match(slice(None), in_both)
        distinct, which = np.unique(objects.take(viable), return_inverse=True)
        coverage = Coverage(self._masks[distinct])
        kept = could_match(viable, coverage.within(which, spans.take(viable, axis=0)))
        viable, which = viable.take(kept), which.take(kept)
        for part in blocks(np.diff(dt.offsets).take(dt_index.take(viable)), 2 * RUNS_PER_BLOCK):
            pairs = viable[part]
            masks = dt[dt_index.take(pairs)].masks()
            of_masks = overlap(pairs, coverage.shared(which[part], masks))
            iou[pairs] = self._final(of_masks, masks, objects.take(pairs), floor)
        return iou

    def _final(self, iou: Array, dt: Masks, objects: Array, floor: float) -> Array:
        """Turn the masks' IoU into the pairs' overlap, which must be no higher."""
        return iou
