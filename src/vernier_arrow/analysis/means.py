"""COCO-C's means as weights on runs, which serve exact scores and resampled ones alike."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

import numpy as np
import polars as pl

from vernier_arrow.analysis.frames import crossed, ratio, stable_sum
from vernier_arrow.analysis.grid import IS_CLEAN, PAIR, Grid
from vernier_arrow.analysis.inputs import Breakdown
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.corruptions import severity_order
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.inputs import Names
from vernier_arrow.core.text import as_list, listed
from vernier_arrow.stats.resampler import Resampler
from vernier_arrow.stats.spread import Draws, ratio_of

CELLS = ("slice", "class")  # the breakdowns of one run, as against those of the grid


def breakdowns(by: Names | None, allowed: Sequence[str] = get_args(Breakdown)) -> list[str]:
    names = [name.strip().lower() for each in as_list(by) for name in each.split(",")]
    names = ["group" if name == "family" else name for name in names]
    if unknown := [name for name in names if name not in allowed]:
        raise UsageError(f"cannot break down by {unknown[0]!r}. Use {listed(allowed)}.")
    return [name for name in allowed if name in names]


def label_columns(by: Sequence[str]) -> dict[str, str]:
    """The columns that say which part of a breakdown a row is."""
    return {name: name for own in by for name in (("axis", "value") if own in CELLS else (own,))}


class Means:
    """The mean over corruptions, of the mean over severities, of the mean over replicas.

    Attributes:
        rows: A `row` for each model and each `part` of the breakdown by group, corruption or
            severity.
        weights: For each row and quantity, each `run` and its `weight`. A null run is a hole.
    """

    def __init__(self, grid: Grid, by: Sequence[str] = ()) -> None:
        self.grid, by = grid, [name for name in by if name not in CELLS]
        pairs = grid.pairs.filter(~IS_CLEAN)
        if by not in ([], ["severity"]):  # a row that names its corruptions holds none out
            pairs = pairs.with_columns(quantity=pl.lit("mpc"))
        parts = pairs.select(by).unique(maintain_order=True) if by else pl.DataFrame(height=1)
        if by == ["severity"]:
            parts = parts.sort(pl.col(by).cast(pl.Enum(sorted(parts[by[0]], key=severity_order))))
        parts = parts.with_row_index("part")
        self.rows = crossed(grid.models, parts).with_row_index("row")

        corrupted = parts.join(pairs, by) if by else crossed(parts, pairs)
        clean = crossed(parts.select("part"), grid.pairs.filter(IS_CLEAN))
        members = pl.concat(each.select("part", "quantity", *PAIR) for each in (clean, corrupted))
        terms = self.rows.lazy().select("row", "model", "part").join(members.lazy(), "part")
        terms = terms.join(grid.slots.lazy().drop("quantity"), ["model", *PAIR])
        mean, name, level = ["row", "quantity"], pl.col("corruption"), pl.col("severity")
        n_equal = name.n_unique().over(mean) * level.n_unique().over(*mean, name)
        terms = terms.with_columns(weight=1 / (n_equal * pl.len().over(*mean, name, level)))
        self.weights = terms.sort("row", "pair", "replica").collect()

    def exact(self, scores: pl.DataFrame | None = None) -> pl.DataFrame:
        """Each row's quantities: overall, or in each cell of a frame of `run`, keys, `score`."""
        scores = self.grid.table.scores(self.grid.metric, False) if scores is None else scores
        keys = scores.drop("run", "score").columns
        cells = scores.lazy().select(keys).unique(maintain_order=True).with_row_index("cell")
        weights = self.weights.lazy().select("row", "quantity", "run", "weight")
        terms = weights.join(cells, how="cross").join(scores.lazy(), ["run", *keys], "left")
        term = pl.col("weight") * pl.col("score")
        totals = terms.group_by("row", "cell", "quantity").agg(
            mean=pl.when(term.null_count() == 0).then(stable_sum(term))
        )
        found = totals.group_by("row", "cell").agg(
            pl.col("mean").filter(quantity=name).first().alias(name)
            for name in ("p", "mpc", "validation_mpc")
        )
        means = self.rows.join(found.join(cells, "cell").collect(), "row").sort("row", "cell")
        return means.with_columns(rpc=ratio(means["mpc"], means["p"]))

    def drawn(self, resampler: Resampler) -> Iterator[dict[str, Draws]]:
        """Each row's P, mPC and rPC in the resampler's cells. One with a hole is NaN."""
        metric, mean = self.grid.metric, ["row", "quantity"]
        terms = self.weights.filter(pl.col("quantity").is_in(["p", "mpc"]))
        terms = terms.filter(pl.col("run").null_count().over(mean) == 0)
        runs = resampler.of_runs(terms["run"].to_list(), metric)
        terms = terms.with_columns(pl.col("weight") * pl.col("replica").n_unique().over(mean))
        seeds = terms.group_by(*mean, "replica").agg("run", "weight").sort("replica")
        seeds_of = seeds.select(*mean, "run", "weight").rows_by_key(mean)
        hole = np.full((1 + 2 * resampler.sampling.n_splits, len(resampler.cells)), np.nan)

        def draws_of(row: int, quantity: str, exact: float | None) -> Draws:
            own = seeds_of.get((row, quantity), ())
            draws = Draws.mean_of([_weighted_sum(runs, *seed) for seed in own] or [hole])
            draws.values[0, 0] = np.nan if exact is None else exact  # to the last bit as elsewhere
            return draws

        n_units, tail = resampler.n_units(metric), resampler.sampling.tail
        for row, p, mpc in self.exact().select("row", "p", "mpc").iter_rows():
            clean, corrupted = draws_of(row, "p", p), draws_of(row, "mpc", mpc)
            yield {"p": clean, "mpc": corrupted, "rpc": ratio_of(corrupted, clean, n_units, tail)}


def _weighted_sum(runs: Mapping[str, Array], names: list[str], weights: list[float]) -> Array:
    return np.asarray(sum(w * runs[name] for name, w in zip(names, weights, strict=True)))
