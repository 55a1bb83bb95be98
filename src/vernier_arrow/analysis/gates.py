"""Which rows of a comparison a CI gate covers, and whether they pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isnan
from typing import Any

from vernier_arrow.core.corruptions import standard_name
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.schemas import OVERALL, UNASSIGNED
from vernier_arrow.core.text import listed, plain_name

Row = dict[str, Any]


@dataclass(frozen=True)
class Gate:
    """`extras` are "rpc", "corruption", "corruption=NAME", "AXIS" or "AXIS=VALUE"."""

    max_drop: float
    extras: Sequence[str]

    def __post_init__(self) -> None:
        if not 0 <= self.max_drop < 1:
            raise UsageError(
                f"--max-drop is {self.max_drop:g}, but must be a fraction from 0 to below 1. "
                "One AP point is 0.01."
            )

    @property
    def _terms(self) -> list[tuple[str, str]]:
        parts = (extra.partition("=") for extra in self.extras)
        return [(plain_name(axis), value.strip()) for axis, _, value in parts]

    @property
    def breakdowns(self) -> list[str]:
        axes = {axis for axis, _ in self._terms} - {"rpc"}
        return ["corruption" if axis == "corruption" else "slice" for axis in axes]

    def covered(self, rows: Sequence[Row]) -> list[int]:
        """P and mPC overall, and the rows of each extra. One that names no row is an error."""
        with_rpc = ("rpc", "") in self._terms
        eligible = {n: row for n, row in enumerate(rows) if with_rpc or row["quantity"] != "rpc"}
        chosen = {n for n, row in eligible.items() if _names(row, OVERALL, OVERALL)}
        for extra, (axis, value) in zip(self.extras, self._terms, strict=True):
            if axis == "rpc":
                found = {n for n in chosen if rows[n]["quantity"] == "rpc"}
            else:
                found = {n for n, row in eligible.items() if _names(row, axis, value)}
            if not found:
                known = {describe(row, with_quantity=False): None for row in rows}
                raise InputError(f"--gate {extra} covers nothing. There are: {listed(known, 30)}.")
            chosen |= found
        return sorted(chosen)

    def judge(self, row: Row) -> str:
        if isnan(row["delta"]) or isnan(row["high"]):
            return "undefined"
        return "fail" if row["delta"] < -self.max_drop and row["high"] < 0 else "pass"

    def complaint(self, rows: Sequence[Row]) -> str | None:
        reasons = [
            f"{describe(row)} is undefined or rests on a single image or cluster"
            if row["gate"] == "undefined"
            else f"{describe(row)} fell by {-row['delta']:.4f} "
            f"(interval {row['low']:+.4f} to {row['high']:+.4f})"
            for row in rows
            if row.get("gate") not in (None, "pass")
        ]
        if not reasons:
            return None
        return f"the gate (--max-drop {self.max_drop:g}) failed: {'; '.join(reasons)}."


def _names(row: Row, axis: str, value: str) -> bool:
    if axis == "corruption":
        wanted = standard_name(value) if value else row["corruption"]
        return bool(row["axis"] == OVERALL and row["corruption"] == wanted != OVERALL)
    if row["corruption"] != OVERALL or plain_name(row["axis"]) != axis:
        return False
    # A whole axis stands for the slices that have images, not for every possible combination.
    return bool(row["value"] == value if value else row["n_images"] and row["value"] != UNASSIGNED)


def describe(row: Row, with_quantity: bool = True) -> str:
    where = [f"corruption={row['corruption']}"] if row["corruption"] != OVERALL else []
    where += [f"{row['axis']}={row['value']}"] if row["axis"] != OVERALL else []
    if not with_quantity:
        return " ".join(where) or OVERALL
    quantity = {"p": "P", "mpc": "mPC", "rpc": "rPC"}.get(row["quantity"])
    name = f"{quantity} of {row['metric']}" if quantity else row["metric"]
    return " at ".join([name, *where])
