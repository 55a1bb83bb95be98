"""One metric's value for each run of a grid, exact and resampled, and the means of those."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, TypeAlias, get_args

import numpy as np
import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.frames import strata_frame
from vernier_arrow.analysis.results.listings import check_listed_grid
from vernier_arrow.analysis.results.metrics import is_higher_better
from vernier_arrow.analysis.results.wide import IS_OVERALL
from vernier_arrow.analysis.run_table import RunTable, check_alike
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Names
from vernier_arrow.core.metrics import ROUNDING
from vernier_arrow.core.samples import ImageSample
from vernier_arrow.core.schemas import OVERALL
from vernier_arrow.core.text import as_list, listed, plain_name
from vernier_arrow.evaluation.strata import CLASS_AXIS, class_names, stratify
from vernier_arrow.grid.grid import Grid, GridOptions, make_grid
from vernier_arrow.grid.means import Means, Row, Term, axis_column
from vernier_arrow.grid.roles import DATASET
from vernier_arrow.stats.estimates import values_of
from vernier_arrow.stats.measurement import Measurement, measurements
from vernier_arrow.stats.resampler import Resampler
from vernier_arrow.stats.spread import Draws, ratio_of
from vernier_arrow.study.folder import Folder
from vernier_arrow.study.reader import unpublished

Breakdown: TypeAlias = Literal["dataset", "group", "corruption", "severity", "slice", "class"]
STRATA = ("slice", "class")  # the breakdowns of one run, as against those of the grid
_COLUMNS = {"run": pl.String, "axis": pl.String, "value": pl.String, "score": pl.Float64}


def breakdowns(by: Names | None, allowed: Sequence[str] = get_args(Breakdown)) -> list[str]:
    names = [name.strip().lower() for text in as_list(by) for name in text.split(",")]
    names = ["group" if name == "family" else name for name in names]
    if unknown := [name for name in names if name not in allowed]:
        problem = f"cannot break down by {unknown[0]!r}. Use {listed(allowed)}."
        raise UsageError(problem, code="unknown-choice")
    return [name for name in allowed if name in names]


def datasets_behind(row: Row, quantity: str) -> set[str]:
    """Name the datasets that a row's "p", "mpc" or "rpc" rests on."""
    return row.datasets("p", "mpc") if quantity == "rpc" else row.datasets(quantity)


def label_columns(by: Sequence[str]) -> dict[str, str]:
    """Name the columns that say which part of a breakdown a row is."""
    return {name: name for part in by for name in (("axis", "value") if part in STRATA else [part])}


