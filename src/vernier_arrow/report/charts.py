"""The report's four kinds of chart. Users' labels are only ever data, never expressions."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import altair as alt
import polars as pl

from vernier_arrow.report.content import Figure, Palette, Row, Scale

Draw = Callable[[list[Row], Scale, Palette, int], Any]
WIDE, NARROW = 920, 330
_LABELS = ("model", "group", "corruption", "panel", "label", "x")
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


def figure(
    draw: Draw, name: str, caption: str, frame: pl.DataFrame, scale: Scale, palette: Palette
) -> Figure:
    """Of the rows that have a value. Each kind of label keeps the order of its first appearance."""
    labels = [label for label in _LABELS if label in frame]
    numbers = (pl.selectors.by_name("value", "clean", require_all=False) * scale.factor).round(4)
    frame = frame.select(*labels, numbers).drop_nulls("value")
    places = (pl.row_index().min().over(n).rank("dense").alias(f"{n}_order") - 1 for n in labels)
    rows = frame.with_columns(places).to_dicts()
    return Figure(name, caption, rows, partial(draw, rows, scale, palette))


def specification(figure: Figure, width: int, validate: bool = False) -> dict[str, Any]:
    """Vega-Lite, without the figure's rows."""
    spec: dict[str, Any] = figure.chart(width).to_dict(validate=validate)
    return spec | {"config": _CONFIG}


def _ordered(rows: Sequence[Row], field: str) -> list[Any]:
    return list(dict.fromkeys(row[field] for row in rows))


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


def heatmap(rows: list[Row], scale: Scale, _: Palette, width: int) -> Any:
    """Corruptions in a block for each group: side by side or, on a phone, one below the other."""
    models, corruptions = _ordered(rows, "model"), _ordered(rows, "corruption")
    top, is_wide = max(row["value"] for row in rows), width == WIDE
    room = _label_room(models, 220) + 40 if is_wide else _label_room(corruptions, 120)
    step = max(min((width - room) // len(corruptions if is_wide else models), 52), 16)
    plain: dict[str, Any] = {"title": None, "ticks": False, "labelPadding": 6, "labelLimit": 220}
    shades = alt.Color("value:Q", scale=alt.Scale(scheme="viridis", domain=[0, top]), legend=None)
    ink = alt.condition(alt.datum.value > 0.45 * top, alt.value("black"), alt.value("white"))
    text = alt.Text("value:Q", format=".1f" if step >= 30 else ".0f")

    def block(number: int, group: str) -> Any:
        own = _ordered([row for row in rows if row["group"] == group], "corruption")
        by_model = alt.Axis(**plain) if is_wide else alt.Axis(labelAngle=-90, orient="top", **plain)
        model: dict[str, Any] = {
            "scale": alt.Scale(domain=models),
            "axis": None if number else by_model,
        }
        axis = alt.Axis(labelAngle=-40 if is_wide else 0, **plain)
        corruption: dict[str, Any] = {"scale": alt.Scale(domain=own), "axis": axis}
        base = alt.Chart().encode(
            x=alt.X("corruption:N", **corruption) if is_wide else alt.X("model:N", **model),
            y=alt.Y("model:N", **model) if is_wide else alt.Y("corruption:N", **corruption),
            tooltip=_tooltip(rows, scale, corruption="corruption"),
        )
        cells = base.mark_rect(stroke="white").encode(color=shades)
        numbers = base.mark_text(fontSize=12 if step >= 34 else 10).encode(text=text, color=ink)
        side: Any = "middle" if is_wide else "start"
        title = alt.Title(group if number else "", anchor=side, frame="group", fontSize=13)
        return (
            alt.layer(cells, numbers, title=title)
            .transform_filter(alt.datum.group_order == number)
            .properties(width=alt.Step(step), height=alt.Step(30 if is_wide else 22))
        )

    blocks = [block(number, group) for number, group in enumerate(_ordered(rows, "group"))]
    join = alt.hconcat if is_wide else alt.vconcat
    return join(*blocks, data=_DATA, bounds="flush", spacing=8 if is_wide else 30)


def _lines(rows: list[Row], scale: Scale, palette: Palette, width: int, along: str) -> Any:
    """A line over `x` for each model, in each panel."""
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


by_severity, by_recall = partial(_lines, along="severity"), partial(_lines, along="recall")


def dots(rows: list[Row], scale: Scale, palette: Palette, width: int) -> Any:
    """A dot for each model and label, in each panel."""
    panels, labels, models = (_ordered(rows, field) for field in ("panel", "label", "model"))
    room, pitch = _label_room(labels, width // 2), 22 + 3 * len(models)
    columns = min(len(panels), 2) if width == WIDE else 1
    axis = alt.Axis(
        title=None, grid=True, ticks=False, tickBand="extent", labelPadding=8, labelLimit=width // 2
    )
    chart = (
        alt.Chart(_DATA)
        .mark_point(filled=True, size=70, opacity=0.9)
        .encode(
            x=alt.X("value:Q", title=scale.label, axis=alt.Axis(tickCount=5)),
            y=alt.Y("label:N", sort=_by("label"), axis=axis),
            # A little apart, so that models with equal values do not hide each other.
            yOffset=alt.YOffset("model:N", scale=alt.Scale(domain=models, paddingOuter=1)),
            tooltip=_tooltip(rows, scale, label="of"),
            **_models(rows, palette, width),
        )
        .properties(width=min((width - room) // columns - 24, 560), height=pitch * len(labels))
    )
    if panels == [""]:
        return chart
    facet = alt.Facet("panel:N", sort=_by("panel"))
    return chart.facet(facet, columns=columns, spacing=24).resolve_axis(x="independent")


def ranking(rows: list[Row], scale: Scale, palette: Palette, width: int) -> Any:
    """For each model, a bar for mPC within a paler one for `clean`."""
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
