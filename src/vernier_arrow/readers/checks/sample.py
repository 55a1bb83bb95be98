"""A sample of a run, and how much of the truth it matches under some reading."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, owners, ranges
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.settings import Reading
from vernier_arrow.core.threads import cached_for_one
from vernier_arrow.geometry.base import Outlines
from vernier_arrow.geometry.box import box_iou
from vernier_arrow.protocols.prepared import PreparedTruth

_DETECTIONS, _USUALLY_ENOUGH = 20_000, 5_000
_PAIRS = 12_000
_HIT = 0.5


@dataclass(frozen=True)
class Alternative:
    """Another way to read a run, and how well it would match the truth."""

    options: dict[str, Any]  # that select it; a value of None is one that we cannot name
    meaning: str
    quality: Array  # how well each object is matched, from 0 to 1
    quality_as_given: Array
    lead: float  # what it must gain, beyond making up for what it loses
    floor: float  # the objects that it must match: chance alone lands a few boxes on some
    is_evident: bool = False  # from the numbers alone, so against a default it need match nothing
    fix: str = ""  # if no option selects it


@dataclass(frozen=True)
class Sample:
    source: Rows
    detections: Detections
    boxes: Array | None  # upright ones, which stand for any shape but masks and keypoints
    outlines: Outlines  # boxes around the shapes
    classes: Array  # as written
    truth: PreparedTruth
    reading: Reading  # as applied
    stated: Reading  # the part of it that the user gave

    @property
    def box_format(self) -> str:
        return self.source.box_format or self.reading.box_format or "xywh"

    @cached_for_one
    def _counts(self) -> Array:
        """Of each image's objects; then none, for the two kinds of unknown image."""
        return np.bincount(self.truth.objects.image, minlength=len(self.truth.images) + 2)

    @cached_for_one
    def rows(self) -> Array:
        """The most confident of some evenly spread detections, as many as the budget allows."""
        image, images = self.detections.image, self.truth.images
        is_subset = images.n_evaluated < len(images)
        among = np.flatnonzero(image < images.n_evaluated) if is_subset else None
        count = len(image if among is None else among)
        rows = np.linspace(0, count - 1, min(count, _DETECTIONS)).astype(np.int64)
        rows = rows if among is None else among[rows]
        key = -self.detections.score.take(rows)
        if len(rows) > _USUALLY_ENOUGH:  # the others need not be sorted
            best = np.flatnonzero(key <= np.partition(key, _USUALLY_ENOUGH)[_USUALLY_ENOUGH])
            if self._counts.take(image.take(rows.take(best))).sum() >= _PAIRS:
                rows, key = rows.take(best), key.take(best)
        rows = rows.take(np.argsort(key))
        cost = np.cumsum(self._counts.take(image.take(rows)))
        return rows[: max(int(np.searchsorted(cost, _PAIRS)), 300)]

    @cached_for_one
    def sizes(self) -> Array:
        """The (width, height) of each sampled detection's image."""
        return self.truth.sizes.take(np.maximum(self.detections.image[self.rows], 0), axis=0)

    @cached_for_one
    def truth_boxes(self) -> Array:
        """The objects' boxes, or those around their masks."""
        gt = self.truth.annotations
        if "bbox" in gt.shapes:
            return np.asarray(gt.shapes["bbox"])
        return np.asarray(gt.shapes["mask"].boxes(self.truth.sizes[gt.image, 1].astype(np.int64)))

    @cached_for_one
    def is_settled(self) -> bool:
        """Whether there are so many close hits that moving the boxes cannot give far more."""
        return 3 * int((self.quality >= 0.75).sum()) > self.n_possible

    @property
    def n_possible(self) -> int:
        return min(len(self.rows), len(self.truth.objects.image))

    def pairs_on(self, image: Array) -> tuple[Array, Array]:
        """Pair each position in the sample with each object of its image, but for crowds."""
        first, count = offsets_of(self._counts)[:-1].take(image), self._counts.take(image)
        which, objects = owners(count), ranges(first, count)
        single = np.flatnonzero(~self.truth.objects.crowd.take(objects))
        return which.take(single), objects.take(single)

    @cached_for_one
    def pairs(self) -> tuple[Array, Array]:
        return self.pairs_on(self.detections.image.take(self.rows))

    def _hits(self, boxes: Array | None, image: Array | None) -> tuple[Array, Array, Array]:
        which, objects = self.pairs if image is None else self.pairs_on(image)
        rows = self.rows.take(which)
        if boxes is None and self.boxes is not None:
            boxes = self.boxes.take(self.rows, axis=0)
        if boxes is None:
            overlap = self.truth.overlap.measure(self.detections.shapes, rows, objects, _HIT)
        else:
            dt, gt = boxes.take(which, axis=0), self.truth_boxes.take(objects, axis=0)
            overlap = box_iou(dt, gt, np.zeros(len(rows), bool))
        hit = np.flatnonzero(overlap >= _HIT)
        return rows.take(hit), objects.take(hit), overlap.take(hit)

    @cached_for_one
    def hits(self) -> tuple[Array, Array, Array]:
        """The detections that lie on an object of any class, those objects, and the overlaps."""
        return self._hits(None, None)

    def by_object(self, objects: Array, quality: Array | float = 1.0) -> Array:
        best = np.zeros(len(self.truth.objects.image))
        np.maximum.at(best, objects, quality)
        return best

    @cached_for_one
    def quality(self) -> Array:
        """Each object's best overlap with the sample, as it is read now."""
        return self.by_object(*self.hits[1:])

    def quality_with(self, boxes: Array | None = None, image: Array | None = None) -> Array:
        """Return each object's best overlap, had the sample these boxes or these images."""
        return self.by_object(*self._hits(boxes, image)[1:])
