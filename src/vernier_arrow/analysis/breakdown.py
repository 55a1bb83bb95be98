"""The rows of a table that is broken down by corruption, group, severity or image slice."""

from collections.abc import Sequence
from dataclasses import dataclass

from vernier_arrow.analysis.grid import Grid, Pair, severity_order
from vernier_arrow.core.corruptions import FAMILY_OF, is_validation
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.text import as_list, listed, plain_name

BREAKDOWNS = ("group", "corruption", "severity", "slice")
_GROUP_AXES = ("group", "family", "corruptiongroup", "corruptionfamily", "category", "type")


@dataclass(frozen=True)
class Part:
    labels: dict[str, str]
    pairs: list[Pair]
    validation: list[Pair]


def breakdowns(by: str | Sequence[str] | None, allowed: Sequence[str] = BREAKDOWNS) -> list[str]:
    names = [name.strip().lower() for each in as_list(by) for name in each.split(",")]
    names = ["group" if name == "family" else name for name in names]
    if unknown := [name for name in names if name not in allowed]:
        raise UsageError(f"cannot break down by {unknown[0]!r}. Use {listed(allowed)}.")
    return [name for name in allowed if name in names]


def group_of(grid: Grid, pair: Pair) -> str:
    """The user's own family of a corruption if an axis gives one, else COCO-C's."""
    own = next((own for axis, own in grid.derived.items() if plain_name(axis) in _GROUP_AXES), {})
    if own and not is_validation(pair[0]):
        return own[pair]
    return FAMILY_OF.get(pair[0], "other")


def parts_of(grid: Grid, by: Sequence[str]) -> list[Part]:
    """Validation corruptions get rows of their own where a row names its corruptions."""
    axes = [axis for axis in by if axis != "slice"]
    if not axes:
        return [Part({}, grid.pairs, grid.validation)]
    parts: dict[tuple[str, ...], Part] = {}
    for pair in (*grid.pairs, *grid.validation):
        known = {"group": group_of(grid, pair), "corruption": pair[0], "severity": pair[1]}
        labels = {axis: known[axis] for axis in axes}
        part = parts.setdefault(tuple(labels.values()), Part(labels, [], []))
        is_apart = is_validation(pair[0]) and axes == ["severity"]
        (part.validation if is_apart else part.pairs).append(pair)
    if axes == ["severity"]:
        return sorted(parts.values(), key=lambda part: severity_order(part.labels["severity"]))
    return list(parts.values())
