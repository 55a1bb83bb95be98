"""Oriented boxes: quadrilaterals, as (n, 8) arrays of the x and y of each corner in turn."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, reduce_lists
from vernier_arrow.core.arrow import column, flat_values, from_numpy
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import Field, Geometry, Instances, Shapes
from vernier_arrow.geometry.box import box_intersection, ratio
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells

COORDINATES = tuple(f"{axis}{corner}" for corner in "1234" for axis in "xy")
CROSSED = "two sides of an oriented box cross each other."
GO_ROUND = "Give x and y of each corner in turn, going round the box in either direction."
_NEXT = [1, 2, 3, 0]
_DECIMALS = 12  # so that no tie depends on the corner with which a shape starts
_SLIVER = 1e-3  # of its length; rounding can twist a box that has next to no width
_TINY = 1e-100
_SHAPES_PER_BLOCK, _PAIRS_PER_BLOCK = 1 << 12, 1 << 10  # so that temporaries stay in cache

POLY = Field(
    column="poly",
    spellings=("poly", "polys"),
    tensor_key="poly",
    width=8,
    scaled=lambda corners, scaling: scaling.points(corners, 2),
    is_box=True,
)


@dataclass(frozen=True)
class Quadrilaterals:
    corners: Array
    boxes: Array  # the upright box around each, as xywh
    area: Array

    @classmethod
    def of(cls, corners: Array) -> "Quadrilaterals":
        return cls(corners, boxes_around(corners), _areas(corners))

    def __getitem__(self, rows: Array) -> "Quadrilaterals":
        return Quadrilaterals(self.corners[rows], self.boxes[rows], self.area[rows])

    def cross_themselves(self) -> Array:
        """Flag shapes whose sides cross.

        Convex shapes turn one way at every corner, concave ones at three, crossed ones at two.
        """
        is_crossed = np.empty(len(self.area), bool)
        for block in _steps(len(is_crossed), _SHAPES_PER_BLOCK):
            points = _by_axis(self.corners[block])
            dx, dy = points[:, _NEXT] - points
            turn = dx * dy[_NEXT] - dy * dx[_NEXT]
            slight = _SLIVER * np.maximum(*self.boxes[block, 2:].T) ** 2
            left, right = ((turns > 0).sum(axis=0, dtype=np.int8) == 2 for turns in (turn, -turn))
            is_crossed[block] = left & right & (np.minimum(turn.max(0), -turn.min(0)) > slight)
        return is_crossed


class Oriented(Geometry):
    field = POLY

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        shapes = _read(objects)
        return {"poly": shapes.corners, "bbox": shapes.boxes}, shapes.area

    def read_detections(
        self, detections: Instances, truth: Truth
    ) -> tuple[Quadrilaterals, Array, Array]:
        shapes = _read(detections)
        return (
            shapes,
            np.full(len(shapes.area), np.nan) if truth.in_fractions else shapes.area,
            shapes.boxes,
        )

    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        return OrientedOverlap(objects, Quadrilaterals.of(truth.annotations.shapes["poly"]))

    def corners(self, shapes: Quadrilaterals, height: int) -> Array:
        return shapes.corners.reshape(-1, 4, 2)

    def truth_corners(self, shapes: Shapes, height: int) -> Array:
        return self.corners(Quadrilaterals.of(shapes["poly"]), height)

    def store(self, shapes: Quadrilaterals) -> dict[str, pa.Array]:
        return dict(zip(COORDINATES, map(from_numpy, shapes.corners.T), strict=True))

    def restore(self, table: pa.Table, sigmas: Array | None) -> Quadrilaterals:
        return Quadrilaterals.of(np.column_stack([column(table, name) for name in COORDINATES]))


def _read(given: Instances) -> Quadrilaterals:
    corners = flat_values(given.rows.table["poly"])[0].reshape(-1, 8)
    shapes = Quadrilaterals.of(corners)
    given.rows.refuse(shapes.cross_themselves(), CROSSED, GO_ROUND, "self-crossing")
    return shapes


def _steps(count: int, size: int) -> list[slice]:
    return [slice(start, start + size) for start in range(0, count, size)]


def _by_axis(corners: Array) -> Array:
    """Rearrange corners as (2, 4, n): the x and the y of each."""
    return corners.reshape(-1, 4, 2).T.copy()


def boxes_around(corners: Array) -> Array:
    boxes = np.empty((len(corners), 4))
    for block in _steps(len(corners), _SHAPES_PER_BLOCK):
        points = _by_axis(corners[block])
        low = points.min(axis=1)
        boxes[block] = np.vstack([low, points.max(axis=1) - low]).T
    return boxes


def _areas(corners: Array) -> Array:
    """Compute areas as half the cross product of the diagonals."""
    area = np.empty(len(corners))
    for block in _steps(len(corners), _SHAPES_PER_BLOCK):
        x1, y1, x2, y2, x3, y3, x4, y4 = corners[block].T
        area[block] = np.abs((x3 - x1) * (y4 - y2) - (y3 - y1) * (x4 - x2)) / 2
    return area


def shared_area(first: Array, second: Array) -> Array:
    """Compute the area that quadrilaterals share, row by row.

    A polygon is a signed sum of the regions below its sides. So what two share is a signed sum,
    over each side of one and each of the other, of half the area between the two sides. No point
    is tested for being inside, so shared sides and concave shapes are no special case.
    """
    left, right, height, slope, direction = (values[:, None] for values in _sides(first))
    other_left, other_right, other_height, other_slope, other_direction = _sides(second)
    start = np.maximum(left, other_left)
    width = np.minimum(right, other_right)
    width -= start
    is_common = width > 0
    width *= is_common
    # How far one side lies above the other, at both ends of the stretch that they have in common.
    before = (start - left) * slope
    before -= (start - other_left) * other_slope
    before += height - other_height
    before *= is_common
    after = (slope - other_slope) * width
    after += before
    saved = np.minimum(before * after, 0)  # where the sides cross, two triangles lie between them
    gap = np.abs(before, out=before)
    gap += np.abs(after, out=after)
    saved /= np.maximum(gap, _TINY, out=after)
    gap += saved
    gap += saved
    gap *= width
    gap *= other_direction
    area: Array = np.abs((gap.sum(axis=1) * direction[:, 0]).sum(axis=0)) / 4
    return area


def _sides(corners: Array) -> tuple[Array, ...]:
    """Return each side's least and greatest x, y at the least x, slope and direction, as (4, n)."""
    x, y = points = _by_axis(corners)
    next_x, next_y = points[:, _NEXT]
    run, is_forward = next_x - x, next_x > x
    run[np.abs(run) < _TINY] = np.inf  # an upright side has nothing below it
    height, slope = np.where(is_forward, y, next_y), (next_y - y) / run
    return np.minimum(x, next_x), np.maximum(x, next_x), height, slope, 2.0 * is_forward - 1


