"""A dot for each model and label, in each panel."""

from vernier_arrow.report.charts.canvas import LINE, Canvas, room_for, wrapped
from vernier_arrow.report.charts.figure import WIDE, Figure, Point
from vernier_arrow.report.charts.style import FAINT, RULE, Axis

_GAP = 26


class Dots(Figure):
    def row_of(self, point: Point) -> str:
        return point.label

    def column_of(self, point: Point) -> str:
        return point.panel

    def draw(self, canvas: Canvas, width: int) -> tuple[float, float]:
        room = room_for(self.labels, width * (0.3 if width == WIDE else 0.42))
        n_columns = min(len(self.panels), 2) if width == WIDE else 1
        side = min((width - room) / n_columns - _GAP, 560)
        axis = Axis.around(self.known.values(), self.scale.factor, 5 if side > 200 else 3)
        top = bottom = self.legend(canvas, width)
        for number, panel in enumerate(self.panels):
            if not (column := number % n_columns):
                top = bottom
            left = room + 12 + column * (side + _GAP)
            if panel:
                canvas.text(left + side / 2, top + 9, panel, "middle", font_weight="bold")
            frame = left, top + (24 if panel else 2), side
            bottom = self._panel(canvas, panel, axis, frame, room) + 8
        return width, bottom - 6

    def _panel(
        self, canvas: Canvas, panel: str, axis: Axis, frame: tuple[float, float, float], room: float
    ) -> float:
        (left, top, side), grid = frame, canvas.group()
        groups = {name: self.of_model(canvas, name) for name in self.series}
        # A little apart, so that models with equal values do not hide each other.
        apart, y = min(4, 24 / len(groups)), top
        for label in self.labels:
            lines = wrapped(label, room)
            height = max(LINE * len(lines) + 6, 16 + apart * len(groups))
            grid.line([(left, y), (left + side, y)], RULE)
            if left < room + side / 2:
                canvas.text(room, y + height / 2, lines, "end")
            for number, (name, own) in enumerate(groups.items()):
                if (value := self.known.get((name, panel, label))) is not None:
                    level = y + height / 2 + apart * (number - (len(groups) - 1) / 2)
                    x = left + side * axis.share(value)
                    self.mark(own, name, x, level, self.tip(name, panel, label))
            y += height
        grid.line([(left, y), (left + side, y)], RULE)
        for tick in axis.ticks:
            x = left + side * axis.share(tick)
            grid.line([(x, top), (x, y)], RULE)
            canvas.text(x, y + 12, axis.text(tick), "middle", fill=FAINT)
        canvas.text(left + side / 2, y + 30, self.scale.label, "middle", fill=FAINT)
        return y + 40
