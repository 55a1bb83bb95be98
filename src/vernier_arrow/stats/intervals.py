"""Confidence intervals for a single run."""

import pyarrow as pa

from vernier_arrow.core.arrow import column
from vernier_arrow.core.inputs import Names
from vernier_arrow.core.schemas import settings_metadata, table_from_rows
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.spread import Draws, spread_of


def intervals(
    result: Result,
    *,
    metric: Names | None = None,
    resamples: int = 100,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """An interval for each metric, overall and in each image slice.

    Args:
        result: What `Evaluator.evaluate` returned.
        metric: By default, `ap`.
        resamples, confidence, seed, cluster, progress: As for `compare`.

    Returns:
        A row for each metric and slice, with `estimate`, `low` and `high`.

    Example:
        >>> result = va.Evaluator("gt.json").evaluate("runs/baseline/clean.json")
        >>> (row,) = va.intervals(result).to_pylist()
        >>> row["low"] < result.stats["ap"] < row["high"]
        True
    """
    sampling = Sampling(resamples, confidence, seed, cluster, progress)
    resampler = Resampler(
        result.truth, lambda _: result.matches, result.partitions, sampling, ["slice"]
    )
    rows = []
    for name in (each.name for each in result.settings.select(metric)):
        draws = resampler.of_runs(["run"], name)["run"]
        draws[0] = column(result.slices, name)  # the same to the last bit as elsewhere
        low, high = spread_of(Draws.mean_of([draws]), resampler.n_units(name)).bounds(sampling.tail)
        for row, *bounds in zip(result.slices.to_pylist(), low, high, strict=True):
            rows.append(
                row | {"metric": name, "estimate": row[name], "low": bounds[0], "high": bounds[1]}
            )
    metadata = {"label": result.label, **sampling.metadata, **settings_metadata(result.settings)}
    return table_from_rows("intervals", rows, {}, **metadata, subset=result.truth.subset)
