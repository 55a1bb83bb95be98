"""Settings from a user's options."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

from vernier_arrow.core import limits
from vernier_arrow.core.errors import UsageError, check_choice
from vernier_arrow.core.inputs import AreaRanges
from vernier_arrow.core.metrics import COCO_SIZES
from vernier_arrow.core.settings import DEFAULT_PROTOCOL, Settings
from vernier_arrow.core.text import listed
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.protocols import PROTOCOLS
from vernier_arrow.protocols.size_ranges import size_ranges


def make_settings(
    iou_type: str = "bbox",
    iou_thresholds: Iterable[float] | float | None = None,
    max_dets: Iterable[float] | float | None = None,
    use_cats: bool = True,
    protocol: str | None = None,
    area_ranges: AreaRanges | None = None,
    dilation_ratio: float | None = None,
) -> Settings:
    """Checked settings, with the protocol's defaults for the IoU type."""
    check_choice("IoU type", str(iou_type), GEOMETRIES)
    check_choice("protocol", protocol, PROTOCOLS)
    name = protocol or DEFAULT_PROTOCOL
    geometry, rules = GEOMETRIES[iou_type], PROTOCOLS[name]
    thresholds = _numbers(iou_thresholds, rules.thresholds)
    if not 0 < len(thresholds) <= limits.THRESHOLDS or not all(0 <= t <= 1 for t in thresholds):
        raise UsageError(
            f"IoU thresholds must be 1 to {limits.THRESHOLDS:,} numbers from 0 to 1, "
            f"such as 0.5,0.75; got {listed(thresholds)}."
        )
    caps = _numbers(max_dets, rules.caps(geometry))
    if not caps or not all(1 <= cap < 2**63 and cap.is_integer() for cap in caps):
        raise UsageError(
            f"max_dets must be whole numbers from 1 up, such as 1,10,100; got {listed(caps)}."
        )
    settings = Settings(
        iou_type,
        tuple(thresholds),
        tuple(map(int, caps)),
        bool(use_cats),
        (),
        name,
        COCO_SIZES if area_ranges is None else size_ranges(area_ranges),
        _dilation(dilation_ratio, geometry),
        rules.recall_points,
        rules.extra_pixel,
    )
    if conflict := rules.conflict(geometry, settings):
        fix = "Leave that out, or pass {--protocol:coco}."
        raise UsageError(f"the protocol {name} {conflict}.", fix)
    return replace(settings, metrics=rules.summary(geometry, settings))


def _dilation(given: float | None, geometry: Geometry) -> float | None:
    default: float | None = getattr(geometry, "dilation_ratio", None)
    if given is None:
        return default
    if default is None:
        raise UsageError(
            "a dilation ratio applies only to boundary IoU.", "Add {--iou-type:boundary}."
        )
    if not isinstance(given, Real) or not 0 < given <= 1:
        raise UsageError(
            f"the dilation ratio is a share of the image's diagonal, above 0 and up to 1, such as "
            f"{default}; got {given!r}."
        )
    return float(given)


def _numbers(given: Iterable[float] | float | None, default: Iterable[float]) -> list[float]:
    values = default if given is None else given if isinstance(given, Iterable) else [given]
    items = list(values)
    if not all(isinstance(item, Real) for item in items):
        raise UsageError(f"expected a list of numbers; got {given!r}.")
    return sorted({float(item) for item in items})
