"""The outcomes of a sweep's runs, gathered into the study's tables and messages."""

import re
from collections.abc import Iterable, Iterator, Sequence

import pyarrow as pa

from vernier_arrow.analysis.grid import has_corruptions
from vernier_arrow.analysis.robustness import robustness_table
from vernier_arrow.analysis.run_metrics import of_study_tables
from vernier_arrow.errors import VernierArrowError, counted
from vernier_arrow.runner.worker import Outcome
from vernier_arrow.study.layout import DONE, FAILED, Header, StoredRun
from vernier_arrow.study.result_tables import run_table, runs_table
from vernier_arrow.tables import metadata_of, table_from_rows

_FAILURES_SHOWN = 20


class Collector:
    def __init__(self, header: Header, planned: list[StoredRun], holes: list[StoredRun]) -> None:
        self._header, self._runs = header, list(holes)
        self._axes = list(dict.fromkeys(axis for run in (*planned, *holes) for axis in run.axes))
        self._slices = [self._empty("study.slices")]
        self._unsummarised: list[str] = []

    def _empty(self, kind: str) -> pa.Table:
        parts = {"axes": self._axes, "metrics": [*self._header.settings.names], "intervals": []}
        return table_from_rows(kind, [], parts, **self._header.stamp)

    def per_class(self, outcomes: Iterable[Outcome]) -> Iterator[pa.Table]:
        """Each run's largest table, passed on and not kept, so that memory does not grow."""
        for outcome in outcomes:
            self._runs.append(outcome.run)
            if outcome.slices is not None:
                self._slices.append(
                    run_table(outcome.slices, outcome.run, self._axes, self._header)
                )
                yield run_table(outcome.per_class, outcome.run, self._axes, self._header)
        if len(self._slices) == 1:
            yield self._empty("study.per_class")

    def tables(
        self, over: Sequence[str], allow_incomplete: bool, notes: list[str]
    ) -> dict[str, pa.Table]:
        runs = runs_table(sorted(self._runs, key=lambda run: run.name), self._axes, self._header)
        slices, robustness = pa.concat_tables(self._slices), self._empty("robustness")
        if has_corruptions(self._axes):
            metrics = of_study_tables("the study", runs, slices, [self._header.settings.names[0]])
            try:
                robustness = robustness_table(metrics, (), over, allow_incomplete, notes)
            except VernierArrowError as error:  # the runs themselves are still worth keeping
                self._unsummarised.append(f"there is no robustness table: {error}")
        stamp = metadata_of(robustness) | self._header.stamp
        robustness = robustness.replace_schema_metadata(
            {f"vernier.{k}": v for k, v in stamp.items()}
        )
        return {"runs": runs, "slices": slices, "robustness": robustness}

    @property
    def problem(self) -> str | None:
        failed = [
            f"\n  {run.name}: {run.messages[0]}" for run in self._runs if run.status == FAILED
        ]
        heading = f"{counted(len(failed), 'run')} failed; the others are stored."
        lines = [heading + "".join(failed[:_FAILURES_SHOWN])] if failed else []
        if len(failed) > _FAILURES_SHOWN:
            lines.append("  The study's runs.parquet names the rest.")
        return "\n".join(lines + self._unsummarised) or None


def run_warnings(runs: Iterable[StoredRun]) -> list[str]:
    """Each kind of warning once, with the number of other runs that gave it."""
    kinds: dict[str, list[str]] = {}
    for run in runs:
        for message in run.messages if run.status == DONE else ():
            kind = re.sub(r"[\d,. ]+|s\b", "", message.removeprefix(run.name))
            kinds.setdefault(kind, []).append(message)
    return [
        first + (f" Likewise for {counted(len(others), 'other run')}." if others else "")
        for first, *others in kinds.values()
    ]
