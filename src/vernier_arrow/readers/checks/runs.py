"""What deserves a look in a run that has been read and matched."""

from collections.abc import Iterator

import numpy as np

from vernier_arrow.core.arrays import run_starts
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import counted
from vernier_arrow.core.truth import Truth

_MANY_BLANK_IMAGES = 0.2


def run_findings(detections: Detections, n_matched: int, truth: Truth) -> Iterator[Finding]:
    expected, score = np.zeros(truth.images.n_evaluated, bool), detections.score
    expected[truth.annotations.image] = True
    n_expected = int(expected.sum())
    expected[detections.image[run_starts(detections.image)]] = False
    if (n_blank := int(expected.sum())) > _MANY_BLANK_IMAGES * n_expected:
        yield Finding(
            "blank-images",
            f"{n_blank:,} of {counted(n_expected, 'image')} with objects have no detections and "
            "count as missed.",
            "If the run covered a subset, pass {--images}.",
            {"n_blank": n_blank, "n_images": n_expected},
        )
    if n_cut := len(score) - n_matched:
        cap, cut = truth.settings.max_dets[-1], counted(n_cut, "detection")
        problem = f"the cap of {cap} per image and class cut {cut}."
        yield Finding("capped", problem, "Raise {--max-dets} to count them.", {"n_cut": n_cut})
    if len(score) > 1 and score[0] == score[-1] and score.min() == score.max():
        problem = f"every score is {score[0]:g}, so AP depends on the order of the detections."
        yield Finding("equal-scores", problem, "Save the model's real scores.")
