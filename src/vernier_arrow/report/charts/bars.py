"""For each model, a solid bar within a pale one."""

from vernier_arrow.report.charts.canvas import LINE, Canvas, room_for, width_of, wrapped
from vernier_arrow.report.charts.figure import WIDE, Figure
from vernier_arrow.report.charts.style import FAINT, RULE, Axis, tint

_PALE, _THICK = 0.3, 18


class Bars(Figure):
    """The first label is the solid bar, and the second the pale one."""

    def draw(self, canvas: Canvas, width: int) -> tuple[float, float]:
        room = room_for(self.series, 0.36 * width)
        left, span = room + 10, width - room - 26
        axis = Axis.around(self.known.values(), self.scale.factor, 6 if width == WIDE else 3)
        shades = list(zip(self.labels, (1, _PALE), strict=True))
        x = left if width == WIDE else 0
        for label, shade in shades:
            canvas.add("rect", x=x, y=3, width=18, height=12, fill=tint(FAINT, shade))
            canvas.text(x + 24, 9, label)
            x += 44 + width_of(label)

        grid, top = canvas.group(), 26.0
        for name in self.series:
            lines = wrapped(name, room)
            height = max(LINE * len(lines), _THICK) + 8
            canvas.text(room, top + height / 2, lines, "end")
            for label, shade in reversed(shades):
                if (value := self.known.get((name, "", label))) is not None:
                    start, end = sorted(left + span * axis.share(own) for own in (0, value))
                    # The pale bar is thicker, so that it shows even where it is shorter.
                    thick = _THICK - 6 * (shade == 1)
                    canvas.add(
                        "rect",
                        self.tip(name, "", label),
                        **{"x": start, "y": top + (height - thick) / 2},
                        **{"width": end - start, "height": thick},
                        fill=tint(self.colour(name), shade),
                    )
            top += height
        for tick in axis.ticks:
            x = left + span * axis.share(tick)
            grid.line([(x, 24), (x, top + 2)], RULE)
            canvas.text(x, top + 13, axis.text(tick), "middle", fill=FAINT)
        canvas.text(left + span / 2, top + 31, self.scale.label, "middle", fill=FAINT)
        return width, top + 42
