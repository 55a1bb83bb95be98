"""What is measured, and the name of each metric."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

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


def span_label(thresholds: Sequence[float]) -> str:
    """`FIRST:LAST`. `0.50:0.95` is kept for COCO's ten: others between those ends add a count."""
    label = f"{threshold_label(thresholds[0])}:{threshold_label(thresholds[-1])}"
    if label != COCO_RANGE or rounded(thresholds) == rounded(COCO_THRESHOLDS):
        return label
    return f"{label}:{len(thresholds)}"


def implied_thresholds(label: str) -> tuple[float, ...]:
    """The thresholds that `FIRST:LAST:COUNT` stands for. Without a count, steps of 0.05."""
    low, high, *count = map(float, (label if ":" in label else f"{label}:{label}").split(":"))
    return rounded(np.linspace(low, high, round(count[0] if count else abs(high - low) / 0.05 + 1)))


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
