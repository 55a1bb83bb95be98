"""What is known against the runs that an analysis uses: as warnings, or as a gate's refusal."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from vernier_arrow.analysis.inputs import as_study
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding, once_per_code
from vernier_arrow.core.text import listed
from vernier_arrow.storage.paths import is_path, locate, matching
from vernier_arrow.study.audit import gate_objections
from vernier_arrow.study.layout import DONE, HOLDS
from vernier_arrow.study.names import is_study, table_path
from vernier_arrow.study.reader import Study


def of_whole_study(study: Study) -> list[Finding]:
    """Those that concern every run: of the truth, and of a sweep that did not finish."""
    return [*study.header.findings, *study.findings_of(())]


def of_runs_in(study: Study, runs: Iterable[str]) -> list[Finding]:
    own = (finding for run in dict.fromkeys(runs) for finding in study.stored_runs[run].findings)
    return [*of_whole_study(study), *once_per_code(own)]


def of_study_tables(source: Any, runs: Collection[str] | None = None) -> Iterator[Finding]:
    """A study's slices.parquet has no findings of its own, but the study beside it has."""
    for pattern in filter(is_path, source if isinstance(source, list | tuple) else [source]):
        for path in matching(locate(pattern)):
            if path == table_path(path.parent, "slices") and is_study(path.parent):
                study = as_study(path.parent)
                used = [run for run in study.stored_runs if runs is None or run in runs]
                yield from of_runs_in(study, used)


def objections(role: str, findings: Sequence[Finding], accept: Collection[str]) -> list[Finding]:
    """One finding for each code that forbids a gate's verdict on this side."""
    by_code: dict[str, list[Finding]] = {}
    for finding in gate_objections(findings, role == "candidate", accept):
        by_code.setdefault(finding.code, []).append(finding)
    return [_summed_up(role, own, can_accept=True) for own in by_code.values()]


def why_missing(role: str, study: Study, runs: Iterable[str]) -> tuple[Finding, ...]:
    """The findings that hold back these runs, or that they failed with."""
    by_code: dict[str, list[Finding]] = {}
    for run in (run for run in map(study.stored_runs.__getitem__, runs) if run.status != DONE):
        holds = [f for f in run.findings if f.code in HOLDS and f.code not in run.accepted]
        for finding in holds or run.findings:
            by_code.setdefault(finding.code, []).append(replace(finding, source=run.name))
    return tuple(_summed_up(role, own, can_accept=code in HOLDS) for code, own in by_code.items())


def _summed_up(role: str, alike: Sequence[Finding], can_accept: bool) -> Finding:
    first, names = alike[0], list(dict.fromkeys(each.source for each in alike))
    example = f"{first.source}: " if names[1:] else ""
    problem = f"{first.code}, in the {role} ({listed(names, 20)}): {example}{first.problem}"
    fix = first.fix
    if can_accept and first.option != "accept":
        fix = f"{fix} To judge it as it is, pass {{--accept:{first.code}}}.".strip()
    return Finding(first.code, problem, fix, {**first.facts, "side": role, "runs": names})


def refuse_verdict(found: Sequence[Finding]) -> None:
    if found:
        problem = "the gate gives no verdict on these runs."
        raise InputError(Finding(found[0].code, problem, details=tuple(found)))
