"""Where a corruption hurts more than it does overall: classes and image slices, by evidence."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc

from vernier_arrow.analysis.frames import slice_frame, to_table
from vernier_arrow.analysis.grid import Grid, make_grid
from vernier_arrow.analysis.inputs import StudySource, as_study
from vernier_arrow.analysis.means import Means, weighted_sum
from vernier_arrow.analysis.run_table import of_study
from vernier_arrow.analysis.stored_findings import of_runs_in
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Names
from vernier_arrow.core.metrics import AREAS
from vernier_arrow.core.schemas import SCHEMAS
from vernier_arrow.core.text import as_list, listed
from vernier_arrow.evaluation.reductions import group_names
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling
from vernier_arrow.stats.spread import share, spread_of, t_quantile

CLASS_AXIS = "class"
MIN_OBJECTS = 10
_LEAST_VARIANCE = 0.05


def hotspots(
    source: StudySource,
    *,
    model: str | None = None,
    metric: str | None = None,
    over: Names | None = None,
    min_objects: int = MIN_OBJECTS,
    resamples: int = 200,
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
        metric: By default, `ap`.
        over: Axes to average, such as "seed".
        min_objects: Cells with fewer objects are listed last, without a rank.
        resamples, confidence, seed, cluster, progress: As for `compare`.

    Returns:
        A row for each model and cell, by `rank`. `flagged` marks those that stand out.

    Example:
        >>> first = va.hotspots("study", model="baseline", resamples=50).to_pylist()[0]
        >>> first["corruption"], first["value"], first["flagged"]
        ('fog', 'night', True)
    """
    sampling, findings = Sampling(resamples, confidence, seed, cluster, progress), list[Finding]()
    if len(as_list(metric)) > 1:
        raise UsageError("hotspots ranks by one metric. Name only one.")
    study = as_study(source)
    runs = of_study(study, as_list(metric))
    grid = make_grid(runs, runs.metrics[0], as_list(over), findings).select(model, "--model", True)
    if clash := set(grid.axes) & set(SCHEMAS["hotspots"]):
        raise InputError(f"{study.path}: an axis cannot be named {listed(clash)}. Rename it.")
    findings += of_runs_in(study, grid.run_names)
    for number, name, *_ in grid.models.iter_rows():
        if missing := grid.missing(number, "p", "mpc"):
            problem = f"{name} lacks {listed(missing)}, so those cells are left out."
            findings.append(Finding("missing-runs", problem))
    cells = ranked_cells(grid, Bootstrap.of_study(study, sampling, with_slices=True), min_objects)
    warn(findings)
    return to_table("hotspots", cells, {"axes": grid.axis_columns}, **sampling.metadata)


def ranked_cells(grid: Grid, bootstrap: Bootstrap, min_objects: int = MIN_OBJECTS) -> pl.DataFrame:
    """A cell is flagged if its evidence stands out even among so many cells (Bonferroni)."""
    means, cells = Means(grid, ["corruption"]), _cells(bootstrap, grid.metric)
    sampling, undefined = bootstrap.sampling, np.full((2, len(cells)), np.nan)
    no_rows = _measure(cells, 0, undefined, undefined, sampling).clear()  # if none is complete
    measured = [no_rows, *(_measure(cells, *each, sampling) for each in _draws(means, bootstrap))]
    n_objects, evidence = pl.col("n_objects"), pl.col("evidence")
    rows = pl.concat(measured).filter(n_objects > 0, n_objects < cells["n_objects"][0])
    rows = rows.join(means.rows, "row", maintain_order="left").fill_nan(None)
    rows = rows.with_columns(pl.when(n_objects >= min_objects).then(evidence))
    rows = rows.sort("model", -evidence, nulls_last=True, maintain_order=True)
    n_ranked = rows.select(evidence.count().over("model").clip(1)).to_series().to_numpy()
    needed = t_quantile((1 - sampling.confidence) / n_ranked, rows["n_units"].to_numpy() - 1)
    return rows.with_columns(
        metric=pl.lit(grid.metric),
        rank=evidence.rank("ordinal", descending=True).over("model"),
        flagged=(evidence > pl.Series(needed)).fill_null(False),
    )


def _cells(bootstrap: Bootstrap, metric: str) -> pl.DataFrame:
    """The overall result, then each image slice, then each class."""
    objects, classes = bootstrap.truth.objects, group_names(bootstrap.truth)
    area = AREAS.index(bootstrap.truth.settings.select(metric)[0].area)
    image = objects.image[(objects.counted >> area & 1).view(bool)]
    in_slices = [np.bincount(p.part[image], minlength=len(p.values)) for p in bootstrap.partitions]
    of_classes = bootstrap.units_with_objects(objects.group, objects.n_groups)
    return slice_frame(
        [*bootstrap.slices, *((CLASS_AXIS, name) for name in classes)],
        n_objects=np.concatenate([*in_slices, objects.counts(area)]),
        n_units=np.concatenate([bootstrap.n_units, of_classes]),
    )


def _draws(means: Means, bootstrap: Bootstrap) -> Iterator[tuple[int, Array, Array]]:
    """Each complete row's clean and corrupted scores. Draws are summed as they come, not kept."""
    terms = means.terms("p", "mpc").filter(pl.len().over("row") == 2)
    terms = terms.join(means.rows.select("row", "model"), "row", maintain_order="left")
    terms = terms.filter((pl.col("quantity") == "mpc") | pl.col("model").is_first_distinct())
    draws = map(np.hstack, bootstrap.each(terms["run"].explode().to_list(), means.grid.metric))
    for row, quantity, weights in terms.select("row", "quantity", "weight").iter_rows():
        if quantity == "p":
            clean = weighted_sum(weights, draws)
        else:
            yield row, clean, weighted_sum(weights, draws)
    next(draws, None)


def _measure(
    cells: pl.DataFrame, row: int, clean: Array, corrupted: Array, sampling: Sampling
) -> pl.DataFrame:
    retained, n_units = share(corrupted, clean), cells["n_units"].to_numpy()
    overall = retained[:, :1]
    # A difference stays defined in a resample whose clean score is zero; a ratio does not.
    shortfall = spread_of(share(overall * clean - corrupted, clean[0]), n_units)
    own = spread_of(share(corrupted - retained[0] * clean, clean[0]), n_units)
    # A cell that loses every object looks the same in each resample. Its error is still at least
    # that of a share among so many objects.
    variance = max(float(overall[0, 0] * (1 - overall[0, 0])), _LEAST_VARIANCE)
    floor = np.sqrt(share(np.array(variance), cells["n_objects"].to_numpy()))
    low, high = replace(own, error=np.maximum(own.error, floor)).bounds(sampling.tail)
    least = np.minimum(shortfall.estimate, shortfall.corrected)
    return cells.with_columns(
        row=pl.lit(row, pl.UInt32),
        clean=clean[0],
        corrupted=corrupted[0],
        retained=retained[0],
        overall_retained=overall[0, 0],
        low=np.maximum(retained[0] + low, 0),
        high=retained[0] + high,
        evidence=least / np.maximum(shortfall.error, floor),
    )


def best_ranked(table: pa.Table, count: int) -> pa.Table:
    """The first ranks of each model."""
    return table.filter(pc.field("rank") <= count)
