"""The two sides of a comparison, whether they are models of studies or detection files."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from vernier_arrow.analysis.breakdown import Part, parts_of
from vernier_arrow.analysis.grid import (
    CLEAN_PAIR,
    Grid,
    Key,
    Model,
    Pair,
    make_grid,
    pair_order,
    unequal_replicas,
)
from vernier_arrow.analysis.robustness import quantities
from vernier_arrow.analysis.run_metrics import RunMetrics, of_study
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.corruptions import is_validation
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.text import listed
from vernier_arrow.evaluation.result import Result
from vernier_arrow.stats.bootstrap import Bootstrap, Sampling
from vernier_arrow.study.reader import Study
from vernier_arrow.study.truth_tables import fingerprint


@dataclass(frozen=True)
class Contrast:
    """One quantity on both sides, each as (1 + resamples, slices)."""

    labels: dict[str, Any]
    base: Array
    candidate: Array


def check_studies(base: Study, candidate: Study) -> None:
    first, second = base.header, candidate.header
    _check_same_footing(first, second, first.truth_fingerprint == second.truth_fingerprint)


def _check_same_footing(base: Any, candidate: Any, same_truth: bool) -> None:
    if base.settings != candidate.settings:
        raise InputError(
            f"the two sides have different settings ({base.settings} against "
            f"{candidate.settings}). Evaluate both in the same way."
        )
    if not same_truth:
        raise InputError("the two sides have a different ground truth. Evaluate both on one.")


def of_results(
    base: Result, candidate: Result, metrics: list[str], sampling: Sampling, with_slices: bool
) -> tuple[Bootstrap, list[Contrast]]:
    same = base.truth is candidate.truth or fingerprint(base.truth) == fingerprint(candidate.truth)
    _check_same_footing(base, candidate, same)
    sides = {"base": base.matches, "candidate": candidate.matches}
    bootstrap = Bootstrap(base.truth, sides.__getitem__, base.partitions, sampling, with_slices)
    contrasts = []
    for metric in (each.name for each in base.settings.select(metrics)):
        draws = bootstrap.of_runs(dict(enumerate(sides)), metric)
        for number, side in enumerate((base, candidate)):
            draws[number][0, 0] = np.nan if side.stats[metric] is None else side.stats[metric]
        contrasts.append(Contrast({"quantity": metric, "metric": metric}, draws[0], draws[1]))
    return bootstrap, contrasts


@dataclass(frozen=True)
class Side:
    study: Study
    selector: str | Key | None
    bootstrap: Bootstrap
    otherwise: str | None = None  # the other side's selector


@dataclass(frozen=True)
class _Chosen:
    runs: RunMetrics
    grid: Grid
    model: Model


def of_studies(
    base: Side,
    candidate: Side,
    metrics: list[str],
    by_corruption: bool,
    over: Sequence[str],
    allow_incomplete: bool,
    notes: list[str],
    within: list[Pair] | None = None,
) -> Iterator[Contrast]:
    """`within` restricts mPC to some runs, where more than these two models must share them."""
    for metric in (each.name for each in base.study.settings.select(metrics)):
        sides = [
            _choose(side, option, metric, over, notes)
            for side, option in ((base, "--base"), (candidate, "--candidate"))
        ]
        if base.study is candidate.study and sides[0].model.key == sides[1].model.key:
            raise UsageError("name two different models with --base and --candidate.")
        grid = _shared_grid(sides, metric, allow_incomplete, notes)
        grid = grid if within is None else replace(grid, pairs=within)
        parts = parts_of(grid, ()) + (parts_of(grid, ["corruption"]) if by_corruption else [])
        pairs = [CLEAN_PAIR, *dict.fromkeys(pair for part in parts for pair in part.pairs)]
        draws = [
            _draws(side.bootstrap, chosen, chosen.model.members(pairs), metric)
            for side, chosen in zip((base, candidate), sides, strict=True)
        ]
        for part in parts:
            yield from _contrasts(sides, draws, part, metric)


def _choose(side: Side, option: str, metric: str, over: Sequence[str], notes: list[str]) -> _Chosen:
    runs = of_study(side.study, [metric])
    grid = make_grid(runs, metric, over, notes)
    # Of two studies, one with a single model needs no name for it.
    selector = side.otherwise if side.selector is None and grid.models[1:] else side.selector
    model = grid.choose(selector, option)
    used = [runs.names[run] for run in model.members(model.runs)]
    if kept := [
        run for run in used if any(f.code == "kept" for f in side.study.stored_runs[run].findings)
    ]:
        notes.append(f"results of an earlier sweep stand for files that are gone: {listed(kept)}.")
    return _Chosen(runs, grid, model)


def _shared_grid(
    sides: list[_Chosen], metric: str, allow_incomplete: bool, notes: list[str]
) -> Grid:
    """Every run that either study knows of. One that a side lacks is never passed over."""
    seen = {pair for side in sides for pair in (*side.grid.pairs, *side.grid.validation)}
    pairs, models = sorted(seen, key=pair_order), [side.model for side in sides]
    begun = {corruption for model in models for corruption, _ in model.runs}
    held_out = [pair for pair in pairs if is_validation(pair[0]) and pair[0] in begun]
    grid = Grid([], models, [pair for pair in pairs if not is_validation(pair[0])], held_out, {})
    grid = grid.complete_for(models, notes) if allow_incomplete else grid
    for role, side in zip(("base", "candidate"), sides, strict=True):
        is_undefined = not side.model.runs and np.isnan(side.runs.values[metric]).all()
        if not is_undefined and (missing := side.model.missing([CLEAN_PAIR, *grid.pairs])):
            other_fix = "" if allow_incomplete else " or, without a gate, pass --allow-incomplete"
            raise InputError(
                f"the {role} ({side.model.name}) is missing runs: {listed(missing, 20)}. "
                f"Add them{other_fix}."
            )
        if missing := side.model.missing(grid.validation):
            notes.append(f"the {role} lacks validation runs: {listed(missing)}.")
    notes += unequal_replicas(models)
    return grid


def _draws(bootstrap: Bootstrap, chosen: _Chosen, runs: list[int], metric: str) -> dict[int, Array]:
    draws = bootstrap.of_runs({run: chosen.runs.names[run] for run in runs}, metric)
    for run, own in draws.items():
        own[0, 0] = chosen.runs.values[metric][run, 0]  # the same to the last bit as elsewhere
    return draws


def _contrasts(
    sides: list[_Chosen], draws: list[dict[int, Array]], part: Part, metric: str
) -> Iterator[Contrast]:
    base, candidate = (quantities(s.model, d, part) for s, d in zip(sides, draws, strict=True))
    for quantity in base:
        if quantity != "p" or not part.labels:
            labels = {**part.labels, "quantity": quantity, "metric": metric}
            yield Contrast(labels, base[quantity], candidate[quantity])
