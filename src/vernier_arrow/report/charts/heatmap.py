"""A shaded number for each series and corruption, in a block for each family."""

from functools import cached_property
from math import cos, radians, sin

from vernier_arrow.report.charts.canvas import LINE, Canvas, room_for, width_of, wrapped
from vernier_arrow.report.charts.figure import WIDE, Figure, Point
from vernier_arrow.report.charts.style import FAINT, INK, tint

_MORE, _WORSE = "#08519c", "#b33600"
_GAP, _SLANT, _LEAST_STEP = 7, 40, 30


class Heatmap(Figure):
    """Darker is more. Changes, whose scale has a sign, are red where they are positive."""

    def row_of(self, point: Point) -> str:
        return ""

    @cached_property
    def _blocks(self) -> dict[str, list[str]]:
        places = dict.fromkeys(point[1:3] for point in self.points)
        return {panel: [label for own, label in places if own == panel] for panel in self.panels}

    @cached_property
    def _range(self) -> tuple[float, float]:
        values = [*self.known.values()]
        low, high = (0, max(map(abs, values))) if self.scale.sign else (min(values), max(values))
        return low, (high - low) or 1

    def draw(self, canvas: Canvas, width: int) -> tuple[float, float]:
        n_columns, free = sum(map(len, self._blocks.values())), width - 8 - _GAP * len(self.panels)
        overhang = min(width_of(self.labels[0]), 150) * cos(radians(_SLANT))
        spare = min(max(free - n_columns * (_LEAST_STEP + 1), 140), 220)
        room = max(room_for(self.series, spare), overhang)
        step = min((free - room) / n_columns, 110)
        if width == WIDE and step >= _LEAST_STEP and room_for(self.labels, 151) <= 150:
            return self._across(canvas, room, step)
        return self._down(canvas, width)

    def _across(self, canvas: Canvas, room: float, step: float) -> tuple[float, float]:
        names = [wrapped(name, room) for name in self.series]
        height = max(LINE * max(map(len, names)) + 4, 28)
        titles = [self._title(panel, step * len(own)) for panel, own in self._blocks.items()]
        top = LINE * max(map(len, titles)) + 6.0
        bottom, x = top + height * len(names), room + 8
        is_level = room_for(self.labels, step + 1) <= step
        for number, lines in enumerate(names):
            canvas.text(room, top + height * (number + 0.5), lines, "end")
        for (panel, labels), title in zip(self._blocks.items(), titles, strict=True):
            middle = x + step * len(labels) / 2
            canvas.text(middle, top / 2 - 1, title, "middle", font_weight="bold")
            for label in labels:
                if is_level:
                    canvas.text(x + step / 2, bottom + 11, label, "middle")
                else:
                    canvas.turned(x + step / 2 + 3, bottom + 9, -_SLANT).text(0, 0, label, "end")
                for number, name in enumerate(self.series):
                    self._cell(canvas, (name, panel, label), x, top + height * number, step, height)
                x += step
            x += _GAP
        bottom += 30 if is_level else room_for(self.labels, 150) * sin(radians(_SLANT)) + 14
        canvas.text(room + 8, bottom + 4, self.scale.label, fill=FAINT)
        return max(x, room + 12 + width_of(self.scale.label)), bottom + 14

    def _down(self, canvas: Canvas, width: int) -> tuple[float, float]:
        room = room_for([*self.labels, *self.panels], 0.34 * width)
        step = min(max((width - room - 8) / len(self.series), 24), 72)
        n_lines = max(int(step // LINE), 1)
        length = max(room_for(self.series, 1e4) / n_lines, 110)
        while max(len(wrapped(name, length)) for name in self.series) > n_lines:
            length *= 1.1
        names = [wrapped(name, length) for name in self.series]
        y = max(width_of(line) for lines in names for line in lines) + LINE + 8
        canvas.text(0, LINE / 2, self.scale.label, fill=FAINT)
        for number, lines in enumerate(names):
            canvas.turned(room + 8 + step * (number + 0.5), y, -90).text(0, 0, lines)
        for panel, labels in self._blocks.items():
            if title := self._title(panel, width)[0]:
                canvas.text(room, y + 16, title, "end", font_weight="bold")
            y += 26 if title else 6
            for label in labels:
                lines = wrapped(label, room)
                height = LINE * len(lines) + 7
                canvas.text(room, y + height / 2, lines, "end")
                for number, name in enumerate(self.series):
                    place = room + 8 + step * number, y
                    self._cell(canvas, (name, panel, label), *place, step, height)
                y += height
        return max(room + 8 + step * len(names), width_of(self.scale.label)), y + 2

    def _title(self, panel: str, room: float) -> list[str]:
        return wrapped("" if self._blocks[panel] == [panel] else panel, max(room, 60))

    def _cell(
        self, canvas: Canvas, at: tuple[str, str, str], x: float, y: float, w: float, h: float
    ) -> None:
        value, (low, extent) = self.known.get(at), self._range
        is_change = bool(self.scale.sign)
        strength = 0 if value is None else (abs(value) if is_change else value - low) / extent
        colour = _WORSE if is_change and value and value > 0 else _MORE
        # No ink is legible on the middle shades, so those are skipped.
        shade = 0.04 + 0.72 * strength if strength < 0.7 else 0.82 + 0.6 * (strength - 0.7)
        fill = tint(colour, shade)
        canvas.add("rect", self.tip(*at), x=x, y=y, width=w - 1, height=h - 1, fill=fill)
        text = self.scale.text(value, 1 if w >= _LEAST_STEP else 0)
        style = {"fill": INK if strength < 0.7 else "white", "pointer_events": "none"}
        style["font_size"] = "12" if w > _LEAST_STEP + 4 else "11"
        canvas.text(x + w / 2 - 0.5, y + h / 2 - 0.5, text, "middle", **style)
