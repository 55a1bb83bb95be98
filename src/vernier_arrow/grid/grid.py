"""Runs arranged as models × conditions × replicates.

    model      clean        fog 1        fog 2
    a          a/clean      a/fog/1      a/fog/2
    b          b/clean      b/fog/1      (missing)

Every verb asks this which runs are one model, which of them is its baseline, and which are
missing. A study of plain models is a grid with the one column.

Several datasets stand side by side, each with its own baseline and conditions. If one of them is
named as the baseline, the others become conditions: "night", and "night/fog" for its corruptions.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product, starmap
from typing import NamedTuple, Self

from vernier_arrow.core import corruptions as coco_c
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Names
from vernier_arrow.core.schemas import UNASSIGNED
from vernier_arrow.core.text import as_list, counted, listed, natural_order, plain_name
from vernier_arrow.grid.roles import DATASET, Axes, Condition, Roles, assign_roles

MEAN = "mean"  # the dataset of a row that averages them
COCO_C = "coco-c"


class Model(NamedTuple):
    """A row of the grid, by its value on each of the axes that tell models apart."""

    terms: tuple[tuple[str, str], ...]

    @property
    def axes(self) -> dict[str, str]:
        return dict(self.terms)

    @property
    def name(self) -> str:
        return ", ".join(starmap(_term, self.terms)) or "the model"


def _term(axis: str, value: str) -> str:
    """Spell a value, with its axis if it would say nothing alone: `resnet`, but `seed 1`."""
    if value == UNASSIGNED:
        return f"no {axis}"
    is_named = plain_name(axis) in ("model", "run") or any(map(str.isalpha, value))
    return value if is_named else f"{axis} {value}"


class Slot(NamedTuple):
    """A place in the grid, and the run that fills it. A missing run is None."""

    model: Model
    condition: Condition
    replicate: str  # such as "seed 1"; empty if nothing is averaged
    run: str | None


@dataclass(frozen=True)
class GridOptions:
    """What the user says about the arrangement."""

    over: Sequence[str] = ()  # the axes to average
    baseline: str | None = None  # the dataset or the corruption that stands for clean
    corruptions: Sequence[str] = ()  # those that a mean covers, such as "fog,snow" or "coco-c"

    @classmethod
    def given(cls, over: Names | None, baseline: str | None, corruptions: Names | None) -> Self:
        return cls(tuple(as_list(over)), baseline, tuple(as_list(corruptions)))

    @property
    def metadata(self) -> dict[str, str | None]:
        return {"baseline": self.baseline, "corruptions": ",".join(self.corruptions) or None}


@dataclass(frozen=True)
class Grid:
    source: str  # where the runs are from, for messages
    roles: Roles
    models: tuple[Model, ...]
    conditions: tuple[Condition, ...]  # the baseline first
    placed: tuple[Slot, ...]  # every run, with or without results; repeats share a place
    usable: frozenset[str]  # the runs that have results
    families: Mapping[str, str]  # the user's own, by the name of a condition
    baseline_dataset: str | None = None  # if the other datasets are conditions

    # The runs

    @cached_property
    def _placed_by_model(self) -> dict[Model, list[Slot]]:
        by_model = defaultdict(list)
        for slot in self.placed:
            by_model[slot.model].append(slot)
        return by_model

    def placed_in(self, model: Model) -> list[Slot]:
        return self._placed_by_model[model]

    @property
    def runs(self) -> list[str]:
        """Every run of its models, with or without results."""
        slots = (slot for model in self.models for slot in self.placed_in(model))
        return list(dict.fromkeys(slot.run for slot in slots if slot.run is not None))

    @cached_property
    def slots(self) -> dict[Model, list[Slot]]:
        """The runs that each model should have, in the order of the conditions."""
        return {model: list(self._slots_of(model)) for model in self.models}

    def _slots_of(self, model: Model) -> Iterator[Slot]:
        filled: dict[Condition, dict[str, Slot]] = defaultdict(dict)
        for slot in self.placed_in(model):
            if slot.run in self.usable:
                filled[slot.condition].setdefault(slot.replicate, slot)
        replicates = self.replicates(model) or [""]
        for condition in self.conditions:
            slots = filled[condition]
            # A baseline run without a seed serves every seed, and any serves runs without one.
            is_served = condition.is_baseline and ("" in slots or (slots and replicates == [""]))
            for name in sorted(slots if is_served else {*replicates, *slots}):
                yield slots.get(name) or Slot(model, condition, name, None)

    def replicates(self, model: Model) -> list[str]:
        """List what a model is averaged over. Beside other conditions, a baseline adds none."""
        slots = [slot for slot in self.placed_in(model) if slot.condition.is_named]
        if self.has_conditions:
            slots = [slot for slot in slots if not slot.condition.is_baseline]
        return sorted({slot.replicate for slot in slots})

    @property
    def repeats(self) -> list[list[Slot]]:
        """The runs that share a place, such as `clean` and `fog/0`. The first fills it."""
        repeats: list[list[Slot]] = []
        for model in self.models:
            by_place = defaultdict(list)
            for slot in self.placed_in(model):
                if slot.run in self.usable and slot.condition in self._condition_set:
                    by_place[slot.condition, slot.replicate].append(slot)
            repeats += (slots for slots in by_place.values() if len(slots) > 1)
        return repeats

    @cached_property
    def slot_of(self) -> dict[str, Slot]:
        """Each run's place. A baseline run that several models share has that of the first."""
        return {slot.run: slot for slot in reversed(self.placed) if slot.run is not None}

    def baseline_of(self, run: str) -> str | None:
        """Find the baseline run of the very checkpoint that made a run."""
        slot = self.slot_of[run]
        baseline = self.baseline_for(slot.condition)
        candidates = {
            other.replicate: other.run
            for other in reversed(self.placed_in(slot.model))
            if other.condition == baseline and other.run in self.usable
        }
        if not slot.replicate and len(candidates) == 1:
            return candidates.popitem()[1]
        return candidates.get(slot.replicate) or candidates.get("")

    # The datasets

    @cached_property
    def datasets(self) -> list[str]:
        """Their names, a baseline first. Runs without a dataset axis have the one name ""."""
        names = sorted({condition.dataset for condition in self.conditions}, key=natural_order)
        return sorted(names, key=lambda name: name != self.baseline_dataset)

    @property
    def splits_datasets(self) -> bool:
        """Whether named datasets stand side by side, each with its own baseline."""
        return self.roles.dataset is not None and self.baseline_dataset is None

    def baseline_for(self, condition: Condition) -> Condition:
        return Condition(self.baseline_dataset or condition.dataset)

    # The conditions

    @cached_property
    def _condition_set(self) -> frozenset[Condition]:
        return frozenset(self.conditions)

    @property
    def has_conditions(self) -> bool:
        """Whether the runs can differ in more than their model."""
        return self.roles.condition is not None or self.baseline_dataset is not None

    def conditions_of(self, *quantities: str) -> list[Condition]:
        return [condition for condition in self.conditions if condition.quantity in quantities]

    @property
    def is_coco_c(self) -> bool:
        """Whether mPC covers the fifteen corruptions of the paper at its five severities."""
        covered = {condition[:3] for condition in self.conditions_of("mpc")}
        return covered == set(product(self.datasets, coco_c.BENCHMARK, coco_c.SEVERITIES))

    def family_of(self, condition: Condition) -> str:
        """Name a condition's group: the user's own if an axis gives one, else COCO-C's."""
        if condition.held_out:
            return coco_c.VALIDATION
        return self.families.get(condition.name) or coco_c.FAMILY_OF.get(condition.name, "other")

    def describe(self, condition: Condition, replicate: str = "") -> str:
        if not (self.has_conditions or self.splits_datasets):  # it has only the one place
            return replicate or "its run"
        name = str(condition)
        if self.splits_datasets:
            name = f"{condition.dataset}/{name}" if self.has_conditions else condition.dataset
        return f"{name} ({replicate})" if replicate else name

    # What is missing

    def missing(self, model: Model, *quantities: str) -> list[str]:
        """Describe the runs that a model lacks for these quantities."""
        return [
            self.describe(slot.condition, slot.replicate)
            for slot in self.slots[model]
            if slot.run is None and slot.condition.quantity in quantities
        ]

    def has_results(self, model: Model) -> bool:
        return any(slot.run in self.usable for slot in self.placed_in(model))

    def check(self, findings: list[Finding]) -> None:
        """Report the runs whose condition is unknown, and refuse those whose level is."""
        slots = [slot for model in self.models for slot in self.placed_in(model)]
        if unnamed := [slot.run for slot in slots if not slot.condition.is_named]:
            runs = f"{counted(len(unnamed), 'run')} with no corruption: {listed(unnamed)}"
            fix = "Call the uncorrupted run 'clean'."
            findings.append(Finding("no-corruption", f"left out {runs}.", fix, source=self.source))
        graded = {c[:2] for c in self.conditions if c.level != UNASSIGNED}
        for slot in slots:
            if slot.condition.level == UNASSIGNED and slot.condition[:2] in graded:
                problem = f"{slot.run} has no severity."
                raise InputError(problem, "Fill it in.", "no-severity", self.source)

    # Parts of it

    def with_usable(self, runs: Iterable[str]) -> Self:
        return replace(self, usable=self.usable.intersection(runs))

    def with_models(self, models: Iterable[Model]) -> Self:
        return replace(self, models=tuple(models))

    def with_conditions(self, conditions: Iterable[Condition]) -> Self:
        return replace(self, conditions=in_order(conditions))

    def breakdown(self, by: Sequence[str]) -> list[str]:
        """Add "dataset" to a breakdown if they stand side by side; refuse it if there are none."""
        if DATASET in by and self.roles.dataset is None:
            problem = "there are no datasets to split by."
            raise UsageError(problem, "Change or drop {--by}.", "no-datasets")
        return [DATASET, *by] if self.splits_datasets and DATASET not in by else list(by)

    def on_dataset(self, name: str) -> Self:
        """Keep one dataset's runs, and those of its baseline."""
        baseline = self.baseline_for(Condition(name))
        placed = [s for s in self.placed if s.condition.dataset == name or s.condition == baseline]
        kept = (c for c in self.conditions if c.dataset == name or c == baseline)
        return replace(self.with_conditions(kept), placed=tuple(placed))

    def select(self, selector: str | None, option: str, several: bool = False) -> Self:
        """Keep the one model that `NAME` or `AXIS=VALUE,AXIS=VALUE` fits, or `several`."""
        terms = {model: [*map("=".join, model.terms)] for model in self.models}
        wanted = {term.strip() for term in str(selector).split(",")}
        chosen = [m for m in self.models if selector is None or str(selector) in m.axes.values()]
        chosen = chosen or [model for model in self.models if wanted <= set(terms[model])]
        run = str(selector).removeprefix("run=")
        if not chosen and not self.has_conditions and run in self.runs:
            chosen = [self.slot_of[run].model]
        if len(chosen) == 1 or (chosen and several):
            return self.with_models(chosen)
        if not self.roles.models:
            fix = f"There is only one: drop {{{option}}}."
            raise UsageError(f"{selector!r} fits no model.", fix, "unknown-model")
        has_one_axis = len(self.roles.models) == 1
        choices = [
            m.terms[0][1] if has_one_axis else ",".join(terms[m]) for m in chosen or self.models
        ]
        raise UsageError(
            "no model is named."
            if selector is None
            else f"{selector!r} fits {len(chosen)} models.",
            f"Give {{{option}}} one of: {{choices}}. "
            "An axis such as the seed can be averaged with {--over}.",
            "unknown-model",
            choices="; ".join(choices[:20]),
        )

    def shared_with(self, other: "Grid", findings: list[Finding]) -> Self:
        """Keep the conditions for which every model of both grids has its runs."""
        lacking = {
            slot.condition
            for grid in (self, other)
            for model in filter(grid.has_results, grid.models)
            for slot in grid.slots[model]
            if slot.run is None
        }
        unshared = {c.dataset for c in lacking if c.is_baseline}
        if self.splits_datasets and unshared and unshared < set(self.datasets):
            names = listed(name for name in self.datasets if name in unshared)
            problem = f"left out, also of the mean, because not every model has it: {names}."
            findings.append(Finding("restricted-grid", problem))
            rest = [c for c in self.conditions if c.dataset not in unshared]
            return self.with_conditions(rest).shared_with(other.with_conditions(rest), findings)
        lacking = {condition for condition in lacking if not condition.is_baseline}
        if dropped := [self.describe(c) for c in self.conditions_of("mpc") if c in lacking]:
            problem = f"left out of mPC, because not every model has it: {listed(dropped)}."
            findings.append(Finding("restricted-grid", problem))
        return self.with_conditions(c for c in self.conditions if c not in lacking)


