"""Keypoints, as (n, k, 3) arrays of x, y and visibility, and their similarity (OKS)."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flat_values
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.truth import Truth
from vernier_arrow.geometry.base import Geometry, Instances, Shapes
from vernier_arrow.geometry.box import SURELY_PIXELS, box_area, look_like_fractions
from vernier_arrow.geometry.pixels.reading import read_encoded
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, Overlap, whole_cells

# Divided as pycocotools divides them: typing 0.026 would differ in the last bit.
COCO_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10.0
)


_SHARE_OF_BOX = 0.53  # what xtcocotools, mmpose and ultralytics take for a missing area


class Keypoints(Geometry):
    column = "keypoints"
    sized_by = ("bbox", "segmentation")
    truth_columns = ("bbox",)
    is_pose = True

    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        keypoints = _points(objects, is_truth=True)
        boxes = around = objects.boxes
        if boxes is None or around is None:
            labelled = np.where(keypoints[:, :, 2:] > 0, keypoints, np.nan)
            boxes, around = _extent(keypoints), _extent(labelled)
        return {"keypoints": keypoints, "bbox": boxes}, box_area(around) * _SHARE_OF_BOX

    def read_detections(self, found: Instances, truth: Truth) -> tuple[Array, Array, Array]:
        keypoints = _points(found, is_truth=False)
        outline, truth_boxes = _extent(keypoints), truth.annotations.shapes["bbox"]
        if look_like_fractions(outline) and truth_boxes.max(initial=0) > SURELY_PIXELS:
            problem = "the keypoints look like fractions of the image. Give pixels."
            raise InputError(problem, source=found.rows.name)
        area = read_encoded(found).area if "segmentation" in found.rows else box_area(outline)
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
        own = truth.annotations
        keypoints, boxes = own.shapes["keypoints"], own.shapes["bbox"]
        return KeypointOverlap(objects, keypoints, boxes, own.area, truth.sigmas[own.category])

    def restored(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Shapes:
        assert sigmas is not None
        keypoints, boxes = (flat_values(table[name])[0] for name in ("keypoints", "bbox"))
        return {
            "keypoints": keypoints.reshape(-1, sigmas.shape[1], 3),
            "bbox": boxes.reshape(-1, 4),
        }

    def stored_detections(self, shapes: Array) -> dict[str, pa.Array]:
        return self.stored({"keypoints": shapes})

    def restored_detections(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Array:
        assert sigmas is not None
        return flat_values(table["keypoints"])[0].reshape(-1, sigmas.shape[1], 3)


def _points(given: Instances, is_truth: bool) -> Array:
    """(n, k, 3), with NaN after each row's last keypoint."""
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
    )
    if is_truth:  # no metric reads where an unlabelled keypoint is, and FiftyOne writes NaN there
        values = np.where(np.isnan(values) & np.repeat(values[2::3] == 0, 3), 0, values)
    rows.by_element(offsets).refuse(
        ~(np.abs(values) < 1e150), "a keypoint is NaN or infinite. Every number must be finite."
    )
    keypoints = np.full((len(rows), sigmas.shape[1], 3), np.nan)
    present = np.arange(sigmas.shape[1]) < expected[:, None]
    keypoints[present] = values[np.repeat(known, lengths)].reshape(-1, 3)
    return keypoints


def _extent(keypoints: Array) -> Array:
    """The box around each record's keypoints, labelled or not, as pycocotools takes it."""
    low, high = (bound.reduce(keypoints[:, :, :2], axis=1) for bound in (np.fmin, np.fmax))
    box: Array = np.nan_to_num(np.hstack([low, high - low]))
    return box


class KeypointOverlap:
    def __init__(
        self, objects: Objects, keypoints: Array, boxes: Array, area: Array, sigmas: Array
    ) -> None:
        """`sigmas` is (n, k), with NaN after the last keypoint of an object's class."""
        self._objects, self._keypoints, self._boxes, self._area = objects, keypoints, boxes, area
        self._variance = (sigmas * 2) ** 2
        labelled = keypoints[:, :, 2] > 0
        self._unlabelled = np.asarray(~labelled.any(axis=1))
        self._compared = np.where(self._unlabelled[:, None], ~np.isnan(sigmas), labelled)

    def candidates(self, shapes: Array, rows: Array, cell: Array, floor: float) -> Candidates:
        return whole_cells(self._objects, cell)

    def measure(self, shapes: Array, rows: Array, objects: Array, floor: float) -> Array:
        dx, dy = (self._distance(shapes[rows, :, axis], objects, axis) for axis in (0, 1))
        scale = self._area[objects, None] + np.spacing(1)
        error = (dx**2 + dy**2) / self._variance[objects] / scale / 2
        compared = self._compared[objects]
        n_compared = compared.sum(axis=1)
        similarity = np.zeros(len(rows))
        # numpy's order of addition depends on the length, so each length is summed on its own.
        for length in np.unique(n_compared[n_compared > 0]):
            pairs = np.flatnonzero(n_compared == length)
            terms = np.exp(-error[pairs][compared[pairs]]).reshape(-1, length)
            similarity[pairs] = terms.sum(axis=1) / length
        return similarity

    def _distance(self, position: Array, objects: Array, axis: int) -> Array:
        """To the labelled point or, for an object without any, to its box tripled in size."""
        distance: Array = position - self._keypoints[objects, :, axis]
        blank = np.flatnonzero(self._unlabelled[objects])
        start, size = (self._boxes[objects[blank], side, None] for side in (axis, axis + 2))
        before, after = start - size - position[blank], position[blank] - (start + size * 2)
        distance[blank] = np.maximum(before, 0) + np.maximum(after, 0)
        return distance
