"""The report's four kinds of chart. Users' labels are only ever data, never expressions."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import altair as alt

from vernier_arrow.report.content import Figure, Palette, Row

WIDE, NARROW = 920, 330
_DATA = alt.NamedData("rows")
_INK, _FAINT, _RULE = "#1c2430", "#566273", "#e4e8ed"
_FONT = "Helvetica Neue, Helvetica, Arial, Liberation Sans, sans-serif"
_CONFIG = {
    "font": _FONT,
    "background": "white",
    "view": {"stroke": None},
    "axis": {
        **{"labelColor": _INK, "titleColor": _FAINT, "gridColor": _RULE, "tickColor": _RULE},
        **{"labelFontSize": 12, "titleFontSize": 12, "titleFontWeight": "normal", "domain": False},
    },
    "header": {"labelFontSize": 13, "labelFontWeight": "bold", "labelColor": _INK, "title": None},
    "legend": {"labelFontSize": 12, "labelColor": _INK, "labelLimit": 300, "symbolOpacity": 1},
}


@dataclass(frozen=True)
class Scale:
    """How a metric is shown: fractions as percent, anything else as it is."""

    title: str
    factor: int

    @property
    def label(self) -> str:
        return f"{self.title} [%]" if self.factor == 100 else self.title

    def __call__(self, value: float | None) -> float | None:
        return None if value is None or value != value else round(self.factor * value, 4)


def specification(figure: Figure, width: int, validate: bool = False) -> dict[str, Any]:
    """Vega-Lite, without the figure's rows."""
    spec: dict[str, Any] = figure.chart(width).to_dict(validate=validate)
    return spec | {"config": _CONFIG}


def _ordered(rows: Sequence[Row], field: str) -> list[Any]:
    return list(dict.fromkeys(row[field] for row in rows))


def _prepared(rows: Sequence[Row], *fields: str) -> list[Row]:
    """The rows that have a value, with the order in which each field's labels first appear."""
    kept = [row for row in rows if row["value"] is not None]
    places = {f: {label: n for n, label in enumerate(_ordered(kept, f))} for f in fields}
    return [row | {f"{f}_order": places[f][row[f]] for f in fields} for row in kept]


def _by(field: str) -> alt.EncodingSortField:
    return alt.EncodingSortField(f"{field}_order", op="min")


