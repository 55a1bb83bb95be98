"""The sections that per-run metrics alone can fill: ranking, heatmap, severities and slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import polars as pl

from vernier_arrow.analysis.grid import Grid
from vernier_arrow.analysis.means import Means
from vernier_arrow.analysis.robustness import grid_findings
from vernier_arrow.analysis.run_table import IS_OVERALL
from vernier_arrow.core.corruptions import CLEAN, severity_order
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import counted, plain_name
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
)
from vernier_arrow.writers.display import SIZE_BIAS, Column, Display, percent

P_AND_MPC = {"p": "clean (P)", "mpc": "corrupted (mPC)"}


@dataclass(frozen=True)
class Ranking:
    """Models that can be ranked against each other: those of one task, the best mPC first."""

    task: str
    grid: Grid
    scores: pl.DataFrame  # model, name, p, mpc, rpc
    scale: Scale
    palette: Palette

    def panels(self, scores: pl.DataFrame, titles: dict[str, str] = P_AND_MPC) -> pl.DataFrame:
        """P and mPC of each cell of `scores`, as `value` in a `panel` each."""
        means = Means(self.grid).exact(scores)
        return pl.concat(means.with_columns(panel=pl.lit(t), value=q) for q, t in titles.items())

    def figure(self, draw: charts.Draw, name: str, caption: str, rows: pl.DataFrame) -> Figure:
        if self.task:
            name, caption = f"{name}-{self.task}", f"Task {self.task}. {caption}"
        rows = rows.with_columns(model="name")
        return charts.figure(draw, name, caption, rows, self.scale, self.palette)


def make_rankings(grid: Grid, allow_incomplete: bool, findings: list[Finding]) -> list[Ranking]:
    grid = grid.shared_with(grid, findings) if allow_incomplete else grid
    findings += grid_findings(grid)
    columns = grid.axis_columns
    task = next((column for axis, column in columns.items() if plain_name(axis) == "task"), None)
    naming = [column for column in columns.values() if column != task] or pl.lit("model")
    name = pl.concat_str(naming, separator=", ")
    scores = Means(grid).exact().with_columns(task=task or pl.lit(""), name=name)
    scores = scores.sort("task", -pl.col("mpc"), "model", nulls_last=True)
    palette = Palette(scores["name"].unique(maintain_order=True).to_list())
    scale = Scale.of(grid.metric, grid.table.scores(grid.metric)["score"])
    return [
        Ranking(own["task"][0], replace(grid, models=own[grid.models.columns]), own, scale, palette)
        for own in scores.partition_by("task")
    ]


def runs_content(rankings: Sequence[Ranking]) -> Content:
    grid, metric = rankings[0].grid, rankings[0].scale.title
    corruptions, levels = (len({pair[side] for pair in grid.pairs_of("mpc")}) for side in (0, 1))
    extent = f"{counted(corruptions, 'corruption')} × {counted(levels, 'severity level')}"
    caveat = "" if grid.comparable else " This is not COCO-C's grid: do not compare with the paper."
    sections = [
        Section(
            "Ranking",
            f"P is {metric} on clean images, mPC its mean over {extent}, and rPC the share that "
            f"remains: mPC / P.{caveat}",
            [block for ranking in rankings for block in _ranking(ranking)],
        ),
        Section("Corruptions", blocks=[*map(_heatmap, rankings)]),
        Section("Severity", blocks=[_severities(ranking) for ranking in rankings if levels > 1]),
        Section("Image slices", blocks=[each for ranking in rankings for each in _slices(ranking)]),
    ]
    facts = {"Metric": grid.metric, "Runs": f"{grid.table.frame.n_unique('run'):,}", "Grid": extent}
    return Content("Robustness report", [*map(_answer, rankings)], sections, facts)


def _answer(ranking: Ranking) -> str:
    name, mpc, rpc = ranking.scores.select("name", "mpc", "rpc").row(0)
    opening = f"On {ranking.task}, " if ranking.task else ""
    if mpc is None:
        return f"{opening}mPC cannot be given, because runs are missing."
    is_alone = ranking.scores["mpc"].count() == 1
    claim = "has an mPC of" if is_alone else "does best under corruption, with an mPC of"
    kept = "" if rpc is None else f" It keeps {percent(rpc)}% of its clean score."
    return f"{opening}“{name}” {claim} {ranking.scale.text(mpc)}.{kept}"


def _ranking(ranking: Ranking) -> tuple[Table, Figure]:
    scores, scale, names = ranking.scores, ranking.scale, ranking.scores["name"].to_list()
    columns = [
        Column(f"Model ({ranking.task})" if ranking.task else "Model", names, False),
        scale.column("mPC", scores["mpc"]),
        scale.column("P", scores["p"]),
        PERCENT.column("rPC", scores["rpc"]),
    ]
    rows = scores.select("name", clean="p", value="mpc")
    return (
        Table(Display(columns), colours=[*map(ranking.palette.colour, names)], ranked=True),
        ranking.figure(charts.ranking, "ranking", "Solid: mPC. Pale: P.", rows),
    )


def _heatmap(ranking: Ranking) -> Figure:
    clean = ranking.scores.select("name", group=pl.lit(CLEAN), corruption=pl.lit(CLEAN), value="p")
    means = Means(ranking.grid, ["group", "corruption"]).exact().sort("part", "row")
    spaced = pl.col("corruption").str.replace_all("_", " ")
    rows = pl.concat([clean, means.select("name", "group", spaced, value="mpc")])
    has_validation = ranking.grid.pairs_of("validation_mpc")
    held_out = " Validation corruptions are not part of mPC." if has_validation else ""
    caption = f"{ranking.scale.label}, averaged over severities. Brighter is better.{held_out}"
    return ranking.figure(charts.heatmap, "corruptions", caption, rows)


def _severities(ranking: Ranking) -> Figure:
    pairs = ranking.grid.pairs.filter(pl.col("quantity") != "validation_mpc")
    means = Means(replace(ranking.grid, pairs=pairs), ["group", "severity"]).exact()
    means = means.sort("part", "row").rename({"group": "panel"})
    clean = means.select("name", "panel", x=pl.lit("0"), value="p").unique(maintain_order=True)
    rows = pl.concat([clean, means.select("name", "panel", x="severity", value="mpc")])
    levels = pl.Enum(sorted(set(rows["x"]), key=severity_order))
    rows = rows.sort(pl.col("x").cast(levels), maintain_order=True)
    caption = "The mean over each family. Severity 0 is the clean run."
    return ranking.figure(charts.by_severity, "severity", caption, rows)


def _slices(ranking: Ranking) -> Iterator[Figure]:
    scores = ranking.grid.table.scores(ranking.grid.metric)
    defined = scores.filter(~IS_OVERALL & (pl.col("score") >= 0).any().over("axis", "value"))
    for (axis,), own in defined.group_by("axis", maintain_order=True):
        values = own["value"].unique(maintain_order=True).to_list()
        cut = f" The first {MOST_ROWS} of {len(values):,}." if len(values) > MOST_ROWS else ""
        shown = own.filter(pl.col("value").is_in(values[:MOST_ROWS]))
        rows = ranking.panels(shown.with_columns(label=slice_labels(shown["value"])))
        caption = f"Images by {slice_label(axis)}.{cut} {SIZE_BIAS}"
        yield ranking.figure(charts.dots, f"slices-{axis}", caption, rows)
