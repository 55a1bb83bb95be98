"""Per-run metrics from a study, a table, or results with a manifest, in one form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.analysis.joining import MetricColumns, join_runs
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import column
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.metrics import is_ap_or_ar, is_count
from vernier_arrow.core.schemas import axes_of
from vernier_arrow.core.slices import WHOLE, Slice
from vernier_arrow.core.text import plain_name
from vernier_arrow.readers.results.metric_tables import metric_columns, slices_of
from vernier_arrow.readers.results.run_results import Conditions
from vernier_arrow.readers.tabular.records import Records, as_label
from vernier_arrow.readers.tabular.sources import open_records
from vernier_arrow.readers.tabular.values import texts
from vernier_arrow.study.names import is_study
from vernier_arrow.study.reader import Study

ALWAYS_SPLIT = ("model", "task", "seed")
_ALWAYS_AXES = (*ALWAYS_SPLIT, "corruption", "severity")
_IDENTIFIERS = ("run", "key", "label", "name", "result", "file", "filename", "path", "id")


@dataclass(frozen=True)
class RunMetrics:
    source: str
    names: list[str]
    axes: dict[str, list[str]]
    slices: list[Slice]  # the overall one first
    values: dict[str, Array]  # for each metric, (runs, slices); NaN where missing or undefined
    conditions: Sequence[Conditions] = field(default=())


def as_study(source: Any) -> Study:
    return source if isinstance(source, Study) else Study(source)


def read_run_metrics(
    source: Any, manifest: Any, metrics: list[str], with_slices: bool, notes: list[str]
) -> RunMetrics:
    if isinstance(source, Study) or is_study(source):
        if manifest is not None:
            raise UsageError("a study has its own axes. To change them, sweep with the manifest.")
        return of_study(as_study(source), metrics)
    if manifest is not None:
        return _of_results(source, manifest, metrics, with_slices, notes)
    if isinstance(source, list | tuple) and not all(isinstance(r, Mapping) for r in source):
        raise UsageError("results need a --manifest that gives their corruption and severity.")
    return _of_table(open_records(source, "the table", ("corruption", "severity")), metrics, notes)


def of_study(study: Study, metrics: list[str]) -> RunMetrics:
    names = [metric.name for metric in study.settings.select(metrics)]
    return of_study_tables(str(study.path), study.runs, study.slices, names)


def of_study_tables(source: str, runs: pa.Table, slices: pa.Table, names: list[str]) -> RunMetrics:
    """Runs that failed or are missing have no values, and so leave holes."""
    run_names = runs["run"].to_pylist()
    number = {name: n for n, name in enumerate(run_names)}
    run = [number[name] for name in slices["run"].to_pylist()]
    parts = list(zip(slices["axis"].to_pylist(), slices["value"].to_pylist(), strict=True))
    axes = {axis: runs[axis].to_pylist() for axis in axes_of(runs)}
    values = {name: column(slices, name) for name in names}
    return RunMetrics(source, run_names, axes, *_spread(len(runs), run, parts, values))


def _spread(
    n_runs: int, run: Sequence[int], parts: Sequence[Slice], columns: dict[str, Array]
) -> tuple[list[Slice], dict[str, Array]]:
    number = {part: n for n, part in enumerate(dict.fromkeys([WHOLE, *parts]))}
    place = np.array(run, int), np.array([number[part] for part in parts], int)
    values = {name: np.full((n_runs, len(number)), np.nan) for name in columns}
    for name, own in columns.items():
        values[name][place] = own
    return list(number), values


def chosen_metrics(columns: MetricColumns, metrics: list[str]) -> list[str]:
    """By default `ap`; failing that, the first AP; failing that, everything."""
    names = columns.names
    spelled = {plain_name(name): name for name in names}
    if metrics:
        return [name if name in names else spelled.get(plain_name(name), name) for name in metrics]
    return ["ap"] if "ap" in names else [n for n in names if n.startswith("AP_")][:1] or names


def _of_results(
    source: Any, manifest: Any, metrics: list[str], with_slices: bool, notes: list[str]
) -> RunMetrics:
    joined = join_runs(source, manifest, with_slices, notes)
    run, parts, stats = [], [], []
    for number, result in enumerate(joined.runs):
        own = {row.slice: row.stats for row in result.rows if with_slices}
        for part, values in (own | {WHOLE: result.stats() or {}}).items():
            run.append(number)
            parts.append(part)
            stats.append(values)
    conditions = [result.conditions for result in joined.runs]
    columns = MetricColumns(stats, [conditions[number] for number in run])
    rows, listing = [*joined.rows, *joined.absent], joined.manifest
    return RunMetrics(
        listing.records.name,
        [listing.keys[row] for row in rows],
        {axis: [values[row] for row in rows] for axis, values in listing.axes.items()},
        *_spread(len(rows), run, parts, {n: columns[n] for n in chosen_metrics(columns, metrics)}),
        [*conditions, *[Conditions()] * len(joined.absent)],
    )


def _of_table(records: Records, metrics: list[str], notes: list[str]) -> RunMetrics:
    key = records.find("corruption")
    if key is None:
        raise records.lacks("corruption column", "Add one, or pass results with a --manifest.")
    if records.find("category_id"):
        raise InputError(f"{records.name} has a row per class. Pass a table with a row per run.")
    measured, described = metric_columns(records, metrics)
    if not measured or not records.length:
        raise InputError(f"{records.name} has no metrics. Add a column such as 'ap'.")
    parts, restyled = slices_of(records), key != key.lower()
    unused = [records.find("axis"), records.find("value")] if set(parts) != {WHOLE} else []
    axes = {
        name.strip().lower() if restyled else name.strip(): [
            as_label(cell) for cell in texts(records, name)
        ]
        for name in described
        if name not in unused and not is_count(name) and not name.startswith("__index_level_")
    }
    if set(parts) == {WHOLE}:
        axes = {name: values for name, values in axes.items() if name not in ("axis", "value")}
        for name in _settings_among(measured, axes, metrics):
            axes[name] = [as_label(None if np.isnan(v) else f"{v:g}") for v in measured.pop(name)]
    run, first = _number_runs(axes, parts, records)
    axes = {name: [values[row] for row in first] for name, values in axes.items()}
    names = [records.locate(row) for row in first]
    for name in [name for name in axes if len(set(axes[name])) == len(first)]:
        if plain_name(name) in _IDENTIFIERS:
            names = axes.pop(name)
        elif len(first) > 2 and plain_name(name) not in _ALWAYS_AXES:
            del axes[name]  # such as a row number or a time: it cannot group runs

    rows = np.column_stack(list(measured.values())).tolist()
    stats = [dict(zip(measured, row, strict=True)) for row in rows]
    columns = MetricColumns(stats, [Conditions()] * len(rows))
    scale = _scale(measured, axes, np.array(run), records.name, notes)
    values = {
        n: columns[n] / (scale if is_ap_or_ar(n) else 1) for n in chosen_metrics(columns, metrics)
    }
    return RunMetrics(records.name, names, axes, *_spread(len(first), run, parts, values))


def _settings_among(
    measured: dict[str, Array], axes: dict[str, list[str]], asked: list[str]
) -> list[str]:
    """Decimal columns, such as a learning rate, whose few values tell whole sets of runs apart."""
    repeating = [values for values in axes.values() if len(set(values)) < len(values)]
    keys, found = list(zip(*repeating, strict=True)), list[str]()
    for name, values in measured.items() if keys else ():
        if is_ap_or_ar(name) or name in asked or len(measured) == len(found) + 1:
            continue
        cells = list(map(str, values))
        finer = set(zip(keys, cells, strict=True))
        if 2 * len(set(cells)) <= len(cells) and len(finer) >= 1.5 * len(set(keys)):
            found.append(name)
    return found


def _number_runs(
    axes: dict[str, list[str]], parts: list[Slice], records: Records
) -> tuple[list[int], list[int]]:
    """The run of each row, and the first row of each run. Only slices spread a run over rows."""
    if set(parts) == {WHOLE}:
        return list(range(len(parts))), list(range(len(parts)))
    keys = list(zip(*axes.values(), strict=True))
    if WHOLE not in parts or len(set(zip(keys, parts, strict=True))) < len(parts):
        raise InputError(f"{records.name} must have one overall row per run, and each slice once.")
    first = {key: row for row, key in reversed(list(enumerate(keys)))}
    number = {key: n for n, key in enumerate(dict.fromkeys(keys))}
    return [number[key] for key in keys], [first[key] for key in number]


def _scale(
    measured: dict[str, Array], axes: dict[str, list[str]], run: Array, name: str, notes: list[str]
) -> int:
    """AP cannot exceed 1, so a table in which it does is in percent."""
    bounded = [values for column, values in measured.items() if is_ap_or_ar(column)]
    best = np.fmax.reduce(bounded) if bounded else np.zeros(len(run))
    if not (best > 1).any():
        return 1
    model = next((own for axis, own in axes.items() if plain_name(axis) == "model"), None)
    owner = np.array(model)[run] if model else np.zeros(len(run))
    in_fractions = set(owner[best > 0]) - set(owner[best > 1])
    if in_fractions or np.nanmax(best) > 100 or 2 * (best > 1).sum() < (best > 0).sum():
        raise InputError(
            f"{name} has AP or AR values that fit neither fractions nor percent throughout. "
            "Give all of them from 0 to 1."
        )
    notes.append(f"{name} has AP or AR values above 1, so they are read as percent.")
    return 100
