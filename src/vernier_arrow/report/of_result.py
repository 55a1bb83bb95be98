"""The report of a single run, and of an aggregate."""

import numpy as np
import polars as pl

from vernier_arrow.analysis.frames import slice_frame
from vernier_arrow.analysis.run_table import IS_OVERALL, metric_column, of_results
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.metrics import RECALL_POINTS, Metric, rounded, threshold_label, usual_name
from vernier_arrow.core.schemas import RPC
from vernier_arrow.core.text import counted, listed
from vernier_arrow.evaluation.reductions import group_names
from vernier_arrow.evaluation.result import Result
from vernier_arrow.kernel.curves import area_curves
from vernier_arrow.kernel.lanes import REFERENCE_IOU
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.results.metric_columns import MetricColumns
from vernier_arrow.readers.results.metric_tables import metric_columns, slices_of
from vernier_arrow.readers.results.run_lists import RunList
from vernier_arrow.readers.results.run_results import NO_SUBSET, RunResult
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import finite_numbers, numbers
from vernier_arrow.report import charts
from vernier_arrow.report.content import (
    MOST_ROWS,
    PERCENT,
    Content,
    Figure,
    Palette,
    Scale,
    Section,
    Table,
    slice_label,
    slice_labels,
    title_of,
)
from vernier_arrow.writers.display import SIZE_BIAS, Column, Display

PRECISION = Scale("precision")
_UNNAMED = Palette([""])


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


def class_labels(truth: PreparedTruth) -> tuple[pl.DataFrame, str]:
    """The `category` (a number) and `label` of the commonest classes, and a caption."""
    names, counts = group_names(truth), truth.objects.counts(0)
    order = [n for n in np.argsort(-counts, kind="stable").tolist() if counts[n]]
    labels = [(n, f"{names[n]} ({counts[n]:,})") for n in order[:MOST_ROWS]]
    frame = pl.DataFrame(labels, {"category": pl.UInt32, "label": pl.String}, orient="row")
    which = f"The {MOST_ROWS} commonest of {len(order):,}" if len(order) > MOST_ROWS else "All"
    return frame, f"{which} classes, with their number of objects."


def curve_threshold(truth: PreparedTruth) -> float:
    thresholds = rounded(truth.settings.iou_thresholds)
    return REFERENCE_IOU if REFERENCE_IOU in thresholds else thresholds[0]


def mean_curve(matches: Matches, truth: PreparedTruth) -> pl.DataFrame:
    """The mean precision over classes as `score`, at each recall `x` in percent."""
    thresholds, counts = rounded(truth.settings.iou_thresholds), truth.objects.counts(0)
    points = pl.DataFrame({"x": np.rint(100 * RECALL_POINTS).astype(int)})
    if not counts.any():
        return points.with_columns(score=pl.lit(None, pl.Float64))
    curves = area_curves(matches.tally, counts, 0, len(thresholds), truth.settings.max_dets[-1:])
    precision = curves.precision()[thresholds.index(curve_threshold(truth))]
    return points.with_columns(score=precision.mean(axis=1))


def _dots(name: str, caption: str, rows: pl.DataFrame, scale: Scale) -> Figure:
    rows = rows.with_columns(model=pl.lit(""), panel=pl.lit(""), value="score")
    return charts.figure(charts.dots, name, caption, rows, scale, _UNNAMED)