@dataclass(frozen=True)
class Scores:
    metric: str
    grid: Grid  # a run without an overall value counts as missing
    frame: pl.DataFrame  # `run`, `axis`, `value` and `score`, the overall rows first
    higher_is_better: bool = True
    samples: Mapping[str, ImageSample] = field(default_factory=dict)  # of the estimated runs

    @classmethod
    def checked(
        cls, metric: str, grid: Grid, frame: pl.DataFrame, higher_is_better: bool = True
    ) -> "Scores":
        """Give every run an overall row, and refuse repeats of a run that disagree."""
        overall = pl.DataFrame({"run": [*grid.slot_of]}, {"run": pl.String})
        overall = overall.with_columns(axis=pl.lit(OVERALL), value=pl.lit(OVERALL))
        overall = overall.join(frame, [*overall.columns], "left", maintain_order="left")
        value = dict(overall.drop_nulls("score").select("run", "score").rows())
        grid = grid.with_usable(value)
        for first, *others in grid.repeats:
            for other in (o for o in others if abs(value[o.run] - value[first.run]) > ROUNDING):
                problem = (
                    f"{first.run} and {other.run} are both the {grid.describe(first.condition)} "
                    f"run of {first.model.name}, but their {metric} differs "
                    f"({value[first.run]:.6g}, {value[other.run]:.6g})."
                )
                fix = (
                    "Remove one, or tell them apart by an axis such as seed and pass {--over:seed}."
                )
                raise InputError(problem, fix, "repeated-run", grid.source)
        return cls(metric, grid, pl.concat([overall, frame.filter(~IS_OVERALL)]), higher_is_better)

    def on(self, grid: Grid) -> "Scores":
        """Take the same scores for a part of the grid."""
        return replace(self, grid=grid)

    @property
    def runs(self) -> list[str]:
        """Those that fill the grid."""
        slots = (slot for row in self.grid.slots.values() for slot in row)
        return list(dict.fromkeys(slot.run for slot in slots if slot.run is not None))

    @property
    def axis_columns(self) -> dict[str, str]:
        return {axis: axis_column(axis) for axis in self.grid.roles.models}

    def estimated_from(self, row: Row, *quantities: str) -> float:
        """Find the smallest share of the images behind some quantities; NaN if they are exact."""
        runs = (run for name in quantities for run in row.runs(name) or ())
        return min((self.samples[run].share for run in runs if run in self.samples), default=np.nan)

    def means(self, by: Sequence[str] = ()) -> pl.DataFrame:
        """Compute P, mPC and rPC for each model, part of the grid and, if asked for, stratum."""
        has_strata = any(name in STRATA for name in by)
        return Means(self.grid, by).of(self.frame.filter(IS_OVERALL | has_strata))

    def resampled(self, resampler: Resampler, by: Sequence[str] = ()) -> Iterator[dict[str, Draws]]:
        """Yield each row's P, mPC and rPC in the resampler's strata; NaN if it lacks a run."""
        means = Means(self.grid, by)
        runs = [run for row in means.rows for name in ("p", "mpc") for run in row.runs(name) or ()]
        values = resampler.draws(runs)
        missing = np.full((1 + 2 * resampler.sampling.n_splits, len(resampler.strata)), np.nan)
        exact = means.of(self.frame.filter(IS_OVERALL)).select("p", "mpc").to_dicts()
        for row, overall in zip(means.rows, exact, strict=True):
            draws = {}
            for name, estimate in overall.items():
                seeds = _by_replicate(row.terms[name], values) if row.runs(name) else [missing]
                draws[name] = replace(
                    Draws.mean_of(seeds), estimated_from=self.estimated_from(row, name)
                )
                # To the last bit as in every other table.
                draws[name].values[0, 0] = np.nan if estimate is None else estimate
            n_units, tail = resampler.within(row.datasets("p")).n_units, resampler.sampling.tail
            yield draws | {"rpc": ratio_of(draws["mpc"], draws["p"], n_units, tail)}


def _by_replicate(terms: Sequence[Term], values: dict[str, Array]) -> list[Array]:
    """Take a weighted mean apart into that of each replicate, whose plain mean it is."""
    members = defaultdict(list)
    for term in terms:
        members[term.slot.replicate].append(term)
    return [
        np.asarray(sum(t.weight * len(members) * values[str(t.slot.run)] for t in members[name]))
        for name in sorted(members)
    ]


def table_scores(
    table: RunTable,
    metric: str,
    options: GridOptions,
    findings: list[Finding],
    by: Collection[str] = (),
) -> Scores:
    """Arrange the runs of a table of results.

    A dataset column splits the models like any other, unless `by` or the baseline asks for it.
    """
    overall = table.frame.filter(IS_OVERALL)
    rows = overall.select("run", *map(axis_column, table.axes)).iter_rows()
    runs = {run: dict(zip(table.axes, values, strict=True)) for run, *values in rows}
    axis = next((axis for axis in table.axes if plain_name(axis) == DATASET), None)
    is_asked = axis and (DATASET in by or options.baseline in overall[axis_column(axis)].to_list())
    grid = make_grid(runs, options, source=table.source, dataset_axis=axis if is_asked else None)
    check_listed_grid(grid, findings)
    grid.check(findings)
    scores = Scores.checked(metric, grid, table.scores(metric), is_higher_better(metric))
    used = [s for s in grid.placed if s.run in scores.grid.usable and s.condition.is_named]
    name_of = {model: model.name for model in grid.models}
    names = {"run": [slot.run for slot in used], "group": [name_of[slot.model] for slot in used]}
    averaged = overall.join(pl.DataFrame(names, dict.fromkeys(names, pl.String)), "run")
    if len(grid.datasets) > 1:  # only within one should the numbers of images agree
        check_alike(averaged.with_columns(n_images=None), [])
        averaged = averaged.with_columns(group=pl.format("{} on {}", "group", axis_column(axis)))
    check_alike(averaged, findings)
    return scores


