"""Masks, and their overlap, computed on runs of pixels. No dense image is ever built."""

from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core import limits
from vernier_arrow.core.arrays import Array, blocks, offsets_of, owners, sums
from vernier_arrow.core.arrow import (
    flat_values,
    flatten,
    is_list,
    lists_from_numpy,
    rows_as_lists,
    to_numpy,
)
from vernier_arrow.core.canonical import Located, Rows
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import Geometry, Instances, Shapes
from vernier_arrow.geometry.box import FRACTION_LIMIT, box_intersection, ratio
from vernier_arrow.geometry.pixels.polygons import masks_from_polygons
from vernier_arrow.geometry.pixels.rle import MalformedMaskError, decode_text, masks_from_counts
from vernier_arrow.geometry.pixels.runs import RUNS_PER_BLOCK, Masks
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells
from vernier_arrow.kernel.threads import in_parallel

_STRAY_SHARE = 0.01  # labelling tools leave a few polygons of two points
_COUNTS_PER_BLOCK = 1 << 18
_COORDINATES_PER_BLOCK = 1 << 15


class Mask(Geometry):
    column = "segmentation"
    sized_by = ("bbox",)

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        _checked_sizes(objects.rows, objects.sizes)  # or else a run's masks could be of any size
        masks = read_masks(objects)
        return {"mask": masks}, masks.area

    def read_detections(self, found: Instances, truth: Truth) -> tuple[Masks, Array, Array]:
        masks = read_masks(found)
        return masks, masks.area, masks.box

    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        return MaskOverlap(objects, truth.annotations.shapes["mask"])

    def stored(self, shapes: Shapes) -> dict[str, pa.Array]:
        return {"mask": lists_from_numpy(shapes["mask"].runs, 2 * shapes["mask"].offsets)}

    def restored(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Shapes:
        runs, offsets = flat_values(table["mask"])
        height = sizes[:, 1].astype(np.int64)
        return {"mask": Masks.from_runs(runs.reshape(-1, 2), offsets // 2, height)}

    def stored_detections(self, shapes: Masks) -> dict[str, pa.Array]:
        return self.stored({"mask": shapes})

    def restored_detections(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Any:
        return self.restored(table, sizes, sigmas)["mask"]

    def content(self, shapes: Shapes) -> list[Array]:
        return [shapes["mask"].runs, shapes["mask"].offsets]


def read_masks(given: Instances) -> Masks:
    if not len(given.rows):
        return Masks.join([])
    union, sizes, parts, placed = given.rows.table["segmentation"], given.sizes, [], []
    for number, read in enumerate((_polygons, _run_lengths, _run_lengths, _polygons)):
        if len(own := np.flatnonzero(to_numpy(union.type_codes) == number)):
            stored = union.field(number)
            shapes = _rectangles(given, own) if pa.types.is_null(stored.type) else stored
            parts.append(read(given.rows.at(own.copy), shapes, sizes[own]))
            placed.append(own)
    return parts[0] if len(parts) == 1 else Masks.join(parts)[np.argsort(np.concatenate(placed))]


def _rectangles(given: Instances, rows: Array) -> pa.Array:
    """The boxes of detections without a mask, as the polygons that pycocotools makes of them."""
    assert given.boxes is not None
    left, top, width, height = given.boxes[rows].T
    right, bottom = left + width, top + height
    corners = rows_as_lists(np.column_stack([left, top, left, bottom, right, bottom, right, top]))
    return pa.LargeListArray.from_arrays(np.arange(len(rows) + 1), corners)


def _checked_sizes(rows: Located, sizes: Array) -> tuple[Array, Array]:
    usable = ((sizes >= 1) & (sizes == np.floor(sizes))).all(axis=1)
    rows.refuse(~usable, "a mask needs its image's size. Give a whole width and height.")
    rows.refuse(
        sizes.prod(axis=1) > limits.MASK_PIXELS,
        f"the image has more than {limits.MASK_PIXELS:,} pixels, the limit for masks. Tile it.",
    )
    return sizes[:, 1].astype(np.int64), sizes[:, 0].astype(np.int64)


def _polygons(rows: Rows, array: pa.Array, sizes: Array) -> Masks:
    height, width = _checked_sizes(rows, sizes)
    polygons, mask_offsets = flatten(array)
    by_polygon, (coordinates, offsets) = rows.by_element(mask_offsets), flat_values(polygons)
    by_polygon.refuse(
        np.diff(offsets) % 2 == 1, "a polygon has an odd count of numbers. Give x, y pairs."
    )
    by_polygon.by_element(offsets).refuse(
        ~(np.abs(coordinates) <= limits.COORDINATE),
        f"a polygon's coordinates must be finite and within ±{limits.COORDINATE:,.0f}.",
    )
    is_box = (np.diff(mask_offsets) == 1) & (np.diff(offsets[mask_offsets]) == 4)
    if is_box.sum() > _STRAY_SHARE * len(rows):
        problem = "the polygon has only four numbers, as a box has, so its mask would be empty."
        rows.refuse(is_box, problem, "Give the outlines, or use {--iou-type:bbox}.")
    if len(mask_offsets) > 3 and 0 < coordinates.max(initial=0) <= FRACTION_LIMIT < sizes.min() / 8:
        raise rows.error(0, "the polygons look like fractions of the image. Give pixels.")
    points, part_offsets = coordinates.reshape(-1, 2), offsets // 2

    def rasterise(block: slice) -> Masks:
        masks = mask_offsets[block.start : block.stop + 1]
        parts = part_offsets[masks[0] : masks[-1] + 1]
        own = points[parts[0] : parts[-1]]
        return masks_from_polygons(
            own, parts - parts[0], masks - masks[0], height[block], width[block]
        )

    work = blocks(np.diff(offsets[mask_offsets]), _COORDINATES_PER_BLOCK)
    return Masks.join(list(in_parallel(rasterise, work, size=len(coordinates))))


def _run_lengths(rows: Located, array: pa.Array, sizes: Array) -> Masks:
    stated = flat_values(array.field("size"))[0].reshape(-1, 2)[:, ::-1]
    rows.refuse(
        ((stated != sizes) & ~np.isnan(sizes)).any(axis=1),
        lambda row: (
            f"the mask's size is {stated[row, 1]:g} × {stated[row, 0]:g} but its image's is "
            f"{sizes[row, 1]:g} × {sizes[row, 0]:g} (height × width). Resize masks to their images."
        ),
    )
    height, width = _checked_sizes(rows, stated)
    given = array.field("counts")
    compressed = not is_list(given.type)
    values, offsets = _characters(given) if compressed else _counts(rows, given)

    def decode(block: slice) -> Masks:
        own = offsets[block.start : block.stop + 1]
        counts, own = values[own[0] : own[-1]], own - own[0]
        try:
            if compressed:
                counts, own = decode_text(counts, own)
            return masks_from_counts(counts, own, height[block], width[block])
        except MalformedMaskError as error:
            problem = f"the mask's RLE is malformed: {error}. Encode the mask again."
            if compressed and given[block.start + error.mask].as_py()[:2] in (b"b'", b'b"'):
                problem = "counts is the repr of Python bytes, b'...'. Save counts.decode()."
            raise rows.error(block.start + error.mask, problem) from None

    work = blocks(np.diff(offsets), _COUNTS_PER_BLOCK)
    return Masks.join(list(in_parallel(decode, work, size=len(values))))


def _characters(text: pa.LargeBinaryArray) -> tuple[Array, Array]:
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, text.offset * 8)
    return np.frombuffer(data or b"", np.uint8), bounds


def _counts(rows: Located, lists: pa.Array) -> tuple[Array, Array]:
    counts, offsets = flat_values(lists)
    rows.by_element(offsets).refuse(
        ~(np.abs(counts) <= limits.MASK_PIXELS) | (counts != np.floor(counts)),
        "the mask's RLE is malformed: run lengths must be whole numbers. Encode the mask again.",
    )
    return counts.astype(np.int64), offsets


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
        edges = (
            masks.runs + np.repeat(objects.astype(np.int64) << 32, np.diff(masks.offsets))[:, None]
        )
        run = np.searchsorted(self._starts, edges, side="right") - 1
        before = np.minimum(edges - self._starts.take(run), self._lengths.take(run))
        before += self._before.take(run)
        return sums(before[:, 1] - before[:, 0], masks.offsets)
