"""Refuse class numbers that evidently count in another way than the truth's."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.detections import ClassMap
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import listed
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.checks.sample import CLEAR_LEAD, Sample
from vernier_arrow.readers.class_map import POSITIONS, map_classes


@dataclass(frozen=True)
class _Numbering:
    class_map: ClassMap
    meaning: str
    is_fitted: bool = False  # made from the very hits that judge it, so it needs more of them


def check_classes(sample: Sample, given: Array, by_position: bool) -> None:
    """`given` holds each detection's class as written. YOLO's were read `by_position`."""
    truth, category = sample.truth, sample.detections.category
    # Names have no other numbering to try, and keypoints of an unknown class cannot be located.
    is_untestable = object in (given.dtype, truth.classes.ids.dtype) or truth.sigmas is not None
    if len(truth.classes) and category.max() < 0 and is_untestable:
        raise InputError(
            f"{sample.name}: no category of the detections (such as {given[:1].item()!r}) is "
            f"one of the truth's ({listed(truth.classes.ids, 4)}).",
            "Pass a {--class-map}.",
            "class-map",
        )
    rows, objects = sample.located
    has_unknown = bool(category.min() < 0)
    hits = _Hits(truth, given[rows], category[rows], objects, given if has_unknown else None)
    if given.dtype == object or len(hits.as_given) >= (1 if has_unknown else 0.9) * hits.n_objects:
        return

    if convincing := [other for other in hits.numberings() if hits.are_convinced_by(other)]:
        # A fitted table always does a little better than the simple rule behind it.
        best = max(convincing, key=lambda own: len(hits.found(own)) * (0.9 if own.is_fitted else 1))
        is_table = isinstance(best.class_map, dict)
        fix = "a file as {--class-map}" if is_table else "{--class-map:{class_map}}"
        raise InputError(
            f"{sample.name}: the category ids look {best.meaning}: read so, "
            f"{len(hits.found(best))} objects of a sample get their own class, against "
            f"{len(hits.as_given)} as given.",
            "Pass " + fix + ", or {--class-map:{as_given}} if they are right.",
            "class-map",
            class_map=best.class_map,
            as_given="index" if by_position else 0,
        )
    if by_position and len(misplaced := hits.classes_found_as_unknown()):
        raise InputError(
            f"{sample.name}: the category ids look like positions in a longer list of classes "
            f"than the truth's: category {listed(misplaced)} is found under numbers past its end.",
            "Pass a file of the detector's class names as {--class-map}, or {--class-map:index}.",
            "class-map",
        )


def better_class_map(sample: Sample, given: Array, stated: ClassMap) -> tuple[ClassMap, str] | None:
    """A plain numbering that gives far more objects their class than the stated one, and why."""
    (rows, objects), category = sample.located, sample.detections.category
    if isinstance(stated, dict):  # a table may leave classes out on purpose
        rows, objects = rows[category[rows] >= 0], objects[category[rows] >= 0]
    hits = _Hits(sample.truth, given[rows], category[rows], objects, None)
    if given.dtype == object or 3 * len(hits.as_given) >= hits.n_objects:
        return None
    best = max(
        (own for own in hits.numberings() if not own.is_fitted),
        key=lambda own: len(hits.found(own)),
    )
    n_found, n_given = len(hits.found(best)), len(hits.as_given)
    if n_found < max(3 * n_given + CLEAR_LEAD, hits.n_objects / 3):
        return None
    return best.class_map, f"{n_found} objects of a sample get their own class, against {n_given}"


@dataclass(frozen=True)
class _Hits:
    """Detections that lie on an object, whatever its class. An element for each such pair."""

    truth: PreparedTruth
    written: Array
    read: Array  # the class that it was taken for; negative if unknown
    objects: Array
    all_written: Array | None  # of every detection, if some are of unknown classes

    @cached_property
    def actual(self) -> Array:
        actual: Array = self.truth.annotations.category[self.objects]
        return actual

    @cached_property
    def n_objects(self) -> int:
        return len(np.unique(self.objects))

    @cached_property
    def as_given(self) -> Array:
        return np.unique(self.objects[self.read == self.actual])

    def _is_right(self, other: _Numbering) -> Array:
        right: Array = map_classes(self.written, self.truth.classes, other.class_map) == self.actual
        return right

    def found(self, other: _Numbering) -> Array:
        return np.unique(self.objects[self._is_right(other)])

    def numberings(self) -> Iterator[_Numbering]:
        ids = self.truth.classes.ids
        if ids.dtype != object:
            shifts, counts = np.unique(ids[self.actual] - self.written, return_counts=True)
            for shift in shifts[np.argsort(-counts, kind="stable")][:2].tolist():
                shifted = f"shifted by {-shift:+} from the truth's"
                yield _Numbering(shift, shifted if shift else "like the truth's ids")
        for name, first in POSITIONS.items():
            yield _Numbering(
                name, f"like positions in the truth's categories, counted from {first}"
            )
        both = np.column_stack([self.written, self.actual])
        pairs, counts = np.unique(both, axis=0, return_counts=True)
        usual = dict(pairs[np.argsort(counts, kind="stable")].tolist())
        explained = sum(n for (old, new), n in zip(pairs, counts, strict=True) if usual[old] == new)
        if len(both) >= max(30, 3 * len(usual)) and explained >= 0.8 * len(both):
            table = {str(old): str(ids[new]) for old, new in usual.items()}
            if len(set(table.values())) >= max(3, 0.8 * len(table)):
                meaning = "like another numbering of the truth's classes"
                yield _Numbering(dict(table), meaning, is_fitted=True)

    def are_convinced_by(self, other: _Numbering) -> bool:
        found, present = self.found(other), self.truth.annotations.category
        gained, lost = np.setdiff1d(found, self.as_given), np.setdiff1d(self.as_given, found)
        lead, share = len(gained) - 4 * len(lost), len(found) / self.n_objects
        n_classes = len(np.unique(present[gained]))
        if other.is_fitted:
            return n_classes >= 3 and lead >= 20 and share > 0.5
        if lead >= 8 and n_classes >= 2 and share > (0.5 if n_classes == 2 else 0.1):
            return True
        if other.class_map not in (-1, 0, 1, *POSITIONS) or lead < 3 or share <= 0.5:
            return False
        # For a usual slip less will do, if it explains numbers that stand for no class as given.
        gaining = self._is_right(other) & np.isin(self.objects, gained)
        is_background = (self.written == 0) & ~np.isin(self.read, present)
        if lead >= 8 and ((self.read < 0) | is_background)[gaining].all():
            return True
        if self.all_written is None:
            return False
        return bool((map_classes(self.all_written, self.truth.classes, other.class_map) >= 0).all())

    def classes_found_as_unknown(self) -> Array:
        """The ids of those that are found far more under unknown numbers than their own."""
        classes, category = self.truth.classes, self.truth.annotations.category
        by_own, by_unknown = (
            np.bincount(category[found], minlength=len(classes))
            for found in (self.as_given, np.unique(self.objects[self.read < 0]))
        )
        ids: Array = classes.ids[by_unknown >= 3 * by_own + 3]
        return ids