def stored_scores(slices: pa.Table, metric: str) -> pl.DataFrame:
    """Take one metric out of a table with a row for each run and image slice."""
    columns = {name: slices[name] for name in ("run", "axis", "value")}
    return pl.DataFrame(columns | {"score": slices[metric]})


def measured_scores(measured: Measurement, grid: Grid, by: Collection[str] = ()) -> Scores:
    """Score the grid's runs overall and, if `by` says so, in each image slice and class."""
    if measured.measure.needs_threshold:
        frame = _computed(measured, [run for run in grid.runs if run in grid.usable], by)
    else:
        frame = pl.concat([_stored(measured, by), _estimated(measured, grid, by)])
    if frame.select("run", "axis", "value").is_duplicated().any():
        problem = f"an image axis is named {CLASS_AXIS!r}."
        raise InputError(problem, "Ask for its slices separately.", "axis-name")
    scores = Scores.checked(measured.measure.name, grid, frame, measured.measure.higher_is_better)
    return replace(scores, samples=measured.source.samples)


def published_scores(folder: Folder, grid: Grid, slices: pa.Table) -> Scores:
    """Score a study's runs by its first metric, from the `slices` that it is about to publish."""
    metric, runs = folder.header.settings.names[0], folder.header.runs or ()
    frame, samples = (
        stored_scores(slices, metric),
        {run.name: run.sample for run in runs if run.sample},
    )
    if samples:
        (measured,) = measurements(unpublished(folder), grid, metric, None)
        frame = pl.concat([frame, _estimated(measured, grid)])
    return replace(Scores.checked(metric, grid, frame), samples=samples)


def _estimated(measured: Measurement, grid: Grid, by: Collection[str] = ()) -> pl.DataFrame:
    """Score the runs that saw a sample of the images, which have no stored scores."""
    runs = [run for run in grid.runs if run in grid.usable and run in measured.source.samples]
    return _computed(measured, runs, by)


def _stored(measured: Measurement, by: Collection[str]) -> pl.DataFrame:
    frame = stored_scores(measured.source.slices, measured.measure.name)
    frame = frame.filter(IS_OVERALL | ("slice" in by))
    if "class" not in by:
        return frame
    classes = stored_scores(measured.source.per_class, measured.measure.name).filter(IS_OVERALL)
    source, named = measured.source, [frame]
    for name, dataset in source.datasets.items():
        runs = [run for run in source.finished if source.dataset_of(run).name == name]
        names = pl.Series(class_names(dataset.truth))
        value = pl.lit(names).gather(pl.row_index() % len(names))
        rows = classes.filter(pl.col("run").is_in(runs))
        named.append(rows.with_columns(axis=pl.lit(CLASS_AXIS), value=value))
    return pl.concat(named)


def _computed(measured: Measurement, runs: Sequence[str], by: Collection[str]) -> pl.DataFrame:
    source, frames = measured.source, [pl.DataFrame(schema=_COLUMNS)]
    for name in dict.fromkeys(source.dataset_of(run).name for run in runs):
        dataset = source.datasets[name]
        divisions = stratify(dataset.truth, dataset.partitions, by)
        strata = strata_frame([stratum for division in divisions for stratum in division.names])
        for run in (run for run in runs if source.dataset_of(run).name == name):
            values = values_of(measured.measure, measured.evidence(run), divisions)[0]
            frames.append(strata.with_columns(run=pl.lit(run), score=values).select(*_COLUMNS))
    return pl.concat(frames).fill_nan(None)
