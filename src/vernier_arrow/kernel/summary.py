"""Curves reduced to the summary's metrics. NaN marks a metric that is undefined."""

from dataclasses import dataclass, replace

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.metrics import COCO_POINTS
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.kernel.curves import area_curves
from vernier_arrow.kernel.matches import Matches, MatchFlags
from vernier_arrow.kernel.objects import Objects

_GROUPS_AT_ONCE = 1 << 12


@dataclass(frozen=True)
class Summary:
    stats: Array  # (metrics,)
    per_group: Array  # (metrics, groups) if asked for, else empty
    n_objects: Array  # (groups,)
    n_detections: Array  # (groups,)


def summarise(flags: MatchFlags, objects: Objects, settings: Settings, per_group: bool) -> Summary:
    counts = np.array([objects.counts(area) for area in range(len(settings.areas))])
    return _summaries(flags, counts[:, None, :], objects, settings, per_group)[0]


def summarise_parts(
    matches: Matches,
    objects: Objects,
    settings: Settings,
    per_group: bool,
    part_of_image: Array,
    n_parts: int,
) -> list[Summary]:
    """Summarise each part of a partition of the images, without matching again."""
    _, flags = matches.regroup(part_of_image.take(matches.image), n_parts)
    n_groups, step = objects.n_groups, max(_GROUPS_AT_ONCE // objects.n_groups, 1)
    group = part_of_image.take(objects.image).astype(np.int64) * n_groups + objects.group
    regrouped = replace(objects, group=group, n_groups=n_parts * n_groups)
    counts = np.array(
        [regrouped.counts(a).reshape(n_parts, -1) for a in range(len(settings.areas))]
    )
    summaries = []
    for start in range(0, n_parts, step):
        block = flags.of_groups(start * n_groups, (start + step) * n_groups)
        summaries += _summaries(
            block, counts[:, start : start + step], objects, settings, per_group
        )
    return summaries


def _summaries(
    flags: MatchFlags, counts: Array, objects: Objects, settings: Settings, per_group: bool
) -> list[Summary]:
    """Summarise each part. `counts` is (areas, parts, groups), and the flags' groups likewise."""
    _, n_parts, n_groups = counts.shape
    stats = np.full((n_parts, len(settings.metrics)), np.nan)
    by_group = np.full((*stats.shape, n_groups if per_group else 0), np.nan)

    def fill(area: int) -> None:
        lines = [(n, m) for n, m in enumerate(settings.metrics) if settings.area_of(m) == area]
        if not lines or not counts[area].any():
            return
        caps = tuple(sorted({metric.max_dets for _, metric in lines}))
        curves = area_curves(
            flags,
            counts[area].ravel(),
            area,
            len(settings.iou_thresholds),
            caps,
            settings.recall_points,
        )
        bounds = np.searchsorted(curves.groups, np.arange(n_parts + 1) * n_groups)
        for part in np.flatnonzero(np.diff(bounds)):
            of_part = slice(bounds[part], bounds[part + 1])
            precision, present = curves.terms(of_part), curves.groups[of_part] % n_groups
            for line, metric in lines:
                values = (
                    precision if metric.kind == "AP" else curves.recall[metric.max_dets][:, of_part]
                )
                values, groups = values[settings.threshold_rows(metric)], present
                if metric.frequency is not None:
                    chosen = np.flatnonzero(objects.has_frequency(metric.frequency).take(groups))
                    values, groups = values.take(chosen, axis=-1), groups.take(chosen)
                if not values.size:
                    continue
                # One flat mean in this axis order: a mean of class means differs in the last bit.
                stats[part, line] = values.ravel().mean()
                if per_group:
                    rows = np.ascontiguousarray(values.reshape(-1, len(groups)).T)
                    by_group[part, line, groups] = rows.mean(axis=1)

    size = len(flags.outcome_rank) + len(COCO_POINTS) * counts[0].size
    list(in_parallel(fill, range(len(settings.areas)), size))
    n_detections = np.diff(flags.group_offsets).reshape(n_parts, n_groups)
    return list(map(Summary, stats, by_group, counts[0], n_detections))
