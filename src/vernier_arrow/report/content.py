"""What a report is made of."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from vernier_arrow.core.schemas import JOINT, UNASSIGNED
from vernier_arrow.writers.display import MISSING, Column, Display

Row = dict[str, Any]
MOST_ROWS = 30
# Colour-blind-safe sets by Okabe and Ito, and by Paul Tol.
_FEW = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_MANY = (
    *("#332288", "#CC6677", "#117733", "#DDCC77", "#88CCEE"),
    *("#882255", "#44AA99", "#999933", "#AA4499", "#000000"),
)
_SHAPES = ("circle", "square", "diamond", "triangle-up", "triangle-down", "cross", "triangle-left")


@dataclass(frozen=True)
class Palette:
    """One colour and one shape for each model, the same in every figure."""

    names: Sequence[str]

    def colour(self, name: str) -> str:
        colours = _FEW if len(self.names) <= len(_FEW) else _MANY
        return colours[self.names.index(name) % len(colours)]

    def shape(self, name: str) -> str:
        return _SHAPES[self.names.index(name) % len(_SHAPES)]


@dataclass(frozen=True)
class Scale:
    """How a metric is shown: fractions as percent, anything else as it is."""

    title: str
    factor: int = 100

    @classmethod
    def of(cls, metric: str, values: pl.Series) -> "Scale":
        return cls(title_of(metric), 1 if (values.abs() > 1).any() else 100)

    @property
    def label(self) -> str:
        return f"{self.title} [%]" if self.factor == 100 else self.title

    def text(self, value: float | None) -> str:
        return MISSING if value is None else f"{self.factor * value:.1f}"

    def column(self, heading: str, values: Iterable[float | None]) -> Column:
        return Column(Scale(heading, self.factor).label, [*map(self.text, values)], True)


PERCENT = Scale("")


@dataclass(frozen=True)
class Figure:
    name: str
    caption: str
    rows: list[Row]
    chart: Callable[[int], Any]  # an Altair chart of about this width


@dataclass(frozen=True)
class Table:
    shown: Display
    colours: Sequence[str] = ()  # a swatch before each row
    ranked: bool = False


@dataclass
class Section:
    heading: str
    text: str = ""
    blocks: list[Figure | Table] = field(default_factory=list)


@dataclass
class Content:
    title: str
    answer: list[str]
    sections: list[Section]
    facts: dict[str, str]
    missing: list[str] = field(default_factory=list)


def title_of(metric: str) -> str:
    """`ap50` as `AP50`, `ar_small` as `AR small`."""
    if metric[:2] not in ("ap", "ar") or metric[2:3].isalpha():
        return metric
    return metric[:2].upper() + metric[2:].replace("_", " ")


def slice_label(text: str) -> str:
    return "(unassigned)" if text == UNASSIGNED else text.replace(JOINT, " × ")


def slice_labels(values: pl.Series) -> pl.Series:
    return pl.Series([*map(slice_label, values)], dtype=pl.String)
