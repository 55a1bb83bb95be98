"""Keypoints, as (n, k, 3) arrays of x, y and visibility, and their similarity (OKS)."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, run_starts, stable_order
from vernier_arrow.core.arrow import flat_values, rows_as_lists
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import Field, Geometry, Instances, Shapes, box_corners
from vernier_arrow.geometry.box import BOX, SURELY_PIXELS, box_area, look_like_fractions
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.geometry.pixels.reading import read_encoded
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells

# Divided as pycocotools divides them: typing 0.026 would differ in the last bit.
COCO_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10.0
)


_SHARE_OF_BOX = 0.53  # what xtcocotools, mmpose and ultralytics take for a missing area
_LARGEST = 1e150  # beyond it, a square is no longer finite
_ROUNDING = 1e-9  # far more than a similarity can be off
_POSES_PER_BLOCK = 1 << 11
_PAIRS_PER_BLOCK = 1 << 16

KEYPOINTS = Field(
    column="keypoints",
    spellings=("keypoints",),
    tensor_key="keypoints",
    scaled=lambda keypoints, scaling: scaling.points(keypoints, 3),
)


class Keypoints(Geometry):
    field = KEYPOINTS
    sized_by = (BOX, MASK)
    truth_fields = (BOX,)
    is_pose = True

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        keypoints = _points(objects, is_truth=True)
        boxes = around = objects.boxes
        if boxes is None or around is None:
            labelled = np.where(keypoints[:, :, 2:] > 0, keypoints, np.nan)
            boxes, around = _extent(keypoints), _extent(labelled)
        return {"keypoints": keypoints, "bbox": boxes}, box_area(around) * _SHARE_OF_BOX

    def read_detections(self, detections: Instances, truth: Truth) -> tuple[Array, Array, Array]:
        keypoints = _points(detections, is_truth=False)
        outline, truth_boxes = _extent(keypoints), truth.annotations.shapes["bbox"]
        if look_like_fractions(outline) and truth_boxes.max(initial=0) > SURELY_PIXELS:
            problem = "the keypoints look like fractions of the image. Give pixels."
            raise InputError(problem, source=detections.rows.name, code="shape-units")
        area = (
            read_encoded(detections)[1] if "segmentation" in detections.rows else box_area(outline)
        )
        return keypoints, area, outline

    def unmatchable(self, objects: Instances, shapes: Shapes) -> Array:
        labelled, stated = (
            (shapes["keypoints"][:, :, 2] > 0).sum(axis=1),
            objects.rows["num_keypoints"],
        )
        blank: Array = np.where(np.isnan(stated), labelled, stated) == 0
        return blank

    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        assert truth.sigmas is not None
        gt = truth.annotations
        keypoints, boxes = gt.shapes["keypoints"], gt.shapes["bbox"]
        return KeypointOverlap(objects, keypoints, boxes, gt.area, truth.sigmas[gt.category])

    def corners(self, shapes: Array, height: int) -> Array:
        return box_corners(_extent(shapes))

    def store(self, shapes: Array) -> dict[str, pa.Array]:
        return {"keypoints": rows_as_lists(shapes)}

    def restore(self, table: pa.Table, sigmas: Array | None) -> Array:
        assert sigmas is not None
        return flat_values(table["keypoints"])[0].reshape(-1, sigmas.shape[1], 3)


def _points(given: Instances, is_truth: bool) -> Array:
    """Read keypoints as (n, k, 3), with NaN after each row's last."""
    rows, sigmas, known = given.rows, given.sigmas, given.category >= 0
    assert sigmas is not None
    values, offsets = flat_values(rows.table["keypoints"])
    lengths = np.diff(offsets)
    expected = np.append((~np.isnan(sigmas)).sum(axis=1), 0)[np.maximum(given.category, -1)]
    rows.refuse(
        known & (lengths != 3 * expected),
        lambda row: (
            f"keypoints has {lengths[row]} numbers, but {expected[row]} keypoints of x, y and "
            f"visibility make {3 * expected[row]}."
        ),
        "For another skeleton, pass its {--sigmas}.",
        code="wrong-length",
    )
    if is_truth:  # no metric reads where an unlabelled keypoint is, and FiftyOne writes NaN there
        values = np.where(np.isnan(values) & np.repeat(values[2::3] == 0, 3), 0, values)
    if not (values.min(initial=0) > -_LARGEST and values.max(initial=0) < _LARGEST):
        problem = "a keypoint is NaN or infinite. Every number must be finite."
        rows.by_element(offsets).refuse(~(np.abs(values) < _LARGEST), problem, code="not-finite")
    if (expected == sigmas.shape[1]).all():
        return values.reshape(len(rows), sigmas.shape[1], 3)
    keypoints = np.full((len(rows), sigmas.shape[1], 3), np.nan)
    present = np.arange(sigmas.shape[1]) < expected[:, None]
    keypoints[present] = values[np.repeat(known, lengths)].reshape(-1, 3)
    return keypoints


