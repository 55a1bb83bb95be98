"""Any diagnosis of any source as a table: a frame for each run, pooled over the grid.

Only one run is in memory at a time.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, ClassVar, Literal, NamedTuple, TypeAlias, get_args

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.core.arrow import from_numpy
from vernier_arrow.core.errors import InputError, UsageError, check_choice
from vernier_arrow.core.findings import Finding, once_per_code
from vernier_arrow.core.inputs import PathLike
from vernier_arrow.core.metrics import REFERENCE_IOU
from vernier_arrow.core.progress import tracked
from vernier_arrow.core.schemas import SCHEMAS, make_table, settings_metadata
from vernier_arrow.core.settings import needs_detections, refuse_unused
from vernier_arrow.core.text import as_list, brief, counted, listed
from vernier_arrow.core.threads import using_threads
from vernier_arrow.evaluation.matched import Matched, checked_iou, matched_at
from vernier_arrow.evaluation.reductions import class_columns
from vernier_arrow.evaluation.result import Result
from vernier_arrow.evaluation.strata import Strata, class_names
from vernier_arrow.grid.grid import Grid, GridOptions, Model, no_corruptions
from vernier_arrow.grid.means import QUANTITIES, Means, pool, ratio
from vernier_arrow.grid.roles import CORRUPTION, DATASET, SEVERITY, Condition, check_axis_names
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.protocols.segmentation import Confusions, MapTruth
from vernier_arrow.stats.thresholds import (
    BEST_F1,
    MinScore,
    Rule,
    Threshold,
    Thresholds,
    parse_min_score,
)
from vernier_arrow.study.reader import Study
from vernier_arrow.study.sources import LoneRun, RunDataset, RunSource

DiagnosisSource: TypeAlias = Result | Study | PathLike
Split: TypeAlias = Literal["run", "corruption", "severity", "class", "slice", "dataset"]
Splits: TypeAlias = Split | Sequence[Split]

ALL = "all"  # the corruption of a row that pools them
_STRATUM = ("partition", "stratum")


class Diagnosis(ABC):
    """The numbers of one run, and how they combine over runs."""

    kind: ClassVar[str]  # its schema
    keys: ClassVar[tuple[str, ...]] = ()  # integer columns that tell the rows of a stratum apart
    sums: ClassVar[tuple[str, ...]] = ()  # added up over runs; zero where a run has no such row
    means: ClassVar[tuple[str, ...]] = ()  # averaged over runs, skipping null but not NaN
    constants: ClassVar[tuple[str, ...]] = ()  # the same in all runs of a checkpoint
    ratios: ClassVar[Mapping[str, tuple[str, str]]] = {}  # of two sums
    compared: ClassVar[tuple[str, ...]] = ()  # those that get a change from clean
    splits_classes: ClassVar[bool] = True

    @abstractmethod
    def frames(
        self, run: Matched, threshold: Threshold, divisions: Sequence[Strata]
    ) -> Iterator[pl.DataFrame]:
        """Yield for each division a frame of `stratum`, the keys, sums, means and constants."""

    def frames_of_maps(
        self, run: Confusions, truth: MapTruth, divisions: Sequence[Strata]
    ) -> Iterator[pl.DataFrame]:
        """Yield what `frames` does for a run of label maps, if that has a meaning."""
        raise needs_detections(f"the {self.kind} table", truth.settings)

    def sort_keys(self, is_compared: bool) -> list[pl.Expr]:
        """List what puts a stratum's rows in order, largest first, before their keys do."""
        return []

    def labels(self, rows: pl.DataFrame, truth: PreparedTruth) -> dict[str, Any]:
        """Give the columns that the keys stand for."""
        return {}


@dataclass(frozen=True)
class DiagnosisOptions:
    """The arguments that the diagnoses share."""

    model: str | None
    by: Splits | None
    grid: GridOptions
    min_score: MinScore | None
    per_class: bool
    iou: float
    progress: bool
    top: int | None = None

    @property
    def splits(self) -> list[str]:
        names = [name.strip().lower() for text in as_list(self.by) for name in text.split(",")]
        for name in names:
            check_choice("splitting by", name, get_args(Split))
        return names

    @property
    def choice(self) -> float | Rule:
        choice = -np.inf if self.min_score is None else parse_min_score(self.min_score)
        if self.per_class and not isinstance(choice, Rule):
            raise UsageError(
                "only a rule can choose a threshold for each class.",
                "Pass {--min-score:best-f1}, or drop {--per-class:True}.",
                "needs-rule",
            )
        return choice


