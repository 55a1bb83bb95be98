"""The two sides of a comparison, whether they are models of studies or runs of detections."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Cross, Names
from vernier_arrow.core.text import plain_name
from vernier_arrow.diagnosis.inputs import MinScore
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.cells import CLASS_AXIS
from vernier_arrow.stats.resampler import MinScoreOf, Resampler, Sampling
from vernier_arrow.stats.spread import Draws
from vernier_arrow.study.reader import Study

ROLES = ("base", "candidate")


@dataclass(frozen=True)
class Question:
    """What is asked of two sides, whatever they are."""

    metrics: Names | None
    min_score: MinScore | None
    by: list[str]
    slices: Any
    cross: Cross
    over: list[str]
    allow_incomplete: bool
    sampling: Sampling
    accept: frozenset[str]
    is_gated: bool

    def resampler(
        self,
        side: Result | Study,
        load: Any,
        partitions: Sequence[Any],
        min_score: MinScoreOf | None,
    ) -> Resampler:
        if "slice" in self.by and not partitions:
            raise InputError("there are no image slices.", "Pass an image manifest as {--slices}.")
        # A gate on an image axis that is named "class" must not cover the classes instead.
        is_axis = "class" in self.by and any(plain_name(p.axis) == CLASS_AXIS for p in partitions)
        by = [*self.by, "slice"] if is_axis and self.is_gated else self.by
        return Resampler(side.truth, load, partitions, self.sampling, by, min_score)


class Contrast(NamedTuple):
    """One quantity on both sides, in each of the resampler's cells."""

    corruption: str
    quantity: str
    metric: str
    base: Draws
    candidate: Draws


class Sides(NamedTuple):
    resampler: Resampler
    contrasts: list[Contrast]
    threshold: str | None  # in words


def check_same_footing(base: Result | Study, other: Result | Study, is_same_truth: bool) -> None:
    if base.settings != other.settings:
        first, second = base.settings.all_options, other.settings.all_options
        unlike = (f"{k} ({v} against {second[k]})" for k, v in first.items() if v != second[k])
        problem = f"the sides have different settings: {' and '.join(unlike)}."
        raise InputError(Finding("different-settings", problem, "Evaluate both in the same way."))
    if not is_same_truth:
        problem = "the two sides have a different ground truth."
        raise InputError(Finding("different-truth", problem, "Evaluate both on one."))
