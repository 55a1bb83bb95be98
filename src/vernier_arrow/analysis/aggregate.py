"""Means and baseline ratios over runs: vernier's `aggregate` contract."""

from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.joining import (
    Joined,
    MetricColumns,
    check_alike,
    differences,
    join_runs,
)
from vernier_arrow.core.errors import InputError, warn
from vernier_arrow.core.inputs import Cross
from vernier_arrow.core.metrics import is_ap_or_ar
from vernier_arrow.core.schemas import JOINT, RPC, UNASSIGNED, make_table
from vernier_arrow.core.slices import WHOLE, Slice, crossings, joint_value, parse_slice
from vernier_arrow.core.text import as_list, cell_text, counted, listed
from vernier_arrow.readers.results.run_results import Conditions, Stats
from vernier_arrow.stats.spread import share


def aggregate(
    results: Any,
    manifest: Any,
    *,
    baseline: Any = None,
    metric: str | Sequence[str] | None = None,
    cross: Cross = None,
    slice: str | Sequence[str] | None = None,
) -> pa.RecordBatch:
    """The mean of each metric over the runs of each (axis, value) cell.

    Args:
        results: Results, tables, frames, dicts, paths or globs; or a mapping from label to one.
        manifest: A table with a `key` for each run and a column for each axis.
        baseline: A value such as "clean". Adds `<metric>__rpc`, each mean over the baseline's.
        metric: The columns wanted. By default, all that the runs carry.
        cross: Axes to combine into joint cells, such as `[("corruption", "severity")]`.
        slice: An image slice, "AXIS=VALUE", to aggregate in place of each run's overall result.
    """
    notes: list[str] = []
    wanted, baseline = WHOLE if slice is None else parse_slice(slice), cell_text(baseline)
    joined = join_runs(results, manifest, wanted != WHOLE, notes)
    conditions = [run.conditions for run in joined.runs]
    columns = MetricColumns(_stats(joined, wanted), conditions)
    names = as_list(metric) or columns.names
    if baseline is not None and (clash := {name + RPC for name in names}.intersection(names)):
        raise InputError(f"the runs already have a metric {listed(clash)}. Choose with --metric.")

    cells = _cells(joined, cross)
    _check_cells(cells, conditions, baseline, notes)
    # Numbered columns, because polars reads some names as patterns.
    wide = pl.DataFrame({str(n): columns[name] for n, name in enumerate(names)}, nan_to_null=True)
    for name, values in zip(names, wide, strict=True):
        _refuse_mixed_units(name, values)
    means = _means(cells, wide)
    if baseline is not None:
        means = _with_ratios(means, wide.columns, baseline)
    table = means.sort("axis", pl.col("value") == UNASSIGNED, "value").to_arrow()

    suffixes = ("",) if baseline is None else ("", RPC)
    metrics = {name + s: table[f"{n}{s}"] for n, name in enumerate(names) for s in suffixes}
    labels = {name: table[name] for name in ("axis", "value", "n_runs")}
    warn(notes)
    result = make_table("aggregate", {**labels, "metrics": metrics}, baseline=baseline)
    return result.combine_chunks().to_batches()[0]


def _stats(joined: Joined, wanted: Slice) -> list[Stats]:
    found = [run.stats(wanted) for run in joined.runs]
    if lacking := [run for run, stats in zip(joined.runs, found, strict=True) if stats is None]:
        known = dict.fromkeys("=".join(row.slice) for row in lacking[0].rows)
        raise InputError(
            f"{'='.join(wanted)} is missing from {counted(len(lacking), 'run')}. "
            f"{lacking[0].source} has: {listed(known, 20)}. Evaluate all with one image manifest."
        )
    return [stats for stats in found if stats is not None]


def _cells(joined: Joined, cross: Cross) -> pl.DataFrame:
    """A row for each run on each axis."""
    axes = {axis: [own[row] for row in joined.rows] for axis, own in joined.manifest.axes.items()}
    for parts in crossings(cross, list(axes)):
        together = zip(*(axes[axis] for axis in parts), strict=True)
        axes[JOINT.join(parts)] = [joint_value(values) for values in together]
    return pl.concat(
        pl.DataFrame({"value": values}).with_row_index("run").with_columns(axis=pl.lit(axis))
        for axis, values in axes.items()
    )


def _check_cells(
    cells: pl.DataFrame, conditions: list[Conditions], baseline: str | None, notes: list[str]
) -> None:
    if baseline is not None and baseline not in cells["value"]:
        present = listed(cells["value"].unique().sort(), 30)
        notes.append(
            f"the baseline {baseline!r} is on no axis, so every rPC is null. "
            f"The values present are: {present}."
        )
    if not differences(conditions):
        return
    members: dict[Slice, set[Conditions]] = {}
    for axis, value, run in cells.select("axis", "value", "run").sort(pl.all()).iter_rows():
        members.setdefault((axis, value), set()).add(conditions[run])
    for (axis, value), own in members.items():
        check_alike(own, f"{axis}={value}", notes)
    for (axis, value), own in members.items():
        reference = members.get((axis, baseline or ""), set())
        if value != baseline and reference and (unlike := differences(own | reference)):
            notes.append(f"{axis}={value} and its baseline differ in {listed(unlike)}.")


def _refuse_mixed_units(name: str, values: pl.Series) -> None:
    """Some values below 1, others from 5 to 100, and none between: fractions beside percent."""
    small, large = values.filter((values > 0) & (values < 1)), values.filter(values > 1)
    if is_ap_or_ar(name) and len(small) and len(large) and large.is_between(5, 100).all():
        raise InputError(
            f"{name} is {large[0]:g} in one run and {small[0]:g} in another, so some may be in "
            "percent. Give all of them from 0 to 1."
        )


def _means(cells: pl.DataFrame, wide: pl.DataFrame) -> pl.DataFrame:
    # polars' own mean varies in its last bits. A running sum of sorted values does not.
    totals = [pl.col(name).drop_nulls().sort().cum_sum().last() for name in wide.columns]
    counts = [pl.col(name).count().alias(f"n{name}") for name in wide.columns]
    grouped = cells.join(wide.with_row_index("run"), on="run").group_by("axis", "value")
    sums = grouped.agg(*totals, *counts, n_runs=pl.len())
    return sums.with_columns(_divided(sums[name], sums[f"n{name}"]) for name in wide.columns)


def _with_ratios(means: pl.DataFrame, names: list[str], baseline: str) -> pl.DataFrame:
    bases = means.filter(pl.col("value") == pl.lit(baseline)).select("axis", *names)
    both = means.join(bases, on="axis", how="left", suffix="_base")
    ratios = (_divided(both[name], both[f"{name}_base"]).alias(name + RPC) for name in names)
    return both.with_columns(ratios).with_columns(
        pl.when(pl.col(f"{name}_base").is_finite() & pl.col(name + RPC).is_finite()).then(
            name + RPC
        )
        for name in names
    )


def _divided(top: pl.Series, bottom: pl.Series) -> pl.Series:
    """polars multiplies by the reciprocal of a column that holds one value, so x / x may miss 1."""
    return pl.Series(top.name, share(top.to_numpy(), bottom.to_numpy()), nan_to_null=True)
