"""Any mix of evaluation results as one wide table, and its join to a manifest.

A source is recognised by what it can do, not by its class.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.results.envelopes import Envelopes, is_envelope, open_document
from vernier_arrow.analysis.results.tables import as_in_memory, lower_table, metrics_in
from vernier_arrow.analysis.results.wide import (
    ROWS,
    SETTINGS,
    concatenate,
    known_settings,
    line_positions,
    wide_table,
    with_axes,
)
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding, once_per_code
from vernier_arrow.core.memory import without_collection
from vernier_arrow.core.metrics import Metric
from vernier_arrow.core.schemas import OVERALL
from vernier_arrow.core.slices import WHOLE, Slice
from vernier_arrow.core.text import brief, cell_text, counted, listed
from vernier_arrow.readers.manifests import read_manifest
from vernier_arrow.readers.tabular.frames import as_table
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import open_records
from vernier_arrow.storage.files import File, split_extension
from vernier_arrow.storage.paths import AnyPath, is_path, locate, matching

_SUMMARY_LINE = re.compile(r"\((A[PR])\) @\[ IoU=(\S+) *\| area= *(\w+) \| maxDets= *(\d+)")


class _Input(NamedTuple):
    source: str
    label: str | None  # its key in a mapping, which overrides its own label
    names: tuple[str, ...]  # what it answers to without any label, best first
    findings: Sequence[Finding] = ()

    def keys(self, label: str | None) -> list[str]:
        """List the manifest keys that its run of this label answers to, best first."""
        if label is not None:
            return [label]
        return [key for name in self.names for key in (split_extension(name)[0], name)]


class _Reader:
    """Lowers inputs one by one. A row's `input` is its source's position in `inputs`."""

    def __init__(self, with_slices: bool) -> None:
        self.inputs: list[_Input] = []
        self._with_slices, self._tables, self._envelopes = (
            with_slices,
            list[pa.Table](),
            Envelopes(),
        )

    def add_file(self, file: File, label: str | None = None) -> bool:
        """Lower a file, unless it is a manifest or an aggregate. Return whether it held runs."""
        source, position = str(file), len(self.inputs)
        if file.kind == "json":
            document = open_document(file)
            if isinstance(document, dict) and {"aggregate_version", "manifest_version"} & {
                *document
            }:
                return False
            self._envelopes.add(document, position, source, self._with_slices)
        else:
            records = as_in_memory(open_records(file, "", ("axis", "ap", "run", "label", "key")))
            if (records.find("key") and not metrics_in(records)) or records.find("n_runs"):
                return False
            self._add_table(records, label)
        self.inputs.append(_Input(source, label, (file.path.name, source)))
        return True

    def add_object(self, given: Any, label: str | None, index: int) -> None:
        source, position = f"result {index if label is None else label}", len(self.inputs)
        findings: Sequence[Finding] = ()
        if isinstance(given, Mapping):
            self._envelopes.add(given, position, source, self._with_slices)
        elif _is_arrow(given):
            self._add_table(_records(given, source), label)
        elif callable(getattr(given, "summary", str)) and hasattr(given, "slices"):
            self._add_table(_records(given.slices, source), label)  # ours has the overall row
            findings = getattr(given, "findings", ())
        else:
            self._tables += _lower_verniers(given, position, source, self._with_slices)
        self.inputs.append(_Input(source, label, (f"result_{index}",), findings))

    def _add_table(self, records: Records, label: str | None) -> None:
        table = lower_table(records, len(self.inputs))
        if label is not None and len(table["label"].unique()) > 1:
            raise InputError(f"{records.name} holds several runs. Pass it without a label.")
        self._tables.append(table)

    def frame(self) -> pl.DataFrame:
        """Concatenate all inputs in their order, with each row's `source` and final `label`."""
        if not self.inputs:
            raise InputError("there are no results. Pass at least one.")
        frame = concatenate([*self._tables, *self._envelopes.tables()])
        frame = frame.sort("input", maintain_order=True)
        sources = pl.Series([cell_text(given.source) for given in self.inputs]).gather(
            frame["input"]
        )
        labels = pl.Series([given.label for given in self.inputs], dtype=pl.String)
        return frame.with_columns(
            source=sources, label=pl.coalesce(labels.gather(frame["input"]), "label")
        )


