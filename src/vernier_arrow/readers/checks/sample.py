"""Refuse detections that are valid on their face but evidently mean something else.

Each check tries other readings on a sample, and objects only if one finds far more of the truth.
A model that is merely bad finds little under any reading, and passes.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, ranges
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.errors import InputError
from vernier_arrow.geometry.box import SURELY_PIXELS, as_xywh, box_iou, look_like_fractions
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.checks.box_layout import OTHER_FORMATS, look_like_corners

_SAMPLE_DETECTIONS = 20_000
_SAMPLE_PAIRS = 12_000
CLEAR_LEAD = 8  # objects; it takes more to overrule what the user says than what was assumed
_HIT = 0.5
_IN_FRACTIONS = "Pass {--box-units:fractions}, or pixels if they are not."


def _spread_over(count: int) -> Array:
    if count <= _SAMPLE_DETECTIONS:
        return np.arange(count)
    return np.linspace(0, count - 1, _SAMPLE_DETECTIONS).astype(np.int64)


@dataclass(frozen=True)
class Sample:
    """Some of a run's detections, on which other readings are tried."""

    name: str
    detections: Detections
    truth: PreparedTruth

    @cached_property
    def _object_offsets(self) -> Array:
        """By image, with one empty image more for those that are not evaluated."""
        objects = self.truth.objects
        return offsets_of(np.bincount(objects.image, minlength=objects.n_images + 1))

    def _objects_on(self, image: Array) -> tuple[Array, Array]:
        outside = self.truth.objects.n_images
        image = np.where((image < 0) | (image > outside), outside, image)
        first = self._object_offsets[image]
        return first, self._object_offsets[image + 1] - first

    @cached_property
    def rows(self) -> Array:
        """The most confident of some evenly spread detections, as many as the budget allows."""
        image, score = self.detections.image, self.detections.score
        if self.truth.images.n_evaluated < len(self.truth.images):
            rows = np.flatnonzero(image < self.truth.images.n_evaluated)
            rows = rows[_spread_over(len(rows))]
        else:
            rows = _spread_over(len(image))
        rows = rows[np.argsort(-score[rows])]
        cost = np.cumsum(self._objects_on(image[rows])[1])
        return rows[: max(int(np.searchsorted(cost, _SAMPLE_PAIRS)), 300)]

    def hits(self, shapes: Any, rows: Array, image: Array) -> tuple[Array, Array]:
        """The (sample position, object) pairs that overlap well, whatever their classes."""
        first, count = self._objects_on(image)
        which, objects = np.repeat(np.arange(len(rows)), count), ranges(first, count)
        overlap = self.truth.overlap.measure(shapes, rows[which], objects, _HIT)
        hit = (overlap >= _HIT) & ~self.truth.objects.crowd[objects]
        return which[hit], objects[hit]

    @cached_property
    def _given_hits(self) -> tuple[Array, Array]:
        return self.hits(self.detections.shapes, self.rows, self.detections.image[self.rows])

    @property
    def located(self) -> tuple[Array, Array]:
        """The detections of the sample that lie on an object, and those objects."""
        which, objects = self._given_hits
        return self.rows[which], objects

    def far_better(self, hits: tuple[Array, Array], lead: int = 3) -> str | None:
        """The evidence, if another reading puts far more of the sample on objects."""
        given, other = (len(np.unique(objects)) for _, objects in (self._given_hits, hits))
        # Chance alone lands a few boxes on objects, more so in a crowded scene.
        floor = 0.1 * min(len(self.rows), len(self.truth.objects.image))
        if other >= max(3 * given + lead, floor):
            return f"{other} objects are found in a sample, against {given} as given"
        return None

    def check_boxes(self, format_assumed: bool, units_assumed: bool) -> None:
        boxes, truth = self.detections.shapes, self.truth
        if units_assumed and len(truth.objects.image):
            self._check_units(boxes)
        if not format_assumed or 3 * len(np.unique(self._given_hits[1])) > len(self.rows):
            return  # with so many hits, no other reading can have far more
        own, image = boxes[self.rows], self.detections.image[self.rows]
        for box_format, meaning in OTHER_FORMATS.items():
            other = as_xywh(own, box_format)
            if (other[:, 2:] < 0).any(axis=1).mean() > 0.05:
                continue
            hits = self.hits(other, np.arange(len(own)), image)
            # A box that merely missed can land on its object when it is moved by half its size.
            evidence = self.far_better(hits, lead=3 if box_format == "xyxy" else 6)
            is_no_worse = len(hits[0]) >= max(len(self._given_hits[0]), 1)
            if box_format == "xyxy" and not evidence and is_no_worse:
                evidence = self._by_layout(boxes)
            if evidence:
                raise InputError(
                    f"{self.name}: the boxes look like {meaning} ({box_format}), not xywh: read "
                    f"so, {evidence}.",
                    "Pass {--box-format:{format}}, or xywh if they are not.",
                    "box-format",
                    format=box_format,
                )

    def _by_layout(self, boxes: Array) -> str | None:
        sizes = self.truth.sizes[np.maximum(self.detections.image, 0)]
        return "their numbers make more sense" if look_like_corners(boxes, sizes) else None

    def _check_units(self, boxes: Array) -> None:
        truth_boxes = self.truth.annotations.shapes["bbox"]
        if (
            look_like_fractions(boxes)
            and not self.truth.in_fractions
            and truth_boxes.max() > SURELY_PIXELS
        ):
            raise InputError(
                f"{self.name}: the boxes look like fractions of the image (normalised), but the "
                "truth's are in pixels.",
                _IN_FRACTIONS,
                "box-units",
            )
        if (
            self.truth.in_fractions
            and np.median(boxes[self.rows].max(axis=1, initial=0)) > SURELY_PIXELS
        ):
            raise InputError(
                f"{self.name}: the boxes are in pixels, but the truth's look like fractions of "
                "the image.",
                "Pass {--gt-box-units:fractions}, or give both in the same units.",
                "gt-box-units",
            )

    def check_images(self, as_stems: Array) -> None:
        """`as_stems` is, for each image, the one that its id names when read as a file stem."""
        image = as_stems[self.detections.image[self.rows]]
        if evidence := self.far_better(self.hits(self.detections.shapes, self.rows, image)):
            raise InputError(
                f"{self.name}: the image ids look like file stems, not the truth's ids: read so, "
                f"{evidence}.",
                "Pass {--image-key:file_name}, or id if they are not.",
                "image-key",
            )


def check_boxes_beside(
    name: str, boxes: Array, outline: Array, format_assumed: bool, units_assumed: bool
) -> None:
    """A box beside a mask or keypoints sets the detection's size. `outline` is around those."""
    if units_assumed and look_like_fractions(boxes) and outline.max() > SURELY_PIXELS:
        raise InputError(
            f"{name}: the boxes, which set each detection's size, look like fractions of the "
            "image.",
            _IN_FRACTIONS,
            "box-units",
        )
    if not format_assumed:
        return
    step = max(len(boxes) // _SAMPLE_DETECTIONS, 1)
    boxes, outline = boxes[::step], outline[::step]
    given, as_corners = (
        np.median(box_iou(own, outline, np.zeros(len(own), bool)))
        for own in (boxes, as_xywh(boxes, "xyxy"))
    )
    if as_corners > max(given + 0.1, _HIT):
        raise InputError(
            f"{name}: the boxes, which set each detection's size, look like two corners (xyxy), "
            "not xywh.",
            "Pass {--box-format:xyxy}, or xywh if they are not.",
            "box-format",
            format="xyxy",
        )
