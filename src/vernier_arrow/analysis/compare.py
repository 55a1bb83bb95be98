"""Whether one model is really better than another, and a gate for CI."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.frames import crossed, slice_frame, to_table
from vernier_arrow.analysis.gates import Gate, make_gate
from vernier_arrow.analysis.inputs import StudySource
from vernier_arrow.analysis.means import breakdowns, label_columns
from vernier_arrow.analysis.rates import with_threshold
from vernier_arrow.analysis.sides import ROLES, Contrast, Question
from vernier_arrow.analysis.two_models import of_studies
from vernier_arrow.analysis.two_runs import of_runs
from vernier_arrow.core.errors import GateError, UsageError, accepted, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Accept, Cross, DetectionsSource, Names, TableSource
from vernier_arrow.core.text import as_list
from vernier_arrow.diagnosis.inputs import MinScore
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.spread import Draws, Spread, difference, simultaneous_tail

Side: TypeAlias = StudySource | Result | DetectionsSource
By: TypeAlias = Literal["corruption", "slice", "class"]


def compare(
    source: Side | None = None,
    other: Side | None = None,
    *,
    base: Side | None = None,
    candidate: Side | None = None,
    gt: Evaluator | TableSource | None = None,
    metric: Names | None = None,
    min_score: MinScore | None = None,
    by: By | Sequence[By] | None = None,
    slices: TableSource | None = None,
    cross: Cross = None,
    over: Names | None = None,
    allow_incomplete: bool = False,
    max_drop: float | None = None,
    gate: Names | None = None,
    accept: Accept | None = None,
    resamples: int = 100,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """The candidate less the base, with a paired interval and a verdict.

    Compare two models of a study, `compare(study, base="a", candidate="b")`; two studies,
    `compare(old, new)`; two results; or two runs of detections, `compare(a, b, gt=truth)`.

    Args:
        source, other: A study, or the base's and the candidate's study, result or detections.
        base, candidate: Each side's model, by name or as "AXIS=VALUE,AXIS=VALUE".
        gt: For two runs of detections: their ground truth, or an `Evaluator`.
        metric, min_score: As for `robustness`. For two runs, a threshold must be a number.
        by: Add rows for each "corruption", each image "slice" or each "class".
        slices, cross: An image manifest and its joint axes, in place of a study's own.
        over: Axes to average, such as "seed". The intervals then allow for the spread between
            their values, which `base_sd` and `candidate_sd` show.
        allow_incomplete: As for `robustness`.
        max_drop: Raise `GateError` if P or mPC falls by more.
        gate: More for the gate to cover: "rpc", "corruption[=NAME]", "class[=NAME]" or an image
            "AXIS[=VALUE]".
        accept: Codes of findings that may pass, such as "kept" or "inconclusive".
        resamples, confidence, seed: How many random halves of the images to take, the level
            of the intervals, and the seed of the halves.
        cluster: An image axis, such as the video, whose groups are resampled whole.
        progress: Show a bar on a terminal.

    Returns:
        A row for each quantity, with `base`, `candidate`, `delta`, `low`, `high` and `verdict`.

    Example:
        >>> table = va.compare("study", base="baseline", candidate="augmented")
        >>> {row["quantity"]: row["verdict"] for row in table.to_pylist()}["mpc"]
        'candidate is better'
    """
    sampling, findings = Sampling(resamples, confidence, seed, cluster, progress), list[Finding]()
    guard = make_gate(max_drop, as_list(gate), allow_incomplete)
    axes = breakdowns([*as_list(by), *(guard.breakdowns if guard else ())], get_args(By))
    asked = Question(
        metric,
        min_score,
        axes,
        slices,
        cross,
        as_list(over),
        allow_incomplete,
        sampling,
        accepted(accept),
        guard is not None,
    )
    if source is None:
        source, other, base, candidate = base, candidate, None, None
    of_two_runs = gt is not None or isinstance(source, Result)
    has_models = base is not None or candidate is not None or "corruption" in axes
    if of_two_runs and (other is None or has_models):
        raise UsageError("two runs have no models or corruptions. Give just the two runs.")

    if of_two_runs:
        resampler, contrasts, threshold = of_runs(source, other, gt, asked, findings)
    else:
        resampler, contrasts, threshold = of_studies(
            source, other, (base, candidate), asked, findings
        )
    rows = _judged(contrasts, resampler, guard)
    if guard:
        guard.check_base(rows, asked.accept, findings)

    spreads = {f"{role}_sd": f"{role}_sd" for role in ROLES if asked.over}
    parts = {"axes": label_columns(axes), "seeds": spreads}
    table = to_table("compare", rows, parts, **sampling.metadata, **_seed_counts(contrasts))
    table = with_threshold(table, threshold)
    warn(findings)
    if guard and (failure := guard.failure(rows, asked.accept)):
        raise GateError(failure).carrying(table=table)
    return table


def _judged(contrasts: Sequence[Contrast], resampler: Resampler, gate: Gate | None) -> pl.DataFrame:
    """A row for each contrast and cell."""
    labels = pl.DataFrame([c[:3] for c in contrasts], Contrast._fields[:3], orient="row")
    rows = crossed(labels, slice_frame(resampler.cells, n_images=resampler.n_images))
    for role in ROLES:
        side: list[Draws] = [getattr(contrast, role) for contrast in contrasts]
        rows = rows.with_columns(
            pl.Series(role, np.concatenate([draws.estimate for draws in side])),
            pl.Series(f"{role}_sd", np.concatenate([draws.seed_deviation for draws in side])),
        )
    n_units = cache(resampler.n_units)
    spread = Spread.joined([difference(c.base, c.candidate, n_units(c.metric)) for c in contrasts])
    tails = np.full(len(rows), resampler.sampling.tail)
    covered = gate.covered(rows).to_numpy() if gate else np.zeros(len(rows), bool)
    if gate and gate.extras:
        n_intervals = np.count_nonzero(covered & ~np.isnan(spread.error))
        tails[covered] = simultaneous_tail(int(n_intervals), resampler.sampling.confidence)
    low, high = spread.bounds(tails)
    rows = rows.with_columns(delta=spread.estimate, low=low, high=high, covered=covered)
    outcome = pl.when("covered").then(gate.outcome if gate else pl.lit(None, pl.String))
    rows = rows.fill_nan(None).with_columns(verdict=_verdict(), gate=outcome)
    return rows.filter(pl.col("covered") | (pl.col("n_images") > 0))


def _seed_counts(contrasts: Sequence[Contrast]) -> dict[str, str]:
    """How many checkpoints each side's verdict rests on."""
    return {
        f"{role}_seeds": str(max(len(getattr(contrast, role).seeds) for contrast in contrasts))
        for role in ROLES
    }


def _verdict() -> pl.Expr:
    delta, low, high = pl.col("delta"), pl.col("low"), pl.col("high")
    cases = {
        "undefined": delta.is_null(),
        "too little data": low.is_null(),
        "candidate is better": (low > 1e-12) & (delta > 0),
        "candidate is worse": (high < -1e-12) & (delta < 0),
    }
    first = [pl.when(applies).then(pl.lit(words)) for words, applies in cases.items()]
    return pl.coalesce(*first, pl.lit("no clear difference"))
