"""The sections that need a study's match tables: differences, classes, hotspots and curves."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import polars as pl

from vernier_arrow.analysis.grid import Grid, make_grid
from vernier_arrow.analysis.hotspots import ranked_cells
from vernier_arrow.analysis.means import CELLS, Means
from vernier_arrow.analysis.run_table import IS_OVERALL, of_study
from vernier_arrow.core.corruptions import has_corruptions
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import axes_of
from vernier_arrow.core.text import counted
from vernier_arrow.report import charts
from vernier_arrow.report.content import PERCENT, Content, Figure, Section, Table, slice_label
from vernier_arrow.report.of_result import (
    PRECISION,
    class_labels,
    curve_threshold,
    mean_curve,
    truth_facts,
)
from vernier_arrow.report.of_runs import Ranking, make_rankings, runs_content
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.spread import difference
from vernier_arrow.study.layout import DONE
from vernier_arrow.study.reader import Study
from vernier_arrow.writers.display import (
    NOTHING_RANKED,
    ONE_CHECKPOINT,
    Column,
    Display,
    percent,
    plain_display,
)

_HOTSPOTS_PER_MODEL = 5
_LEAD = {
    **dict.fromkeys(("ahead", "behind"), pl.String),
    **dict.fromkeys(("n_seeds", "delta", "low", "high"), pl.Float64),
}


def study_content(
    study: Study,
    metric: list[str],
    over: Sequence[str],
    allow_incomplete: bool,
    sampling: Sampling | None,
    findings: list[Finding],
) -> Content:
    findings += study.findings
    if has_corruptions(axes_of(study.runs)) and study.finished:
        table = of_study(study, metric)
        grid = make_grid(table, table.metrics[0], over, findings)
        rankings = make_rankings(grid, allow_incomplete, findings)
        content = runs_content(rankings)
        content.sections.append(Section("Classes", blocks=[_classes(study, r) for r in rankings]))
        if sampling:
            resampler = Resampler.of_study(study, sampling, CELLS)
            content.sections.append(_hotspots(grid, rankings, resampler))
            _add_leads(content, rankings, resampler)
        curves: list[Figure | Table] = [_curves(study, ranking) for ranking in rankings]
        content.sections.append(Section("Precision and recall", blocks=curves))
    else:
        runs = Section("Runs", blocks=[Table(plain_display(study.summary))])
        answer = f"{counted(len(study.finished), 'run')}, with no corruptions to rank them by."
        content = Content("Evaluation report", [answer], [runs], {})
    content.facts |= truth_facts(study.truth)
    content.missing = [
        f"{run.name}: {' '.join([run.status + '.', *(f.words('shell') for f in run.findings)])}"
        for run in study.stored_runs.values()
        if run.status != DONE
    ]
    return content


def _add_leads(content: Content, rankings: Sequence[Ranking], resampler: Resampler) -> None:
    sampling = resampler.sampling
    units = f"{sampling.cluster or 'image'}s, seed {sampling.seed}"
    content.facts["Intervals"] = f"from {2 * sampling.n_splits:,} random halves of the {units}"
    leads = pl.concat(_leads(ranking, resampler) for ranking in rankings)
    if leads.is_empty():
        return
    size = "is real" if leads["low"][0] > 0 else "is within what chance gives on these images"
    content.answer[0] += f" Its lead over “{leads['behind'][0]}” {size}."
    bounds = [f"{percent(a, '+')} to {percent(b, '+')}" for a, b in leads["low", "high"].rows()]
    columns = [
        Column("Models", [*(leads["ahead"] + " over " + leads["behind"])], False),
        Column("mPC lead", [percent(delta, "+") for delta in leads["delta"]], True),
        Column(f"{100 * sampling.confidence:g}% interval", bounds, True),
        Column("Real?", ["yes" if low > 0 else "not clear" for low in leads["low"]], False),
    ]
    text = "Each model against the next. A lead is real if its interval excludes zero."
    text += f" {ONE_CHECKPOINT}" if (leads["n_seeds"] == 1).any() else " It allows for the seeds."
    section = Section("Are the differences real?", text, [Table(Display(columns))])
    content.sections.insert(1, section)


def _leads(ranking: Ranking, resampler: Resampler) -> pl.DataFrame:
    """Each complete model's mPC less that of the next."""
    rows = zip(ranking.scores.to_dicts(), Means(ranking.grid).drawn(resampler), strict=True)
    complete = [
        (row["name"], own["mpc"]) for row, own in rows if None not in (row["p"], row["mpc"])
    ]
    n_units, leads = resampler.n_units(ranking.grid.metric), []
    for (ahead, better), (behind, worse) in pairwise(complete):
        spread = difference(worse, better, n_units)
        numbers = (own[0] for own in (spread.estimate, *spread.bounds(resampler.sampling.tail)))
        leads.append((ahead, behind, min(len(better.seeds), len(worse.seeds)), *numbers))
    return pl.DataFrame(leads, _LEAD, orient="row").drop_nans()