def make_grid(
    runs: Mapping[str, Axes],
    options: GridOptions = GridOptions(),
    usable: Collection[str] | None = None,
    source: str = "",
    dataset_axis: str | None = None,
) -> Grid:
    """Arrange runs, given the axes of each by its name. By default, all have results."""
    roles = assign_roles(runs.values(), options.over, dataset_axis)
    if roles.condition is None and len({tuple(a.items()) for a in runs.values()}) < len(runs):
        # Without conditions, runs that no axis tells apart are no repeats, but different models.
        runs = {run: {**axes, "run": run} for run, axes in runs.items()}
        roles = replace(roles, models=(*roles.models, "run"))
    placed, families, family = [], {}, roles.family
    stated = {run: roles.stated(axes) for run, axes in runs.items()}
    meaning, baseline_dataset = _conditions(set(stated.values()), options, source)

    @cache  # many runs share these
    def model_and_replicate(*values: str) -> tuple[Model, str]:
        averaged = values[len(roles.models) :]
        terms = map(_term, roles.replicates, averaged) if set(averaged) - {UNASSIGNED} else ()
        return Model(tuple(zip(roles.models, values, strict=False))), ", ".join(terms)

    named = (*roles.models, *roles.replicates)
    for run in sorted(runs, key=lambda run: not stated[run].is_baseline):  # `clean` before `fog/0`
        axes, condition = runs[run], meaning[stated[run]]
        model, replicate = model_and_replicate(*[axes.get(axis, UNASSIGNED) for axis in named])
        placed.append(Slot(model, condition, replicate, run))
        if family and family in axes:
            families[condition.name] = axes[family]
    placed = _with_shared_baselines(placed, roles.seeds)
    models = sorted({s.model for s in placed}, key=lambda m: [natural_order(v) for _, v in m.terms])
    baselines = {Condition(baseline_dataset or condition.dataset) for condition in meaning.values()}
    if options.corruptions:
        placed = _of_corruptions(placed, options.corruptions, source)
    return Grid(
        source,
        roles,
        tuple(models),
        in_order(baselines | {slot.condition for slot in placed if slot.condition.is_named}),
        tuple(placed),
        frozenset(runs if usable is None else usable),
        families,
        baseline_dataset,
    )


