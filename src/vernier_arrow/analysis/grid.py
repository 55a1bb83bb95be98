"""Runs arranged as models × corruptions × severities, and the means that COCO-C defines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from vernier_arrow.analysis.joining import check_alike
from vernier_arrow.analysis.run_metrics import ALWAYS_SPLIT, RunMetrics
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.corruptions import (
    BENCHMARK,
    CLEAN,
    SEVERITIES,
    SEVERITY_WORD,
    is_validation,
    paper_order,
    standard_name,
)
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.schemas import UNASSIGNED
from vernier_arrow.core.slices import find_axis
from vernier_arrow.core.text import counted, listed, plain_name, whole_number

Pair = tuple[str, str]  # a corruption and a severity
Key = tuple[str, ...]
CLEAN_PAIR: Pair = (CLEAN, "0")
_SAME = 1e-12


def pair_order(pair: Pair) -> tuple[tuple[int, str], tuple[int, str]]:
    return paper_order(pair[0]), severity_order(pair[1])


def severity_order(severity: str) -> tuple[int, str]:
    return whole_number(severity) or 0, severity


@dataclass
class Model:
    """The runs that share a value on every splitting axis. A replica is a value of `over`."""

    key: Key
    runs: dict[Pair, dict[Key, int]] = field(default_factory=dict)  # those with a value
    replicas: set[Key] = field(default_factory=set)  # of its corrupted runs

    @property
    def name(self) -> str:
        return ", ".join(self.key) or "the model"

    def lacking(self, pair: Pair) -> list[Key]:
        """The replicas without this run. A clean run that has no replica serves them all."""
        present = self.runs.get(pair, {})
        if pair == CLEAN_PAIR and present:
            named = [key for key in self.replicas if set(key) - {UNASSIGNED}]
            shared = any(set(key) <= {UNASSIGNED} for key in present)
            return [] if shared else sorted(key for key in named if key not in present)
        return sorted((self.replicas or {()}) - set(present))

    def missing(self, pairs: Iterable[Pair]) -> list[str]:
        def describe(pair: Pair, replica: Key) -> str:
            words = [CLEAN] if pair == CLEAN_PAIR else [w for w in pair if w != UNASSIGNED]
            return " ".join(words) + (f" ({', '.join(replica)})" if replica else "")

        return [describe(pair, replica) for pair in pairs for replica in self.lacking(pair)]

    def members(self, pairs: Iterable[Pair]) -> list[int]:
        return [run for pair in pairs for _, run in sorted(self.runs.get(pair, {}).items())]

    def mean(self, values: Array | dict[int, Array], pairs: Sequence[Pair]) -> Array:
        """Over corruptions, of the mean over severities, of the runs' values. NaN with a hole."""
        if not pairs or self.missing(pairs):
            return np.array(np.nan)
        by_corruption: dict[str, list[Array]] = {}
        for pair in pairs:
            cell = np.mean([values[run] for run in self.members([pair])], axis=0)
            by_corruption.setdefault(pair[0], []).append(cell)
        return np.asarray(np.mean([np.mean(v, axis=0) for v in by_corruption.values()], axis=0))


@dataclass(frozen=True)
class Grid:
    axes: list[str]  # those that split the runs into models
    models: list[Model]
    pairs: list[Pair]  # what mPC averages
    validation: list[Pair]
    derived: dict[str, dict[Pair, str]]  # axes that follow from the corruption

    @property
    def comparable(self) -> bool:
        return set(self.pairs) == {(name, level) for name in BENCHMARK for level in SEVERITIES}

    def choose(self, selector: str | Key | None, option: str) -> Model:
        """The model that `NAME` or `AXIS=VALUE,AXIS=VALUE` selects."""
        found = self.matching(selector)
        if len(found) == 1:
            return found[0]
        choices = [
            m.name if len(self.axes) == 1 else ",".join(map("{}={}".format, self.axes, m.key))
            for m in found or self.models
        ]
        problem = "is needed" if selector is None else f"{selector!r} fits {len(found)} models"
        raise UsageError(
            f"{option} {problem}. Choose from {'; '.join(choices[:20])}. "
            "An axis such as the seed can be averaged with --over."
        )

    def matching(self, selector: str | Key | None) -> list[Model]:
        if selector is None or isinstance(selector, tuple):
            return [model for model in self.models if selector in (None, model.key)]
        selector = str(selector)
        if named := [model for model in self.models if selector in model.key]:
            return named
        terms = {term.strip() for term in selector.split(",")}
        return [m for m in self.models if terms <= {*map("{}={}".format, self.axes, m.key)}]

    def complete_for(self, models: Sequence[Model], notes: list[str]) -> "Grid":
        """Restricted to the runs that all of these models have."""
        pairs, validation = (
            [pair for pair in own if not any(m.lacking(pair) for m in models if m.runs)]
            for own in (self.pairs, self.validation)
        )
        if dropped := [" ".join(pair) for pair in self.pairs if pair not in pairs]:
            notes.append(f"left out of mPC, because not every model has it: {listed(dropped)}.")
        return Grid(self.axes, self.models, pairs, validation, self.derived)