def result_content(run: RunResult, result: Result | None, metrics: list[str]) -> Content:
    """Classes and curves need the result itself; its documents hold only the slices."""
    runs = RunList(run.source, ["the run"], {}, {"the run": run.keeping(None)})
    columns = MetricColumns(runs.results)
    metric = columns.chosen(metrics)[0]
    carried = [usual_name(name) for name in run.rows[0].stats if name in columns.names]
    names = [n for n in carried if not ((m := Metric.parse(n)) and m.alias in carried)]
    table = of_results(runs, columns, [*{*names, metric}], [])
    overall = pl.Series(table.frame.select(map(metric_column, names)).row(0), dtype=pl.Float64)
    scale, scores = Scale.of(metric, overall), table.frame.with_columns(score=metric_column(metric))
    summary = [Column("Metric", [*map(title_of, names)], False), scale.column("Value", overall)]
    slices = Section("Image slices")
    for (axis,), own in scores.filter(~IS_OVERALL).group_by("axis", maintain_order=True):
        sizes = pl.Series([f" ({count:,})" if count else "" for count in own["n_images"]])
        rows = own.with_columns(label=slice_labels(own["value"]) + sizes).head(MOST_ROWS)
        caption = f"Images by {slice_label(axis)}, with their number. {SIZE_BIAS}"
        slices.blocks.append(_dots(f"slices-{axis}", caption, rows, scale))
    sections = [Section("Summary", blocks=[Table(Display(summary))]), slices]
    known = run.conditions._asdict().items()
    facts = {k.replace("_", " "): str(v) for k, v in known if v not in (None, NO_SUBSET)}
    if result is not None:
        sections += _match_sections(result, result.settings.select(metric)[0].name, scale)
        facts = truth_facts(result.truth)
    answer = f"{scale.title} is {scale.text(scores['score'][0])}{'%' * (scale.factor == 100)}."
    return Content("Evaluation report", [answer], sections, facts)


def _match_sections(result: Result, metric: str, scale: Scale) -> list[Section]:
    labels, caption = class_labels(result.truth)
    rows = labels.with_columns(score=pl.Series(result.per_class[metric]).gather(labels["category"]))
    points = mean_curve(result.matches, result.truth).rename({"score": "value"})
    panel, about = pl.lit(f"IoU {curve_threshold(result.truth)}"), "Averaged over classes."
    points = points.with_columns(model=pl.lit(""), panel=panel)
    curve = charts.figure(charts.by_recall, "precision-recall", about, points, PRECISION, _UNNAMED)
    return [
        Section("Classes", blocks=[_dots("classes", caption, rows, scale)]),
        Section("Precision and recall", blocks=[curve]),
    ]


def aggregate_content(cells: Records, baseline: str | None, metrics: list[str]) -> Content:
    """`cells` have an axis, a value, n_runs and metrics."""
    labels = [cells.require(name, [name]) for name in ("axis", "value", "n_runs")]
    names = [name for name in metric_columns(cells)[0] if not name.endswith(RPC)]
    if not names or not cells.length:
        raise InputError(f"{cells.name} has no metrics to report.")
    metric = metrics[0] if metrics else next((n for n in names if usual_name(n) == "ap"), names[0])
    if metric not in names:
        raise UsageError(f"unknown metric {metric!r}. Choose from {listed(names, 30)}.")
    frame = slice_frame(slices_of(cells)).with_columns(
        n_runs=finite_numbers(cells, labels[2]),
        score=numbers(cells, metric),
        rpc=numbers(cells, metric + RPC) if metric + RPC in cells.columns else np.nan,
    )
    frame = frame.fill_nan(None).with_columns(label=slice_labels(frame["value"]))
    scale, sections = Scale.of(metric, frame["score"]), []
    for (axis,), own in frame.group_by("axis", maintain_order=True):
        columns = [
            Column(slice_label(axis), [*own["label"]], False),
            Column("Runs", [f"{count:,.0f}" for count in own["n_runs"]], True),
            scale.column(scale.title, own["score"]),
            *([PERCENT.column("rPC", own["rpc"])] if own["rpc"].count() else ()),
        ]
        figure = _dots(axis, f"The mean of {scale.title} over runs.", own, scale)
        table = Table(Display(columns))
        sections.append(Section(f"By {slice_label(axis)}", blocks=[table, figure]))
    ends = {"highest": frame["score"].arg_max(), "lowest": frame["score"].arg_min()}
    answer = [
        f"{scale.title} is {word} for {frame['axis'][n]} = {frame['label'][n]}: "
        f"{scale.text(frame['score'][n])}."
        for word, n in ends.items()
        if n is not None
    ]
    facts = {"Metric": metric} | ({"Baseline": baseline} if baseline else {})
    return Content("Aggregate report", [" ".join(answer)], sections, facts)
