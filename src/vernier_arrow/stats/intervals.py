"""Confidence intervals for a single run."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from vernier_arrow.core.schemas import settings_metadata, table_from_rows
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling


def intervals(
    result: Result,
    *,
    metric: str | Sequence[str] | None = None,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """A bootstrap interval for each metric, overall and in each slice. Arguments as `compare`."""
    sampling = Sampling(resamples, confidence, seed, cluster, progress)
    bootstrap = Bootstrap(
        result.truth, lambda _: result.matches, result.partitions, sampling, with_slices=True
    )
    rows = []
    for name in (each.name for each in result.settings.select(metric)):
        low, high = bootstrap.interval(bootstrap.of_runs({0: "run"}, name)[0])
        for row, *bounds in zip(result.slices.to_pylist(), low, np.minimum(high, 1), strict=True):
            rows.append(
                row | {"metric": name, "estimate": row[name], "low": bounds[0], "high": bounds[1]}
            )
    metadata = sampling.metadata | settings_metadata(result.settings)
    return table_from_rows("intervals", rows, {}, label=result.label, **metadata)