def _conditions(
    stated: set[Condition], options: GridOptions, source: str
) -> tuple[dict[Condition, Condition], str | None]:
    """Map each condition as it is written to its place, and name the baseline dataset if any."""
    meaning = {
        c: Condition(c.dataset)
        if c.is_baseline or c.level == "0"
        else c._replace(held_out=coco_c.is_validation(c.name))
        for c in stated
    }
    datasets, baseline = {c.dataset for c in stated} - {""}, options.baseline
    if baseline is not None and baseline in datasets:
        return {c: _against(baseline, meaning[c], datasets) for c in stated}, baseline
    if MEAN in datasets and len(datasets) > 1:
        problem = f"a dataset cannot be named {MEAN!r}: the row of their mean is."
        raise InputError(problem, "Rename it.", "dataset-name", source)
    if baseline is None:
        return meaning, None
    name = coco_c.standard_name(baseline)
    if not (chosen := [c for c in stated if c.name == name]):
        names = dict.fromkeys(c.name for c in in_order(stated) if c.is_named and not c.is_baseline)
        choices = [*sorted(datasets), *names]
        raise UsageError(
            f"{baseline!r} is no dataset or corruption of these runs.",
            "Drop {--baseline}" + (", or give it one of: {choices}." if choices else "."),
            "unknown-baseline",
            choices=listed(choices, 25),
        )
    rivals = {str(c) for c in stated if c.is_baseline or c in chosen}
    if len(rivals) > 1:
        problem = f"only one of these can stand for clean: {listed(sorted(rivals))}."
        raise UsageError(problem, "Drop {--baseline}, or the other runs.", "several-baselines")
    return meaning | {c: Condition(c.dataset) for c in chosen}, None