def _hotspots(grid: Grid, rankings: Sequence[Ranking], resampler: Resampler) -> Section:
    cells = ranked_cells(grid, resampler)
    if not cells["rank"].count():
        return Section("Hotspots", NOTHING_RANKED)
    models = pl.concat(ranking.scores.select("model", "name") for ranking in rankings)
    best = cells.filter("flagged", pl.col("rank") <= _HOTSPOTS_PER_MODEL)
    rows = models.join(best, "model", maintain_order="left_right")
    if rows.is_empty():
        return Section("Hotspots", "No class or image slice loses clearly more than the rest.")
    places = rows["corruption", "value"].rows()
    bounds = [f"{100 * low:.0f}–{100 * high:.0f}" for low, high in rows["low", "high"].rows()]
    columns = [
        Column("Model", [*rows["name"]], False),
        Column("Where", [f"{c.replace('_', ' ')} × {slice_label(v)}" for c, v in places], False),
        PERCENT.column("Keeps", rows["retained"]),
        Column(f"{100 * resampler.sampling.confidence:g}% interval", bounds, True),
        PERCENT.column("Overall", rows["overall_retained"]),
        Column("Objects", [f"{count:,}" for count in rows["n_objects"]], True),
    ]
    text = (
        "Classes and image slices that keep clearly less of their clean score than all images do "
        "under the same corruption, the strongest evidence first."
    )
    colours = [*map(rankings[0].palette.colour, rows["name"])]
    return Section("Hotspots", text, [Table(Display(columns), colours=colours)])


def _classes(study: Study, ranking: Ranking) -> Figure:
    table, (labels, caption) = study.per_class, class_labels(study.truth)
    metric = table[ranking.grid.metric]
    scores = pl.DataFrame({"run": table["run"], "axis": table["axis"], "score": metric})
    scores = scores.filter(IS_OVERALL & study.settings.use_cats)
    scores = scores.with_columns(category=pl.row_index().over("run"))
    rows = ranking.panels(labels.join(scores, "category", maintain_order="left"))
    return ranking.figure(charts.dots, "classes", caption, rows)


def _curves(study: Study, ranking: Ranking) -> Figure:
    runs = ranking.grid.slots.filter(pl.col("quantity") != "validation_mpc")["run"].drop_nulls()
    curves = [
        mean_curve(study.matches(run), study.truth).with_columns(run=pl.lit(run))
        for run in (runs if len(runs) else study.finished[:1])
    ]
    rows = ranking.panels(pl.concat(curves), {"p": "clean", "mpc": "corrupted (mean)"})
    caption = f"At IoU {curve_threshold(study.truth)}, averaged over classes."
    rows, of_precision = rows.sort("row", maintain_order=True), replace(ranking, scale=PRECISION)
    return of_precision.figure(charts.by_recall, "precision-recall", caption, rows)
