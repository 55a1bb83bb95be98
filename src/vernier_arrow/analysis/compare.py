"""Whether one model is really better than another, and a gate for CI."""

from collections.abc import Iterable, Sequence
from math import isnan
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.analysis.breakdown import breakdowns
from vernier_arrow.analysis.gates import Gate, Row
from vernier_arrow.analysis.run_metrics import as_study
from vernier_arrow.analysis.sides import Contrast, Side, check_studies, of_results, of_studies
from vernier_arrow.core.errors import GateError, InputError, UsageError, warn
from vernier_arrow.core.inputs import Cross
from vernier_arrow.core.schemas import OVERALL, table_from_rows
from vernier_arrow.core.text import as_list
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling
from vernier_arrow.stats.spread import simultaneous_tail, spread_of
from vernier_arrow.study.names import is_study
from vernier_arrow.study.reader import Study


def compare(
    source: Any = None,
    other: Any = None,
    *,
    base: Any = None,
    candidate: Any = None,
    gt: Any = None,
    metric: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    slices: Any = None,
    cross: Cross = None,
    over: str | Sequence[str] | None = None,
    allow_incomplete: bool = False,
    max_drop: float | None = None,
    gate: str | Sequence[str] | None = None,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """The candidate less the base, with a paired bootstrap interval and a verdict.

    Compare two models of a study, `compare(study, base="a", candidate="b")`; two studies,
    `compare(old, new)`; two results; or two runs of detections, `compare(a, b, gt=truth)`.

    Args:
        base, candidate: Each side's model, by name or as "AXIS=VALUE,AXIS=VALUE".
        gt: For two runs of detections: their ground truth, or an `Evaluator`.
        metric: By default, `ap`.
        by: Add rows for each "corruption", each image "slice", or both.
        slices, cross: An image manifest and its joint axes, in place of a study's own.
        over, allow_incomplete: As for `robustness`.
        max_drop: Raise `GateError` if P or mPC falls by more, and its interval excludes zero.
        gate: More for the gate to cover: "rpc", "corruption[=NAME]" or an image "AXIS[=VALUE]".
        resamples, confidence, seed: Of the bootstrap.
        cluster: An image axis, such as the video, whose groups are resampled whole.
        progress: Show a bar on a terminal.
    """
    sampling, notes = Sampling(resamples, confidence, seed, cluster, progress), list[str]()
    guard = _gate(max_drop, as_list(gate), allow_incomplete)
    axes = breakdowns([*as_list(by), *(guard.breakdowns if guard else ())], ("corruption", "slice"))
    if source is None:
        source, other, base, candidate = base, candidate, None, None
    if gt is not None or isinstance(source, Result):
        if other is None or base is not None or candidate is not None or "corruption" in axes:
            raise UsageError("two runs have no models or corruptions. Give just the two runs.")
        results = _evaluated((source, other), gt, slices, cross)
        bootstrap, contrasts = of_results(*results, as_list(metric), sampling, "slice" in axes)
    else:
        first = _study(source, slices, cross)
        second = None if other is None else _study(other, None, None)
        bootstrap, sides = _sides(first, second, base, candidate, sampling, "slice" in axes)
        options = as_list(metric), "corruption" in axes, as_list(over), allow_incomplete
        contrasts = list(of_studies(*sides, *options, notes))
    if "slice" in axes and len(bootstrap.slices) == 1:
        raise InputError("there are no image slices to compare. Pass a manifest as --slices.")

    rows = judged_rows(contrasts, bootstrap, guard)
    columns = [name for own in axes for name in (("axis", "value") if own == "slice" else (own,))]
    table = table_from_rows("compare", rows, {"axes": columns}, **sampling.metadata)
    warn(notes)
    if guard and (complaint := guard.complaint(rows)):
        raise GateError(complaint).carrying(table=table)
    return table


def _gate(max_drop: float | None, extras: list[str], allow_incomplete: bool) -> Gate | None:
    if max_drop is None:
        if extras:
            raise UsageError("--gate widens a gate. Set one with --max-drop.")
        return None
    if allow_incomplete:
        raise UsageError("a gate never passes over missing runs. Drop --allow-incomplete.")
    return Gate(max_drop, extras)


def _study(source: Any, slices: Any, cross: Cross) -> Study:
    if not isinstance(source, Study) and not is_study(source):
        problem = "nothing is given to compare" if source is None else f"{source} is not a study"
        kind = UsageError if source is None else InputError
        raise kind(f"{problem}. Pass a folder that `sweep` wrote, or two runs with --gt.")
    if slices is None and not cross:
        return as_study(source)
    return Study(getattr(source, "path", source), slices=slices, cross=cross)


def _sides(
    first: Study,
    second: Study | None,
    base: Any,
    candidate: Any,
    sampling: Sampling,
    with_slices: bool,
) -> tuple[Bootstrap, tuple[Side, Side]]:
    if second is None:
        if base is None or candidate is None:
            raise UsageError("name two different models with --base and --candidate.")
        shared = Bootstrap.of_study(first, sampling, with_slices)
        return shared, (Side(first, base, shared), Side(first, candidate, shared))
    check_studies(first, second)
    partitions = first.partitions or second.partitions
    shared = Bootstrap(first.truth, first.matches, partitions, sampling, with_slices)
    theirs = shared.for_other_runs(second.matches)
    return shared, (Side(first, base, shared, candidate), Side(second, candidate, theirs, base))


def _evaluated(runs: Sequence[Any], gt: Any, slices: Any, cross: Cross) -> tuple[Result, Result]:
    if all(isinstance(run, Result) for run in runs):
        if slices is not None or cross:
            raise UsageError("results have their own slices. Give `evaluate` the manifest.")
        return runs[0], runs[1]
    if gt is None or any(isinstance(run, Result) for run in runs):
        raise UsageError("give two results, or two runs of detections with their ground truth.")
    evaluator = gt if isinstance(gt, Evaluator) else Evaluator(gt)
    return evaluator.evaluate(runs[0], manifest=slices, cross=cross), evaluator.evaluate(runs[1])


def judged_rows(
    contrasts: Iterable[Contrast], bootstrap: Bootstrap, gate: Gate | None
) -> list[Row]:
    shape = len(bootstrap.weights), len(bootstrap.slices)
    n_images = np.concatenate([each.n_images for each in bootstrap.partitions])
    rows, deltas = [], []
    for contrast in contrasts:
        base, candidate = (np.broadcast_to(x, shape) for x in (contrast.base, contrast.candidate))
        deltas.append(candidate - base)
        for n, (axis, value) in enumerate(bootstrap.slices):
            place = {"corruption": OVERALL, "axis": axis, "value": value, "n_images": n_images[n]}
            sides = {"base": base[0, n], "candidate": candidate[0, n], "delta": deltas[-1][0, n]}
            rows.append(place | contrast.labels | sides)

    spread = spread_of(np.hstack(deltas), np.tile(bootstrap.n_units, len(deltas)))
    tails = np.full(len(rows), bootstrap.sampling.tail)
    covered = gate.covered(rows) if gate else []
    if gate and gate.extras:
        tails[covered] = simultaneous_tail(spread.scores[:, covered], bootstrap.sampling.confidence)
    for row, low, high in zip(rows, *spread.bounds(tails), strict=True):
        row |= {"low": low, "high": high, "verdict": _verdict(row["delta"], low, high)}
    for number in covered if gate else ():
        assert gate is not None
        rows[number]["gate"] = gate.judge(rows[number])
    return [row for row in rows if row["n_images"] or "gate" in row]


def _verdict(delta: float, low: float, high: float) -> str:
    if isnan(delta):
        return "undefined"
    if isnan(low):
        return "too little data"
    if low > 1e-12 and delta > 0:
        return "candidate is better"
    return "candidate is worse" if high < -1e-12 and delta < 0 else "no clear difference"