class _Pool(NamedTuple):
    """The runs behind a row, the labels that say which they are, and their clean runs."""

    labels: dict[str, str]
    runs: tuple[str, ...]
    baseline: tuple[str, ...] = ()


def diagnose(
    diagnosis: Diagnosis, given: DiagnosisSource, options: DiagnosisOptions
) -> tuple[pa.Table, list[Finding]]:
    by, choice, iou = options.splits, options.choice, checked_iou(options.iou)
    if options.top is not None and options.top < 1:
        raise UsageError(
            f"{options.top} rows cannot be kept.", "Give {--top} 1 or more.", "bad-top"
        )
    source, findings = _opened(given), list[Finding]()
    if not (has_scores := source.settings.has_detections):
        refuse_unused(
            source.settings.iou_type,
            min_score=None if options.min_score == BEST_F1 else options.min_score,
            per_class=options.per_class or None,
            iou=None if iou == REFERENCE_IOU else iou,
        )
    grid = source.grid(options.grid).select(options.model, "--model", several=True)
    by = grid.breakdown(by)
    if not grid.has_conditions and {CORRUPTION, SEVERITY}.intersection(by):
        raise no_corruptions()
    if "slice" in by and not any(dataset.partitions for dataset in source.datasets.values()):
        fix = "Supply an image manifest, or change {--by}."
        raise UsageError("there are no image slices.", fix, "no-slices")
    by_class = "class" in by and diagnosis.splits_classes
    divisions = {
        name: _divisions(dataset, "slice" in by, by_class)
        for name, dataset in source.datasets.items()
    }
    of_runs = [CORRUPTION] if options.by is None else by
    parts = {name: grid.on_dataset(name) for name in grid.datasets}
    pools = [
        (model, row)
        for model in grid.models
        for dataset, part in parts.items()
        for row in _pools(source, part, model, of_runs, findings)
        if grid.slot_of[row.runs[0]].condition.dataset == dataset
    ]
    if not pools:
        raise InputError(findings[0])
    thresholds = Thresholds(source, grid, choice, iou, options.per_class)
    pooler = _Pooler(diagnosis, thresholds, iou, divisions)
    frames = (_worst_first(diagnosis, pooler.compared(row), options.top) for _, row in pools)
    pooled = list(tracked(frames, len(pools), "Diagnosing", options.progress))
    findings += thresholds.findings
    if grid.baseline_dataset and grid.datasets[1:] and {*diagnosis.compared} <= {*diagnosis.sums}:
        others = (
            f"{listed(grid.datasets[1:])}, whose images are not those of {grid.baseline_dataset}"
        )
        findings.append(
            Finding("unshared-images", f"counts have no change from clean in {others}.")
        )
    if isinstance(source, Study):
        findings += once_per_code(source.findings_of({r: 0 for _, p in pools for r in p.runs}))
    subsets = dict.fromkeys(dataset.truth.subset for dataset in source.datasets.values())
    metadata = {
        "iou": f"{iou:g}" if has_scores else None,
        "min_score": str(choice) if has_scores and options.min_score is not None else None,
        "per_class": "true" if options.per_class else None,
        "top": None if options.top is None else str(options.top),
        "label": given.label if isinstance(given, Result) else None,
        "subset": "; ".join(filter(None, subsets)) or None,
        **options.grid.metadata,
        **settings_metadata(source.settings),
    }
    is_pooled = grid.has_conditions or bool(grid.roles.replicates)
    axes, tables = _axes(pools, grid), []
    for name in grid.datasets:
        members = {n: pooled[n] for n, (_, p) in enumerate(pools) if pooler.dataset(p.runs) == name}
        if members:
            n_runs = [len(row.runs) for _, row in pools] if is_pooled else None
            columns = _columns(diagnosis, members, axes, n_runs, divisions[name], "slice" in by)
            tables.append(make_table(diagnosis.kind, columns, **metadata))
    return _stacked(tables), list(dict.fromkeys(findings))


