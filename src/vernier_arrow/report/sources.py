"""Which kind of report a source calls for."""

from collections.abc import Mapping, Sequence
from math import isnan
from typing import Any

import msgspec
import pyarrow as pa

from vernier_arrow.analysis.run_metrics import as_study, read_run_metrics
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.schemas import metadata_of
from vernier_arrow.evaluation.result import Result
from vernier_arrow.readers.results.envelopes import MARKS
from vernier_arrow.readers.results.metric_tables import metric_columns, slices_of
from vernier_arrow.readers.results.sources import read_results
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import as_records, name_of, open_source
from vernier_arrow.readers.tabular.values import finite_numbers
from vernier_arrow.report.content import Content, Row
from vernier_arrow.report.of_result import aggregate_content, result_content
from vernier_arrow.report.of_runs import make_fields, runs_content
from vernier_arrow.report.of_study import study_content
from vernier_arrow.stats.bootstrap import Sampling
from vernier_arrow.study.names import is_study
from vernier_arrow.study.reader import Study


class _Cell(msgspec.Struct):
    axis: str
    value: str
    n_runs: int
    metrics: dict[str, float | None]


def content_of(
    source: Any,
    metrics: list[str],
    over: Sequence[str],
    allow_incomplete: bool,
    sampling: Sampling | None,
    notes: list[str],
) -> Content:
    if isinstance(source, Study) or is_study(source):
        return study_content(as_study(source), metrics, over, allow_incomplete, sampling, notes)
    if isinstance(source, Result):
        notes += source.findings
        return result_content(read_results([source], True, notes)[0], source, metrics)
    name = name_of(source, "the source")
    opened = open_source(source, name, ("corruption", "axis", "ap"))
    if isinstance(opened, Mapping) and "aggregate_version" in opened:
        return aggregate_content(_document_cells(opened, name), opened.get("baseline"), metrics)
    if isinstance(opened, Records) or not any(mark in opened for mark in MARKS):
        records = as_records(opened, name)
        if records.find("mpc"):
            raise InputError(f"{name} is a summary. Pass the study or the runs that it came from.")
        if records.find("n_runs"):
            baseline = metadata_of(pa.schema([], records.metadata)).get("baseline")
            return aggregate_content(_table_cells(records), baseline, metrics)
        if records.find("corruption"):
            runs = read_run_metrics(records, None, metrics, True, notes)
            return runs_content(make_fields(runs, over, allow_incomplete, notes))
    run, *others = read_results([source], True, notes)
    if others:
        raise InputError(f"{name} has several runs but no corruption column. `aggregate` it first.")
    return result_content(run, None, metrics)


def _document_cells(document: Mapping[str, Any], name: str) -> list[Row]:
    try:
        cells = msgspec.convert(document.get("rows"), list[_Cell])
    except msgspec.ValidationError as error:
        raise InputError(f"{name} is not a valid aggregate document: {error}.") from None
    names = {metric: None for cell in cells for metric in cell.metrics}
    if not names:
        raise InputError(f"{name} has no metrics to report.")
    return [
        {"axis": c.axis, "value": c.value, "n_runs": c.n_runs, **names, **c.metrics} for c in cells
    ]


def _table_cells(records: Records) -> list[Row]:
    metrics, _ = metric_columns(records)
    if not metrics or not records.length:
        raise InputError(f"{records.name} has no metrics to report.")
    counts = finite_numbers(records, records.require("run counts", ("n_runs",)))
    return [
        {"axis": axis, "value": value, "n_runs": counts[n]}
        | {name: None if isnan(own[n]) else float(own[n]) for name, own in metrics.items()}
        for n, (axis, value) in enumerate(slices_of(records))
    ]
