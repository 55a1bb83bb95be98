"""Curves reduced to the summary's metrics. NaN marks a metric that is undefined."""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.kernel.curves import area_curves
from vernier_arrow.kernel.matches import Matches, Tally, group_rows
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.segments import Array
from vernier_arrow.kernel.threads import in_parallel
from vernier_arrow.metrics import AREAS, Settings


@dataclass(frozen=True)
class Summary:
    stats: Array  # (metrics,)
    per_group: Array | None  # (metrics, groups), if asked for
    n_objects: Array  # (groups,)
    n_detections: Array  # (groups,)


def summarise(
    tally: Tally,
    objects: Objects,
    settings: Settings,
    per_group: bool,
    object_rows: Array | slice = slice(None),
) -> Summary:
    stats = np.full(len(settings.metrics), np.nan)
    by_group = np.full((len(stats), objects.n_groups), np.nan) if per_group else None

    def fill(area: int) -> None:
        lines = [(n, m) for n, m in enumerate(settings.metrics) if m.area == AREAS[area]]
        n_objects = objects.counts(area, object_rows)
        if not lines or not n_objects.any():
            return
        caps = tuple(sorted({metric.max_dets for _, metric in lines}))
        curves = area_curves(tally, n_objects, area, len(settings.iou_thresholds), caps)
        for line, metric in lines:
            values = curves.precision if metric.kind == "AP" else curves.recall[metric.max_dets]
            values = values[settings.threshold_rows(metric)]
            if not values.size:
                continue
            # One flat mean in this axis order: a mean of class means differs in the last bit.
            stats[line] = values.ravel().mean()
            if by_group is not None:
                rows = np.ascontiguousarray(values.reshape(-1, len(curves.groups)).T)
                by_group[line, curves.groups] = rows.mean(axis=1)

    list(in_parallel(fill, range(len(AREAS)), size=len(tally.areas)))
    return Summary(stats, by_group, objects.counts(0, object_rows), np.diff(tally.group_offsets))


def summarise_parts(
    matches: Matches,
    objects: Objects,
    settings: Settings,
    per_group: bool,
    part_of_image: Array,
    n_parts: int,
) -> list[Summary]:
    """The summary of each part of a partition of the images, without matching again."""
    rows, bounds = group_rows(part_of_image.take(objects.image), n_parts)
    return [
        summarise(tally, objects, settings, per_group, rows[bounds[part] : bounds[part + 1]])
        for part, (_, tally) in enumerate(matches.split(part_of_image.take(matches.image), n_parts))
    ]