def _stacked(tables: list[pa.Table]) -> pa.Table:
    """Concatenate the datasets' tables. Ids become text if only some have them as numbers."""
    texts = {f.name for table in tables for f in table.schema if f.type == pa.string()}

    def alike(table: pa.Table) -> pa.Table:
        fields = [f.with_type(pa.string()) if f.name in texts else f for f in table.schema]
        return table.cast(pa.schema(fields, table.schema.metadata))

    return pa.concat_tables(map(alike, tables), promote_options="default")


def _opened(source: DiagnosisSource) -> RunSource:
    if isinstance(source, Result):
        return LoneRun(source)
    if not isinstance(source, Study):
        if not isinstance(source, str | os.PathLike):
            raise UsageError(f"expected a result or a study; got {brief(source)}.")
        source = Study(source)
    if not source.finished:
        raise InputError(f"{source.path} has no finished run.", "Run the sweep again.")
    return source


def _divisions(dataset: RunDataset, by_slice: bool, by_class: bool) -> list[Strata]:
    slices = [Strata(dataset.truth, part, by_class) for part in dataset.partitions if by_slice]
    return [Strata.whole(dataset.truth, by_class), *slices]


def _pools(
    source: RunSource, grid: Grid, model: Model, by: Collection[str], findings: list[Finding]
) -> list[_Pool]:
    """List a model's pools, the clean one first. One that lacks a run would flatter the model."""
    if not any(slot.condition.is_baseline for slot in grid.placed):
        grid = grid.with_conditions(c for c in grid.conditions if not c.is_baseline)
    if missing := grid.missing(model, *QUANTITIES):
        lack = f" for {listed(missing)}, so the rows that need them are left out"
        is_part = grid.has_conditions or grid.splits_datasets
        problem = f"{model.name} has no results{lack if is_part else ''}."
        fix = "Add them, or see the other runs with {--by:run}."
        findings.append(Finding("missing-runs", problem, fix * ("run" not in by)))
    if "run" in by or not (grid.has_conditions or grid.roles.replicates):
        return _each_run(source, grid, model)
    grid = grid.with_models([model])
    findings += _passed_over(source, grid)
    rows = Means(grid, [name for name in (CORRUPTION, SEVERITY) if name in by], False).rows
    baseline = tuple(Means(grid).rows[0].runs("p") or ())
    if not grid.has_conditions:
        return [_Pool({}, baseline)] if baseline else []
    if SEVERITY in by and CORRUPTION not in by:
        findings += _uneven([{t.slot.condition.name for t in row.terms["mpc"]} for row in rows])
    clean = _labels(Condition(), by)
    pools = [_Pool(clean, baseline, baseline)] if baseline else []
    for row in rows:
        if runs := row.runs("mpc"):
            pools.append(_Pool({CORRUPTION: ALL} | row.labels, tuple(runs), baseline))
    return pools


def _each_run(source: RunSource, grid: Grid, model: Model) -> list[_Pool]:
    slots = sorted(grid.placed_in(model), key=lambda slot: slot.condition.order)
    pools = []
    for _, condition, _, run in slots:
        if run is None or run not in grid.usable:
            continue
        labels = {"run": run} if isinstance(source, Study) else {}
        baseline = grid.baseline_of(run) if grid.has_conditions else None
        labels |= _labels(condition, [SEVERITY]) if grid.has_conditions else {}
        pools.append(_Pool(labels, (run,), () if baseline is None else (baseline,)))
    return pools


def _labels(condition: Condition, by: Collection[str]) -> dict[str, str]:
    return {CORRUPTION: condition.name} | ({SEVERITY: condition.level} if SEVERITY in by else {})


