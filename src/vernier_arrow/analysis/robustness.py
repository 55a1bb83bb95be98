"""P, mPC and rPC (Michaelis et al. 2019) for each model."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from types import MappingProxyType

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.corruption_errors import ERRORS, corruption_errors
from vernier_arrow.analysis.frames import crossed, strata_frame, to_table
from vernier_arrow.analysis.inputs import ResultsSource
from vernier_arrow.analysis.results.wide import IS_OVERALL
from vernier_arrow.analysis.run_table import read_run_table
from vernier_arrow.analysis.scores import (
    Breakdown,
    Scores,
    breakdowns,
    datasets_behind,
    label_columns,
    measured_scores,
    table_scores,
)
from vernier_arrow.analysis.stored_findings import of_runs_in
from vernier_arrow.core.corruptions import SEVERITIES
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Names, TableSource
from vernier_arrow.core.schemas import ESTIMATED_FROM, SCHEMAS
from vernier_arrow.core.text import as_list, counted, listed
from vernier_arrow.grid.grid import GridOptions, no_corruptions, unequal_replicates
from vernier_arrow.grid.means import GROUP, Means, Row
from vernier_arrow.grid.roles import CORRUPTION, SEVERITY, Condition, check_axis_names
from vernier_arrow.stats.measurement import measurements, threshold_metadata
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.spread import spread_of
from vernier_arrow.stats.thresholds import MinScore
from vernier_arrow.storage.paths import is_path, locate, unreadable
from vernier_arrow.study.sources import StudySource, as_study, names_a_study
from vernier_arrow.study.status import copied_replicates

_BOUNDS = [f"{name}_{side}" for name in ("p", "mpc", "rpc") for side in ("low", "high")]


def robustness(
    source: StudySource | ResultsSource,
    *,
    manifest: TableSource | None = None,
    metric: Names | None = None,
    min_score: MinScore | None = None,
    by: Breakdown | Sequence[Breakdown] | None = None,
    over: Names | None = None,
    baseline: str | None = None,
    corruptions: Names | None = None,
    reference: str | None = None,
    allow_incomplete: bool = False,
    intervals: bool = False,
    resamples: int = 100,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """Compute clean performance (P), its mean under corruption (mPC) and their ratio (rPC).

    mPC is the mean over corruptions of the mean over their severities, and rPC = mPC / P. All are
    fractions.

    Args:
        source: A study, a table with a row per run, or results together with `manifest`.
        manifest: The axes of each result, `corruption` and `severity` among them.
        metric: By default, `ap`. A study also has "precision", "recall" and "f1", at IoU 0.5.
        min_score: The score threshold of those three, or a rule that chooses it on each model's
            clean run: "best-f1", the default, "precision=0.9" or "recall=0.8".
        by: Break down by any of "corruption", "group", "severity", "slice", "class" and "dataset".
            A study's datasets have a row each in any case, and one for their "mean".
        over: Axes to average, such as "seed". Every other axis splits the table.
        baseline: The corruption or the dataset that stands for clean. The other datasets then
            count as corruptions.
        corruptions: The only ones to use, as names or "coco-c".
        reference: A model, by name or as "AXIS=VALUE,AXIS=VALUE". Adds `mce`, the mean over
            corruptions of (1 - score) / (1 - its score), and `relative_mce`, the same with each
            model's clean score in place of 1.
        allow_incomplete: Restrict every model to the runs that all have, where some are missing.
        intervals: Add intervals. This needs a study.
        resamples, confidence, seed: How many random halves of the images to take, the level
            of the intervals, and the seed of the halves.
        cluster: An image axis, such as the video, whose groups are resampled whole.
        progress: Show a bar on a terminal.

    Returns:
        A row for each metric, model and part, with `p`, `mpc` and `rpc`; null if a run is missing.
        Where they are estimates, `estimated_from` is the share of the images that `run` sampled.

    Examples:
        >>> table = va.robustness("study").to_pylist()
        >>> {row["model"]: round(row["rpc"], 2) for row in table}["augmented"]
        0.74
    """
    findings, parts = list[Finding](), breakdowns(by)
    options = GridOptions.given(over, baseline, corruptions)
    sampling = Sampling(resamples, confidence, seed, cluster, progress)
    if sampling != Sampling(progress=progress) and not intervals:
        raise UsageError("nothing is resampled.", "Add {--intervals:True}.", "unused-option")
    resamplers: list[Resampler] = []
    if names_a_study(source):
        if manifest is not None:
            problem = "a study has its own axes. To change them, sweep with the manifest."
            raise UsageError(problem, code="unused-option")
        study = as_study(source)
        grid = study.grid(options)
        findings += of_runs_in(study, (run for run in study.stored_runs if run in grid.slot_of))
        findings += copied_replicates(grid, study.stored_runs)
        grid.check(findings)
        measured = measurements(study, grid, metric, min_score)
        scores = [measured_scores(measurement, grid, parts) for measurement in measured]
        if intervals:
            resamplers = [measurement.resampler(sampling, parts) for measurement in measured]
    else:
        if manifest is None and is_path(source) and not locate(source).exists():
            raise unreadable(locate(source), FileNotFoundError("there is no such file or folder"))
        needs = {"classes": "class" in parts, "scores": min_score is not None, "images": intervals}
        for what in filter(needs.get, needs):
            problem = f"only a study has its runs' {what}."
            raise UsageError(problem, "Make one: `sweep`.", "needs-study")
        table = read_run_table(source, manifest, as_list(metric), "slice" in parts, findings)
        measured = []
        scores = [table_scores(table, name, options, findings, parts) for name in table.metrics]
    is_slice = ~IS_OVERALL & ((pl.col("axis") != "class") | ("class" not in parts))
    if "slice" in parts and scores[0].frame.filter(is_slice).is_empty():
        raise InputError(
            "the runs have no image slices.",
            "Give a study an image manifest as {--slices}, or each evaluation one as {--manifest}.",
            "no-slices",
        )
    if not scores[0].grid.has_conditions and {GROUP, CORRUPTION, SEVERITY}.intersection(parts):
        raise no_corruptions()
    metadata = threshold_metadata(measured) | options.metadata
    result = robustness_table(
        scores, parts, allow_incomplete, findings, resamplers, reference, metadata
    )
    warn(findings)
    return result


def robustness_table(
    metrics: Sequence[Scores],
    by: Sequence[str],
    allow_incomplete: bool,
    findings: list[Finding],
    resamplers: Sequence[Resampler] = (),
    reference: str | None = None,
    stated: Mapping[str, str | None] = MappingProxyType({}),
) -> pa.Table:
    """Tabulate each metric's means, with intervals if there is a resampler for each metric."""
    by = metrics[0].grid.breakdown(by)
    frames, labels = [], label_columns(by)
    errors = {name: name for name in ERRORS if reference is not None}
    for number, scores in enumerate(metrics):
        if allow_incomplete:
            scores = scores.on(scores.grid.shared_with(scores.grid, findings))
        grid = scores.grid
        check_axis_names(grid.roles.models, {*SCHEMAS["robustness"], *labels, *errors}, grid.source)
        findings += grid_findings(scores)
        schema = {"n_corruptions": pl.UInt64, "n_severities": pl.UInt64, ESTIMATED_FROM: pl.Float64}
        extents = [(*_extent(r), scores.estimated_from(r, *r.terms)) for r in Means(grid, by).rows]
        counts = pl.DataFrame(extents, schema, orient="row")
        rows = scores.means(by).join(counts.with_row_index("row"), "row", maintain_order="left")
        if reference is not None:
            rows = rows.hstack(corruption_errors(scores, by, reference, findings))
        if resamplers:
            bounds = _intervals(scores, resamplers[number], by)
            rows = rows.join(bounds, ["row", "axis", "value"], "left", maintain_order="left")
        frames.append(rows.with_columns(metric=pl.lit(scores.metric), comparable=grid.is_coco_c))
    has_value = pl.col("p").is_not_null() | pl.col("mpc").is_not_null()
    rows = pl.concat(frames).filter(IS_OVERALL | has_value)
    parts = {
        "axes": scores.axis_columns | labels,
        "against_reference": errors,
        "intervals": {b: b for b in _BOUNDS if resamplers},
    }
    sampling = resamplers[0].sampling.metadata if resamplers else {}
    metadata = {**stated, "reference": reference, "baseline_dataset": grid.baseline_dataset}
    return to_table("robustness", rows, parts, **sampling, **metadata)