class OrientedOverlap:
    """Each cell's objects from left to right. Only shapes whose upright boxes meet are measured."""

    def __init__(self, objects: Objects, shapes: Quadrilaterals) -> None:
        self._objects, self._shapes = objects, shapes
        (left, top, width, height), offsets = shapes.boxes.T, objects.cell_offsets
        self._left = reduce_lists(np.minimum, left, offsets, 0)
        last, self._widest, self._highest = (
            reduce_lists(np.maximum, values, offsets, 0) for values in (left, width, height)
        )
        self._scale = 0.5 / np.maximum(last - self._left, _TINY)
        keys = self._place(objects.cell, left)
        self._listing = np.argsort(keys, kind="stable")
        self._keys, self._y = keys[self._listing], (top + height / 2)[self._listing]

    def _place(self, cell: Array, x: Array) -> Array:
        """Make one key that sorts by cell and then by x."""
        place: Array = cell + ((x - self._left.take(cell)) * self._scale.take(cell)).clip(0, 0.5)
        return place

    def candidates(
        self, shapes: Quadrilaterals, rows: Array, cell: Array, floor: float
    ) -> Candidates:
        if floor < 1e-6:
            return whole_cells(self._objects, cell)
        left, top, width, height = shapes.boxes.take(rows, axis=0).T
        first = self._keys.searchsorted(self._place(cell, left - self._widest.take(cell)))
        stop = self._keys.searchsorted(self._place(cell, left + width), "right")
        reach = (height + self._highest.take(cell)) / 2
        return Candidates(self._listing, first, stop - first, (self._y, top + height / 2, reach))

    def measure(self, shapes: Quadrilaterals, rows: Array, objects: Array, floor: float) -> Array:
        truth, crowd = self._shapes, self._objects.crowd.take(objects)
        area, object_area = shapes.area.take(rows), truth.area.take(objects)
        most = box_intersection(shapes.boxes.take(rows, axis=0), truth.boxes.take(objects, axis=0))
        np.minimum(most, np.minimum(area, object_area), out=most)
        near = np.flatnonzero(ratio(most, area, object_area, crowd) > max(floor - 1e-9, 0))
        shared = np.zeros(len(rows))
        for block in _steps(len(near), _PAIRS_PER_BLOCK):
            pairs = near[block]
            shared[pairs] = shared_area(
                shapes.corners.take(rows[pairs], axis=0), truth.corners.take(objects[pairs], axis=0)
            )
        np.minimum(shared, most, out=shared)
        return ratio(shared, area, object_area, crowd).round(_DECIMALS)
