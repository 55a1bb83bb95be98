"""What every kind of chart has: its points, a legend, and the table of its values."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import isfinite
from typing import NamedTuple, Self

import polars as pl

from vernier_arrow.report.charts.canvas import LINE, Canvas, width_of, wrapped
from vernier_arrow.report.charts.style import Palette, Scale
from vernier_arrow.writers.display import Column, Display

WIDE, NARROW = 860, 350


class Point(NamedTuple):
    series: str  # usually a model
    panel: str
    label: str
    value: float | None


def points_of(frame: pl.DataFrame, **columns: str | pl.Expr) -> list[Point]:
    """From the columns that are named as a point's fields. Those not given are blank."""
    fields = dict.fromkeys(Point._fields, pl.lit("")) | columns
    return [*map(Point._make, frame.select(**fields).rows())]


@dataclass(frozen=True)
class Table:
    shown: Display
    models: Sequence[str] = ()  # of each row, which then has that model's swatch
    ranked: bool = False


@dataclass(frozen=True)
class Figure(ABC):
    """Series, panels and labels each keep the order of their first appearance."""

    title: str
    caption: str
    points: Sequence[Point] = field(repr=False)
    scale: Scale
    palette: Palette = field(default_factory=Palette)

    @abstractmethod
    def draw(self, canvas: Canvas, width: int) -> tuple[float, float]:
        """In about this width. Gives the width and height that it took."""

    def svg(self, width: int) -> str:
        canvas = Canvas()
        return canvas.svg(*self.draw(canvas, width), self.title)

    def filled(self) -> Self | None:
        return self if self.known else None

    @cached_property
    def known(self) -> dict[tuple[str, str, str], float]:
        """The values by series, panel and label."""
        return {p[:3]: p.value for p in self.points if p.value is not None and isfinite(p.value)}

    @cached_property
    def series(self) -> list[str]:
        return _distinct(point.series for point in self.points)

    @cached_property
    def panels(self) -> list[str]:
        return _distinct(point.panel for point in self.points)

    @cached_property
    def labels(self) -> list[str]:
        return _distinct(point.label for point in self.points)

    def tip(self, *place: str) -> str:
        value = self.scale.text(self.known.get((place[0], place[1], place[2])), 2)
        return f"{', '.join(_distinct(filter(None, place)))}: {value}"

    def row_of(self, point: Point) -> str:
        """What, besides its series, tells the point's row of the table from others."""
        return point.panel

    def column_of(self, point: Point) -> str | None:
        """None leaves it out of the table."""
        return point.label

    def values(self) -> Table:
        cells = {
            (point.series, self.row_of(point), column): point.value
            for point in self.points
            if (column := self.column_of(point)) is not None
        }
        rows = sorted(
            dict.fromkeys(cell[:2] for cell in cells), key=lambda own: self.series.index(own[0])
        )
        names = [Column("", own, False) for own in zip(*rows, strict=True) if any(own)]
        numbers = [
            Column(heading or self.scale.label, texts, True)
            for heading in _distinct(cell[2] for cell in cells)
            if (texts := [self.scale.text(cells.get((*row, heading))) for row in rows])
        ]
        is_of_models = self.series[0] != "" and self.series[0] in self.palette.names
        return Table(Display([*names, *numbers]), [row[0] for row in rows if is_of_models])

    def of_model(self, canvas: Canvas, name: str) -> Canvas:
        """A group in the model's colour, which the reader can hide."""
        return canvas.group(data_model=self.palette.names.index(name), fill=self.colour(name))

    def colour(self, name: str) -> str:
        return self.palette.colour(name)

    def mark(self, canvas: Canvas, name: str, x: float, y: float, tip: str = "") -> None:
        canvas.add("path", tip, d=f"M{x:.1f} {y:.1f}{self.palette.marker(name)}")

    def legend(self, canvas: Canvas, width: int) -> float:
        """At the top. Gives its height."""
        if self.series == [""]:
            return 0
        x, top, bottom = 0.0, 2.0, 2.0
        for name in self.series:
            lines = wrapped(name, width - 20)
            if x and x + 20 + width_of(name) > width:
                x, top = 0, bottom + 3
            entry = canvas.group(data_model=self.palette.names.index(name))
            self.mark(entry.group(fill=self.colour(name)), name, x + 6, top + LINE / 2)
            entry.text(x + 16, top + LINE * len(lines) / 2, lines)
            x, bottom = x + 34 + width_of(name), max(bottom, top + LINE * len(lines))
        return bottom + 12


def _distinct(texts: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(texts))
