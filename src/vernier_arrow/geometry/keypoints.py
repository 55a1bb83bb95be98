"""Object keypoint similarity (OKS). Keypoints are (n, k, 3) arrays of x, y and visibility."""

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Candidates, whole_cells

# Divided as pycocotools divides them: typing 0.026 would differ in the last bit.
COCO_SIGMAS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 100 / 10.0
)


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
