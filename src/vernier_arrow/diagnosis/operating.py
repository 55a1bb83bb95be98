"""Precision, recall and F1 at a score threshold, beside what tuning it again would reach."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import warn
from vernier_arrow.diagnosis.base import Diagnosis
from vernier_arrow.diagnosis.cells import Cells
from vernier_arrow.diagnosis.inputs import DiagnosisSource, MinScore, Splits
from vernier_arrow.diagnosis.judged import Judged
from vernier_arrow.diagnosis.tables import Request, diagnose
from vernier_arrow.diagnosis.thresholds import Threshold, tune
from vernier_arrow.stats.rates import RATES, rates_of


def operating_points(
    source: DiagnosisSource,
    *,
    model: str | None = None,
    by: Splits | None = None,
    min_score: MinScore = "best-f1",
    per_class: bool = False,
    iou: float = 0.5,
    progress: bool = False,
) -> pa.Table:
    """What a model finds, invents and misses at the score threshold with which it is deployed.

    Args:
        source: A result, or a study.
        model: A name, or "AXIS=VALUE,AXIS=VALUE". By default, each model in turn.
        by: What gets rows of its own; by default, each corruption of a study. Runs that are not
            told apart are pooled: counts are summed over `n_runs`, and the rest is their mean.
        min_score: The lowest score that is kept, or a rule that chooses it on each model's clean
            run: "best-f1", "precision=0.9" or "recall=0.8". It is then held fixed.
        per_class: Let the rule choose a threshold for each class.
        iou: The overlap at which a detection is right.
        progress: Show a progress bar.

    Returns:
        `min_score`, `tp`, `fp`, `fn`, `precision`, `recall` and `f1`. The `tuned_` columns give
        what the rule reaches on the row's own detections. A study adds the change from clean.

    Example:
        >>> points = va.operating_points("study", model="baseline", min_score=0.5)
        >>> points["corruption"].to_pylist()[:2], points["n_runs"].to_pylist()[:2]
        (['clean', 'gaussian_noise'], [1, 5])
    """
    request = Request(source, model, by, min_score, per_class, iou, progress)
    table, findings = diagnose(OperatingPoints(), request)
    warn(findings)
    return table


class OperatingPoints(Diagnosis):
    kind, sums, constants = "operating", ("tp", "fp", "fn"), ("min_score",)
    means = (*RATES, *(f"tuned_{name}" for name in ("min_score", *RATES)))
    compared = (*sums, *RATES)

    def measure(
        self, run: Judged, threshold: Threshold, every: Sequence[Cells]
    ) -> Iterator[pl.DataFrame]:
        kept = run.at_least(threshold.scores)
        for cells in every:
            cell, n_objects = cells.of_detections(kept), cells.count(cells.of_objects(run.wanted))
            tp, n_kept = cells.count(cell[kept.is_true]), cells.count(cell)
            columns = {"cell": np.arange(len(cells)), "min_score": _stated(threshold, cells)}
            columns |= {"tp": tp, "fp": n_kept - tp, "fn": n_objects - tp}
            fixed = pl.DataFrame(columns | rates_of(tp, n_kept, n_objects), nan_to_null=True)

            score, tp, n_kept = _tuned(run, cells, threshold)
            columns = {"min_score": _finite(score), **rates_of(tp, n_kept, n_objects)}
            tuned = pl.DataFrame(columns, nan_to_null=True)
            if threshold.rule.target is not None:  # a pool meets a target only if all its runs do
                is_met = pl.Series(n_kept > 0)
                tuned = tuned.select(pl.when(is_met).then(pl.all()).otherwise(np.nan))
            yield fixed.hstack(tuned.select(pl.all().name.prefix("tuned_")))


def _tuned(run: Judged, cells: Cells, threshold: Threshold) -> tuple[Array, Array, Array]:
    """As `tune`. Thresholds that were chosen by class are tuned by class, and have no one score."""
    if cells.by_class or not threshold.per_class:
        return tune(run, cells, threshold.rule)
    _, *counts = tune(run, cells.split_by_class(), threshold.rule)
    tp, n_kept = (own.reshape(len(cells), -1).sum(axis=1) for own in counts)
    return np.full(len(cells), np.inf), tp, n_kept


def _finite(scores: Array) -> Array:
    return np.where(np.isfinite(scores), scores, np.nan)


def _stated(threshold: Threshold, cells: Cells) -> Array:
    """Each cell's threshold, if it has just one."""
    scores = _finite(threshold.scores)
    if not cells.by_class:
        scores = scores[:1] if (scores == scores[0]).all() else np.array([np.nan])
    return np.tile(scores, len(cells.partition.values))
