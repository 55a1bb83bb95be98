"""Overlap of boxes. A set of boxes is an (n, 4) float64 array of x, y, width, height."""

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, reduce_lists, stable_order
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, whole_cells

_STRIPS = 32


def box_intersection(first: Array, second: Array) -> Array:
    """The area that boxes share, row by row, in pycocotools' order of operations."""
    sides = []
    for axis in (0, 1):
        start, other = first[:, axis], second[:, axis]
        side = np.minimum(start + first[:, axis + 2], other + second[:, axis + 2])
        side -= np.maximum(start, other)
        sides.append(np.maximum(side, 0.0, out=side))
    shared: Array = sides[0] * sides[1]
    return shared


def ratio(shared: Array, detection_area: Array, object_area: Array, crowd: Array) -> Array:
    """Intersection over union, or over the detection's own area against a crowd."""
    union = np.where(crowd, detection_area, detection_area + object_area - shared)
    union += shared == 0  # zero over anything is zero, and this keeps it from being zero over zero
    iou: Array = shared / union
    return iou


def box_iou(detections: Array, objects: Array, crowd: Array) -> Array:
    areas = (boxes[:, 2] * boxes[:, 3] for boxes in (detections, objects))
    return ratio(box_intersection(detections, objects), next(areas), next(areas), crowd)


class BoxOverlap:
    """Each cell's objects, filed by the vertical strip that holds their centre.

    A high IoU needs nearby centres, so a detection visits only a few strips of a crowded cell.
    """

    def __init__(self, objects: Objects, boxes: Array) -> None:
        self._objects, self._boxes = objects, boxes
        offsets = objects.cell_offsets
        self._left = reduce_lists(np.minimum, boxes[:, 0], offsets, 0)
        width = reduce_lists(np.maximum, boxes[:, 0] + boxes[:, 2], offsets, 0) - self._left
        # A crowd matches whatever lies inside it, so its cell is kept as a single strip.
        divisible = (width > 1e-100) & ~reduce_lists(np.logical_or, objects.crowd, offsets, False)
        self._scale = np.divide(_STRIPS, width, out=np.zeros(len(width)), where=divisible)
        (strip,) = self._strips(objects.cell, boxes[:, 0] + boxes[:, 2] / 2)
        self._listing = stable_order(strip)
        self._y = (boxes[:, 1] + boxes[:, 3] / 2).take(self._listing)
        self._slack = np.where(divisible, 0, np.inf)
        sizes = np.bincount(strip, minlength=len(width) * _STRIPS)
        self._strip_offsets = offsets_of(sizes).astype(np.int32)

    def _strips(self, cell: Array, *positions: Array) -> list[Array]:
        cell = cell.astype(np.int64, copy=False)
        left, scale, first = self._left.take(cell), self._scale.take(cell), cell * _STRIPS
        return [first + ((x - left) * scale).clip(0, _STRIPS - 1).astype(int) for x in positions]

    def candidates(self, shapes: Array, rows: Array, cell: Array, floor: float) -> Candidates:
        if floor < 1e-6:
            return whole_cells(self._objects, cell)
        left, top, width, height = shapes.take(rows, axis=0).T.copy()
        # IoU >= t needs a shared side of t times the longer of the two, which bounds how far apart
        # the centres are. The small terms cover rounding.
        leeway = (1 - floor) * max(1, 0.5 / floor) + 1e-6
        x, y = left + width * 0.5, top + height * 0.5
        x_reach = width * leeway + np.abs(x) * 1e-8
        y_reach = height * leeway + np.abs(y) * 1e-8 + self._slack.take(cell)
        low, high = self._strips(cell, x - x_reach, x + x_reach)
        first = self._strip_offsets.take(low)
        count = self._strip_offsets.take(high + 1) - first
        return Candidates(self._listing, first, count, (self._y, y, y_reach))

    def measure(self, shapes: Array, rows: Array, objects: Array, floor: float) -> Array:
        crowd = self._objects.crowd.take(objects)
        return box_iou(shapes.take(rows, axis=0), self._boxes.take(objects, axis=0), crowd)
