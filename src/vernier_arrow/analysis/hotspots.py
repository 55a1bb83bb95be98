"""Where a corruption hurts more than it does overall: classes and image slices, by evidence."""

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from vernier_arrow.analysis.frames import slice_frame, to_table
from vernier_arrow.analysis.grid import Grid
from vernier_arrow.analysis.inputs import StudySource, as_study
from vernier_arrow.analysis.means import CELLS, Means
from vernier_arrow.analysis.rates import deployed_for, study_grid, with_threshold
from vernier_arrow.analysis.stored_findings import of_runs_in
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Names
from vernier_arrow.core.schemas import SCHEMAS
from vernier_arrow.core.text import as_list, listed
from vernier_arrow.diagnosis.inputs import MinScore
from vernier_arrow.stats.rates import metric_names
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.shortfall import shortfall_of, stands_out
from vernier_arrow.stats.spread import Draws

MIN_OBJECTS = 10


def hotspots(
    source: StudySource,
    *,
    model: str | None = None,
    metric: str | None = None,
    min_score: MinScore | None = None,
    over: Names | None = None,
    min_objects: int = MIN_OBJECTS,
    resamples: int = 100,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """Each corruption × class and corruption × image slice, the clearest losses first.

    `retained` is a cell's corrupted score over its clean one. `evidence` says by how many standard
    errors that falls short of `overall_retained`, the same share over all images and classes.

    Args:
        source: A study.
        model: By default, each model in turn.
        metric, min_score: As for `robustness`.
        over: Axes to average, such as "seed".
        min_objects: Cells with fewer objects are listed last, without a rank.
        resamples, confidence, seed, cluster, progress: As for `compare`.

    Returns:
        A row for each model and cell, by `rank`. `flagged` marks those that stand out.

    Example:
        >>> first = va.hotspots("study", model="baseline").to_pylist()[0]
        >>> first["corruption"], first["value"], first["flagged"]
        ('pixelate', 'truck', True)
    """
    sampling, findings = Sampling(resamples, confidence, seed, cluster, progress), list[Finding]()
    if len(as_list(metric)) > 1:
        raise UsageError("hotspots ranks by one metric. Name only one.")
    study = as_study(source)
    (name,) = metric_names(study.settings, metric)
    deployed = deployed_for(study, [name], min_score)
    grid = study_grid(
        study,
        name,
        deployed,
        as_list(over),
        lambda every: every.select(model, "--model", True),
        findings,
    )
    if clash := set(grid.axes) & set(SCHEMAS["hotspots"]):
        raise InputError(f"{study.path}: an axis cannot be named {listed(clash)}. Rename it.")
    findings += of_runs_in(study, grid.run_names)
    for number, name, *_ in grid.models.iter_rows():
        if missing := grid.missing(number, "p", "mpc"):
            problem = f"{name} lacks {listed(missing)}, so those cells are left out."
            findings.append(Finding("missing-runs", problem))
    cells = ranked_cells(grid, Resampler.of_study(study, sampling, CELLS, deployed), min_objects)
    warn(findings)
    table = to_table("hotspots", cells, {"axes": grid.axis_columns}, **sampling.metadata)
    return with_threshold(table, deployed)


def ranked_cells(grid: Grid, resampler: Resampler, min_objects: int = MIN_OBJECTS) -> pl.DataFrame:
    """Each model's cells under each corruption for which it has all its runs."""
    means, sampling = Means(grid, ["corruption"]), resampler.sampling
    counts = resampler.n_units(grid.metric), resampler.n_objects(grid.metric)
    cells = slice_frame(resampler.cells, n_objects=counts[1])

    def measured(row: int, clean: Draws, corrupted: Draws) -> pl.DataFrame:
        found = shortfall_of(clean, corrupted, *counts, sampling.tail)
        scores = {"clean": clean.estimate, "corrupted": corrupted.estimate, **found._asdict()}
        own = cells.with_columns(**scores, overall_retained=found.retained[0])
        is_complete = not np.isnan(clean.estimate[0] + corrupted.estimate[0])
        return own.with_columns(row=pl.lit(row, pl.UInt32)).filter(is_complete)

    nothing = Draws.mean_of([np.full((3, len(cells)), np.nan)])
    frames = [measured(n, own["p"], own["mpc"]) for n, own in enumerate(means.drawn(resampler))]
    rows = pl.concat(frames or [measured(0, nothing, nothing)])
    n_objects, evidence = pl.col("n_objects"), pl.col("evidence")
    rows = rows.filter(n_objects > 0, n_objects < cells["n_objects"][0])
    rows = rows.join(means.rows, "row", maintain_order="left").fill_nan(None)
    rows = rows.with_columns(pl.when(n_objects >= min_objects).then(evidence))
    rows = rows.sort("model", -evidence, nulls_last=True, maintain_order=True)
    tests = rows.select(evidence, "freedom", n_ranked=evidence.count().over("model"))
    strength, freedom, n_ranked = tests.to_numpy().T
    # Where a corruption helps, a cell can fall short of the rest and yet lose nothing.
    loses = pl.col("retained") < 1 - 1e-9
    return rows.with_columns(
        metric=pl.lit(grid.metric),
        rank=evidence.rank("ordinal", descending=True).over("model"),
        flagged=loses.fill_null(False)
        & pl.Series(stands_out(strength, freedom, n_ranked, sampling.confidence)),
    )


def best_ranked(table: pa.Table, count: int) -> pa.Table:
    """The first ranks of each model."""
    return table.filter(pc.field("rank") <= count)
