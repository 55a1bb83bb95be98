"""What is measured, and the name of each metric."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from vernier_arrow.core.text import plain_name


def evenly_spaced(first: float, last: float, count: int) -> tuple[float, ...]:
    """Return `numpy.linspace`'s numbers, to the last bit. `--help` must not wait for numpy."""
    if count < 2:
        return (first,) * count
    step = (last - first) / (count - 1)
    return (*(n * step + first for n in range(count - 1)), last)


AREA_RANGES = {
    "all": (0.0, 1e10),
    "small": (0.0, 32.0**2),
    "medium": (32.0**2, 96.0**2),
    "large": (96.0**2, 1e10),
}
AREAS = tuple(AREA_RANGES)
SizeRange = tuple[str, float, float]  # a name, and the least and greatest area in square pixels
COCO_SIZES: tuple[SizeRange, ...] = tuple((name, *AREA_RANGES[name]) for name in AREAS[1:])
FREQUENCIES = ("rare", "common", "frequent")  # LVIS's groups of classes
RecallPoints = tuple[float, ...]  # evenly spaced from 0 to 1
COCO_POINTS: RecallPoints = evenly_spaced(0.0, 1.0, 101)
ROUNDING = 1e-12  # scores that differ by no more are equal
NO_CAP = 2**31 - 1  # more than any input may hold
COCO_THRESHOLDS = evenly_spaced(0.5, 0.95, 10)
COCO_RANGE = "0.50:0.95"
REFERENCE_IOU = 0.5  # always matched: outcomes by detection and by image are given at it
COCO_CAPS = (1, 10, 100)
UNDEFINED = -1.0  # how pycocotools and vernier write a metric that has no objects

RATES = ("precision", "recall", "f1")  # these are taken at a score threshold
# The metrics of label maps, by IoU type, under vernier's names. The first is the default.
MAP_METRICS = {
    "semantic": ("miou", "fwiou", "pixel_accuracy", "mean_accuracy"),
    "panoptic": tuple(q + kind for kind in ("", "_things", "_stuff") for q in ("pq", "sq", "rq")),
}
ALIASES = (
    *("ap", "ap50", "ap75", "ap_small", "ap_medium", "ap_large"),
    *("ar_1", "ar_10", "ar_100", "ar_small", "ar_medium", "ar_large"),
)

_ALIAS_OF = {plain_name(alias): alias for alias in ALIASES}
_CANONICAL = re.compile(r"(AP|AR)_([\d.:]+)_([a-z][a-z\d_]*)_(\d+|all)")
# `ARm` is the recall of medium objects, but `arm` and `ARM` are a word.
_AP_OR_AR = re.compile(r"(?:.*[_/ ])?(?!(?-i:[Aa]rm|ARM)$)m?a[pr](?:[\d_@:(\[ ].*|[sml])?", re.I)
_COUNT = re.compile(r"(n|num)_.*|.*_count|count|support|tp|fp|fn", re.IGNORECASE)
_SIZE = re.compile(r"n_(images|detections|objects|runs)", re.IGNORECASE)


def is_ap_or_ar(name: str) -> bool:
    return _AP_OR_AR.fullmatch(name) is not None and not is_count(name)


def is_count(name: str) -> bool:
    return _COUNT.fullmatch(name) is not None


def is_size_or_id(name: str) -> bool:
    """Tell whether a column says what was evaluated, and so is no metric even as a float."""
    return _SIZE.fullmatch(name) is not None or name.lower().endswith("_id")


def usual_name(name: str) -> str:
    """Turn `AP50` or `AP Small` into the alias that it spells."""
    return _ALIAS_OF.get(plain_name(name), name)


def threshold_label(threshold: float) -> str:
    short = f"{threshold:.2f}"
    return short if abs(float(short) - threshold) < 1e-9 else f"{threshold:.6f}".rstrip("0")


def cap_label(cap: int) -> str:
    return "all" if cap == NO_CAP else str(cap)


def span_label(thresholds: Sequence[float]) -> str:
    """Label thresholds `FIRST:LAST`, and add a count to any `0.50:0.95` but COCO's ten."""
    label = f"{threshold_label(thresholds[0])}:{threshold_label(thresholds[-1])}"
    if label != COCO_RANGE or rounded(thresholds) == rounded(COCO_THRESHOLDS):
        return label
    return f"{label}:{len(thresholds)}"


def implied_thresholds(label: str) -> tuple[float, ...]:
    """Expand `FIRST:LAST:COUNT` to its thresholds. Without a count, the steps are 0.05."""
    low, high, *count = map(float, (label if ":" in label else f"{label}:{label}").split(":"))
    n_thresholds = round(count[0] if count else abs(high - low) / 0.05 + 1)
    return rounded(evenly_spaced(low, high, n_thresholds))


def ranges_text(ranges: Iterable[SizeRange]) -> str:
    """Write area ranges as `--area-ranges` takes them."""
    return ",".join(f"{name}={low:.15g}:{high:.15g}" for name, low, high in ranges)


def rounded(thresholds: Iterable[float]) -> tuple[float, ...]:
    """Round thresholds, so that 0.9 equals `linspace`'s 0.8999999999999999."""
    return tuple(round(float(threshold), 9) for threshold in thresholds)


@dataclass(frozen=True)
class Metric:
    """One line of a summary. `area` names an area range or, over all areas, a frequency."""

    kind: str
    iou_label: str
    area: str
    max_dets: int

    @classmethod
    def parse(cls, canonical: str) -> "Metric | None":
        parts = _CANONICAL.fullmatch(canonical)
        if parts is None:
            return None
        return cls(parts[1], parts[2], parts[3], NO_CAP if parts[4] == "all" else int(parts[4]))

    @property
    def frequency(self) -> int | None:
        """Which of FREQUENCIES the classes that it averages have; None for every class."""
        return FREQUENCIES.index(self.area) if self.area in FREQUENCIES else None

    @property
    def area_range(self) -> str:
        return "all" if self.area in FREQUENCIES else self.area

    @property
    def threshold(self) -> float | None:
        """The single IoU threshold, or None for the mean over all of them."""
        return None if ":" in self.iou_label else float(self.iou_label)

    @property
    def canonical(self) -> str:
        return f"{self.kind}_{self.iou_label}_{self.area}_{cap_label(self.max_dets)}"

    @property
    def alias(self) -> str | None:
        """The short name, if any. For COCO's lines, that of vernier's aggregate contract."""
        if (self.kind, self.area) == ("AP", "all"):
            return {COCO_RANGE: "ap", "0.50": "ap50", "0.75": "ap75"}.get(self.iou_label)
        if self.kind not in ("AP", "AR"):
            return None
        if self.max_dets == NO_CAP and self.iou_label in ("0.50", "0.75"):
            return f"{self.kind.lower()}{self.iou_label[2:]}_{self.area}".removesuffix("_all")
        if self.iou_label != COCO_RANGE:
            return None
        if self.area != "all":
            return f"{self.kind.lower()}_{self.area}"
        return f"ar_{self.max_dets}" if self.max_dets in COCO_CAPS else None

    @property
    def name(self) -> str:
        return self.alias or self.canonical


def outdated_names(metrics: Iterable[Metric]) -> dict[str, str]:
    """Map old names to new: 0.1.0 stored any thresholds from 0.5 to 0.95 as COCO's ten."""
    spans = [metric for metric in metrics if metric.iou_label.startswith(f"{COCO_RANGE}:")]
    return {replace(metric, iou_label=COCO_RANGE).name: metric.name for metric in spans}
