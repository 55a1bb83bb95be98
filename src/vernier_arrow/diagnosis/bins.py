"""Detections in equal bins of score."""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError
from vernier_arrow.diagnosis.cells import Cells
from vernier_arrow.diagnosis.judged import Judged

N_BINS = 10
_LAECE_BINS = 25  # as Oksuz et al. (2023) define it


@dataclass(frozen=True)
class Bins:
    """Sums, each (cells, bins)."""

    n_detections: Array
    score: Array
    target: Array  # of what the score should foretell

    @property
    def excess(self) -> Array:
        excess: Array = self.score - self.target
        return excess


def binned(run: Judged, cells: Cells) -> Bins:
    """Against being right. A bin holds its lower edge, and the last one also holds 1."""
    number = np.floor(_probabilities(run) * N_BINS).astype(np.int64)
    return _summed(run, run.is_true, cells, np.minimum(number, N_BINS - 1), N_BINS)


def binned_by_overlap(run: Judged, cells: Cells) -> Bins:
    """Against the IoU of a true positive, as in LaECE. Its bins hold their upper edges."""
    edges = np.linspace(0, 1, _LAECE_BINS + 1)[1:-1]
    number = np.searchsorted(edges, _probabilities(run))
    return _summed(run, run.partners[1], cells, number, _LAECE_BINS)


def _probabilities(run: Judged) -> Array:
    low, high = run.score.min(initial=0), run.score.max(initial=1)
    if low < 0 or high > 1:
        raise InputError(
            f"calibration needs scores from 0 to 1, and one is {low if low < 0 else high:g}.",
            "Save probabilities, not logits or percentages.",
            "not-probabilities",
            run.result.label or "",
        )
    return run.score


def _summed(run: Judged, target: Array, cells: Cells, number: Array, n_bins: int) -> Bins:
    slot, size = cells.of_detections(run) * n_bins + number, len(cells) * n_bins
    sums = (np.bincount(slot, weights, size) for weights in (None, run.score, target))
    n_detections, score, reached = (each.reshape(-1, n_bins) for each in sums)
    # Without rows, bincount gives integers whatever the weights.
    return Bins(n_detections, score.astype(np.float64), reached.astype(np.float64))
