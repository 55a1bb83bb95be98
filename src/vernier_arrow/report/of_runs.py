"""The sections that per-run metrics alone can fill: ranking, heatmap, severities and slices."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isnan

import numpy as np

from vernier_arrow.analysis.breakdown import Part, parts_of
from vernier_arrow.analysis.grid import CLEAN_PAIR, Grid, Model, Pair, make_grid, severity_order
from vernier_arrow.analysis.robustness import holes, quantities
from vernier_arrow.analysis.run_metrics import RunMetrics
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.corruptions import CLEAN
from vernier_arrow.core.schemas import JOINT, UNASSIGNED
from vernier_arrow.core.text import counted, plain_name
from vernier_arrow.report import charts
from vernier_arrow.report.content import Content, Figure, Palette, Row, Section, Table, title_of
from vernier_arrow.writers.display import MISSING, Column, Display, percent

MOST_ROWS = 30


@dataclass(frozen=True)
class Field:
    """Models that can be ranked against each other: those of one task, the best mPC first."""

    task: str
    runs: RunMetrics
    grid: Grid
    models: dict[str, Model]
    palette: Palette

    @property
    def metric(self) -> str:
        return next(iter(self.runs.values))

    @cached_property
    def scale(self) -> charts.Scale:
        is_fraction = not (np.abs(self.runs.values[self.metric]) > 1).any()
        return charts.Scale(title_of(self.metric), 100 if is_fraction else 1)

    def mean(self, model: Model, pairs: Sequence[Pair]) -> float | None:
        return self.scale(float(model.mean(self.runs.values[self.metric][:, 0], pairs)))

    def scores(self, model: Model) -> dict[str, float]:
        values = self.runs.values[self.metric][:, 0]
        found = quantities(model, values, Part({}, self.grid.pairs, []))
        return {name: float(value) for name, value in found.items()}

    def labels(self, name: str, caption: str) -> tuple[str, str]:
        """A figure's name and caption, with the task if there are several."""
        return (
            (f"{name}-{self.task}", f"Task {self.task}. {caption}")
            if self.task
            else (name, caption)
        )


def make_fields(
    runs: RunMetrics, over: Sequence[str], allow_incomplete: bool, notes: list[str]
) -> list[Field]:
    metric = next(iter(runs.values))
    grid = make_grid(runs, metric, over, notes)
    grid = grid.complete_for(grid.models, notes) if allow_incomplete else grid
    notes += holes(grid, metric)
    at = next((n for n, axis in enumerate(grid.axes) if plain_name(axis) == "task"), None)

    def best_first(model: Model) -> float:
        mpc = float(model.mean(runs.values[metric][:, 0], grid.pairs))
        return np.inf if isnan(mpc) else -mpc

    tasks: dict[str, dict[str, Model]] = {}
    for model in sorted(grid.models, key=best_first):
        name = ", ".join(value for n, value in enumerate(model.key) if n != at) or "model"
        tasks.setdefault("" if at is None else model.key[at], {})[name] = model
    palette = Palette([*dict.fromkeys(name for _, own in sorted(tasks.items()) for name in own)])
    return [Field(task, runs, grid, own, palette) for task, own in sorted(tasks.items())]


def runs_content(fields: list[Field]) -> Content:
    grid, metric = fields[0].grid, title_of(fields[0].metric)
    corruptions, severities = ({pair[side] for pair in grid.pairs} for side in (0, 1))
    extent = (
        f"{counted(len(corruptions), 'corruption')} × {counted(len(severities), 'severity level')}"
    )
    caveat = "" if grid.comparable else " This is not COCO-C's grid: do not compare with the paper."
    sections = [
        Section(
            "Ranking",
            f"P is {metric} on clean images, mPC its mean over {extent}, and rPC the share that "
            f"remains: mPC / P.{caveat}",
            [block for field in fields for block in (_ranking_table(field), _ranking(field))],
        ),
        Section("Corruptions", blocks=[_heatmap(field) for field in fields]),
        Section("Severity", blocks=[_severities(f) for f in fields if len(severities) > 1]),
        Section("Image slices", blocks=[figure for field in fields for figure in _slices(field)]),
    ]
    facts = {"Metric": fields[0].metric, "Runs": f"{len(fields[0].runs.names):,}", "Grid": extent}
    return Content("Robustness report", [_answer(field) for field in fields], sections, facts)


