"""The report of a single run, and of an aggregate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from vernier_arrow.analysis.joining import MetricColumns
from vernier_arrow.analysis.run_metrics import chosen_metrics
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.metrics import RECALL_POINTS, Metric, rounded, threshold_label
from vernier_arrow.core.schemas import RPC
from vernier_arrow.core.text import counted, listed
from vernier_arrow.evaluation.reductions import group_names
from vernier_arrow.evaluation.result import Result
from vernier_arrow.kernel.curves import area_curves
from vernier_arrow.kernel.lanes import REFERENCE_IOU
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.results.run_results import RunResult
from vernier_arrow.report import charts
from vernier_arrow.report.content import Content, Palette, Row, Section, Table, title_of
from vernier_arrow.report.of_runs import MOST_ROWS, slice_label
from vernier_arrow.writers.display import MISSING, Column, Display, percent

CURVES = charts.Scale("precision", 100)
_ALONE = Palette([""])


def truth_facts(truth: PreparedTruth) -> dict[str, str]:
    settings = truth.settings
    sizes = (
        counted(truth.images.n_evaluated, "image"),
        counted(int(truth.objects.counts(0).sum()), "object"),
        counted(truth.classes.n_evaluated, "class"),
    )
    return {
        "Ground truth": ", ".join(sizes),
        "IoU type": settings.iou_type + ("" if settings.use_cats else ", regardless of class"),
        "IoU thresholds": listed(map(threshold_label, settings.iou_thresholds), 20),
        "Detection caps": listed(settings.max_dets),
    }


def class_labels(names: Sequence[str], n_objects: Array) -> tuple[dict[int, str], str]:
    """The labels of the commonest classes, and a caption."""
    order = [n for n in np.argsort(-n_objects, kind="stable").tolist() if n_objects[n]]
    labels = {n: f"{names[n]} ({n_objects[n]:,})" for n in order[:MOST_ROWS]}
    which = f"The {MOST_ROWS} commonest of {len(order):,}" if len(order) > MOST_ROWS else "All"
    return labels, f"{which} classes, with their number of objects."


def mean_curve(matches: Matches, truth: PreparedTruth) -> tuple[float, Array]:
    """IoU 0.5, or else the lowest threshold, and the mean precision over classes at it."""
    thresholds, counts = rounded(truth.settings.iou_thresholds), truth.objects.counts(0)
    row = thresholds.index(REFERENCE_IOU) if REFERENCE_IOU in thresholds else 0
    if not counts.any():
        return thresholds[row], np.array(np.nan)
    curves = area_curves(matches.tally, counts, 0, len(thresholds), truth.settings.max_dets[-1:])
    return thresholds[row], curves.precision()[row].mean(axis=1)


def curve_rows(precision: Array, model: str, panel: str) -> list[Row]:
    points = zip(RECALL_POINTS, np.broadcast_to(precision, len(RECALL_POINTS)), strict=True)
    shared = {"model": model, "panel": panel}
    return [shared | {"x": round(100 * x), "value": CURVES(float(y))} for x, y in points]


def _scale(metric: str, values: Sequence[Any]) -> charts.Scale:
    return charts.Scale(title_of(metric), 1 if any(abs(v or 0) > 1 for v in values) else 100)


def _cell(scale: charts.Scale, value: float | None) -> str:
    return MISSING if (shown := scale(value)) is None else f"{shown:.1f}"


def result_content(run: RunResult, result: Result | None, metrics: list[str]) -> Content:
    """Classes and curves need the result itself; its documents hold only the slices."""
    stats = [run.stats() or {}, *(row.stats for row in run.rows)]
    columns = MetricColumns(stats, [run.conditions] * len(stats))
    metric = chosen_metrics(columns, metrics)[0]
    names = [n for n in stats[0] if not ((m := Metric.parse(n)) and m.alias in stats[0])]
    overall = [float(columns[name][0]) for name in names]
    scale, values = _scale(metric, overall), columns[metric].tolist()
    summary = [
        Column("Metric", [*map(title_of, names)], False),
        Column(
            "Value [%]" if scale.factor == 100 else "Value",
            [_cell(scale, v) for v in overall],
            True,
        ),
    ]
    slices = Section("Image slices")
    for axis in dict.fromkeys(row.slice[0] for row in run.rows if row.stats is not stats[0]):
        rows = [
            _dot(
                slice_label(row.slice[1]) + (f" ({row.n_images:,.0f})" if row.n_images else ""),
                scale(v),
            )
            for row, v in zip(run.rows, values[1:], strict=True)
            if row.slice[0] == axis
        ]
        caption = f"Images by {slice_label(axis)}, with their number."
        slices.blocks.append(
            charts.dots(f"slices-{axis}", caption, rows[:MOST_ROWS], scale, _ALONE)
        )
    sections = [Section("Summary", blocks=[Table(Display(summary))]), slices]
    known = {
        k.replace("_", " "): str(v) for k, v in run.conditions._asdict().items() if v is not None
    }
    answer = f"{scale.title} is {_cell(scale, values[0])}{'%' if scale.factor == 100 else ''}."
    if result is None:
        return Content("Evaluation report", [answer], sections, known)
    sections += _match_sections(result, result.settings.select(metric)[0].name, scale)
    return Content("Evaluation report", [answer], sections, truth_facts(result.truth))


def _dot(label: str, value: float | None) -> Row:
    return {"model": "", "panel": "", "label": label, "value": value}


def _match_sections(result: Result, metric: str, scale: charts.Scale) -> list[Section]:
    labels, caption = class_labels(group_names(result.truth), result.truth.objects.counts(0))
    values = result.per_class[metric].to_pylist()
    rows = [_dot(label, scale(values[number])) for number, label in labels.items()]
    threshold, precision = mean_curve(result.matches, result.truth)
    points, about = curve_rows(precision, "", f"IoU {threshold}"), "Averaged over classes."
    curve = charts.lines("precision-recall", about, points, CURVES, _ALONE, "recall")
    return [
        Section("Classes", blocks=[charts.dots("classes", caption, rows, scale, _ALONE)]),
        Section("Precision and recall", blocks=[curve]),
    ]


def aggregate_content(cells: list[Row], baseline: str | None, metrics: list[str]) -> Content:
    """`cells` are flat rows of axis, value, n_runs and metrics."""
    names = [n for n in cells[0] if n not in ("axis", "value", "n_runs") and not n.endswith(RPC)]
    metric = metrics[0] if metrics else "ap" if "ap" in names else names[0]
    if metric not in names:
        raise UsageError(f"unknown metric {metric!r}. Choose from {listed(names, 30)}.")
    scale, sections = _scale(metric, [cell[metric] for cell in cells]), []
    for axis in dict.fromkeys(cell["axis"] for cell in cells):
        own = [cell for cell in cells if cell["axis"] == axis]
        labels = [slice_label(cell["value"]) for cell in own]
        columns = [
            Column(slice_label(axis), labels, False),
            Column("Runs", [f"{cell['n_runs']:,.0f}" for cell in own], True),
            Column(scale.label, [_cell(scale, cell[metric]) for cell in own], True),
        ]
        if any(cell.get(metric + RPC) is not None for cell in own):
            columns.append(Column("rPC [%]", [percent(cell[metric + RPC]) for cell in own], True))
        rows = [_dot(label, scale(cell[metric])) for label, cell in zip(labels, own, strict=True)]
        figure = charts.dots(axis, f"The mean of {scale.title} over runs.", rows, scale, _ALONE)
        sections.append(
            Section(f"By {slice_label(axis)}", blocks=[Table(Display(columns)), figure])
        )
    defined = [cell for cell in cells if cell[metric] is not None]
    answer = [
        f"{scale.title} is {word} for {c['axis']} = {slice_label(c['value'])}: "
        f"{_cell(scale, c[metric])}."
        for word, pick in (("highest", max), ("lowest", min))
        for c in ([pick(defined, key=lambda cell: cell[metric])] if defined else [])
    ]
    facts = {"Metric": metric} | ({"Baseline": baseline} if baseline else {})
    return Content("Aggregate report", [" ".join(answer)], sections, facts)
