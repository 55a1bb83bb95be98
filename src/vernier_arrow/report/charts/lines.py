"""A line for each model, in each panel."""

from dataclasses import dataclass
from itertools import groupby

from vernier_arrow.report.charts.canvas import LINE, Canvas, wrapped
from vernier_arrow.report.charts.figure import WIDE, Figure, Point
from vernier_arrow.report.charts.style import FAINT, RULE, Axis

_LEFT, _GAP, _MOST_MARKS = 46, 16, 11


@dataclass(frozen=True)
class Lines(Figure):
    """The labels are equal steps along `along`. A line breaks where a value is missing."""

    along: str = "severity"
    guide: str = ""  # the meaning of a dashed diagonal, where the labels are percentages

    def column_of(self, point: Point) -> str | None:
        return f"{self.along} {point.label}".strip() if point.label in self._marked else None

    @property
    def _marked(self) -> list[str]:
        return self.labels[:: -(-(len(self.labels) - 1) // (_MOST_MARKS - 1)) or 1]

    def draw(self, canvas: Canvas, width: int) -> tuple[float, float]:
        n_panels, is_dense = len(self.panels), len(self.labels) > 7
        most = (4 if n_panels in (4, 7, 8) else 5) if width == WIDE else 2 - is_dense
        n_columns = min(n_panels, most)
        side = min((width - _LEFT + _GAP - 8) / n_columns - _GAP, 400)
        height = min(max(side * (0.9 if n_panels > 5 else 1.1), 130), 230)
        titles = [wrapped(panel, side * 0.9) for panel in self.panels]
        above = LINE * max(map(len, titles)) + 10
        ceiling = [1.0] if self.guide else []
        axis = Axis.around([*self.known.values(), *ceiling], self.scale.factor)
        first = self.legend(canvas, width)
        for number, panel in enumerate(self.panels):
            row, column = divmod(number, n_columns)
            x, y = _LEFT + column * (side + _GAP), first + above + row * (above + height + 46)
            canvas.text(x + side / 2, y - above / 2, titles[number], "middle", font_weight="bold")
            for tick in axis.ticks:
                level = y + height * (1 - axis.share(tick))
                canvas.line([(x, level), (x + side, level)], RULE)
                if not column:
                    canvas.text(x - 5, level, axis.text(tick), "end", fill=FAINT)
            if not column:
                title = canvas.turned(8, y + height / 2, -90)
                title.text(0, 0, self.scale.label, "middle", fill=FAINT)
            self._panel(canvas, panel, axis, (x, y, side, height))
        return width, y + height + 42

    def _panel(
        self, canvas: Canvas, panel: str, axis: Axis, frame: tuple[float, float, float, float]
    ) -> None:
        left, top, side, height = frame
        step = (side - 16) / max(len(self.labels) - 1, 1)
        xs = {label: left + 8 + step * number for number, label in enumerate(self.labels)}

        def place(label: str, value: float) -> tuple[float, float]:
            return xs[label], top + height * (1 - axis.share(value))

        marked = self._marked
        for label in marked[:: 1 + (side / len(marked) < 20)]:
            canvas.text(xs[label], top + height + 13, label, "middle", fill=FAINT)
        canvas.text(left + side / 2, top + height + 30, self.along, "middle", fill=FAINT)
        if self.guide:
            ends = [place(own, float(own) / 100) for own in (self.labels[0], self.labels[-1])]
            canvas.line(ends, FAINT, stroke_dasharray="4 4")
            canvas.text(left + 8, top + 12, f"dashed: {self.guide}", fill=FAINT)
        for name in reversed(self.series):
            own = self.of_model(canvas, name)
            values = [(label, self.known.get((name, panel, label))) for label in self.labels]
            for is_known, stretch in groupby(values, lambda pair: pair[1] is not None):
                if is_known:
                    points = [place(label, value or 0) for label, value in stretch]
                    own.line(points, self.colour(name), stroke_width="1.6")
            for label, value in values:
                if value is not None and label in marked:
                    self.mark(own, name, *place(label, value), self.tip(name, panel, label))