@without_collection()
def _read(results: Any, with_slices: bool, findings: list[Finding], manifest: Any) -> _Reader:
    reader, seen = _Reader(with_slices), set()
    manifest_file = File.at(manifest).identity if is_path(manifest) else None  # a glob may match it
    for index, (label, given) in enumerate(_labelled(results)):
        if not (isinstance(given, File) or is_path(given)):
            reader.add_object(given, label, index)
            continue
        file = File.at(given)
        if (label, identity := file.identity) in seen:
            continue
        seen.add((label, identity))
        if identity == manifest_file or not reader.add_file(file, label):
            problem = f"{file} is a manifest or an aggregate, not a run, and is skipped."
            findings.append(Finding("skipped-files", problem))
    return reader


def _labelled(results: Any) -> Iterator[tuple[str | None, Any]]:
    if isinstance(results, Mapping) and not is_envelope(results):
        yield from ((cell_text(label), given) for label, given in results.items())
        return
    is_one = is_path(results) or isinstance(results, Mapping) or _is_arrow(results)
    for given in [results] if is_one or not isinstance(results, Iterable) else results:
        for item in map(File, expand(given)) if is_path(given) else [given]:
            yield None, item


def expand(pattern: Any) -> list[AnyPath]:
    """Find the file of this name, or else the files that it matches as a glob."""
    if matches := matching(locate(pattern)):
        return matches
    raise UsageError(f"no file matches {locate(pattern)}. Check the pattern.")


def holds_a_run(path: Any) -> bool:
    return _Reader(with_slices=False).add_file(File.at(path))


def _is_arrow(given: Any) -> bool:
    return hasattr(given, "__arrow_c_stream__") or hasattr(given, "__arrow_c_array__")


def _records(given: Any, source: str) -> Records:
    table = as_table(given, source)
    if table is None:
        raise _unknown(given, source)
    return as_in_memory(Records.from_table(table, source))


def _lower_verniers(given: Any, position: int, source: str, with_slices: bool) -> list[pa.Table]:
    """Lower one of vernier's results or summaries: its overall row, and any slices."""
    stats, line_names = _summary_stats(getattr(given, "summary", given), source)
    row = position, cell_text(getattr(given, "label", None)) or None, *WHOLE, None
    metrics = {name: np.array([value], np.float64) for name, value in stats.items()}
    overall = wide_table(dict(zip(ROWS, zip(row), strict=True)), metrics, known_settings((*stats,)))
    with suppress(AttributeError, RuntimeError):  # vernier has no slices without a manifest
        if with_slices and given.slices is not None:
            slices = lower_table(_records(given.slices, source), position, line_names)
            for name in ("label", *SETTINGS):  # only the summary knows these
                values = pa.repeat(overall[name][0], len(slices))
                slices = slices.drop_columns(name).append_column(name, values)
            return [overall, slices]
    return [overall]


def _summary_stats(summary: Any, source: str) -> tuple[dict[str, float], list[str]]:
    """Read one of vernier's summaries, and the name of each of its lines if it has any."""
    if hasattr(summary, "pretty_lines") and hasattr(summary, "stats"):
        parts = _SUMMARY_LINE.findall("\n".join(summary.pretty_lines()))
        lines = tuple((kind, iou, area, int(cap)) for kind, iou, area, cap in parts)
        values = list(summary.stats)
        if lines and len(lines) == len(values):
            stats = {name: values[n] for name, n in line_positions(lines).items()}
            return stats, [Metric(*line).name for line in lines]
    elif hasattr(summary, "pq") or hasattr(summary, "miou"):
        public = {name: getattr(summary, name) for name in dir(summary) if name[0] != "_"}
        return {name: value for name, value in public.items() if isinstance(value, float)}, []
    raise _unknown(summary, source)


def _unknown(given: Any, source: str) -> InputError:
    fix = "Pass a result, a table, a dict or a path."
    return InputError(f"{source} is {brief(given)}.", fix, code="not-a-result")


def read_one_run(result: Any, findings: list[Finding]) -> pl.DataFrame:
    """Lower a single run with all its slices. Its `label` may be the name of its file."""
    reader = _read([result], True, findings, None)
    frame = reader.frame()
    if len(frame.select("input", "label").unique()) > 1:
        source = frame["source"][0]
        raise InputError(
            f"{source} has several runs but no corruption column. `aggregate` it first."
        )
    label = reader.inputs[0].keys(frame["label"][0])[0]
    return _keep_slice(frame.with_columns(run=pl.lit("the run"), label=pl.lit(label)), None)