def _passed_over(source: RunSource, grid: Grid) -> list[Finding]:
    """Report the runs that no pool takes: those without a corruption, and unequal repeats."""
    assert isinstance(source, Study)

    def content(run: str | None) -> object:
        record = source.stored_runs[str(run)].record
        return (record and record.content) or run

    runs = [r for r in grid.runs if r in grid.usable and not grid.slot_of[r].condition.is_named]
    for first, *others in grid.repeats:
        runs += (str(other.run) for other in others if content(other.run) != content(first.run))
    problem = (
        f"left out {counted(len(runs), 'run')} with no corruption, or with the corruption and "
        f"severity of another: {listed(runs)}."
    )
    return [Finding("unpooled-runs", problem, "See each with {--by:run}.")] if runs else []


def _uneven(corruptions: list[set[str]]) -> list[Finding]:
    if all(names == corruptions[0] for names in corruptions):
        return []
    problem = "the severities have different corruptions, so their rows are not comparable."
    return [Finding("uneven-grid", problem, "Add {--by:corruption}.")]


class _Pooler:
    """Pools runs of one dataset with equal weights, each at its checkpoint's threshold."""

    def __init__(
        self,
        diagnosis: Diagnosis,
        thresholds: Thresholds,
        iou: float,
        divisions: Mapping[str, list[Strata]],
    ) -> None:
        self._diagnosis, self._thresholds = diagnosis, thresholds
        self._iou, self._divisions = iou, divisions
        self._keys = [*_STRATUM, *diagnosis.keys]
        self._clean: dict[tuple[str, ...], pl.DataFrame] = {}

    def dataset(self, runs: Sequence[str]) -> str:
        return self._thresholds.source.dataset_of(runs[0]).name

    def compared(self, row: _Pool) -> pl.DataFrame:
        """Pool a row's runs, and add their change from its clean runs if it has any."""
        if not row.baseline:
            return self._pooled(row.runs)
        if row.baseline not in self._clean:
            self._clean = {row.baseline: self._pooled(row.baseline)}
        clean, diagnosis = self._clean[row.baseline], self._diagnosis
        rows = clean if row.runs == row.baseline else self._pooled(row.runs)
        if self.dataset(row.runs) != self.dataset(row.baseline):
            return self._across_datasets(row, rows, clean)
        both = rows.join(clean, self._keys, "full", suffix="_clean", coalesce=True)
        both = both.with_columns(
            pl.col(name, f"{name}_clean").fill_null(0) for name in diagnosis.sums
        )
        changes = {}
        for name in diagnosis.compared:
            n_runs = (len(row.runs), len(row.baseline)) if name in diagnosis.sums else (1, 1)
            now, before = both[name].to_numpy(), both[f"{name}_clean"].to_numpy()
            changes[f"{name}_change"] = now / n_runs[0] - before / n_runs[1]
        return both.select(rows.columns).with_columns(**changes)

    def _across_datasets(self, row: _Pool, rows: pl.DataFrame, clean: pl.DataFrame) -> pl.DataFrame:
        """Add the change of each rate, matching strata by name. Counts are not comparable."""
        diagnosis = self._diagnosis
        rates = [name for name in diagnosis.compared if name not in diagnosis.sums]
        if not rates:
            return rows
        now, before = (
            frame.join(_stratum_names(self._divisions[self.dataset(runs)]), _STRATUM)
            for frame, runs in ((rows, row.runs), (clean, row.baseline))
        )
        both = now.join(before, ["names", *diagnosis.keys], "left", suffix="_clean")
        changes = {f"{name}_change": pl.col(name) - pl.col(f"{name}_clean") for name in rates}
        return both.select(*rows.columns, **changes)

    def _pooled(self, runs: Sequence[str]) -> pl.DataFrame:
        diagnosis = self._diagnosis
        columns = diagnosis.sums, diagnosis.means, diagnosis.constants
        total = pool(map(self._frame, runs), self._keys, *columns)
        return total.with_columns(
            ratio(total[top], total[bottom]).alias(name)
            for name, (top, bottom) in diagnosis.ratios.items()
        )

    def _frame(self, run: str) -> pl.DataFrame:
        result, divisions = (
            self._thresholds.source.result(run),
            self._divisions[self.dataset([run])],
        )
        if isinstance(result.evidence, Confusions):
            assert isinstance(result.truth, MapTruth)
            frames = list(self._diagnosis.frames_of_maps(result.evidence, result.truth, divisions))
        else:
            threshold = self._thresholds.of(run)
            with using_threads(result.threads):
                matched = matched_at(result, self._iou)
                frames = list(self._diagnosis.frames(matched, threshold, divisions))
        parts = (
            frame.filter(strata.has_images(frame["stratum"].to_numpy())).with_columns(partition=n)
            for n, (frame, strata) in enumerate(zip(frames, divisions, strict=True))
        )
        return pl.concat(parts).cast(dict.fromkeys(self._keys, pl.Int64)).with_columns(weight=1)