def _extent(row: Row) -> tuple[int, int]:
    """Count the corruptions and the severities for which a row has its runs."""
    slots = [term.slot for term in row.terms.get("mpc", ())]
    whole = {s.condition for s in slots} - {s.condition for s in slots if s.run is None}
    return len({c.name for c in whole}), len({c.level for c in whole})


def _intervals(scores: Scores, resampler: Resampler, by: Sequence[str]) -> pl.DataFrame:
    means, tail, bounds = Means(scores.grid, by), resampler.sampling.tail, []
    for row, quantities in zip(means.rows, scores.resampled(resampler, by), strict=True):
        spreads = (
            spread_of(draws, resampler.within(datasets_behind(row, name)).n_units)
            for name, draws in quantities.items()
        )
        bounds.append(np.column_stack([end for spread in spreads for end in spread.bounds(tail)]))
    ends = pl.DataFrame(np.reshape(bounds, (-1, len(_BOUNDS))), _BOUNDS, orient="row")
    return crossed(means.labels.select("row"), strata_frame(resampler.strata)).hstack(ends)


def grid_findings(scores: Scores) -> Iterator[Finding]:
    """Say why a mean is null, or is not quite what its name says."""
    grid = scores.grid
    corrupted = grid.conditions_of("mpc")
    if grid.has_conditions and not corrupted:
        yield Finding("empty-grid", "no corrupted run is left for mPC to average, so it is null.")
    graded = [(grid.baseline_for(c).dataset, c.name, c.level) for c in corrupted]
    graded = [place for place in graded if place[2] in SEVERITIES]
    full = product(*(dict.fromkeys(place[n] for place in graded) for n in range(3)))
    if lacking := [
        grid.describe(Condition(d, n, s)) for d, n, s in full if (d, n, s) not in graded
    ]:
        yield Finding("uneven-grid", f"mPC averages an uneven grid, without: {listed(lacking)}.")
    yield from unequal_replicates(grid)
    for model, slots in grid.slots.items():
        name = model.name
        if not grid.has_results(model):
            yield Finding("no-values", f"{name} has no value of {scores.metric} in any run.")
            continue
        if missing := grid.missing(model, "p"):
            what = "P or rPC" if grid.has_conditions else "mean"
            problem = f"{name} has no {what}, because it lacks: {listed(missing)}."
            yield Finding("missing-clean-run", problem)
        if missing := grid.missing(model, "mpc"):
            lacks = f"it lacks {counted(len(missing), 'run')}: {listed(missing, 20)}"
            fix = "Add them, or pass {--allow-incomplete:True}."
            yield Finding("missing-runs", f"{name} has no mPC, because {lacks}.", fix)
        is_validated = any(slot.run and slot.condition.held_out for slot in slots)
        if is_validated and (missing := grid.missing(model, "validation_mpc")):
            problem = f"{name} has no validation mPC, because it lacks: {listed(missing)}."
            yield Finding("missing-validation-runs", problem)
