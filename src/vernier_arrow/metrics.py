"""What is measured: the settings of an evaluation, and the name of each metric."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np

from vernier_arrow import limits
from vernier_arrow.errors import UsageError, listed

IOU_TYPES = ("bbox", "segm", "keypoints")
AREA_RANGES = {
    "all": (0.0, 1e10),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, 1e10),
}
AREAS = tuple(AREA_RANGES)
RECALL_POINTS = np.linspace(0.0, 1.0, 101)
COCO_THRESHOLDS = tuple(np.linspace(0.5, 0.95, 10).tolist())
COCO_RANGE = "0.50:0.95"
COCO_CAPS = (1, 10, 100)
UNDEFINED = -1.0  # how pycocotools and vernier write a metric that has no objects

_CANONICAL = re.compile(r"(AP|AR)_([\d.:]+)_([a-z]+)_(\d+)")
_AP_OR_AR = re.compile(r"(?:.*[_/ ])?m?a[pr](?:[\d_@:(\[ ].*|[sml])?", re.IGNORECASE)
_COUNT = re.compile(r"(n|num)_.*|.*_(count|id)|count|support|tp|fp|fn", re.IGNORECASE)


def is_ap_or_ar(name: str) -> bool:
    return _AP_OR_AR.fullmatch(name) is not None


def is_count(name: str) -> bool:
    return _COUNT.fullmatch(name) is not None


def threshold_label(threshold: float) -> str:
    short = f"{threshold:.2f}"
    return short if abs(float(short) - threshold) < 1e-9 else f"{threshold:.6f}".rstrip("0")


def implied_thresholds(label: str) -> tuple[float, ...]:
    """The thresholds that a label such as `0.50:0.95` stands for: steps of 0.05."""
    first, _, last = label.partition(":")
    low, high = float(first), float(last or first)
    return rounded(np.linspace(low, high, round(abs(high - low) / 0.05) + 1))


def rounded(thresholds: Iterable[float]) -> tuple[float, ...]:
    """Thresholds in a form in which 0.9 equals `linspace`'s 0.8999999999999999."""
    return tuple(round(float(threshold), 9) for threshold in thresholds)


@dataclass(frozen=True)
class Metric:
    """One line of the COCO summary."""

    kind: str
    iou_label: str
    area: str
    max_dets: int

    @classmethod
    def parse(cls, canonical: str) -> "Metric | None":
        parts = _CANONICAL.fullmatch(canonical)
        return cls(parts[1], parts[2], parts[3], int(parts[4])) if parts else None

    @property
    def threshold(self) -> float | None:
        """The single IoU threshold, or None for the mean over all of them."""
        return None if ":" in self.iou_label else float(self.iou_label)

    @property
    def canonical(self) -> str:
        return f"{self.kind}_{self.iou_label}_{self.area}_{self.max_dets}"

    @property
    def alias(self) -> str | None:
        """The short name that vernier's aggregate contract grants, if any."""
        if (self.kind, self.area) == ("AP", "all"):
            return {COCO_RANGE: "ap", "0.50": "ap50", "0.75": "ap75"}.get(self.iou_label)
        if self.iou_label != COCO_RANGE or self.kind not in ("AP", "AR"):
            return None
        if self.area in AREAS[1:]:
            return f"{self.kind.lower()}_{self.area}"
        return f"ar_{self.max_dets}" if self.area == "all" and self.max_dets in COCO_CAPS else None

    @property
    def name(self) -> str:
        return self.alias or self.canonical


@dataclass(frozen=True)
class Settings:
    """Everything besides the data that decides a metric's value."""

    iou_type: str
    iou_thresholds: tuple[float, ...]
    max_dets: tuple[int, ...]
    use_cats: bool

    @cached_property
    def metrics(self) -> tuple[Metric, ...]:
        """The summary's lines, in pycocotools' order."""
        first, last = self.iou_thresholds[0], self.iou_thresholds[-1]
        span, cap = f"{threshold_label(first)}:{threshold_label(last)}", self.max_dets[-1]
        keypoints = self.iou_type == "keypoints"
        sizes = AREAS[2:] if keypoints else AREAS[1:]
        return (
            *(Metric("AP", label, "all", cap) for label in (span, "0.50", "0.75")),
            *(Metric("AP", span, size, cap) for size in sizes),
            *(Metric("AR", span, "all", each) for each in self.max_dets),
            *(Metric("AR", label, "all", cap) for label in ("0.50", "0.75") if keypoints),
            *(Metric("AR", span, size, cap) for size in sizes),
        )

    @cached_property
    def names(self) -> tuple[str, ...]:
        return tuple(metric.name for metric in self.metrics)

    @cached_property
    def _rounded_thresholds(self) -> tuple[float, ...]:
        return rounded(self.iou_thresholds)

    def threshold_rows(self, metric: Metric) -> slice:
        """Which thresholds a metric averages: all, one, or none if its own was not evaluated."""
        if metric.threshold is None:
            return slice(None)
        known = self._rounded_thresholds
        if metric.threshold not in known:
            return slice(0)
        return slice(known.index(metric.threshold), known.index(metric.threshold) + 1)

    def select(self, names: str | Sequence[str] | None) -> list[Metric]:
        """Metrics by alias or canonical name. The default is the summary's first line."""
        known = {name: m for m in self.metrics for name in (m.canonical, m.name)}
        wanted = as_list(names) or [self.names[0]]
        for name in wanted:
            if name not in known:
                raise UsageError(f"unknown metric {name!r}. Choose from {listed(self.names, 20)}.")
        return list(dict.fromkeys(known[name] for name in wanted))


def as_list(names: str | Sequence[str] | None) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names or ()))


def make_settings(
    iou_type: str = "bbox",
    iou_thresholds: Iterable[float] | float | None = None,
    max_dets: Iterable[int] | int | None = None,
    use_cats: bool = True,
) -> Settings:
    """Checked settings, with COCO's defaults for the IoU type."""
    if iou_type not in IOU_TYPES:
        raise UsageError(f"IoU type {iou_type!r} is not supported. Use {listed(IOU_TYPES)}.")
    thresholds = _numbers(iou_thresholds, COCO_THRESHOLDS)
    if not 0 < len(thresholds) <= limits.THRESHOLDS or not all(0 <= t <= 1 for t in thresholds):
        raise UsageError(
            f"IoU thresholds must be 1 to {limits.THRESHOLDS:,} numbers from 0 to 1, "
            f"such as 0.5,0.75; got {listed(thresholds)}."
        )
    caps = _numbers(max_dets, (20,) if iou_type == "keypoints" else COCO_CAPS)
    if not caps or not all(1 <= cap < 2**63 and cap.is_integer() for cap in caps):
        raise UsageError(
            f"max_dets must be whole numbers from 1 up, such as 1,10,100; got {listed(caps)}."
        )
    return Settings(iou_type, tuple(thresholds), tuple(map(int, caps)), bool(use_cats))


def _numbers(given: Iterable[float] | float | None, default: Iterable[float]) -> list[float]:
    values = default if given is None else given if isinstance(given, Iterable) else [given]
    items = list(values)
    if not all(isinstance(item, Real) for item in items):
        raise UsageError(f"expected a list of numbers; got {given!r}.")
    return sorted({float(item) for item in items})
