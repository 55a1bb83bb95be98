"""Whether one model is really better than another, and a gate for CI."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.contrasts import Question, seed_counts
from vernier_arrow.analysis.frames import to_table
from vernier_arrow.analysis.gates import Gate, make_gate
from vernier_arrow.analysis.scores import (
    breakdowns,
    label_columns,
    measured_scores,
)
from vernier_arrow.analysis.sides import (
    ROLES,
    Side,
    audit,
    described,
    on_one_grid,
    sides_of_runs,
    sides_of_studies,
)
from vernier_arrow.core.errors import GateError, UsageError, accepted, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Accept, Cross, DetectionsSource, Names, PathLike, TableSource
from vernier_arrow.core.text import as_list
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.evaluation.result import Result
from vernier_arrow.grid.grid import GridOptions, no_corruptions
from vernier_arrow.stats.measurement import measurements, threshold_metadata
from vernier_arrow.stats.resampler import Sampling
from vernier_arrow.stats.thresholds import BEST_F1, MinScore, Rule, parse_min_score
from vernier_arrow.study.sources import StudySource

Compared: TypeAlias = StudySource | Result | DetectionsSource
By: TypeAlias = Literal["dataset", "corruption", "slice", "class"]


@dataclass
class Outcome:
    """What a comparison has come to so far."""

    about: dict[str, str | None] = field(default_factory=dict)  # the models, images and margin
    table: pa.Table | None = None
    findings: list[Finding] = field(default_factory=list)


def compare(
    source: Compared | None = None,
    other: Compared | None = None,
    *,
    base: Compared | None = None,
    candidate: Compared | None = None,
    gt: Evaluator | TableSource | None = None,
    metric: Names | None = None,
    min_score: MinScore | None = None,
    by: By | Sequence[By] | None = None,
    slices: TableSource | None = None,
    cross: Cross = None,
    over: Names | None = None,
    baseline: str | None = None,
    corruptions: Names | None = None,
    allow_incomplete: bool = False,
    max_drop: float | None = None,
    gate: Names | None = None,
    non_inferior: bool = False,
    summary: PathLike | None = None,
    accept: Accept | None = None,
    resamples: int = 100,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """Subtract the base from the candidate, with a paired interval and a verdict.

    Compare two models of a study, `compare(study, base="a", candidate="b")`; two studies,
    `compare(old, new)`; two results; or two runs of detections, `compare(a, b, gt=truth)`.

    Args:
        source, other: A study, or the base's and the candidate's study, result or detections.
        base, candidate: Each side's model, by name or as "AXIS=VALUE,AXIS=VALUE".
        gt: For two runs of detections: their ground truth, or an `Evaluator`.
        metric: By default, `ap`. There are also "precision", "recall" and "f1", at IoU 0.5.
        min_score: The score threshold of those three, or a rule that chooses it on each model's
            clean run: "best-f1", the default, "precision=0.9" or "recall=0.8". Two runs need a
            number.
        by: Add rows for each "corruption", each image "slice", each "class" or each "dataset".
            Without `baseline`, datasets have rows in any case, and so has their "mean".
        slices, cross: An image manifest and its joint axes, in place of a study's own.
        over: Axes to average, such as "seed". The intervals then allow for the spread between
            their values, which `base_sd` and `candidate_sd` show.
        baseline: The corruption or the dataset that stands for clean. The other datasets then
            count as corruptions.
        corruptions: The only ones to use, as names or "coco-c".
        allow_incomplete: Use only the runs that both models have, where some are missing.
        max_drop: Raise `GateError` if P or mPC falls by more, in any dataset's rows or the mean's.
        gate: More for the gate to cover: "rpc", "corruption[=NAME]", "class[=NAME]",
            "dataset[=NAME]" or an image "AXIS[=VALUE]".
        non_inferior: Pass only if the interval, and not just the estimate, is within `max_drop`.
        summary: A file for the outcome as short Markdown. It is written whatever that is.
        accept: Codes of findings that may pass, such as "kept" or "inconclusive".
        resamples, confidence, seed: How many random halves of the images to take, the level
            of the intervals, and the seed of the halves.
        cluster: An image axis, such as the video, whose groups are resampled whole.
        progress: Show a bar on a terminal.

    Returns:
        A row for each quantity, with `base`, `candidate`, `delta`, `low`, `high` and `verdict`.

    Examples:
        >>> table = va.compare("study", base="baseline", candidate="augmented")
        >>> {row["quantity"]: row["verdict"] for row in table.to_pylist()}["mpc"]
        'candidate is better'
    """
    outcome = Outcome()
    with nullcontext() if summary is None else _summarising(summary, outcome):
        sampling, findings = (
            Sampling(resamples, confidence, seed, cluster, progress),
            outcome.findings,
        )
        parts, codes = breakdowns(by, get_args(By)), accepted(accept)
        guard = make_gate(max_drop, as_list(gate), non_inferior, allow_incomplete, codes)
        options = GridOptions.given(over, baseline, corruptions)
        if source is None:
            source, other, base, candidate = base, candidate, None, None
        if of_two_runs := gt is not None or isinstance(source, Result):
            if other is None or (base, candidate, options) != (None, None, GridOptions()):
                problem = "two runs have no models, seeds or corruptions."
                raise UsageError(problem, "Give just the two runs.")
            sides = sides_of_runs((source, other), gt, slices, cross, codes)
        else:
            studies, models = (source, other), (base, candidate)
            sides = sides_of_studies(studies, models, slices, cross, options, codes, findings)
        outcome.about |= described(sides) | (guard.metadata if guard else {})
        measured = [measurements(side.source, side.grid, metric, min_score) for side in sides]
        rule = parse_min_score(BEST_F1 if min_score is None else min_score)
        if of_two_runs and any(m.measure.needs_threshold for m in measured[0]):
            _require_number(rule)
        if guard:
            guard = replace(guard, datasets=sides[0].grid.roles.dataset is not None)
            guard.check_metrics([m.measure.name for m in measured[0]], rule)
        question = Question(sides, _breakdown(sides, parts, guard), sampling, guard)
        scores = [
            on_one_grid(
                sides,
                [measured_scores(m, s.grid) for m, s in zip(pair, sides, strict=True)],
                allow_incomplete,
                findings,
            )
            for pair in zip(*measured, strict=True)
        ]
        n_general = len(findings)
        findings += audit(sides, findings, codes, guard is not None)
        contrasts = question.contrasts(scores, measured)
        rows = question.verdicts(contrasts)
        failure = None
        if guard:
            guard.check_base(rows, findings)
            failure = guard.failure(rows)
            if failure is None and "partial" not in codes:
                question.check_without_blanks(rows, contrasts, scores, measured)
        # Runs that were evaluated just now have warned of their own findings.
        is_new = of_two_runs and not isinstance(source, Result)
        warnings = findings[:n_general] if is_new else [*findings]
        doubts = [*guard.doubts(rows)] if guard and not failure else []
        findings += doubts
        metadata = outcome.about | sampling.metadata | options.metadata | seed_counts(contrasts)
        metadata |= threshold_metadata([m for side in measured for m in side])
        groups = {
            "axes": label_columns(question.by),
            "seeds": {f"{role}_sd": f"{role}_sd" for role in ROLES if over},
            "families": {"n_simultaneous": "family"} if guard and guard.extras else {},
        }
        outcome.table = to_table(
            "compare",
            rows.filter("is_shown").with_columns(pl.col("family").clip(1)),
            groups,
            **metadata,
        )
        warn([*warnings, *doubts])
        if failure:
            raise GateError(failure).carrying(table=outcome.table)
        return outcome.table


def _summarising(path: PathLike, outcome: Outcome) -> AbstractContextManager[None]:
    from vernier_arrow.writers.summary import summarising

    return summarising(path, outcome)


def _breakdown(sides: Sequence[Side], by: list[str], gate: Gate | None) -> list[str]:
    by = sides[0].grid.breakdown(
        breakdowns([*by, *(gate.breakdowns if gate else ())], get_args(By))
    )
    if "corruption" in by and not any(side.grid.has_conditions for side in sides):
        raise no_corruptions("Drop it from {--by} and {--gate}.")
    return by


def _require_number(rule: Rule | float) -> None:
    """Refuse a rule: two runs may be of one model or of two, so neither can choose for both."""
    if isinstance(rule, Rule):
        problem = "two runs have no clean run on which to choose a score threshold."
        raise UsageError(problem, "Give {--min-score} a number.", "no-clean-run")
