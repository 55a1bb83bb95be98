"""An SVG in the making. Users' labels are only ever its text."""

import re
import unicodedata
from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from vernier_arrow.core.text import printable
from vernier_arrow.report.charts.style import INK

SIZE, LINE = 13, 16  # of the font, and of a line of it
_FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"
_NOT_XML = dict.fromkeys((0xFFFE, 0xFFFF), "\ufffd")
_UNITS = [re.compile(unit, re.S) for unit in ("[^ ]+ *| +", "[^_/,-]+[_/,-]*|.", ".")]
# The font is the reader's, so these shares of its size are a little generous.
_ADVANCES = {
    **dict.fromkeys("fijlrtI .,:;'!|/()[]-", 0.34),
    **dict.fromkeys("ABCDEFGHKNOPQRSUVXY&", 0.74),
    **dict.fromkeys("mwMW%@", 0.92),
}


def width_of(text: str) -> float:
    def advance(letter: str) -> float:
        if letter.isascii():
            return _ADVANCES.get(letter, 0.58)
        return 1.05 if unicodedata.east_asian_width(letter) in "WF" else 0.7

    return SIZE * sum(map(advance, printable(text)))


def wrapped(text: str, room: float) -> list[str]:
    """All of it, in lines that break after a space or, failing that, another separator."""
    pieces, lines = [text], [""]
    for unit in _UNITS:
        pieces = [
            part
            for piece in pieces
            for part in ([piece] if width_of(piece.rstrip()) <= room else unit.findall(piece))
        ]
    for piece in pieces:
        if lines[-1] and width_of(lines[-1] + piece.rstrip()) > room:
            lines.append("")
        lines[-1] += piece
    return lines


def room_for(labels: Sequence[str], most: float) -> float:
    return min(max(map(width_of, labels)), most)


class Canvas:
    """A group of shapes. An attribute's underscores become hyphens."""

    def __init__(self, element: Element | None = None) -> None:
        self.element = Element("svg") if element is None else element

    def add(self, tag: str, tip: str = "", **attributes: str | float) -> Element:
        element = SubElement(self.element, tag, _spelled(attributes))
        if tip:
            SubElement(element, "title").text = _legible(tip)
        return element

    def group(self, **attributes: str | float) -> "Canvas":
        return Canvas(self.add("g", "", **attributes))

    def text(
        self, x: float, y: float, lines: str | Sequence[str], anchor: str = "start", **style: str
    ) -> None:
        """Centred on `y`."""
        lines = [lines] if isinstance(lines, str) else lines
        first = y + 0.35 * SIZE - LINE * (len(lines) - 1) / 2
        text = self.add("text", x=x, y=first, text_anchor=anchor, **style)
        text.text = _legible(lines[0])
        for line in lines[1:]:
            SubElement(text, "tspan", _spelled({"x": x, "dy": LINE})).text = _legible(line)

    def turned(self, x: float, y: float, degrees: int) -> "Canvas":
        """With its origin there."""
        return self.group(transform=f"translate({x:.1f} {y:.1f}) rotate({degrees})")

    def line(self, points: Sequence[tuple[float, float]], colour: str, **style: str) -> None:
        path = "M" + "L".join(f"{x:.1f} {y:.1f}" for x, y in points)
        self.add("path", d=path, stroke=colour, fill="none", **style)

    def svg(self, width: float, height: float, title: str) -> str:
        size = {"width": round(width), "height": round(height)}
        self.element.insert(0, Element("rect", _spelled({**size, "fill": "white"})))
        self.element.attrib = _spelled(
            {
                "xmlns": "http://www.w3.org/2000/svg",
                "viewBox": "0 0 {width} {height}".format(**size),
                **size,
                **{"font_family": _FONT, "font_size": SIZE, "fill": INK},
                **{"role": "img", "aria_label": _legible(title)},
            }
        )
        return tostring(self.element, "unicode")


def _legible(text: str) -> str:
    return printable(text).translate(_NOT_XML)


def _spelled(attributes: dict[str, str | float]) -> dict[str, str]:
    return {
        name.replace("_", "-"): value if isinstance(value, str) else f"{round(value, 1):g}"
        for name, value in attributes.items()
    }
