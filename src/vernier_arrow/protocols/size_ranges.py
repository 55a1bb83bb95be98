"""Named area ranges from a user's option."""

import re
from collections.abc import Mapping
from typing import Any

from vernier_arrow.core import limits
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.inputs import AreaRanges
from vernier_arrow.core.metrics import AREA_RANGES, FREQUENCIES, SizeRange
from vernier_arrow.core.text import brief

_NAME = re.compile(r"[a-z][a-z0-9]*(_[a-z0-9]+)*")
_TAKEN = ("all", *FREQUENCIES)
_LARGEST = AREA_RANGES["all"][1]
_FIX = "Give areas in square pixels, as in {--area-ranges:tiny=0:256,other=256:inf}."


def size_ranges(given: AreaRanges) -> tuple[SizeRange, ...]:
    """From `NAME=LOW:HIGH,...` or a mapping. "all" is always there, and is not returned."""
    if isinstance(given, str):
        parts = [part.partition("=") for part in re.split("[,;]", given) if part.strip()]
        items: list[Any] = [(name, bounds.split(":")) for name, _, bounds in parts]
    elif isinstance(given, Mapping):
        items = list(given.items())
    else:
        raise UsageError(f"area ranges need names; got {brief(given)}.", _FIX)
    ranges = [_range(*item) for item in items]
    ranges = [each for each in ranges if each != ("all", *AREA_RANGES["all"])]
    if not 0 < len(ranges) <= limits.AREA_RANGES:
        problem = f"there must be 1 to {limits.AREA_RANGES} area ranges; got {len(ranges)}."
        raise UsageError(problem, _FIX)
    names = [name for name, _, _ in ranges]
    for name in names:
        if name in _TAKEN or names.count(name) > 1:
            raise UsageError(f"the name {name!r} is taken. Give each area range one of its own.")
    return tuple(ranges)


def _range(written: object, bounds: Any) -> SizeRange:
    name = re.sub("[ -]", "_", str(written).strip().lower())
    if not _NAME.fullmatch(name):
        problem = f"{brief(written)} cannot name an area range: use a word, such as tiny."
        raise UsageError(problem, _FIX)
    try:
        # Rounded as in the text that results record, so that those give the same ranges back.
        low, high = (float(f"{float(end):.15g}") for end in bounds)
    except (TypeError, ValueError):
        raise UsageError(f"the area range {name!r} needs two numbers.", _FIX) from None
    if isinstance(bounds, str) or not 0 <= low < min(high, _LARGEST):
        raise UsageError(f"the area range {name!r} must rise from 0 or more.", _FIX)
    return name, low, min(high, _LARGEST)
