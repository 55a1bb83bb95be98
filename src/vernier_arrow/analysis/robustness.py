"""P, mPC and rPC (Michaelis et al. 2019) for each model."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.analysis.breakdown import Part, breakdowns, parts_of
from vernier_arrow.analysis.grid import CLEAN_PAIR, Grid, Model, make_grid, unequal_replicas
from vernier_arrow.analysis.run_metrics import RunMetrics, as_study, read_run_metrics
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.corruptions import SEVERITIES
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.schemas import SCHEMAS, table_from_rows
from vernier_arrow.core.text import as_list, counted, listed
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling
from vernier_arrow.stats.spread import share
from vernier_arrow.study.names import is_study
from vernier_arrow.study.reader import Study

QUANTITIES = ("p", "mpc", "rpc")


def robustness(
    source: Any,
    *,
    manifest: Any = None,
    metric: str | Sequence[str] | None = None,
    by: str | Sequence[str] | None = None,
    over: str | Sequence[str] | None = None,
    allow_incomplete: bool = False,
    intervals: bool = False,
    resamples: int = 1000,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """Clean performance (P), its mean under corruption (mPC) and their ratio (rPC), as fractions.

    Args:
        source: A study, a table with a row per run, or results together with `manifest`.
        manifest: The axes of each result, `corruption` and `severity` among them.
        metric: By default, `ap`.
        by: Break down by any of "corruption", "group", "severity" and "slice".
        over: Axes to average, such as "seed". Every other axis splits the table.
        allow_incomplete: Restrict every model to the runs that all have, where some are missing.
        intervals: Add bootstrap intervals. This needs a study.
        resamples, confidence, seed, cluster, progress: As for `compare`.
    """
    notes, axes, bootstrap = list[str](), breakdowns(by), None
    if cluster is not None and not intervals:
        raise UsageError("--cluster says how intervals are resampled. Add --intervals.")
    if intervals:
        if not isinstance(source, Study) and not is_study(source):
            raise UsageError("intervals resample images, so they need a study. Make one: `sweep`.")
        source, sampling = (
            as_study(source),
            Sampling(resamples, confidence, seed, cluster, progress),
        )
        bootstrap = Bootstrap.of_study(source, sampling, with_slices="slice" in axes)
    runs = read_run_metrics(source, manifest, as_list(metric), "slice" in axes, notes)
    table = robustness_table(runs, axes, as_list(over), allow_incomplete, notes, bootstrap)
    warn(notes)
    return table


def robustness_table(
    runs: RunMetrics,
    by: Sequence[str],
    over: Sequence[str],
    allow_incomplete: bool,
    notes: list[str],
    bootstrap: Bootstrap | None = None,
) -> pa.Table:
    if "slice" in by and len(runs.slices) == 1:
        raise InputError(
            "the runs have no image slices. Give a study an image manifest as --slices, or "
            "evaluate each result with one as --manifest."
        )
    rows, columns = [], dict[str, None]()
    for metric in runs.values:
        grid = make_grid(runs, metric, over, notes)
        grid = grid.complete_for(grid.models, notes) if allow_incomplete else grid
        labels = [name for own in by for name in (("axis", "value") if own == "slice" else (own,))]
        if clash := set(grid.axes) & {*SCHEMAS["robustness"], *labels}:
            raise InputError(f"{runs.source}: an axis cannot be named {listed(clash)}. Rename it.")
        columns |= dict.fromkeys([*grid.axes, *labels])
        notes += holes(grid, metric)
        draws = None
        if bootstrap is not None:
            wanted = [run for model in grid.models for run in model.members(model.runs)]
            draws = bootstrap.of_runs({run: runs.names[run] for run in wanted}, metric)
        for model in grid.models:
            shared = {**dict(zip(grid.axes, model.key, strict=True)), "metric": metric}
            for part in parts_of(grid, by):
                own = _rows(runs, metric, model, part, "slice" in by, bootstrap, draws)
                rows += [shared | row | {"comparable": grid.comparable} for row in own]
    bounds = [f"{name}_{side}" for name in QUANTITIES for side in ("low", "high") if bootstrap]
    metadata = bootstrap.sampling.metadata if bootstrap else {}
    return table_from_rows(
        "robustness", rows, {"axes": [*columns], "intervals": bounds}, **metadata
    )


def quantities(model: Model, values: Array | dict[int, Array], part: Part) -> dict[str, Array]:
    p, mpc = model.mean(values, [CLEAN_PAIR]), model.mean(values, part.pairs)
    return {"p": p, "mpc": mpc, "rpc": share(mpc, p)}


def _rows(
    runs: RunMetrics,
    metric: str,
    model: Model,
    part: Part,
    by_slice: bool,
    bootstrap: Bootstrap | None,
    draws: dict[int, Array] | None,
) -> Iterator[dict[str, Any]]:
    values = runs.values[metric]
    exact = quantities(model, values, part) | {
        "validation_mpc": model.mean(values, part.validation)
    }
    exact = {name: np.broadcast_to(own, len(runs.slices)) for name, own in exact.items()}
    if bootstrap and draws is not None:
        for name, drawn in quantities(model, draws, part).items():
            exact[f"{name}_low"], exact[f"{name}_high"] = bootstrap.interval(drawn)
    present = [pair for pair in part.pairs if not model.lacking(pair)]
    counts = {
        "n_corruptions": len({corruption for corruption, _ in present}),
        "n_severities": len({severity for _, severity in present}),
    }
    for number, (axis, value) in enumerate(runs.slices if by_slice else runs.slices[:1]):
        numbers = {name: float(own[number]) for name, own in exact.items()}
        if not number or not np.isnan([numbers["p"], numbers["mpc"]]).all():
            yield {**part.labels, "axis": axis, "value": value, **numbers, **counts}


def holes(grid: Grid, metric: str) -> Iterator[str]:
    if not grid.pairs:
        yield "no corrupted run is left for mPC to average, so it is null."
    graded = [pair for pair in grid.pairs if pair[1] in SEVERITIES]
    full = product(*(dict.fromkeys(pair[side] for pair in graded) for side in (0, 1)))
    if lacking := [" ".join(pair) for pair in full if pair not in graded]:
        yield f"mPC averages an uneven grid, without: {listed(lacking)}."
    yield from unequal_replicas(grid.models)
    for model in grid.models:
        if not model.runs:
            yield f"{model.name} has no value of {metric} in any run."
            continue
        if missing := model.missing([CLEAN_PAIR]):
            yield f"{model.name} has no P or rPC, because it lacks: {listed(missing)}."
        if missing := model.missing(grid.pairs):
            yield (
                f"{model.name} has no mPC, because it lacks {counted(len(missing), 'run')}: "
                f"{listed(missing, 20)}. Add them, or pass --allow-incomplete."
            )
        if model.members(grid.validation) and (missing := model.missing(grid.validation)):
            yield f"{model.name} has no validation mPC, because it lacks: {listed(missing)}."
