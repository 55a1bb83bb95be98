"""The sides of a comparison of two results, or of two runs of detections."""

from functools import partial
from typing import Any, cast

import numpy as np

from vernier_arrow.analysis.rates import needs_threshold
from vernier_arrow.analysis.sides import ROLES, Contrast, Question, Sides, check_same_footing
from vernier_arrow.analysis.stored_findings import (
    objections,
    refuse_verdict,
)
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding, once_per_code
from vernier_arrow.core.inputs import Accept
from vernier_arrow.core.schemas import OVERALL
from vernier_arrow.diagnosis.inputs import MinScore
from vernier_arrow.diagnosis.thresholds import BEST_F1, Rule, parse_min_score
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.rates import RATES, metric_names
from vernier_arrow.stats.spread import Draws
from vernier_arrow.study.truth_tables import fingerprint


def of_runs(base: Any, other: Any, gt: Any, question: Question, findings: list[Finding]) -> Sides:
    n_results = isinstance(base, Result) + isinstance(other, Result)
    if n_results == 1:
        raise UsageError("give two results, or two runs of detections with their ground truth.")
    if n_results and (question.slices is not None or question.cross):
        raise UsageError("results have their own slices. Give `evaluate` the manifest.")
    if n_results:
        findings += once_per_code(dict.fromkeys([*base.findings, *other.findings]))
    else:  # evaluating warns by itself
        evaluator = gt if isinstance(gt, Evaluator) else Evaluator(gt)
        evaluate = partial(evaluator.evaluate, accept=cast(Accept, sorted(question.accept)))
        base, other = (
            evaluate(base, manifest=question.slices, cross=question.cross),
            evaluate(other),
        )
    is_same = base.truth is other.truth or fingerprint(base.truth) == fingerprint(other.truth)
    check_same_footing(base, other, is_same)
    sides, contrasts = dict(zip(ROLES, (base, other), strict=True)), []
    if question.is_gated:
        refuse_verdict(
            [f for role in ROLES for f in objections(role, sides[role].findings, question.accept)]
        )
    metrics = metric_names(base.settings, question.metrics)
    score = (
        _given_score(question.min_score) if needs_threshold(metrics, question.min_score) else None
    )
    resampler = question.resampler(
        base, lambda role: sides[role].matches, base.partitions, lambda _: score or 0.0
    )
    for name in metrics:
        draws = resampler.of_runs(ROLES, name)
        for role, side in sides.items():
            if name not in RATES:
                draws[role][0, 0] = np.nan if side.stats[name] is None else side.stats[name]
        contrasts.append(Contrast(OVERALL, name, name, *(Draws.mean_of([draws[r]]) for r in ROLES)))
    return Sides(resampler, contrasts, None if score is None else f"{score:g}")


def _given_score(min_score: MinScore | None) -> float:
    """Two runs may be of one model or of two, so there is no telling which is to choose it."""
    score = parse_min_score(BEST_F1 if min_score is None else min_score)
    if isinstance(score, Rule):
        problem = "two runs have no clean run on which to choose a score threshold."
        raise UsageError(problem, "Give {--min-score} a number.")
    return score