def _against(baseline: str, condition: Condition, datasets: Collection[str]) -> Condition:
    """Name a condition for a grid in which every dataset but the baseline is a condition."""
    dataset, name = condition.dataset, coco_c.standard_name(condition.dataset)
    if condition.is_baseline and dataset != baseline:
        return Condition(dataset, f"{dataset}/{name}" if name == coco_c.CLEAN else name, UNASSIGNED)
    if condition.is_baseline or not condition.is_named:
        return condition
    # Real fog may stand beside the baseline's synthetic fog.
    is_plain = dataset == baseline and condition.name not in map(coco_c.standard_name, datasets)
    return condition if is_plain else condition._replace(name=f"{dataset}/{condition.name}")


def _of_corruptions(placed: list[Slot], given: Sequence[str], source: str) -> list[Slot]:
    """Keep the baselines and the corruptions that are named. None of those is held out."""
    conditions = in_order(s.condition for s in placed if s.condition.is_named)
    known = dict.fromkeys(c.name for c in conditions if not c.is_baseline)
    parts = [p.strip() for text in given for p in ([text] if text in known else text.split(","))]
    wanted = [
        coco_c.standard_name(name)
        for part in parts
        for name in (coco_c.BENCHMARK if part.lower() == COCO_C else [part])
    ]
    if absent := [name for name in wanted if name not in known]:
        raise UsageError(
            f"{source or 'the grid'} has no corruption {listed(map(repr, absent), 15)}.",
            "Give {--corruptions} some of: {choices}." if known else "Drop {--corruptions}.",
            "unknown-condition",
            choices=listed(known, 25),
        )
    return [
        slot._replace(condition=slot.condition._replace(held_out=False))
        for slot in placed
        if slot.condition.name in wanted or slot.condition.name not in known
    ]


