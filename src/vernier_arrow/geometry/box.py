"""Upright boxes. A set of boxes is an (n, 4) float64 array of x, y, width, height."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, reduce_lists, stable_order
from vernier_arrow.core.arrow import column, from_numpy
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import Field, Geometry, Instances, Shapes, box_corners
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells

FRACTION_LIMIT = 1.5  # detectors overshoot the image a little
SURELY_PIXELS = 8  # no fraction of an image is larger
NEARLY_ALL = 0.95  # a few odd boxes must not hide what all the others show
_TINIEST = np.finfo(np.float64).smallest_subnormal
_SAMPLE_SIZE = 64
_STRIPS = 32

_SIDES = ("x", "y", "width", "height")

BOX = Field(
    column="bbox",
    spellings=("bbox", "box", "bboxes", "boxes"),
    tensor_key="boxes",
    width=4,
    is_box=True,
)


class Box(Geometry):
    field = BOX

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        assert objects.boxes is not None
        return {"bbox": objects.boxes}, box_area(objects.boxes)

    def read_detections(self, detections: Instances, truth: Truth) -> tuple[Array, Array, Array]:
        assert detections.boxes is not None
        area = (
            np.full(len(detections.boxes), np.nan)
            if truth.in_fractions
            else box_area(detections.boxes)
        )
        return detections.boxes, area, detections.boxes

    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        extra_pixel = truth.settings.extra_pixel
        if extra_pixel and truth.in_fractions:
            raise InputError(
                f"{truth.settings.protocol} adds a pixel to each box, and the truth's boxes are "
                "fractions of the image.",
                "Give the images' sizes and {--gt-box-units:fractions}, or use {--protocol:coco}.",
                "needs-pixels",
            )
        return BoxOverlap(objects, truth.annotations.shapes["bbox"], extra_pixel)

    def corners(self, shapes: Array, height: int) -> Array:
        return box_corners(shapes)

    def store(self, shapes: Array) -> dict[str, pa.Array]:
        # Always double, though single would often do: Spark reads no folder that mixes them.
        return dict(zip(_SIDES, map(from_numpy, shapes.T), strict=True))

    def restore(self, table: pa.Table, sigmas: Array | None) -> Array:
        return np.stack([column(table, name) for name in _SIDES], axis=1, dtype=np.float64)


def box_area(boxes: Array) -> Array:
    area: Array = boxes[:, 2] * boxes[:, 3]
    return area


def as_xywh(boxes: Array, box_format: str) -> Array:
    if box_format == "yxyx":
        return as_xywh(boxes[:, [1, 0, 3, 2]], "xyxy")
    if box_format == "xywh":
        return boxes
    converted = np.array(boxes, np.float64, order="C")
    # Subtracting complex numbers takes x and y at once: numpy is slow on an axis of two.
    first, second = converted.view(np.complex128).T
    if box_format == "xyxy":
        second -= first
    else:
        first -= (boxes * 0.5).astype(np.float64, "C", copy=False).view(np.complex128)[:, 1]
    return converted


def look_like_fractions(boxes: Array) -> bool:
    """Tell whether the numbers are as small as fractions of the image. All zeros tell nothing."""
    if not len(boxes) or (boxes[:_SAMPLE_SIZE].max(axis=1) > FRACTION_LIMIT).all():
        return False
    boxes = boxes[boxes[:, 2:].any(axis=1)]
    small = boxes[boxes.max(axis=1) <= FRACTION_LIMIT]
    return len(small) >= NEARLY_ALL * len(boxes) and bool((small % 1).any())


def box_intersection(first: Array, second: Array) -> Array:
    """Compute the area that boxes share, row by row, in pycocotools' order of operations."""
    sides = []
    for axis in (0, 1):
        start, other = first[:, axis], second[:, axis]
        side = np.minimum(start + first[:, axis + 2], other + second[:, axis + 2])
        side -= np.maximum(start, other)
        sides.append(np.maximum(side, 0.0, out=side))
    shared: Array = sides[0] * sides[1]
    return shared


