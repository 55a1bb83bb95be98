"""Settings from a user's options."""

from collections.abc import Iterable
from numbers import Real

from vernier_arrow.core import limits
from vernier_arrow.core.errors import UsageError, check_choice
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.text import listed
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.protocols import DEFAULT_PROTOCOL, PROTOCOLS


def make_settings(
    iou_type: str = "bbox",
    iou_thresholds: Iterable[float] | float | None = None,
    max_dets: Iterable[int] | int | None = None,
    use_cats: bool = True,
) -> Settings:
    """Checked settings, with COCO's defaults for the IoU type."""
    check_choice("IoU type", str(iou_type), GEOMETRIES)
    geometry, protocol = GEOMETRIES[iou_type], PROTOCOLS[DEFAULT_PROTOCOL]
    thresholds = _numbers(iou_thresholds, protocol.thresholds)
    if not 0 < len(thresholds) <= limits.THRESHOLDS or not all(0 <= t <= 1 for t in thresholds):
        raise UsageError(
            f"IoU thresholds must be 1 to {limits.THRESHOLDS:,} numbers from 0 to 1, "
            f"such as 0.5,0.75; got {listed(thresholds)}."
        )
    caps = _numbers(max_dets, protocol.caps(geometry))
    if not caps or not all(1 <= cap < 2**63 and cap.is_integer() for cap in caps):
        raise UsageError(
            f"max_dets must be whole numbers from 1 up, such as 1,10,100; got {listed(caps)}."
        )
    chosen = tuple(thresholds), tuple(map(int, caps))
    return Settings(iou_type, *chosen, bool(use_cats), protocol.summary(geometry, *chosen))


def _numbers(given: Iterable[float] | float | None, default: Iterable[float]) -> list[float]:
    values = default if given is None else given if isinstance(given, Iterable) else [given]
    items = list(values)
    if not all(isinstance(item, Real) for item in items):
        raise UsageError(f"expected a list of numbers; got {given!r}.")
    return sorted({float(item) for item in items})