def _answer(field: Field) -> str:
    name, model = next(iter(field.models.items()))
    scores, opening = field.scores(model), f"On {field.task}, " if field.task else ""
    if isnan(scores["mpc"]):
        return f"{opening}mPC cannot be given, because runs are missing."
    is_alone = sum(not isnan(field.scores(own)["mpc"]) for own in field.models.values()) == 1
    claim = "has an mPC of" if is_alone else "does best under corruption, with an mPC of"
    kept = (
        "" if isnan(scores["rpc"]) else f" It keeps {percent(scores['rpc'])}% of its clean score."
    )
    return f"{opening}“{name}” {claim} {_shown(field, scores['mpc'])}.{kept}"


def _shown(field: Field, value: float) -> str:
    return MISSING if isnan(value) else f"{field.scale.factor * value:.1f}"


def _ranking_table(field: Field) -> Table:
    scores = [field.scores(model) for model in field.models.values()]
    unit = " [%]" if field.scale.factor == 100 else ""
    columns = [
        Column(f"Model ({field.task})" if field.task else "Model", list(field.models), False),
        Column(f"mPC{unit}", [_shown(field, own["mpc"]) for own in scores], True),
        Column(f"P{unit}", [_shown(field, own["p"]) for own in scores], True),
        Column(
            "rPC [%]", [MISSING if isnan(s["rpc"]) else percent(s["rpc"]) for s in scores], True
        ),
    ]
    return Table(Display(columns), colours=[*map(field.palette.colour, field.models)], ranked=True)


def _ranking(field: Field) -> Figure:
    rows = [
        {
            "model": name,
            "clean": field.mean(m, [CLEAN_PAIR]),
            "value": field.mean(m, field.grid.pairs),
        }
        for name, m in field.models.items()
    ]
    labels = field.labels("ranking", "Solid: mPC. Pale: P.")
    return charts.ranking(*labels, rows, field.scale, field.palette)


def _heatmap(field: Field) -> Figure:
    parts = [Part({"group": CLEAN, "corruption": CLEAN}, [CLEAN_PAIR], [])]
    parts += parts_of(field.grid, ["group", "corruption"])
    rows = [
        {
            "model": name,
            "group": part.labels["group"],
            "corruption": part.labels["corruption"].replace("_", " "),
            "value": field.mean(model, part.pairs),
        }
        for part in parts
        for name, model in field.models.items()
    ]
    held_out = " Validation corruptions are not part of mPC." if field.grid.validation else ""
    caption = f"{field.scale.label}, averaged over severities. Brighter is better.{held_out}"
    return charts.heatmap(*field.labels("corruptions", caption), rows, field.scale)


def _severities(field: Field) -> Figure:
    parts = [
        p for p in parts_of(field.grid, ["group", "severity"]) if p.pairs[0] in field.grid.pairs
    ]
    start = [Part({"group": p.labels["group"], "severity": "0"}, [CLEAN_PAIR], []) for p in parts]
    unique = {tuple(part.labels.values()): part for part in (*start, *parts)}
    rows = [
        {"model": name, "panel": group, "x": severity, "value": field.mean(model, part.pairs)}
        for (group, severity), part in sorted(unique.items(), key=lambda o: severity_order(o[0][1]))
        for name, model in field.models.items()
    ]
    labels = field.labels("severity", "The mean over each family. Severity 0 is the clean run.")
    return charts.lines(*labels, rows, field.scale, field.palette, "severity")


def clean_and_corrupted(field: Field, values: Array, labels: dict[int, str]) -> list[Row]:
    """P and mPC of some columns of (runs, columns) values, for a dot chart."""
    panels = {"clean (P)": [CLEAN_PAIR], "corrupted (mPC)": field.grid.pairs}
    return [
        {"model": name, "panel": panel, "label": label, "value": field.scale(float(mean[column]))}
        for panel, pairs in panels.items()
        for name, model in field.models.items()
        for mean in [np.broadcast_to(model.mean(values, pairs), values.shape[1])]
        for column, label in labels.items()
    ]


def _slices(field: Field) -> Iterator[Figure]:
    values = field.runs.values[field.metric]
    defined = [(n, *own) for n, own in enumerate(field.runs.slices) if (values[:, n] >= 0).any()]
    for axis in dict.fromkeys(axis for _, axis, _ in defined[1:]):
        labels = {n: slice_label(value) for n, own, value in defined if own == axis}
        cut = f" The first {MOST_ROWS} of {len(labels):,}." if len(labels) > MOST_ROWS else ""
        rows = clean_and_corrupted(field, values, dict([*labels.items()][:MOST_ROWS]))
        named = field.labels(f"slices-{axis}", f"Images by {slice_label(axis)}.{cut}")
        yield charts.dots(*named, rows, field.scale, field.palette)


def slice_label(text: str) -> str:
    return "(unassigned)" if text == UNASSIGNED else text.replace(JOINT, " × ")