def join_manifest(
    results: Any, manifest: Any, image_slice: Slice | None, findings: list[Finding]
) -> pl.DataFrame:
    """Lower results, and give each run its key as `run` and its axes.

    Each keeps one image slice or, for None, all. Runs come in the order of their keys, followed by
    those that the manifest lists in vain.
    """
    listing = read_manifest(manifest, "result", findings)
    name, row_of = listing.records.name, listing.rows_by(listing.keys)
    reader = _read(results, image_slice != WHOLE, findings, manifest)
    frame, inputs = reader.frame(), reader.inputs
    runs = frame.select("input", "label").unique(maintain_order=True)
    keys, input_of, unlisted = [], dict[str, _Input](), []
    for position, label in runs.iter_rows():
        candidates = inputs[position].keys(label)
        keys.append(key := next(filter(row_of.__contains__, candidates), None))
        if key is None:
            unlisted.append(candidates[0])
        elif key in input_of:
            both = f"{input_of[key].source} and {inputs[position].source}"
            problem = f"{both} both have the label {key!r}."
            raise InputError(problem, "Give each run its own.", code="repeated-label")
        else:
            input_of[key] = inputs[position]
    if not input_of:
        raise InputError(
            f"no result has a row in {name}. The results' labels are {listed(unlisted)}; its keys "
            f"are {listed(row_of)}.",
            "Make them agree, for instance by evaluating with {--label}.",
            code="no-listed-runs",
        )
    if unlisted:
        problem = f"skipped {counted(len(unlisted), 'run')} with no row in {name}"
        findings.append(Finding("unlisted-runs", f"{problem}: {listed(sorted(unlisted))}."))
    if absent := [key for key in row_of if key not in input_of]:
        problem = f"{name} has {counted(len(absent), 'row')} with no run: {listed(absent)}."
        findings.append(Finding("absent-runs", problem))
    joined = sorted(input_of)
    findings += once_per_code(dict.fromkeys(f for key in joined for f in input_of[key].findings))

    runs = runs.with_columns(run=pl.Series(keys)).drop_nulls("run")
    frame = frame.join(runs, on=["input", "label"], nulls_equal=True, maintain_order="left")
    rows = [row_of[key] for key in (*joined, *absent)]
    axes = {axis: pl.Series(values).gather(rows) for axis, values in listing.axes.items()}
    return with_axes([*joined, *absent], axes, _keep_slice(frame, image_slice))


def _keep_slice(frame: pl.DataFrame, wanted: Slice | None) -> pl.DataFrame:
    """Keep each run's row of one slice or, for None, its overall row and then all others."""
    repeated = frame.select("run", "axis", "value").is_duplicated()
    if repeated.any():
        source = frame["source"].filter(repeated)[0]
        raise InputError(
            f"{source} has several rows for one slice, so it is not one run's result.",
            "Pass one table per run, or add a 'run' column.",
            code="repeated-slice",
        )
    axis, value = wanted or WHOLE
    is_wanted = (pl.col("axis") == axis) & (pl.col("value") == value)
    kept, lacking = frame.filter(is_wanted), frame.filter(~is_wanted.any().over("run"))
    if len(lacking) and (axis, value) != WHOLE:
        rows = _first_run(lacking)
        known = listed(map("=".join, rows["axis", "value"].rows()), 20)
        problem = f"{axis}={value} is missing from {rows['source'][0]}, which has: {known}."
        raise InputError(
            problem, "Evaluate all runs with one image manifest.", code="unknown-slice"
        )
    if len(lacking):
        kept = pl.concat([kept, _overall_stand_ins(lacking)])
    return kept if wanted else pl.concat([kept, frame.filter(~is_wanted)])


def _overall_stand_ins(slices: pl.DataFrame) -> pl.DataFrame:
    """Take as each run's overall row its only row, or a slice that holds every image."""
    size, total = pl.col("n_images"), pl.col("total")
    slices = slices.with_columns(total=size.sum().over("run", "axis"))
    # Every axis divides the same images, so unequal totals mean that rows were removed.
    is_complete = ((total.n_unique() == 1) & (size.null_count() == 0)).over("run")
    is_whole = (pl.len().over("run") == 1) | (is_complete & (size > 0) & (size == total))
    stand_ins = slices.filter(is_whole).unique("run", keep="first").drop("total")
    if len(without := slices.join(stand_ins, on="run", how="anti", maintain_order="left")):
        rows = _first_run(without)
        raise InputError(
            f"{rows['source'][0]} has {len(rows)} slices but no overall row, and none stands for "
            "the whole run.",
            "Pass the result itself instead of its slices, add a row with axis 'overall', or "
            "choose a slice with {--slice:AXIS=VALUE}.",
            code="no-overall-row",
        )
    return stand_ins.with_columns(axis=pl.lit(OVERALL), value=pl.lit(OVERALL))


def _first_run(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.filter(pl.col("run") == pl.col("run").min())
