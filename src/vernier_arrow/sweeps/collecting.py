"""The outcomes of a sweep's runs, gathered into the study's tables and messages."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from threading import Thread

import pyarrow as pa

from vernier_arrow.core.corruptions import has_corruptions
from vernier_arrow.core.errors import VernierArrowError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import metadata_of, table_from_rows
from vernier_arrow.core.text import counted
from vernier_arrow.kernel.threads import may_use_threads
from vernier_arrow.study.layout import FAILED, Header, StoredRun
from vernier_arrow.study.result_tables import run_table, runs_table
from vernier_arrow.sweeps.worker import Outcome

_FAILURES_SHOWN = 20


class Collector:
    def __init__(self, header: Header, planned: list[StoredRun], holes: list[StoredRun]) -> None:
        self._header, self._runs = header, list(holes)
        self._axes = list(dict.fromkeys(axis for run in (*planned, *holes) for axis in run.axes))
        self._slices = [self._empty("study.slices")]
        self._unsummarised: list[Finding] = []
        if has_corruptions(self._axes) and may_use_threads():
            # The robustness table needs polars, which can load while the runs are evaluated.
            Thread(target=import_module, args=["polars"]).start()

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
        self, over: Sequence[str], allow_incomplete: bool, findings: list[Finding]
    ) -> dict[str, pa.Table]:
        runs = runs_table(sorted(self._runs, key=lambda run: run.name), self._axes, self._header)
        slices, robustness = pa.concat_tables(self._slices), self._empty("robustness")
        if has_corruptions(self._axes):
            from vernier_arrow.analysis.robustness import robustness_table
            from vernier_arrow.analysis.run_table import of_stored

            metrics = of_stored("the study", runs, slices, self._header.settings, [], {})
            try:
                robustness = robustness_table(metrics, (), over, allow_incomplete, findings)
            except VernierArrowError as error:  # the runs themselves are still worth keeping
                problem = f"there is no robustness table: {error.finding.problem}"
                self._unsummarised.append(replace(error.finding, problem=problem))
        stamp = metadata_of(robustness) | self._header.stamp
        robustness = robustness.replace_schema_metadata(
            {f"vernier.{k}": v for k, v in stamp.items()}
        )
        return {"runs": runs, "slices": slices, "robustness": robustness}

    @property
    def problem(self) -> Finding | None:
        failed = [run.findings[0] for run in self._runs if run.status == FAILED]
        if not failed:
            return next(iter(self._unsummarised), None)
        return Finding(
            "failed",
            f"{counted(len(failed), 'run')} failed; the others are stored.",
            "The study's runs.parquet names them all." if failed[_FAILURES_SHOWN:] else "",
            details=(*failed[:_FAILURES_SHOWN], *self._unsummarised),
        )