def _stratum_names(divisions: list[Strata]) -> pl.DataFrame:
    """Give each `partition` and `stratum` its axis, value and class, as `names`."""
    classes = class_names(divisions[0].truth) if divisions[0].by_class else [""]
    records = [
        (number, stratum, [strata.partition.axis, *names])
        for number, strata in enumerate(divisions)
        for stratum, names in enumerate(product(strata.partition.values, classes))
    ]
    return pl.DataFrame(records, [*_STRATUM, "names"], orient="row")


def _worst_first(diagnosis: Diagnosis, rows: pl.DataFrame, top: int | None) -> pl.DataFrame:
    keys = diagnosis.sort_keys(f"{diagnosis.compared[0]}_change" in rows.columns)
    rows = rows.sort(*_STRATUM, *(-key for key in keys), *diagnosis.keys)
    return rows if top is None else rows.filter(pl.int_range(pl.len()).over(_STRATUM) < top)


def _axes(pools: list[tuple[Model, _Pool]], grid: Grid) -> dict[str, pa.Array]:
    """Label every pool. As dictionaries, the labels get the same types in each dataset's table."""
    labels = []
    for model, row in pools:
        dataset = grid.slot_of[row.runs[0]].condition.dataset
        labels.append(model.axes | ({DATASET: dataset} if grid.roles.dataset else {}) | row.labels)
    return {axis: pa.array([row[axis] for row in labels]).dictionary_encode() for axis in labels[0]}


def _columns(
    diagnosis: Diagnosis,
    frames: Mapping[int, pl.DataFrame],
    axes: Mapping[str, pa.Array],
    n_runs: list[int] | None,
    divisions: list[Strata],
    by_slice: bool,
) -> dict[str, Any]:
    """Make one dataset's columns. Its frames are keyed by their place in `axes` and `n_runs`."""
    rows = pl.concat(frames.values(), how="diagonal_relaxed")
    which = np.repeat(list(frames), [len(frame) for frame in frames.values()])
    numbers = {name: rows[name].to_numpy() for name in rows.columns}
    changes = {name: values for name, values in numbers.items() if name.endswith("_change")}
    named = _stratum_labels(divisions, numbers["partition"], numbers["stratum"], by_slice)
    if n_runs is not None:
        named["n_runs"] = from_numpy(np.array(n_runs, np.uint64)[which])
    check_axis_names(axes, {*SCHEMAS[diagnosis.kind], *changes, *named})
    labels = {axis: values.take(from_numpy(which)) for axis, values in axes.items()}
    numbers |= diagnosis.labels(rows, divisions[0].truth)
    return numbers | {"rows": labels | named, "changes": changes}


def _stratum_labels(
    divisions: list[Strata], partition: Any, stratum: Any, by_slice: bool
) -> dict[str, pa.Array]:
    """Give the columns that name the slice and class of each row, as far as they are split."""
    whole, labels = divisions[0], {}
    part, group = np.divmod(stratum, whole.per_slice)
    if by_slice:
        partitions = [strata.partition for strata in divisions]
        first = np.cumsum([0, *(len(p.values) for p in partitions)])
        values = pa.array([value for p in partitions for value in p.values])
        labels["axis"] = pa.array([p.axis for p in partitions]).take(from_numpy(partition))
        labels["value"] = values.take(from_numpy(first[partition] + part))
    return labels | (class_columns(whole.truth, group) if whole.by_class else {})
