"""The sections that need a study's match tables: differences, classes, hotspots and curves."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from vernier_arrow.analysis.compare import judged_rows
from vernier_arrow.analysis.grid import CLEAN_PAIR, has_corruptions
from vernier_arrow.analysis.hotspots import MIN_OBJECTS, hotspot_table
from vernier_arrow.analysis.run_metrics import of_study
from vernier_arrow.analysis.sides import Side, of_studies
from vernier_arrow.core.arrow import column
from vernier_arrow.core.schemas import OVERALL, axes_of
from vernier_arrow.core.text import counted
from vernier_arrow.evaluation.reductions import group_names
from vernier_arrow.report import charts
from vernier_arrow.report.content import Content, Figure, Row, Section, Table
from vernier_arrow.report.of_result import CURVES, class_labels, curve_rows, mean_curve, truth_facts
from vernier_arrow.report.of_runs import (
    Field,
    clean_and_corrupted,
    make_fields,
    runs_content,
    slice_label,
)
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling
from vernier_arrow.study.layout import DONE
from vernier_arrow.study.reader import Study
from vernier_arrow.writers.display import NOTHING_RANKED, Column, Display, percent, plain_display

_HOTSPOTS_PER_MODEL = 5


def study_content(
    study: Study,
    metric: list[str],
    over: Sequence[str],
    allow_incomplete: bool,
    sampling: Sampling | None,
    notes: list[str],
) -> Content:
    notes += study.findings
    if has_corruptions(axes_of(study.runs)) and study.finished:
        fields = make_fields(of_study(study, metric), over, allow_incomplete, notes)
        content = runs_content(fields)
        content.sections.append(Section("Classes", blocks=[_classes(study, f) for f in fields]))
        if sampling:
            _add_resampled(content, study, fields, over, allow_incomplete, sampling)
        curves: list[Figure | Table] = [_curves(study, field) for field in fields]
        content.sections.append(Section("Precision and recall", blocks=curves))
    else:
        runs = Section("Runs", blocks=[Table(plain_display(study.summary))])
        answer = f"{counted(len(study.finished), 'run')}, with no corruptions to rank them by."
        content = Content("Evaluation report", [answer], [runs], {})
    content.facts |= truth_facts(study.truth)
    content.missing = [
        f"{run.name}: {' '.join([run.status + '.', *(f.problem for f in run.findings)])}"
        for run in study.stored_runs.values()
        if run.status != DONE
    ]
    return content


def _add_resampled(
    content: Content,
    study: Study,
    fields: list[Field],
    over: Sequence[str],
    allow_incomplete: bool,
    sampling: Sampling,
) -> None:
    bootstrap = Bootstrap.of_study(study, sampling, with_slices=True)
    # Hotspots first: they resample every run, and the comparisons reuse that.
    cells = hotspot_table(study, bootstrap, None, fields[0].metric, over, MIN_OBJECTS, [])
    content.sections.append(_hotspots(fields, cells.to_pylist(), sampling))
    gaps = [row for f in fields for row in _gaps(study, f, bootstrap, over, allow_incomplete)]
    content.facts["Bootstrap"] = (
        f"{sampling.resamples:,} paired resamples of {sampling.cluster or 'image'}s, "
        f"seed {sampling.seed}"
    )
    if not gaps:
        return
    first = gaps[0]
    size = "is real" if first["real"] else "is within what chance gives on these images"
    content.answer[0] += f" Its lead over “{first['behind']}” {size}."
    bounds = [f"{percent(row['low'], '+')} to {percent(row['high'], '+')}" for row in gaps]
    columns = [
        Column("Models", [f"{row['ahead']} over {row['behind']}" for row in gaps], False),
        Column("mPC lead", [percent(row["delta"], "+") for row in gaps], True),
        Column(f"{100 * sampling.confidence:g}% interval", bounds, True),
        Column("Real?", ["yes" if row["real"] else "not clear" for row in gaps], False),
    ]
    text = "Each model against the next. A lead is real if its interval excludes zero."
    content.sections.insert(
        1, Section("Are the differences real?", text, [Table(Display(columns))])
    )


def _gaps(
    study: Study, field: Field, bootstrap: Bootstrap, over: Sequence[str], allow_incomplete: bool
) -> Iterator[Row]:
    pairs = [CLEAN_PAIR, *field.grid.pairs]
    complete = [(name, m) for name, m in field.models.items() if not m.missing(pairs)]
    for (ahead, better), (behind, worse) in pairwise(complete if field.grid.pairs else ()):
        sides = Side(study, worse.key, bootstrap), Side(study, better.key, bootstrap)
        within = field.grid.pairs if allow_incomplete else None
        contrasts = of_studies(*sides, [field.metric], False, over, allow_incomplete, [], within)
        for row in judged_rows(contrasts, bootstrap, None):
            if (row["quantity"], row["axis"]) == ("mpc", OVERALL) and not np.isnan(row["low"]):
                yield row | {"ahead": ahead, "behind": behind, "real": row["low"] > 0}


def _hotspots(fields: list[Field], cells: list[Row], sampling: Sampling) -> Section:
    shown = [
        (name, cell)
        for field in fields
        for name, model in field.models.items()
        for cell in cells
        if cell["flagged"]
        and cell["rank"] <= _HOTSPOTS_PER_MODEL
        and tuple(cell[axis] for axis in field.grid.axes) == model.key
    ]
    text = (
        "Classes and image slices that keep clearly less of their clean score than all images do "
        "under the same corruption, the strongest evidence first."
    )
    if not any(cell["rank"] for cell in cells):
        return Section("Hotspots", NOTHING_RANKED)
    if not shown:
        return Section("Hotspots", "No class or image slice loses clearly more than the rest.")
    rows = [cell for _, cell in shown]
    places = [f"{c['corruption'].replace('_', ' ')} × {slice_label(c['value'])}" for c in rows]
    bounds = [f"{100 * cell['low']:.0f}–{100 * cell['high']:.0f}" for cell in rows]
    columns = [
        Column("Model", [name for name, _ in shown], False),
        Column("Where", places, False),
        Column("Keeps [%]", [percent(cell["retained"]) for cell in rows], True),
        Column(f"{100 * sampling.confidence:g}% interval", bounds, True),
        Column("Overall [%]", [percent(cell["overall_retained"]) for cell in rows], True),
        Column("Objects", [f"{cell['n_objects']:,}" for cell in rows], True),
    ]
    colours = [fields[0].palette.colour(name) for name, _ in shown]
    return Section("Hotspots", text, [Table(Display(columns), colours=colours)])


def _classes(study: Study, field: Field) -> Figure:
    n_groups, n_runs = study.truth.objects.n_groups, len(study.finished)
    by_run = column(study.per_class, field.metric).reshape(n_runs, -1)[:, :n_groups]
    values = np.full((len(field.runs.names), n_groups), np.nan)
    values[[field.runs.names.index(name) for name in study.finished]] = by_run
    labels, caption = class_labels(group_names(study.truth), study.truth.objects.counts(0))
    rows = clean_and_corrupted(field, values, labels if study.settings.use_cats else {})
    return charts.dots(*field.labels("classes", caption), rows, field.scale, field.palette)


def _curves(study: Study, field: Field) -> Figure:
    rows, threshold = [], None
    for name, model in field.models.items():
        for panel, pairs in (("clean", [CLEAN_PAIR]), ("corrupted (mean)", field.grid.pairs)):
            curves = {}
            for run in model.members(pairs):
                threshold, curves[run] = mean_curve(
                    study.matches(field.runs.names[run]), study.truth
                )
            rows += curve_rows(model.mean(curves, pairs), name, panel)
    labels = field.labels("precision-recall", f"At IoU {threshold}, averaged over classes.")
    return charts.lines(*labels, rows, CURVES, field.palette, "recall")
