"""A source as models, each with its runs, and those runs pooled by corruption or severity."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from vernier_arrow.core.corruptions import (
    CLEAN,
    has_corruptions,
    paper_order,
    severity_order,
)
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import UNASSIGNED
from vernier_arrow.core.text import counted, listed, plain_name
from vernier_arrow.evaluation.result import Result
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.study.audit import checkpoints, place_of, stated_place
from vernier_arrow.study.layout import DONE, StoredRun, axes_among
from vernier_arrow.study.reader import Study

Place = tuple[str, str]  # a corruption and a severity
PLACE = ("corruption", "severity")
AT_CLEAN: Place = (CLEAN, "0")
ALL = "all"  # the corruption of a row that pools them


@dataclass(frozen=True)
class Model:
    """One trained model. A lone result, or a run of a study without corruptions, is its own."""

    source: Result | Study
    axes: dict[str, str]
    places: dict[str, Place]  # of each of its runs, in the order of the COCO-C paper
    grid: Sequence[Place] = ()  # every place that some model of the study has

    @property
    def name(self) -> str:
        return ", ".join(self.axes.values()) or "the model"

    @property
    def truth(self) -> PreparedTruth:
        return self.source.truth

    @property
    def finished(self) -> list[str]:
        if isinstance(self.source, Result):
            return list(self.places)
        return [run for run in self.places if self.source.stored_runs[run].status == DONE]

    @property
    def clean(self) -> str | None:
        return next(iter(self.runs_at(AT_CLEAN)), None)

    def runs_at(self, place: Place) -> list[str]:
        return [run for run in self.finished if self.places[run] == place]

    def result(self, run: str) -> Result:
        return self.source if isinstance(self.source, Result) else self.source.result(run)


@dataclass(frozen=True)
class Pool:
    """The runs behind a row, and the labels that say which they are."""

    labels: dict[str, str]
    runs: list[str]


def models_of(source: Result | Study) -> list[Model]:
    if isinstance(source, Result):
        return [Model(source, {}, {source.label or "": AT_CLEAN})]
    runs = list(source.stored_runs.values())
    axes = axes_among(runs)
    if not has_corruptions(axes):
        return [
            Model(source, _axes(run, axes) | {"run": run.name}, {run.name: AT_CLEAN})
            for run in runs
        ]
    groups = checkpoints(runs)
    own = [
        axis
        for axis in axes
        if plain_name(axis) not in PLACE
        and all(len({run.axes.get(axis, UNASSIGNED) for run in group}) == 1 for group in groups)
    ]
    grid = sorted({place_of(run) for run in runs}, key=_place_order)
    return [Model(source, _axes(group[0], own), _places(group), grid) for group in groups]


def _axes(run: StoredRun, axes: Sequence[str]) -> dict[str, str]:
    return {axis: run.axes.get(axis, UNASSIGNED) for axis in axes}


def _place_order(place: Place) -> tuple[object, ...]:
    return place != AT_CLEAN, paper_order(place[0]), severity_order(place[1])


def _places(runs: Sequence[StoredRun]) -> dict[str, Place]:
    """The run that is called clean comes before those at severity 0."""
    ordered = sorted(
        runs, key=lambda run: (_place_order(place_of(run)), stated_place(run)[0] != CLEAN)
    )
    return {run.name: place_of(run) for run in ordered}


def selected(models: list[Model], selector: str | None) -> list[Model]:
    """Those that `NAME` or `AXIS=VALUE,AXIS=VALUE` fits."""
    if selector is None:
        return models
    terms = [[f"{axis}={value}" for axis, value in model.axes.items()] for model in models]
    wanted = {term.strip() for term in str(selector).split(",")}
    found = [model for model in models if str(selector) in model.axes.values()]
    found = found or [m for m, own in zip(models, terms, strict=True) if wanted <= set(own)]
    if not found:
        raise UsageError(
            f"{selector!r} fits no model.",
            "Give {--model} one of: {choices}."
            if terms[0]
            else "There is only one: drop {--model}.",
            choices="; ".join(map(",".join, terms[:20])),
        )
    return found


def pools_of(model: Model, by: Collection[str], findings: list[Finding]) -> list[Pool]:
    """The clean run first. A pool that lacks a run would flatter the model, so it is left out."""
    if not model.grid:
        if not model.finished:
            findings.append(Finding("missing-runs", f"{model.name} has no results."))
        return [Pool({}, [run]) for run in model.finished]
    missing = [place for place in model.grid if not model.runs_at(place)]
    if missing:
        problem = (
            f"{model.name} has no results for {listed(map(_in_words, missing))}, "
            "so the rows that need them are left out."
        )
        fix = "" if "run" in by else "Add them, or see the other runs with {--by:run}."
        findings.append(Finding("missing-runs", problem, fix))
    if "run" in by:
        return [
            Pool({"run": run, **dict(zip(PLACE, model.places[run], strict=True))}, [run])
            for run in model.finished
        ]
    findings += _passed_over(model)
    places: dict[tuple[tuple[str, str], ...], list[Place]] = {}
    for place in model.grid:
        if place[0] != UNASSIGNED:
            places.setdefault(tuple(_labels(place, by).items()), []).append(place)
    if "severity" in by and "corruption" not in by:
        places = dict(sorted(places.items(), key=lambda own: _place_order((ALL, own[1][0][1]))))
        findings += _uneven([own for own in places.values() if own != [AT_CLEAN]])
    return [
        Pool(dict(labels), [model.runs_at(place)[0] for place in own])
        for labels, own in places.items()
        if not set(own) & set(missing)
    ]


def _labels(place: Place, by: Collection[str]) -> dict[str, str]:
    corruption = place[0] if "corruption" in by or place == AT_CLEAN else ALL
    return {"corruption": corruption} | ({"severity": place[1]} if "severity" in by else {})


def _in_words(place: Place) -> str:
    return place[0] if place == AT_CLEAN or place[1] == UNASSIGNED else " ".join(place)


def _passed_over(model: Model) -> list[Finding]:
    """Runs that no pool takes: those without a corruption, and repeats that are not identical."""
    assert isinstance(model.source, Study)
    stored = model.source.stored_runs

    def content(run: str) -> str:
        evaluation = stored[run].evaluation
        return (evaluation and evaluation.content) or run

    def is_passed_over(run: str) -> bool:
        place = model.places[run]
        return place[0] == UNASSIGNED or content(run) != content(model.runs_at(place)[0])

    runs = list(filter(is_passed_over, model.finished))
    problem = (
        f"left out {counted(len(runs), 'run')} with no corruption, or with the corruption and "
        f"severity of another: {listed(runs)}."
    )
    return [Finding("unpooled-runs", problem, "See each with {--by:run}.")] if runs else []


def _uneven(pools: list[list[Place]]) -> list[Finding]:
    corruptions = {frozenset(corruption for corruption, _ in places) for places in pools}
    problem = "the severities have different corruptions, so their rows are not comparable."
    fix = "Add {--by:corruption}."
    return [Finding("uneven-grid", problem, fix)] if len(corruptions) > 1 else []
