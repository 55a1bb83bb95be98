"""P, mPC and rPC (Michaelis et al. 2019) for each model."""

from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.frames import crossed, slice_frame, to_table
from vernier_arrow.analysis.grid import PAIR, Grid, make_grid, unequal_replicas
from vernier_arrow.analysis.inputs import (
    Breakdown,
    ResultsSource,
    StudySource,
    as_study,
    names_a_study,
)
from vernier_arrow.analysis.means import CELLS, Means, breakdowns, label_columns
from vernier_arrow.analysis.rates import (
    deployed_for,
    stored_among,
    with_rates,
    with_threshold,
)
from vernier_arrow.analysis.run_table import IS_OVERALL, RunTable, read_run_table, with_classes
from vernier_arrow.core.corruptions import SEVERITIES
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Names, TableSource
from vernier_arrow.core.schemas import SCHEMAS
from vernier_arrow.core.text import as_list, counted, listed
from vernier_arrow.diagnosis.inputs import MinScore
from vernier_arrow.stats.rates import metric_names
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.spread import spread_of

_BOUNDS = [f"{name}_{side}" for name in ("p", "mpc", "rpc") for side in ("low", "high")]


def robustness(
    source: StudySource | ResultsSource,
    *,
    manifest: TableSource | None = None,
    metric: Names | None = None,
    min_score: MinScore | None = None,
    by: Breakdown | Sequence[Breakdown] | None = None,
    over: Names | None = None,
    allow_incomplete: bool = False,
    intervals: bool = False,
    resamples: int = 100,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """Clean performance (P), its mean under corruption (mPC) and their ratio (rPC), as fractions.

    Args:
        source: A study, a table with a row per run, or results together with `manifest`.
        manifest: The axes of each result, `corruption` and `severity` among them.
        metric: By default, `ap`. A study also has "precision", "recall" and "f1", at IoU 0.5.
        min_score: The score threshold of those three, as for `operating_points`.
        by: Break down by any of "corruption", "group", "severity", "slice" and "class".
        over: Axes to average, such as "seed". Every other axis splits the table.
        allow_incomplete: Restrict every model to the runs that all have, where some are missing.
        intervals: Add intervals. This needs a study.
        resamples, confidence, seed, cluster, progress: As for `compare`.

    Returns:
        A row for each metric, model and part, with `p`, `mpc` and `rpc`; null if a run is missing.

    Example:
        >>> table = va.robustness("study").to_pylist()
        >>> {row["model"]: round(row["rpc"], 2) for row in table}["augmented"]
        0.74
    """
    findings, axes, resampler = list[Finding](), breakdowns(by), None
    if cluster is not None and not intervals:
        raise UsageError("clusters are for resampling.", "Add {--intervals:True}.")
    if "class" in axes and not names_a_study(source):
        raise UsageError("only a study has its runs' classes. Make one: `sweep`.")
    metrics, deployed = as_list(metric), None
    if names_a_study(source):
        source = as_study(source)
        metrics = metric_names(source.settings, metric)
        deployed = deployed_for(source, metrics, min_score)
    elif min_score is not None:
        raise UsageError("only a study has its detections' scores. Make one: `sweep`.")
    if intervals:
        if not names_a_study(source):
            raise UsageError("intervals resample images, so they need a study. Make one: `sweep`.")
        sampling = Sampling(resamples, confidence, seed, cluster, progress)
        resampler = Resampler.of_study(as_study(source), sampling, axes, deployed)
    stored = stored_among(metrics) if deployed else metrics
    runs = read_run_table(source, manifest, stored, "slice" in axes, findings)
    if "slice" in axes and runs.frame.filter(~IS_OVERALL).is_empty():
        raise InputError(
            "the runs have no image slices.",
            "Give a study an image manifest as {--slices}, or each evaluation one as {--manifest}.",
        )
    if "class" in axes:
        runs = with_classes(runs, as_study(source), "slice" in axes)
    runs = with_rates(runs, metrics, deployed, axes)
    table = robustness_table(runs, axes, as_list(over), allow_incomplete, findings, resampler)
    warn(findings)
    return with_threshold(table, deployed)


def robustness_table(
    runs: RunTable,
    by: Sequence[str],
    over: Sequence[str],
    allow_incomplete: bool,
    findings: list[Finding],
    resampler: Resampler | None = None,
) -> pa.Table:
    frames, labels = [], label_columns(by)
    for metric in runs.metrics:
        grid = make_grid(runs, metric, over, findings)
        grid = grid.shared_with(grid, findings) if allow_incomplete else grid
        if clash := set(grid.axes) & {*SCHEMAS["robustness"], *labels}:
            raise InputError(f"{runs.source}: an axis cannot be named {listed(clash)}. Rename it.")
        findings += grid_findings(grid)
        means = Means(grid, by)
        rows = means.exact(runs.scores(metric, any(own in CELLS for own in by)))
        rows = rows.join(_counts(means), "row", maintain_order="left")
        if resampler:
            bounds = _intervals(means, resampler)
            rows = rows.join(bounds, ["row", "axis", "value"], "left", maintain_order="left")
        frames.append(rows.with_columns(metric=pl.lit(metric), comparable=grid.comparable))
    has_value = pl.col("p").is_not_null() | pl.col("mpc").is_not_null()
    rows = pl.concat(frames).filter(IS_OVERALL | has_value)
    parts = {"axes": grid.axis_columns | labels, "intervals": {b: b for b in _BOUNDS if resampler}}
    metadata = resampler.sampling.metadata if resampler else {}
    return to_table("robustness", rows, parts, **metadata)


def _counts(means: Means) -> pl.DataFrame:
    is_whole = pl.col("run").null_count().over("row", *PAIR) == 0
    terms = means.weights.with_columns(counts=is_whole & (pl.col("quantity") == "mpc"))
    names, levels = (pl.col(name).filter("counts").n_unique() for name in PAIR)
    return terms.group_by("row").agg(n_corruptions=names, n_severities=levels)


def _intervals(means: Means, resampler: Resampler) -> pl.DataFrame:
    cells = crossed(means.rows.select("row"), slice_frame(resampler.cells))
    n_units, tail = resampler.n_units(means.grid.metric), resampler.sampling.tail
    bounds = [
        np.column_stack(
            [end for own in row.values() for end in spread_of(own, n_units).bounds(tail)]
        )
        for row in means.drawn(resampler)
    ]
    return cells.hstack(pl.DataFrame(np.reshape(bounds, (-1, len(_BOUNDS))), _BOUNDS, orient="row"))


def grid_findings(grid: Grid) -> Iterator[Finding]:
    """Why a mean is null, or is not quite what its name says."""
    pairs = grid.pairs_of("mpc")
    if not pairs:
        yield Finding("empty-grid", "no corrupted run is left for mPC to average, so it is null.")
    graded = [pair for pair in pairs if pair[1] in SEVERITIES]
    full = product(*(dict.fromkeys(pair[side] for pair in graded) for side in (0, 1)))
    if lacking := [" ".join(pair) for pair in full if pair not in graded]:
        yield Finding("uneven-grid", f"mPC averages an uneven grid, without: {listed(lacking)}.")
    yield from unequal_replicas(grid)
    validated = set(grid.slots.drop_nulls("run").filter(quantity="validation_mpc")["model"])
    incomplete = grid.models.join(grid.holes, "model", "semi", maintain_order="left")
    for model, name, *_ in incomplete.iter_rows():
        if model not in grid.scored:
            yield Finding("no-values", f"{name} has no value of {grid.metric} in any run.")
            continue
        if missing := grid.missing(model, "p"):
            problem = f"{name} has no P or rPC, because it lacks: {listed(missing)}."
            yield Finding("missing-clean-run", problem)
        if missing := grid.missing(model, "mpc"):
            lacks = f"it lacks {counted(len(missing), 'run')}: {listed(missing, 20)}"
            fix = "Add them, or pass {--allow-incomplete:True}."
            yield Finding("missing-runs", f"{name} has no mPC, because {lacks}.", fix)
        if model in validated and (missing := grid.missing(model, "validation_mpc")):
            problem = f"{name} has no validation mPC, because it lacks: {listed(missing)}."
            yield Finding("missing-validation-runs", problem)