def _with_shared_baselines(placed: list[Slot], seed_axes: Sequence[str]) -> list[Slot]:
    """Lend a baseline run that has no seed to each seed that has no baseline run."""

    def without_seed(model: Model) -> Model:
        return Model(tuple((a, UNASSIGNED if a in seed_axes else v) for a, v in model.terms))

    baselines = defaultdict(list)
    for slot in placed:
        if slot.condition.is_baseline:
            baselines[slot.model].append(slot)
    tested = dict.fromkeys(slot.model for slot in placed if not slot.condition.is_baseline)
    lenders = {model: without_seed(model) for model in tested if model not in baselines}
    lent = [
        slot._replace(model=model)
        for model, lender in lenders.items()
        for slot in baselines.get(lender, ())
    ]
    no_models = set(lenders.values()) - set(tested)
    return [*lent, *(slot for slot in placed if slot.model not in no_models)]


def in_order(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    return tuple(sorted(set(conditions), key=lambda condition: condition.order))


def unequal_replicates(*grids: Grid) -> list[Finding]:
    counts = [(m.name, len(grid.replicates(m))) for grid in grids for m in grid.models]
    counts = [(name, count) for name, count in counts if count]
    sizes = listed(f"{name} over {count}" for name, count in counts)
    problem = f"the models are averaged over unequal numbers of values: {sizes}."
    return [Finding("unequal-seeds", problem)] if len({n for _, n in counts}) > 1 else []


def no_corruptions(fix: str = "Change or drop {--by}.") -> UsageError:
    return UsageError("there are no corruptions to split by.", fix, "no-corruptions")
