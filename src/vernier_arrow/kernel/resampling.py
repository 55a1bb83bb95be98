"""A metric of every class under many integer weightings of the images, without matching again.

An image of weight two counts as if it, its objects and its detections were there twice.
"""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, owners, ranges, reduce_lists, stable_order
from vernier_arrow.core.metrics import AREAS, RECALL_POINTS, Metric
from vernier_arrow.core.settings import Settings
from vernier_arrow.kernel.curves import (
    EPSILON,
    Events,
    area_events,
    best_from_here_on,
    points_reached,
)
from vernier_arrow.kernel.matches import Tally
from vernier_arrow.kernel.objects import Objects

_ELEMENTS_PER_BATCH = 1 << 17
_BALANCED_BLOCK = 100


@dataclass(frozen=True)
class _Sums:
    """Sums of image weights over stretches of one list of images.

    The stretches form lists of `lengths`; those of a list share their start.
    """

    image: Array
    starts: Array
    stops: Array
    lengths: Array
    sign: Array | None = None

    def of(self, weights: Array) -> Array:
        running = np.empty((len(weights), len(self.image) + 1), np.int32)
        running[:, 0], terms = 0, running[:, 1:]
        weights.take(self.image, axis=1, out=terms, mode="clip")
        if self.sign is not None:
            terms *= self.sign
        np.cumsum(terms, axis=1, out=terms)
        sums = running.take(self.stops, axis=1, mode="clip")
        sums -= np.repeat(running.take(self.starts, axis=1), self.lengths, axis=1)
        return sums


def _totals(image: Array, offsets: Array) -> _Sums:
    return _Sums(image, offsets[:-1], offsets[1:], np.ones(len(offsets) - 1, np.int64))


@dataclass(frozen=True)
class _Peaks:
    """The true positives that a false positive follows, or that end their curve.

    Whatever the weights, precision only rises between two false positives, so only these count.
    """

    offsets: Array
    group: Array
    true_positives: _Sums
    in_range: _Sums
    corrections: _Sums

    def average_precision(self, weights: Array, n_objects: Array) -> Array:
        true_positives = self.true_positives.of(weights).astype(np.float64)
        judged = self.in_range.of(weights)
        if len(self.corrections.image):
            judged += self.corrections.of(weights)
        envelope = best_from_here_on(true_positives / (judged + EPSILON), np.diff(self.offsets))
        reached = points_reached(true_positives / n_objects.take(self.group, axis=1))
        gained = np.diff(reached, axis=1, prepend=0)
        firsts = self.offsets[:-1][np.diff(self.offsets) > 0]
        gained[:, firsts] = reached[:, firsts]
        return reduce_lists(np.add, envelope * gained, self.offsets, 0.0) / len(RECALL_POINTS)


def _find_peaks(events: Events, image: Array, group_offsets: Array) -> _Peaks:
    n_events, n_groups = max(len(events.position), 1), len(group_offsets) - 1
    found, corrected = np.flatnonzero(events.found), np.flatnonzero(events.correction)
    sign = events.correction.ravel()[corrected]
    found_offsets = np.searchsorted(found, events.curve_offsets)
    row = events.position[found % n_events]
    n_in_range = offsets_of(events.in_range)
    n_corrected = np.searchsorted(corrected, found, side="right")

    false_positives = n_in_range[row + 1] + offsets_of(sign)[n_corrected] - np.arange(len(found))
    is_peak = np.ones(len(found), bool)
    is_peak[:-1] = false_positives[1:] != false_positives[:-1]
    is_peak[found_offsets[1:][np.diff(found_offsets) > 0] - 1] = True
    peaks = np.flatnonzero(is_peak)
    offsets = np.searchsorted(peaks, found_offsets)
    lengths = np.diff(offsets)
    group = owners(lengths) % n_groups

    # Detections below a group's last true positive change nothing.
    first, reach = n_in_range[group_offsets[:-1]], np.zeros(n_groups, np.int64)
    depth = n_in_range[row[peaks] + 1] - first[group]
    np.maximum.at(reach, group, depth)
    starts = offsets_of(reach)[:-1]
    listed = image[events.in_range][ranges(first, reach)]
    in_range = _Sums(listed, np.tile(starts, len(events.found)), starts[group] + depth, lengths)

    corrections = _Sums(
        image[events.position[corrected % n_events]],
        np.searchsorted(corrected, events.curve_offsets[:-1]),
        n_corrected[peaks],
        lengths,
        sign.astype(np.int32),
    )
    true_positives = _Sums(image[row], found_offsets[:-1], peaks + 1, lengths)
    return _Peaks(offsets, group, true_positives, in_range, corrections)