def _models(rows: Sequence[Row], palette: Palette, width: int) -> dict[str, Any]:
    names = _ordered(rows, "model")
    columns = max(width // (7 * max(map(len, names)) + 40), 1)
    legend = alt.Legend(title=None, orient="top", columns=columns) if names != [""] else None
    colours, shapes = ([*map(pick, names)] for pick in (palette.colour, palette.shape))
    return {
        "color": alt.Color("model:N", scale=alt.Scale(domain=names, range=colours), legend=legend),
        "shape": alt.Shape("model:N", scale=alt.Scale(domain=names, range=shapes), legend=legend),
    }


def _tooltip(rows: Sequence[Row], scale: Scale, **fields: str) -> list[alt.Tooltip]:
    named = fields if _ordered(rows, "model") == [""] else {"model": "model", **fields}
    labels = [alt.Tooltip(f"{field}:N", title=title) for field, title in named.items()]
    return [*labels, alt.Tooltip("value:Q", title=scale.label, format=".2f")]


def _label_room(labels: Sequence[str], most: int) -> int:
    return min(int(6.6 * max(map(len, labels))) + 10, most)


def heatmap(name: str, caption: str, rows: Sequence[Row], scale: Scale) -> Figure:
    """Rows of model, group, corruption and value."""
    own = _prepared(rows, "model", "group", "corruption")
    return Figure(name, caption, own, partial(_heatmap, own, scale))


def _heatmap(rows: list[Row], scale: Scale, width: int) -> Any:
    models, corruptions = _ordered(rows, "model"), _ordered(rows, "corruption")
    top, is_wide = max(row["value"] for row in rows), width == WIDE
    across, down = ("corruption", "model") if is_wide else ("model", "corruption")
    room = _label_room(models if is_wide else corruptions, 220 if is_wide else 120)
    step = min(
        (width - room - (60 if is_wide else 0)) // len(corruptions if is_wide else models), 52
    )
    plain: dict[str, Any] = {"title": None, "ticks": False, "labelPadding": 6, "labelLimit": 220}
    slanted = alt.Axis(labelAngle=-40 if is_wide else -90, **plain)
    base = alt.Chart().encode(
        x=alt.X(f"{across}:N", sort=_by(across), axis=slanted),
        y=alt.Y(f"{down}:N", sort=_by(down), axis=alt.Axis(minExtent=room, **plain)),
        tooltip=_tooltip(rows, scale, corruption="corruption"),
    )
    shades = alt.Scale(scheme="viridis", domain=[0, top])
    cells = base.mark_rect(stroke="white").encode(alt.Color("value:Q", scale=shades, legend=None))
    numbers = base.mark_text(fontSize=12 if step >= 34 else 10).encode(
        text=alt.Text("value:Q", format=".1f" if step >= 30 else ".0f"),
        color=alt.condition(alt.datum.value > 0.55 * top, alt.value("black"), alt.value("white")),
    )
    layers = alt.layer(cells, numbers, data=_DATA).properties(
        width=alt.Step(max(step, 16)), height=alt.Step(30 if is_wide else 22)
    )
    if is_wide:
        columns = alt.Column("group:N", sort=_by("group"))
        return layers.facet(column=columns, spacing=8).resolve_scale(x="independent")
    header = alt.Header(labelOrient="top", labelAnchor="start", labelAngle=0, labelPadding=2)
    rows_of = alt.Row("group:N", sort=_by("group"), header=header)
    return layers.facet(row=rows_of, spacing=6).resolve_scale(y="independent")


def lines(
    name: str, caption: str, rows: Sequence[Row], scale: Scale, palette: Palette, along: str
) -> Figure:
    """Rows of model, panel, x and value. `along` is "severity" or "recall"."""
    own = _prepared(rows, "panel", "x")
    return Figure(name, caption, own, partial(_lines, own, scale, palette, along))


def _lines(rows: list[Row], scale: Scale, palette: Palette, along: str, width: int) -> Any:
    is_stepped, n_panels = along == "severity", len(_ordered(rows, "panel"))
    columns = min(n_panels, (5 if n_panels == 5 else 4) if width == WIDE else 1 + is_stepped)
    side = min((width - 50) // columns - 18, 420)
    if is_stepped:
        x = alt.X("x:O", sort=_by("x"), title=along, axis=alt.Axis(labelAngle=0))
    else:
        x = alt.X("x:Q", title=f"{along} [%]", axis=alt.Axis(tickCount=5))
    models = _models(rows, palette, width)
    base = alt.Chart().encode(
        x=x,
        y=alt.Y("value:Q", title=scale.label, axis=alt.Axis(tickCount=5)),
        color=models["color"],
    )
    # On a dense curve the points are unseen, and only catch the pointer.
    points = base.mark_point(filled=True, size=40, opacity=1 if is_stepped else 0).encode(
        shape=models["shape"], tooltip=_tooltip(rows, scale, panel="condition", x=along)
    )
    return (
        alt.layer(base.mark_line(strokeWidth=1.8), points, data=_DATA)
        .properties(width=side, height=min(int(side * 1.1), 250))
        .facet(alt.Facet("panel:N", sort=_by("panel")), columns=columns, spacing=18)
        .resolve_axis(x="independent")
    )


def dots(name: str, caption: str, rows: Sequence[Row], scale: Scale, palette: Palette) -> Figure:
    """Rows of model, panel, label and value."""
    own = _prepared(rows, "panel", "label")
    return Figure(name, caption, own, partial(_dots, own, scale, palette))


def _dots(rows: list[Row], scale: Scale, palette: Palette, width: int) -> Any:
    panels, room = _ordered(rows, "panel"), _label_room(_ordered(rows, "label"), width // 2)
    columns = min(len(panels), 2) if width == WIDE else 1
    axis = alt.Axis(title=None, grid=True, ticks=False, labelPadding=8, labelLimit=width // 2)
    chart = (
        alt.Chart(_DATA)
        .mark_point(filled=True, size=70, opacity=0.9)
        .encode(
            x=alt.X("value:Q", title=scale.label, axis=alt.Axis(tickCount=5)),
            y=alt.Y("label:N", sort=_by("label"), axis=axis),
            tooltip=_tooltip(rows, scale, label="of"),
            **_models(rows, palette, width - room),
        )
        .properties(width=min((width - room) // columns - 24, 560), height=alt.Step(24))
    )
    if panels == [""]:
        return chart
    facet = alt.Facet("panel:N", sort=_by("panel"))
    return chart.facet(facet, columns=columns, spacing=24).resolve_axis(x="independent")


def ranking(name: str, caption: str, rows: Sequence[Row], scale: Scale, palette: Palette) -> Figure:
    """Rows of model, clean and value: a bar for mPC within a paler one for P."""
    own = _prepared(rows, "model")
    return Figure(name, caption, own, partial(_ranking, own, scale, palette))


def _ranking(rows: list[Row], scale: Scale, palette: Palette, width: int) -> Any:
    room = _label_room(_ordered(rows, "model"), 260 if width == WIDE else 175)
    axis = alt.Axis(title=None, ticks=False, labelPadding=8, labelLimit=room)
    base = alt.Chart(_DATA).encode(
        y=alt.Y("model:N", sort=_by("model"), axis=axis, scale=alt.Scale(paddingInner=0.3)),
        color=_models(rows, palette, width)["color"].legend(None),
        tooltip=[
            *_tooltip(rows, Scale("mPC", scale.factor)),
            alt.Tooltip("clean:Q", title="P", format=".2f"),
        ],
    )
    ticks = alt.Axis(tickCount=6 if width == WIDE else 3)
    pale = base.mark_bar(opacity=0.28).encode(alt.X("clean:Q", title=scale.label, axis=ticks))
    solid = base.mark_bar().encode(alt.X("value:Q"))
    return alt.layer(pale, solid).properties(width=width - room - 20, height=alt.Step(26))
