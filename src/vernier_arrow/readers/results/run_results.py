"""A run's metrics in their canonical form, whatever they were read from."""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.metrics import COCO_CAPS, Metric, implied_thresholds, is_ap_or_ar
from vernier_arrow.core.slices import WHOLE, Slice

Stats = Mapping[str, float | None]


class Conditions(NamedTuple):
    """The settings that a run is known to have had. None stands for unknown."""

    iou_type: str | None = None
    iou_thresholds: tuple[float, ...] | None = None
    use_cats: bool | None = None
    max_dets: tuple[int, ...] | None = None


class Row(NamedTuple):
    slice: Slice
    n_images: float | None
    stats: Stats


class RunResult(NamedTuple):
    source: str
    labels: tuple[str, ...]  # the manifest keys that it answers to, best first
    conditions: Conditions
    rows: Sequence[Row]
    whole_columns: frozenset[str] = frozenset()  # stats that may not be metrics

    def stats(self, wanted: Slice = WHOLE) -> Stats | None:
        found = [row.stats for row in self.rows if row.slice == wanted]
        if len(found) > 1:
            raise InputError(
                f"{self.source} has {len(found)} rows for {'='.join(wanted)}, so it is not one "
                "run's result. Pass one table per run, or add a 'run' column."
            )
        return found[0] if found else self._stand_in() if wanted == WHOLE else None

    def _stand_in(self) -> Stats:
        """Without an overall row: the only row, or a slice that holds every image."""
        if len(self.rows) == 1:
            return self.rows[0].stats
        totals: dict[str, float] = {}
        for row in self.rows:
            totals[row.slice[0]] = totals.get(row.slice[0], 0) + (row.n_images or 0)
        # Every axis divides the same images, so unequal totals mean that rows were removed.
        if len(set(totals.values())) == 1 and None not in (row.n_images for row in self.rows):
            for row in self.rows:
                if row.n_images and row.n_images == totals[row.slice[0]]:
                    return row.stats
        raise InputError(
            f"{self.source} has {len(self.rows)} slices but no overall row, and none stands for "
            "the whole run. Pass the result itself instead of its slices, add a row with "
            "axis 'overall', or choose a slice with --slice AXIS=VALUE."
        )


@lru_cache(maxsize=256)
def line_names(lines: tuple[tuple[str, str, str, int], ...]) -> list[tuple[str, int]]:
    """Each name of a summary's lines with its line number. An alias goes to the largest cap."""
    metrics = sorted(enumerate(Metric(*line) for line in lines), key=lambda own: own[1].max_dets)
    return [(name, n) for n, metric in metrics for name in (metric.canonical, metric.name)]


@lru_cache(maxsize=256)
def implied_conditions(names: tuple[str, ...]) -> Conditions:
    """What metric names reveal of the settings."""
    metrics = [metric for metric in map(Metric.parse, names) if metric]
    spans = {metric.iou_label for metric in metrics if metric.threshold is None}
    is_keypoints = any(metric.kind == "AR" and metric.threshold for metric in metrics)
    return Conditions(
        iou_type="keypoints" if is_keypoints and len(metrics) == 10 else None,
        iou_thresholds=implied_thresholds(spans.pop()) if len(spans) == 1 else None,
        max_dets=tuple(sorted({metric.max_dets for metric in metrics})) or None,
    )


def _same_word(first: str, second: str) -> bool:
    return first.lower().replace(" ", "_") == second.lower().replace(" ", "_")


def other_name(name: str, carried: Sequence[str], conditions: Conditions) -> str | None:
    """The alias or canonical name under which a run carries the very same metric."""
    if (metric := Metric.parse(name)) is None:
        twins = [own for own in carried if (m := Metric.parse(own)) and m.alias == name]
        twins = twins or [own for own in carried if is_ap_or_ar(own) and _same_word(own, name)]
        return twins[0] if len(twins) == 1 else None
    names_its_cap = metric.alias == f"ar_{metric.max_dets}"
    if names_its_cap or metric.max_dets == (conditions.max_dets or COCO_CAPS)[-1]:
        return metric.alias if metric.alias in carried else None
    return None