def resample_groups(
    tally: Tally,
    image: Array,
    objects: Objects,
    object_rows: Array,
    settings: Settings,
    metric: Metric,
    weights: Array,
    batch_size: int | None = None,
) -> Array:
    """(resamples, groups) values of `metric`; NaN where a resample holds none of a group's objects.

    `image` is the image of each row of the tally, and `weights` is (resamples, images).
    """
    area, thresholds = AREAS.index(metric.area), settings.threshold_rows(metric)
    values = np.full((len(weights), objects.n_groups), np.nan)
    if not settings.iou_thresholds[thresholds]:
        return values
    image = image.astype(np.int64)
    events = _at_thresholds(area_events(tally, area, len(settings.iou_thresholds)), thresholds)
    wanted = object_rows[(objects.counted[object_rows] >> area & 1).view(bool)]
    wanted = wanted[stable_order(objects.group[wanted])]
    census = _totals(objects.image[wanted], offsets_of(objects.counts(area, object_rows)))
    if metric.kind == "AP":
        measure = _find_peaks(events, image, tally.group_offsets).average_precision
    else:
        found = np.flatnonzero(events.found & (events.rank < metric.max_dets))
        found_image = image[events.position[found % max(len(events.position), 1)]]
        finds = _totals(found_image, np.searchsorted(found, events.curve_offsets))

        def measure(weights: Array, n_objects: Array) -> Array:
            recall: Array = finds.of(weights) / np.tile(n_objects, len(events.found))
            return recall

    size = len(image) + len(wanted) + events.found.size + len(events.curve_offsets)
    step = batch_size or max(_ELEMENTS_PER_BATCH // size, 1)
    for start in range(0, len(weights), step):
        batch = weights[start : start + step].astype(np.int32)
        n_objects = census.of(batch)
        by_curve = measure(batch, np.maximum(n_objects, 1.0))
        means = by_curve.reshape(len(batch), -1, objects.n_groups).mean(axis=1)
        values[start : start + step] = np.where(n_objects > 0, means, np.nan)
    return values


def _at_thresholds(events: Events, thresholds: slice) -> Events:
    found, correction = events.found[thresholds], events.correction[thresholds]
    n_groups = (len(events.curve_offsets) - 1) // len(events.found)
    offsets = events.curve_offsets[: len(found) * n_groups + 1]
    return Events(events.in_range, events.position, events.rank, found, correction, offsets)


def draw_weights(n_units: int, n_resamples: int, seed: int) -> Array:
    """(resamples, units): how often each unit is drawn when as many are drawn with replacement.

    The draws are balanced: over all resamples, every unit comes up equally often. That keeps
    chance out of the estimate of bias.
    """
    generator = np.random.default_rng(seed)
    weights = np.empty((n_resamples, n_units), np.uint8)
    for block in np.array_split(weights, max(n_resamples // _BALANCED_BLOCK, 1)):
        drawn = np.tile(np.arange(n_units, dtype=np.int32), len(block))
        generator.shuffle(drawn)
        for row, own in zip(block, drawn.reshape(block.shape), strict=True):
            row[:] = np.bincount(own, minlength=n_units)
    return weights
