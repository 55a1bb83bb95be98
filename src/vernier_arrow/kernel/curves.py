"""Interpolated precision and recall from a tally, with pycocotools' arithmetic."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from vernier_arrow.core.arrays import Array, count_before, offsets_of
from vernier_arrow.core.metrics import RECALL_POINTS
from vernier_arrow.kernel.lanes import of_area, unpack
from vernier_arrow.kernel.matches import Tally

EPSILON = np.spacing(1)


@dataclass(frozen=True)
class Events:
    """The few rows at which an area range's curves depart from "in range means false positive".

    There is a curve for each (threshold, group). Events are numbered threshold by threshold, so
    those of one curve are consecutive.
    """

    in_range: Array  # (rows,) bool
    position: Array  # (m,) rows of the tally
    rank: Array  # (m,)
    found: Array  # (thresholds, m) bool: true positives
    correction: Array  # (thresholds, m) int8: +1 if found though out of range, -1 if ignored in it
    curve_offsets: Array  # (thresholds * groups + 1,) into the flattened (thresholds, m)


def area_events(tally: Tally, area: int, n_thresholds: int) -> Events:
    outcomes = tally.outcomes
    in_range = (tally.areas & np.uint8(1 << area)) != 0
    inside = in_range.take(outcomes.position)
    found, ignored = of_area(outcomes.found, area), of_area(outcomes.ignored, area) * inside
    rows = np.flatnonzero((found | ignored).any(axis=0))
    position = outcomes.position.take(rows)
    is_found = unpack(found.take(rows, axis=1), n_thresholds)
    is_ignored = unpack(ignored.take(rows, axis=1), n_thresholds)
    correction = (is_found & ~inside.take(rows)).view(np.int8) - is_ignored.view(np.int8)
    group_starts = np.searchsorted(position, tally.group_offsets[:-1])
    starts = np.arange(n_thresholds)[:, None] * len(rows) + group_starts
    offsets = np.append(starts, is_found.size)
    return Events(in_range, position, tally.outcome_rank.take(rows), is_found, correction, offsets)


@dataclass(frozen=True)
class Curves:
    """One area range's curves, for the groups that have objects in it."""

    groups: Array  # (k,)
    recall: dict[int, Array]  # for each cap, (thresholds, k)
    envelope: Array  # the interpolated precision at each true positive, curve by curve
    first: Array  # (thresholds, k) into the envelope
    n_found: Array  # (thresholds, k)
    finds_before: Array  # (101, k)

    def precision(self, among: slice = slice(None)) -> Array:
        """(thresholds, 101, groups) at the recall points; zero at one that is never reached."""
        wanted = np.ascontiguousarray(self.finds_before[:, among])
        values: Array = self.envelope.take(wanted + self.first[:, None, among], mode="clip")
        values *= wanted < self.n_found[:, None, among]
        return values


def area_curves(
    tally: Tally, n_objects: Array, area: int, n_thresholds: int, caps: tuple[int, ...]
) -> Curves:
    """`n_objects` counts, for each group, the objects to be found in this area range."""
    events = area_events(tally, area, n_thresholds)
    groups = np.flatnonzero(n_objects)
    found = np.flatnonzero(events.found)
    offsets = np.searchsorted(found, events.curve_offsets)

    def by_curve(values: Array) -> Array:
        return values.reshape(n_thresholds, -1).take(groups, axis=1)

    # Only true positives can set the interpolated precision, so nothing else is visited.
    n_found = np.diff(offsets)
    true_positives = np.arange(1, len(found) + 1) - np.repeat(offsets[:-1], n_found)
    precision = true_positives / (_judged(tally, events, found, n_found) + EPSILON)
    envelope = np.append(best_from_here_on(precision, n_found), 0.0)

    recall = {caps[-1]: by_curve(n_found) / n_objects[groups]}
    for cap in caps[:-1]:
        within = np.flatnonzero(events.found & (events.rank < cap))
        n_within = np.diff(np.searchsorted(within, events.curve_offsets))
        recall[cap] = by_curve(n_within) / n_objects[groups]
    first, wanted = by_curve(offsets[:-1]), _finds_before(n_objects[groups])
    return Curves(groups, recall, envelope, first, by_curve(n_found), wanted)


def _judged(tally: Tally, events: Events, found: Array, n_found: Array) -> Array:
    """True plus false positives, up to and including each true positive on its curve."""
    corrections = offsets_of(events.correction.ravel())
    at_start = corrections[events.curve_offsets[:-1]].reshape(len(events.found), -1)
    at_start += count_before(events.in_range, tally.group_offsets[:-1])
    running = corrections[1:].reshape(events.found.shape)
    running += count_before(events.in_range, events.position + 1)
    judged: Array = running.ravel().take(found) - np.repeat(at_start.ravel(), n_found)
    return judged


def best_from_here_on(values: Array, lengths: Array) -> Array:
    """For each element, the largest one from there to the end of its list, along the last axis."""
    # Complex numbers compare by real part first, so a running maximum restarts with each list.
    keyed = np.empty(values.shape, np.complex128)
    keyed.real = np.repeat(np.arange(len(lengths), dtype=np.float64), lengths[::-1])
    keyed.imag = values[..., ::-1]
    return np.maximum.accumulate(keyed, axis=-1, out=keyed).imag[..., ::-1]


def _finds_before(n_objects: Array) -> Array:
    """(101, k): how many true positives precede the one that reaches each recall point."""
    sizes, which = np.unique(n_objects, return_inverse=True)
    table = np.array([_finds_before_of_size(size) for size in sizes.tolist()], np.int64)
    return table.reshape(-1, len(RECALL_POINTS)).T.take(which, axis=1)


@lru_cache(maxsize=4096)
def _finds_before_of_size(n_objects: int) -> Array:
    # Not ceil(r * n): that rounds differently from pycocotools' comparison of r with tp / n.
    return np.searchsorted(np.arange(1, n_objects + 1) / n_objects, RECALL_POINTS)


def points_reached(recall: Array) -> Array:
    """How many of the 101 recall points are at or below each recall."""
    nearest: Array = (recall * 100 + 0.5).astype(np.int64)
    nearest += RECALL_POINTS.take(nearest) <= recall
    return nearest