def _bounds(keypoints: Array) -> Array:
    """Return each pose's least x and y, then its greatest, as (4, n)."""
    bounds = np.empty((4, len(keypoints)))

    def fill(start: int) -> None:
        block = slice(start, start + _POSES_PER_BLOCK)
        by_point = keypoints[block, :, :2].T.copy()  # numpy reduces a short last axis slowly
        np.fmin.reduce(by_point, axis=1, out=bounds[:2, block])
        np.fmax.reduce(by_point, axis=1, out=bounds[2:, block])

    list(in_parallel(fill, range(0, len(keypoints), _POSES_PER_BLOCK), size=len(keypoints)))
    return bounds


def _extent(keypoints: Array) -> Array:
    """Return the box around each pose's keypoints, labelled or not, as pycocotools does."""
    left, top, right, bottom = _bounds(keypoints)
    box = np.column_stack([left, top, right - left, bottom - top])
    box[np.isnan(box)] = 0
    return box


class KeypointOverlap:
    """An object is compared by its labelled points or, without any, by its box tripled in size."""

    def __init__(
        self, objects: Objects, keypoints: Array, boxes: Array, area: Array, sigmas: Array
    ) -> None:
        """Prepare the objects. `sigmas` is (n, k), with NaN after a class's last keypoint."""
        labelled = keypoints[:, :, 2] > 0
        is_blank = np.asarray(~labelled.any(axis=1))
        compared = np.where(is_blank[:, None], ~np.isnan(sigmas), labelled)
        self._objects, self._scale = objects, area + np.spacing(1)
        # numpy's order of addition depends on the number of terms, so pairs are grouped by it.
        self._kind = (2 * compared.sum(axis=1) + is_blank).astype(np.int32)
        self._points = np.argsort(~compared, axis=1, kind="stable")  # the compared ones first
        self._x, self._y, self._variance = (
            np.take_along_axis(values, self._points, axis=1)
            for values in (keypoints[:, :, 0], keypoints[:, :, 1], (sigmas * 2) ** 2)
        )
        corner, size = boxes[:, :2].T, boxes[:, 2:].T
        tripled = np.vstack([corner - size, corner + size * 2])
        around = _bounds(np.where(labelled[:, :, None], keypoints, np.nan))
        self._bounds = np.where(is_blank, tripled, around)
        self._spread = 2 * self._scale * np.fmax.reduce(self._variance, axis=1)

    def candidates(self, shapes: Array, rows: Array, cell: Array, floor: float) -> Candidates:
        return whole_cells(self._objects, cell)

    def measure(self, shapes: Array, rows: Array, objects: Array, floor: float) -> Array:
        shapes, similarity = np.ascontiguousarray(shapes), np.zeros(len(rows))
        floor -= _ROUNDING

        def fill(start: int) -> None:
            block = slice(start, start + _PAIRS_PER_BLOCK)
            near = start + self._near(shapes, rows[block], objects[block], floor)
            near = near.take(stable_order(self._kind.take(objects.take(near))))
            cuts = np.flatnonzero(np.diff(self._kind.take(objects.take(near)))) + 1
            for pairs in filter(len, np.split(near, cuts)):
                error = self._errors(shapes, rows.take(pairs), objects.take(pairs))
                similarity[pairs] = _similarity(error, floor)

        starts = range(0, len(rows), _PAIRS_PER_BLOCK)
        list(in_parallel(fill, starts, size=len(rows) - _PAIRS_PER_BLOCK))
        return similarity

    def _near(self, shapes: Array, rows: Array, objects: Array, floor: float) -> Array:
        """Select the pairs that could reach `floor`: no points are closer than their bounds."""
        if floor <= 0:
            return np.arange(len(rows))
        is_new = run_starts(rows)
        dt = _bounds(shapes.take(rows[is_new], axis=0)).take(np.cumsum(is_new) - 1, axis=1)
        gt = self._bounds.take(objects, axis=1)
        gap = np.maximum(np.maximum(dt[:2] - gt[2:], gt[:2] - dt[2:]), 0) ** 2
        return np.flatnonzero(gap[0] + gap[1] <= self._spread.take(objects) * -np.log(floor))

    def _errors(self, shapes: Array, rows: Array, objects: Array) -> Array:
        """Compute pycocotools' error of each pair and compared point, for objects of one kind."""
        length, is_blank = divmod(int(self._kind[objects[0]]), 2)
        place = 3 * (self._points[objects, :length] + (rows * np.int64(shapes.shape[1]))[:, None])
        dx, dy = shapes.take(place), shapes.take(place + 1)
        if is_blank:
            left, top, right, bottom = self._bounds[:, objects, None]
            dx = np.maximum(left - dx, 0) + np.maximum(dx - right, 0)
            dy = np.maximum(top - dy, 0) + np.maximum(dy - bottom, 0)
        else:
            dx, dy = dx - self._x[objects, :length], dy - self._y[objects, :length]
        squares = dx**2 + dy**2
        error: Array = squares / self._variance[objects, :length] / self._scale[objects, None] / 2
        return error


def _similarity(error: Array, floor: float) -> Array:
    """Average exp(-error). Gives zero if its bound, the mean 1 / (1 + error), is below `floor`."""
    similarity, length = np.zeros(len(error)), error.shape[1]
    viable = np.flatnonzero(np.einsum("ij->i", 1 / (1 + error)) >= floor * length)
    similarity[viable] = np.exp(-error.take(viable, axis=0)).sum(axis=1) / max(length, 1)
    return similarity
