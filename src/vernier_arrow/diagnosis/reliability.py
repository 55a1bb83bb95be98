"""The reliability diagram's table: how often the detections of each score are right."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.core.errors import warn
from vernier_arrow.diagnosis.base import Diagnosis
from vernier_arrow.diagnosis.bins import N_BINS, binned
from vernier_arrow.diagnosis.cells import Cells
from vernier_arrow.diagnosis.inputs import DiagnosisSource, MinScore, Splits
from vernier_arrow.diagnosis.judged import Judged
from vernier_arrow.diagnosis.tables import Request, diagnose
from vernier_arrow.diagnosis.thresholds import Threshold
from vernier_arrow.protocols.prepared import PreparedTruth


def reliability(
    source: DiagnosisSource,
    *,
    model: str | None = None,
    by: Splits | None = None,
    min_score: MinScore | None = None,
    per_class: bool = False,
    iou: float = 0.5,
    progress: bool = False,
) -> pa.Table:
    """The ten bins behind `calibration`. Pooled runs put all their detections together.

    Args:
        source: A result, or a study.
        model, by, min_score, per_class, iou, progress: As for `calibration`.

    Returns:
        A row for each bin, from `score_from` up to but without `score_to`: its `n_detections`,
        their `mean_score` and their `precision`. A study adds the change from clean.

    Example:
        >>> va.reliability(va.Study("study").result("baseline/fog/3"))["score_to"].to_pylist()
        [0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0]
    """
    request = Request(source, model, by, min_score, per_class, iou, progress)
    table, findings = diagnose(Reliability(), request)
    warn(findings)
    return table


class Reliability(Diagnosis):
    kind, keys, sums = "reliability", ("bin",), ("n_detections", "score", "tp")
    ratios: ClassVar[Mapping[str, tuple[str, str]]] = {
        "mean_score": ("score", "n_detections"),
        "precision": ("tp", "n_detections"),
    }
    compared = ("n_detections", "precision")

    def measure(
        self, run: Judged, threshold: Threshold, every: Sequence[Cells]
    ) -> Iterator[pl.DataFrame]:
        run = run.at_least(threshold.scores)
        for cells in every:
            bins = binned(run, cells)
            columns = *np.indices(bins.score.shape), bins.n_detections, bins.score, bins.target
            yield pl.DataFrame(
                [each.ravel() for each in columns], ["cell", "bin", *self.sums], orient="col"
            )

    def labels(self, rows: pl.DataFrame, truth: PreparedTruth) -> dict[str, Any]:
        number = rows["bin"].to_numpy()
        return {"score_from": number / N_BINS, "score_to": (number + 1) / N_BINS}