def ratio(shared: Array, detection_area: Array, object_area: Array, crowd: Array) -> Array:
    """Divide the intersection by the union or, against a crowd, by the detection's area."""
    union = np.where(crowd, detection_area, detection_area + object_area - shared)
    # Only where nothing is shared can the union be zero or, for a negative size, less.
    np.maximum(union, _TINIEST, out=union)
    iou: Array = shared / union
    return iou


def box_iou(detections: Array, objects: Array, crowd: Array) -> Array:
    shared = box_intersection(detections, objects)
    return ratio(shared, box_area(detections), box_area(objects), crowd)


class BoxOverlap:
    """Each cell's objects, filed by the vertical strip that holds their centre.

    A high IoU needs nearby centres, so a detection visits only a few strips of a crowded cell.
    With `extra_pixel`, corners name pixels and both belong to the box, as in Pascal VOC.
    """

    def __init__(self, objects: Objects, boxes: Array, extra_pixel: bool = False) -> None:
        self._extra_pixel = extra_pixel
        boxes = self._covered(boxes)
        self._objects, self._boxes = objects, boxes
        offsets = objects.cell_offsets
        self._left = reduce_lists(np.minimum, boxes[:, 0], offsets, 0)
        width = reduce_lists(np.maximum, boxes[:, 0] + boxes[:, 2], offsets, 0) - self._left
        # A crowd matches whatever lies inside it, so its cell is kept as a single strip.
        divisible = (width > 1e-100) & ~reduce_lists(np.logical_or, objects.crowd, offsets, False)
        self._scale = np.divide(_STRIPS, width, out=np.zeros(len(width)), where=divisible)
        (strip,) = self._strips(objects.cell, boxes[:, 0] + boxes[:, 2] / 2)
        self._listing = stable_order(strip)
        self._y = np.where(objects.crowd, np.nan, boxes[:, 1] + boxes[:, 3] / 2).take(self._listing)
        farthest = reduce_lists(np.maximum, np.abs(boxes).ravel(), 4 * offsets, 0)
        self._slack = farthest * 1e-7
        steps = np.diff(strip.take(self._listing), prepend=-1, append=len(width) * _STRIPS)
        self._strip_offsets = np.repeat(np.arange(len(steps), dtype=np.int32), steps)

    def _covered(self, boxes: Array) -> Array:
        return boxes + np.array([0, 0, 1, 1]) if self._extra_pixel else boxes

    def _strips(self, cell: Array, *positions: Array) -> list[Array]:
        """Find the strip that holds each x position. Overwrites `positions`."""
        left, scale, first = self._left.take(cell), self._scale.take(cell), cell * _STRIPS
        strips = []
        for x in positions:
            x -= left
            x *= scale
            strips.append(x.clip(0, _STRIPS - 1, out=x).astype(np.intp))
            strips[-1] += first
        return strips

    def candidates(self, shapes: Array, rows: Array, cell: Array, floor: float) -> Candidates:
        if floor < 1e-6:
            return whole_cells(self._objects, cell)
        left, top, width, height = self._covered(shapes.take(rows, axis=0)).T
        # IoU >= t needs a shared side of t times the longer of the two, which bounds how far apart
        # the centres are. The small terms cover rounding.
        leeway = 2 * ((1 - floor) * max(1, 0.5 / floor) + 1e-6)
        x_reach, y_reach = width * 0.5, height * 0.5
        x, y = left + x_reach, top + y_reach
        cell = cell.astype(np.intp)
        slack = self._slack.take(cell)
        for reach in (x_reach, y_reach):
            reach *= leeway
            reach += slack
        low, high = self._strips(cell, x - x_reach, np.add(x, x_reach, out=x))
        first, count = self._strip_offsets.take(low), self._strip_offsets[1:].take(high)
        count -= first
        np.maximum(count, 0, out=count)  # a width may be negative
        return Candidates(self._listing, first, count, (self._y, y, y_reach))

    def measure(self, shapes: Array, rows: Array, objects: Array, floor: float) -> Array:
        crowd = self._objects.crowd.take(objects)
        return box_iou(
            self._covered(shapes.take(rows, axis=0)), self._boxes.take(objects, axis=0), crowd
        )
