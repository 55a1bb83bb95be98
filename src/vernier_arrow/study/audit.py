"""Faults that show only between runs: copies, left-overs, and what a gate must not pass over."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from vernier_arrow.core.corruptions import CLEAN, standard_name, standard_severity
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import UNASSIGNED
from vernier_arrow.core.text import plain_name
from vernier_arrow.study.layout import StoredRun, axes_among

_PLACE = ("corruption", "severity")
_OWN_CHECKPOINT = ("model", "task", "seed")


def checkpoints(runs: Sequence[StoredRun]) -> list[list[StoredRun]]:
    """The runs of each trained model: those alike on every axis that is not about the images."""
    axes = {plain_name(axis): axis for axis in axes_among(runs)}
    if "corruption" not in axes:
        return [[run] for run in runs]

    def tells_models_apart(name: str) -> bool:
        values = {(place_of(run), run.axes.get(axes[name])) for run in runs}
        return name in _OWN_CHECKPOINT or len(values) > len({place for place, _ in values})

    own = [axis for name, axis in axes.items() if name not in _PLACE and tells_models_apart(name)]
    groups: dict[tuple[str, ...], list[StoredRun]] = {}
    for run in runs:
        groups.setdefault(tuple(run.axes.get(axis, UNASSIGNED) for axis in own), []).append(run)
    return list(groups.values())


def place_of(run: StoredRun) -> tuple[str, str]:
    """Its corruption and severity. Severity 0 is clean."""
    corruption, severity = stated_place(run)
    return (CLEAN, "0") if corruption == CLEAN or severity == "0" else (corruption, severity)


def stated_place(run: StoredRun) -> tuple[str, str]:
    axes = {plain_name(axis): value for axis, value in run.axes.items()}
    corruption, severity = (axes.get(axis, UNASSIGNED) for axis in _PLACE)
    return standard_name(corruption), standard_severity(severity)


def with_finding(run: StoredRun, code: str, problem: str, fix: str = "") -> StoredRun:
    others = tuple(finding for finding in run.findings if finding.code != code)
    return replace(run, findings=(*others, Finding(code, problem, fix, source=run.name)))


def with_copies_marked(runs: Sequence[StoredRun]) -> list[StoredRun]:
    """Two models may be identical. One model cannot give the same output on other images."""
    marked = {run.name: run for run in runs}
    for checkpoint in checkpoints(runs):
        alike: dict[str, list[StoredRun]] = {}
        for run in sorted(checkpoint, key=lambda run: (place_of(run)[0] != CLEAN, run.name)):
            if run.has_results and run.evaluation and run.evaluation.content:
                alike.setdefault(run.evaluation.content, []).append(run)
        for group in alike.values():
            for run in group:
                marked[run.name] = _as_copy(run, group)
    return list(marked.values())


def _as_copy(run: StoredRun, identical: list[StoredRun]) -> StoredRun:
    place = place_of(run)
    others = [other for other in identical if place_of(other) != place]
    if place[0] == CLEAN or not others:
        return run
    if original := next((other for other in others if place_of(other)[0] != place[0]), None):
        problem = f"its detections are identical to those of {original.name}."
        return with_finding(run, "copied", problem, "Supply its own, or pass {--accept:copied}.")
    problem = f"its detections are identical to those of {others[0].name}, at another severity."
    return with_finding(run, "copied-severity", problem)


def with_stale_marked(runs: Sequence[StoredRun], changed: Collection[str]) -> list[StoredRun]:
    """A kept run may be of an older model once another of that model's runs has changed."""
    fix = "Supply its file again, or pass {--accept:stale}."
    marked = {run.name: run for run in runs}
    for checkpoint in checkpoints(runs):
        if new := next((run.name for run in checkpoint if run.name in changed), None):
            problem = f"it is left over from before {new} changed, and may be of another model."
            for run in (run for run in checkpoint if "kept" in run.codes):
                marked[run.name] = replace(with_finding(run, "stale", problem, fix), accepted=())
    return list(marked.values())


def gate_objections(
    findings: Iterable[Finding], is_candidate: bool, accept: Collection[str]
) -> list[Finding]:
    """Those findings of one side that forbid a verdict.

    An archived base is as good as ever. A candidate without detections needs no objection, since
    it can only fail, whereas such a base would let anything pass.
    """
    codes = {"partial", "copied", *(("kept", "unfinished") if is_candidate else ())} - {*accept}
    named = (replace(f, code="copied") if f.code == "copied-severity" else f for f in findings)
    return [f for f in named if f.code in codes and not (is_candidate and f.facts.get("is_empty"))]
