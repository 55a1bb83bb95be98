"""What a sweep has to do, given the runs that it finds and those that the study holds."""

from dataclasses import replace

from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import counted, listed
from vernier_arrow.storage.files import File, split_extension
from vernier_arrow.study.layout import DONE, FAILED, MISSING, StoredRun
from vernier_arrow.sweeps.discovery import Plan

Work = list[tuple[StoredRun, File | None]]


def work_and_holes(
    plan: Plan | None, stored: list[StoredRun], prune: bool, findings: list[Finding]
) -> tuple[Work, list[StoredRun]]:
    """The runs to summarise, each with its file if it has one; and those that leave a hole."""
    if plan is None:
        if not stored:
            raise UsageError("the study has no runs yet.", "Pass {--runs}.")
        holes = [run for run in stored if run.status != DONE]
        return [(run, None) for run in stored if run.status == DONE], holes

    earlier, absent = {run.name: run for run in stored}, dict(plan.absent)
    work: Work = []
    for found in plan.runs:
        matches = earlier.pop(found.name).matches if found.name in earlier else None
        work.append((StoredRun(found.name, found.axes, DONE, matches), File(found.path)))

    holes = []
    # The study may be the only copy, so nothing that it holds is forgotten unasked.
    for left in (run for run in earlier.values() if not prune and _stays(run, plan)):
        run = _as_listed(left, absent)
        if run.name in plan.other_data:  # its file now holds something else, such as an error
            work.append((run, File(plan.other_data[run.name])))
        elif run.status == DONE:
            kept = _gone(run, "kept", "kept from an earlier sweep; its file is gone or excluded.")
            work.append((kept, None))
        else:
            holes.append(
                _gone(run, "failed", "it failed earlier, and its file is gone or excluded.")
            )
    if plan.skipped:
        files = counted(len(plan.skipped), "file")
        findings.append(Finding("skipped-files", f"skipped {files}: {listed(plan.skipped)}."))
    if missing := plan.missing(absent):
        rows = counted(len(missing), "row")
        findings.append(
            Finding("missing", f"the manifest has {rows} with no run: {listed(missing)}.")
        )
    holes += [StoredRun(key, axes, MISSING, None) for key, axes in missing.items()]
    return sorted(work, key=lambda each: each[0].name), holes


def _gone(run: StoredRun, code: str, problem: str) -> StoredRun:
    return replace(
        run, findings=[Finding(code, problem, "{--prune:True} forgets it.", source=run.name)]
    )


def _stays(run: StoredRun, plan: Plan) -> bool:
    return run.matches is not None or (run.status == FAILED and not plan.excludes(run.name))


def _as_listed(run: StoredRun, absent: dict[str, dict[str, str]]) -> StoredRun:
    """With the axes of its row in the manifest, which is then no longer `absent`."""
    forms = {key: (key, split_extension(key)[0]) for key in absent}
    keys = [key for key in absent if run.name in forms[key]]
    keys = keys or [key for key in absent if run.name.rpartition("/")[2] in forms[key]]
    return replace(run, axes=absent.pop(keys[0])) if keys else run
