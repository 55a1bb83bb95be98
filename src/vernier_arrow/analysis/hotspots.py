"""Where a corruption hurts more than it does overall: classes and image slices, by evidence."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.analysis.breakdown import parts_of
from vernier_arrow.analysis.grid import CLEAN_PAIR, Grid, Model, Pair, make_grid
from vernier_arrow.analysis.run_metrics import as_study, of_study
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.metrics import AREAS
from vernier_arrow.core.schemas import SCHEMAS, table_from_rows
from vernier_arrow.core.text import as_list, listed
from vernier_arrow.evaluation.reductions import group_names
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling
from vernier_arrow.stats.spread import share, spread_of, t_quantile
from vernier_arrow.study.reader import Study

CLASS_AXIS = "class"
MIN_OBJECTS = 10
_LEAST_VARIANCE = 0.05
Row = dict[str, Any]


def hotspots(
    source: Any,
    *,
    model: str | None = None,
    metric: str | None = None,
    over: str | Sequence[str] | None = None,
    min_objects: int = MIN_OBJECTS,
    resamples: int = 200,
    confidence: float = 0.95,
    seed: int = 0,
    cluster: str | None = None,
    progress: bool = False,
) -> pa.Table:
    """Each corruption × class and corruption × image slice, the clearest losses first.

    `retained` is a cell's corrupted score over its clean one. `evidence` says by how many standard
    errors that falls short of `overall_retained`, the same share over all images and classes.

    Args:
        source: A study.
        model: By default, each model in turn.
        metric: By default, `ap`.
        over: Axes to average, such as "seed".
        min_objects: Cells with fewer objects are listed last, without a rank.
        resamples, confidence, seed, cluster, progress: As for `compare`.
    """
    study, notes = as_study(source), list[str]()
    sampling = Sampling(resamples, confidence, seed, cluster, progress)
    bootstrap = Bootstrap.of_study(study, sampling, with_slices=True)
    table = hotspot_table(study, bootstrap, model, metric, as_list(over), min_objects, notes)
    warn(notes)
    return table


def hotspot_table(
    study: Study,
    bootstrap: Bootstrap,
    selector: str | None,
    metric: str | None,
    over: Sequence[str],
    min_objects: int,
    notes: list[str],
) -> pa.Table:
    if len(as_list(metric)) > 1:
        raise UsageError("hotspots ranks by one metric. Name only one.")
    runs = of_study(study, as_list(metric))
    (name,) = runs.values
    grid = make_grid(runs, name, over, notes)
    if clash := set(grid.axes) & set(SCHEMAS["hotspots"]):
        raise InputError(f"{study.path}: an axis cannot be named {listed(clash)}. Rename it.")
    cells, rows = _Cells(bootstrap, name), []
    for model in grid.matching(selector) or [grid.choose(selector, "--model")]:
        shared = {**dict(zip(grid.axes, model.key, strict=True)), "metric": name}
        own = list(_of_model(cells, runs.names, model, _complete(grid, model, notes)))
        rows += [shared | row for row in _ranked(own, min_objects, bootstrap.sampling)]
    return table_from_rows("hotspots", rows, {"axes": grid.axes}, **bootstrap.sampling.metadata)


def _complete(grid: Grid, model: Model, notes: list[str]) -> dict[str, list[Pair]]:
    """The runs of each corruption that the model has in full."""
    parts = {part.labels["corruption"]: part.pairs for part in parts_of(grid, ["corruption"])}
    if missing := model.missing([CLEAN_PAIR, *grid.pairs]):
        notes.append(f"{model.name} lacks {listed(missing)}, so those cells are left out.")
    return {name: own for name, own in parts.items() if not model.missing([CLEAN_PAIR, *own])}


class _Cells:
    """The overall result, then each image slice, then each class."""

    def __init__(self, bootstrap: Bootstrap, metric: str) -> None:
        self.bootstrap, self.metric = bootstrap, metric
        objects, classes = bootstrap.truth.objects, group_names(bootstrap.truth)
        area = AREAS.index(bootstrap.truth.settings.select(metric)[0].area)
        image = objects.image[(objects.counted >> area & 1).view(bool)]
        in_slices = [
            np.bincount(p.part[image], minlength=len(p.values)) for p in bootstrap.partitions
        ]
        self.labels = [*bootstrap.slices, *((CLASS_AXIS, name) for name in classes)]
        self.n_objects = np.concatenate([*in_slices, objects.counts(area)])
        of_classes = bootstrap.units_with_objects(objects.group, objects.n_groups)
        self.n_units = np.concatenate([bootstrap.n_units, of_classes])


def _of_model(
    cells: _Cells, names: list[str], model: Model, corruptions: dict[str, list[Pair]]
) -> Iterator[Row]:
    if not corruptions:
        return
    groups = [[CLEAN_PAIR], *corruptions.values()]
    order = [names[run] for pairs in groups for run in model.members(pairs)]
    draws = map(np.hstack, cells.bootstrap.each(order, cells.metric))

    def mean(pairs: list[Pair]) -> Array:
        members = model.members(pairs)
        return model.mean(dict(zip(members, islice(draws, len(members)), strict=True)), pairs)

    clean = mean([CLEAN_PAIR])
    for corruption, pairs in corruptions.items():
        columns = _measure(cells, clean, mean(pairs))
        for n, (axis, value) in enumerate(cells.labels):
            if 0 < cells.n_objects[n] < cells.n_objects[0]:
                place = {"corruption": corruption, "axis": axis, "value": value}
                yield place | {name: values[n].item() for name, values in columns.items()}
    next(draws, None)


def _measure(cells: _Cells, clean: Array, corrupted: Array) -> dict[str, Array]:
    retained = share(corrupted, clean)
    overall = retained[:, :1]
    # A difference stays defined in a resample whose clean score is zero; a ratio does not.
    shortfall = spread_of(share(overall * clean - corrupted, clean[0]), cells.n_units)
    own = spread_of(share(corrupted - retained[0] * clean, clean[0]), cells.n_units)
    # A cell that loses every object looks the same in each resample. Its error is still at least
    # that of a share among so many objects.
    variance = max(float(overall[0, 0] * (1 - overall[0, 0])), _LEAST_VARIANCE)
    floor = np.sqrt(share(np.array(variance), cells.n_objects))
    low, high = replace(own, error=np.maximum(own.error, floor)).bounds(
        cells.bootstrap.sampling.tail
    )
    least = np.minimum(shortfall.estimate, shortfall.corrected)
    return {
        "n_objects": cells.n_objects,
        "n_units": cells.n_units,
        "clean": clean[0],
        "corrupted": corrupted[0],
        "retained": retained[0],
        "overall_retained": np.broadcast_to(overall[0], len(floor)),
        "low": np.maximum(retained[0] + low, 0),
        "high": retained[0] + high,
        "evidence": least / np.maximum(shortfall.error, floor),
    }


def _ranked(rows: list[Row], min_objects: int, sampling: Sampling) -> list[Row]:
    """A cell is flagged if its evidence stands out even among so many cells (Bonferroni)."""
    ranked, unranked = [], []
    for row in rows:
        if row["n_objects"] >= min_objects and not np.isnan(row["evidence"]):
            ranked.append(row)
        else:
            unranked.append(row | {"evidence": None, "flagged": False})
    ranked.sort(key=lambda row: -row["evidence"])
    for rank, row in enumerate(ranked, 1):
        needed = t_quantile((1 - sampling.confidence) / len(ranked), row["n_units"] - 1)
        row |= {"rank": rank, "flagged": row["evidence"] > needed}
    return ranked + unranked


def best_ranked(table: pa.Table, count: int) -> pa.Table:
    """The first ranks of each model."""
    ranks = table["rank"].to_pylist()
    return table.filter(
        pa.array([rank is not None and rank <= count for rank in ranks], pa.bool_())
    )