def unequal_replicas(models: Sequence[Model]) -> list[str]:
    counts = [(model.name, len(model.replicas)) for model in models if model.replicas]
    if len({count for _, count in counts}) < 2:
        return []
    sizes = listed(f"{name} over {count}" for name, count in counts)
    return [f"--over averages the models over unequal numbers of values: {sizes}."]


def has_corruptions(axes: Iterable[str]) -> bool:
    return "corruption" in map(plain_name, axes)


def make_grid(runs: RunMetrics, metric: str, over: Sequence[str], notes: list[str]) -> Grid:
    """The grid of one metric: a run in which it has no value is a hole."""
    pairs, others = _pairs(runs, notes)
    averaged = [find_axis(list(others), axis, "--over") for axis in over]
    derived = {
        axis: table
        for axis, values in others.items()
        if axis not in averaged and (table := _follows_corruption(axis, values, pairs))
    }
    axes = [axis for axis in others if axis not in averaged and axis not in derived]
    overall, models = runs.values[metric][:, 0], dict[Key, Model]()
    for run, given in pairs.items():
        key, replica = (tuple(others[axis][run] for axis in own) for own in (axes, averaged))
        model, pair = models.setdefault(key, Model(key)), CLEAN_PAIR if _is_clean(given) else given
        if pair != CLEAN_PAIR:
            model.replicas.add(replica)
        if np.isnan(overall[run]):
            continue
        first = model.runs.setdefault(pair, {}).setdefault(replica, run)
        if abs(overall[first] - overall[run]) > _SAME:
            raise InputError(
                f"{runs.source}: {runs.names[first]} and {runs.names[run]} are both the "
                f"{CLEAN if pair == CLEAN_PAIR else ' '.join(pair)} run of {model.name}, but "
                f"their {metric} differs ({overall[first]:.6g}, {overall[run]:.6g}). Remove one, "
                "or tell them apart by an axis such as seed and pass --over seed."
            )
    for model in models.values() if runs.conditions else ():
        check_alike((runs.conditions[run] for run in model.members(model.runs)), model.name, notes)
    seen = sorted({pair for pair in pairs.values() if not _is_clean(pair)}, key=pair_order)
    held_out = [pair for pair in seen if is_validation(pair[0])]
    ordered = [models[key] for key in sorted(models)]
    return Grid(axes, ordered, [pair for pair in seen if pair not in held_out], held_out, derived)


def _is_clean(pair: Pair) -> bool:
    return pair[0] == CLEAN or pair[1] == "0"


def _pairs(runs: RunMetrics, notes: list[str]) -> tuple[dict[int, Pair], dict[str, list[str]]]:
    """Each run's corruption and severity, and the other axes."""
    if not has_corruptions(runs.axes):
        raise InputError(
            f"{runs.source} has no 'corruption' axis (its axes: {listed(runs.axes)}). "
            "Name it in the manifest or the pattern."
        )
    others = dict(runs.axes)
    named = {plain_name(axis): axis for axis in others}
    corruptions = others.pop(named["corruption"])
    severities = others.pop(named.get("severity", ""), [UNASSIGNED] * len(corruptions))
    pairs = dict(
        enumerate(zip(map(standard_name, corruptions), map(_level, severities), strict=True))
    )
    corrupted = {run: pair for run, pair in pairs.items() if not _is_clean(pair)}
    if blank := [run for run, pair in corrupted.items() if pair[0] == UNASSIGNED]:
        notes.append(
            f"{runs.source}: left out {counted(len(blank), 'run')} with no corruption: "
            f"{listed(runs.names[run] for run in blank)}. Call the uncorrupted run {CLEAN!r}."
        )
    graded = {name for name, severity in corrupted.values() if severity != UNASSIGNED}
    for run, (name, severity) in corrupted.items():
        if severity == UNASSIGNED and name in graded and run not in blank:
            raise InputError(f"{runs.source}: {runs.names[run]} has no severity. Fill it in.")
    return {run: pair for run, pair in pairs.items() if run not in blank}, others


def _level(severity: str) -> str:
    """`s3`, `severity_3`, `03` and `3.0` as `3`."""
    digits = re.sub(rf"(?i)^(?:{SEVERITY_WORD}[-_= ]?)?0*(?=\d)", "", severity)
    number = 0 if severity.lower() == CLEAN else whole_number(digits)
    return severity if number is None else str(number)


def _follows_corruption(axis: str, values: list[str], pairs: dict[int, Pair]) -> dict[Pair, str]:
    """The axis's value for each pair; empty unless it varies, and only with the pair."""
    table: dict[Pair, str] = {}
    follows = all(table.setdefault(pair, values[run]) == values[run] for run, pair in pairs.items())
    varies = len(set(table.values())) > 1
    return table if follows and varies and plain_name(axis) not in ALWAYS_SPLIT else {}
