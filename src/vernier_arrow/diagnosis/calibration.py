"""How far scores are from the chance of being right: D-ECE, MCE and LaECE."""

from collections.abc import Iterator, Sequence

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import warn
from vernier_arrow.diagnosis.base import Diagnosis
from vernier_arrow.diagnosis.bins import Bins, binned, binned_by_overlap
from vernier_arrow.diagnosis.cells import Cells, share
from vernier_arrow.diagnosis.inputs import DiagnosisSource, MinScore, Splits
from vernier_arrow.diagnosis.judged import Judged
from vernier_arrow.diagnosis.tables import Request, diagnose
from vernier_arrow.diagnosis.thresholds import Threshold


def calibration(
    source: DiagnosisSource,
    *,
    model: str | None = None,
    by: Splits | None = None,
    min_score: MinScore | None = None,
    per_class: bool = False,
    iou: float = 0.5,
    progress: bool = False,
) -> pa.Table:
    """Whether the scores can be believed as probabilities. Zero is best.

    Args:
        source: A result, or a study.
        model, by, per_class, iou, progress: As for `operating_points`.
        min_score: As for `operating_points`. By default every detection counts.

    Returns:
        `n_detections`; `ece` and `mce`, the mean and largest gap between score and precision in
        ten equal bins; `laece`, which is by class and holds scores to IoU; and `overconfidence`,
        the mean score less the precision. A study adds the change from clean.

    Example:
        >>> va.calibration("study", model="baseline", by="severity")["severity"].to_pylist()
        ['0', '1', '2', '3', '4', '5']
    """
    request = Request(source, model, by, min_score, per_class, iou, progress)
    table, findings = diagnose(Calibration(), request)
    warn(findings)
    return table


class Calibration(Diagnosis):
    kind, sums, means = "calibration", ("n_detections",), ("ece", "mce", "laece", "overconfidence")
    compared = (*sums, *means)

    def measure(
        self, run: Judged, threshold: Threshold, every: Sequence[Cells]
    ) -> Iterator[pl.DataFrame]:
        run = run.at_least(threshold.scores)
        for cells in every:
            bins = binned(run, cells)
            n_detections = bins.n_detections.sum(axis=1)
            columns = {
                "cell": np.arange(len(cells)),
                "n_detections": n_detections,
                "ece": _expected_error(bins),
                "mce": np.fmax.reduce(share(np.abs(bins.excess), bins.n_detections), axis=1),
                "laece": _laece(run, cells),
                "overconfidence": share(bins.excess.sum(axis=1), n_detections),
            }
            yield pl.DataFrame(columns, nan_to_null=True)


def _expected_error(bins: Bins) -> Array:
    return share(np.abs(bins.excess).sum(axis=1), bins.n_detections.sum(axis=1))


def _laece(run: Judged, cells: Cells) -> Array:
    """The mean over the classes that have both objects and detections."""
    classes = cells.split_by_class()
    errors = _expected_error(binned_by_overlap(run, classes))
    has_objects = classes.count(classes.of_objects(run.wanted)) > 0
    return cells.class_means(np.where(has_objects, errors, np.nan))
