"""COCO-C's means as weights on runs, which serve exact scores and resampled ones alike."""

from collections.abc import Iterator, Sequence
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
from vernier_arrow.stats.bootstrap import Bootstrap
from vernier_arrow.stats.spread import share


def breakdowns(by: Names | None, allowed: Sequence[str] = get_args(Breakdown)) -> list[str]:
    names = [name.strip().lower() for each in as_list(by) for name in each.split(",")]
    names = ["group" if name == "family" else name for name in names]
    if unknown := [name for name in names if name not in allowed]:
        raise UsageError(f"cannot break down by {unknown[0]!r}. Use {listed(allowed)}.")
    return [name for name in allowed if name in names]


def label_columns(by: Sequence[str]) -> dict[str, str]:
    """The columns that say which part of a breakdown a row is."""
    return {name: name for own in by for name in (("axis", "value") if own == "slice" else (own,))}


class Means:
    """The mean over corruptions, of the mean over severities, of the mean over replicas.

    Attributes:
        rows: A `row` for each model and each `part` of the breakdown by group, corruption or
            severity.
        weights: For each row and quantity, each `run` and its `weight`. A null run is a hole.
    """

    def __init__(self, grid: Grid, by: Sequence[str] = ()) -> None:
        self.grid, by = grid, [name for name in by if name != "slice"]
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

    def terms(self, *quantities: str) -> pl.DataFrame:
        """`row`, `quantity`, and lists of `run` and `weight`, for each mean that has no hole."""
        own = self.weights.filter(pl.col("quantity").is_in(quantities))
        own = own.filter(pl.col("run").null_count().over("row", "quantity") == 0)
        return own.group_by("row", "quantity", maintain_order=True).agg("run", "weight")

    def drawn(self, bootstrap: Bootstrap) -> dict[str, Array]:
        """P, mPC and rPC, each as (1 + resamples, rows, slices)."""
        terms, exact = self.terms("p", "mpc"), self.exact()
        runs = terms["run"].explode().unique(maintain_order=True).to_list()
        draws = bootstrap.of_runs(runs, self.grid.metric)
        shape = len(bootstrap.weights), len(self.rows), len(bootstrap.slices)
        means = {quantity: np.full(shape, np.nan) for quantity in ("p", "mpc")}
        for row, quantity, own, weights in terms.iter_rows():
            means[quantity][:, row] = weighted_sum(weights, map(draws.__getitem__, own))
        for quantity, values in means.items():
            values[0, :, 0] = exact[quantity].to_numpy()  # the same to the last bit as elsewhere
        return means | {"rpc": share(means["mpc"], means["p"])}


def weighted_sum(weights: Sequence[float], draws: Iterator[Array]) -> Array:
    """Takes only as many draws as there are weights, and holds one at a time."""
    return np.asarray(sum(weight * next(draws) for weight in weights))
