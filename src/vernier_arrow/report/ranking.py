"""Models in the order of their score, and the test of their leads."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from math import isnan
from typing import NamedTuple

import polars as pl

from vernier_arrow.analysis.results.wide import IS_OVERALL
from vernier_arrow.analysis.robustness import grid_findings
from vernier_arrow.analysis.scores import Scores
from vernier_arrow.core.corruptions import CLEAN
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.metrics import ROUNDING
from vernier_arrow.core.text import plain_name
from vernier_arrow.grid.grid import Grid, Model
from vernier_arrow.grid.means import Means
from vernier_arrow.grid.roles import CORRUPTION, DATASET, SEVERITY, Condition, is_seed_axis
from vernier_arrow.report.charts.figure import Point, points_of
from vernier_arrow.report.charts.style import Palette, Scale
from vernier_arrow.report.labels import Words, in_words, quoted, run_label
from vernier_arrow.stats.resampler import Resampler
from vernier_arrow.stats.spread import difference


class Panel(NamedTuple):
    """Runs that are averaged and shown together: a dataset's clean runs, or its corrupted ones."""

    title: str  # empty if there is no other panel
    dataset: str
    grid: Grid  # of those runs alone
    quantity: str


class Extreme(NamedTuple):
    """A model's lowest or highest score, where it is, and the score on that place's baseline."""

    score: float | None
    place: str
    baseline: float | None


@dataclass(frozen=True)
class Ranking:
    """Models that can be ranked against each other: those of one task, the highest score first.

    The score is mPC if the grid has conditions, and else the metric, or its mean over datasets.
    """

    task: str
    values: Scores  # whose grid has the models in that order
    names: list[str]  # of those models, without the task
    scale: Scale
    palette: Palette
    left_out: Sequence[str] = ()  # of the score, because some model lacks them

    @property
    def grid(self) -> Grid:
        return self.values.grid

    @property
    def quantity(self) -> str:
        """The mean that ranks the models."""
        return _ranked_by(self.grid)

    @property
    def score_title(self) -> str:
        if self.grid.has_conditions:
            return "mPC"
        return f"mean {self.scale.title}" if self.has_datasets else self.scale.title

    @property
    def has_datasets(self) -> bool:
        """Whether there are several."""
        return len(self.grid.datasets) > 1

    @property
    def has_corruptions(self) -> bool:
        return self.grid.roles.condition is not None

    @property
    def has_clean_twins(self) -> bool:
        """Whether each run is compared with a clean run on the very same images."""
        return self.has_corruptions and self.grid.baseline_dataset is None

    @property
    def pooling_note(self) -> str:
        """A sentence, with its space, for whatever is shown by corruption but not by dataset."""
        note = " These are means over the datasets, for the corruptions that all of them have."
        return note * (self.has_datasets and self.has_clean_twins)

    @cached_property
    def words(self) -> Words:
        if self.grid.baseline_dataset is None:
            return Words()
        return Words.of_datasets(self.grid.datasets, self.has_corruptions)

    def corruption_of(self, condition: Condition) -> str | None:
        """Name the corruption of a condition. A dataset that is a condition has none itself."""
        if condition.is_baseline or not self.has_corruptions:
            return None
        name = condition.name.removeprefix(f"{condition.dataset}/")
        is_other = self.grid.baseline_dataset not in (None, condition.dataset)
        return None if name == CLEAN or (is_other and name == condition.name) else name

    @cached_property
    def benchmark(self) -> Grid:
        """The grid without the validation corruptions, which are no part of mPC."""
        return self.grid.with_conditions(self.grid.conditions_of("p", "mpc"))

    def means(
        self,
        by: Sequence[str] = (),
        scores: pl.DataFrame | None = None,
        grid: Grid | None = None,
        skip_undefined: bool = False,
    ) -> pl.DataFrame:
        """Average the metric, or other `scores`, over the grid or a part of it."""
        frame = self.values.frame.filter(IS_OVERALL) if scores is None else scores
        return self.named(Means(grid or self.grid, by).of(frame, skip_undefined))

    def named(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.with_columns(name=pl.Series(self.names).gather(rows["model"]))

    @cached_property
    def scores(self) -> pl.DataFrame:
        """`model`, `name`, `p`, `mpc`, `rpc`, and the `score` that ranks them."""
        return self.means().with_columns(score=self.quantity)

    @property
    def subject(self) -> str:
        """The first model, of which the page draws its conclusions."""
        name, count = self.titled(quoted(self.names[0])), self.n_replicates[0]
        return f"{name}, averaged over {count} {self.replicates}" if count > 1 else name

    @property
    def is_higher_better(self) -> bool:
        return self.values.higher_is_better

    @property
    def replicates(self) -> str:
        """What is averaged, in the plural."""
        over = self.grid.roles.replicates
        return "seeds" if all(map(is_seed_axis, over)) else f"values of {in_words(over)}"

    @cached_property
    def n_replicates(self) -> list[int]:
        """How many each model is averaged over."""
        return [len(self.grid.replicates(model)) for model in self.grid.models]

    @property
    def is_averaged(self) -> bool:
        return max(self.n_replicates) > 1

    @property
    def seed_axis(self) -> str | None:
        """The axis, if any, whose seeds are ranked as if each were a model."""
        models, seeds = self.grid.models, self.grid.roles.seeds
        return next((axis for axis in seeds if len({m.axes[axis] for m in models}) > 1), None)

    def of_models(self, numbers: Sequence[int]) -> "Ranking":
        names = [self.names[number] for number in numbers]
        values = self.values.on(self.grid.with_models(self.grid.models[n] for n in numbers))
        return replace(self, values=values, names=names, palette=Palette(names))

    def titled(self, title: str) -> str:
        return f"{title} ({self.task})" if self.task else title

    @cached_property
    def _by_condition(self) -> pl.DataFrame:
        """The `score` of each model in each `place` that is no baseline of others."""
        grid = self.grid
        if not self.has_corruptions:
            others = pl.col(DATASET) != (grid.baseline_dataset or "")
            rows = self.by_panel().filter(others)
            return rows.with_columns(place=DATASET, p=self.scores["p"].gather(rows["model"]))
        places = pl.DataFrame(
            [(*c[:3], _place(grid, c), c.held_out) for c in grid.conditions],
            [DATASET, CORRUPTION, SEVERITY, "place", "held_out"],
            orient="row",
        )
        keys = places.columns[:3]
        rows = self.means(keys).join(places, keys, maintain_order="left")
        return rows.filter(pl.col("mpc").is_not_null() | ~pl.col("held_out")).with_columns(
            score="mpc"
        )

    def extremes(self, highest: bool) -> list[Extreme]:
        """Find each model's lowest or highest score, and name its place.

        Validation corruptions count too. The score is None if the model lacks a run of its mean.
        """
        rows = self._by_condition.sort("score", descending=highest, maintain_order=True)
        first = rows.unique("model", keep="first")
        first = self.scores.select("model").join(first, "model", "left", maintain_order="left")
        return [*map(Extreme._make, first["score", "place", "p"].rows())]

    @cached_property
    def panels(self) -> list[Panel]:
        members: dict[tuple[str, str], list[Condition]] = {}
        for condition in self.benchmark.conditions:
            side = "corrupted" if self.corruption_of(condition) else CLEAN * self.has_corruptions
            members.setdefault((condition.dataset, side), []).append(condition)
        return [
            Panel(
                self._panel_title(dataset, side),
                dataset,
                self.grid.with_conditions(conditions),
                conditions[0].quantity,
            )
            for dataset in self.grid.datasets
            for (name, side), conditions in members.items()
            if name == dataset
        ]

    def _panel_title(self, dataset: str, side: str) -> str:
        if self.has_datasets:
            return f"{dataset} ({side})" if side else dataset
        return "corrupted (mean)" if side == "corrupted" else side

    def by_panel(
        self, scores: pl.DataFrame | None = None, skip_undefined: bool = False
    ) -> pl.DataFrame:
        """Average the metric, or other `scores`, into a `score` for each `panel` and model."""
        return pl.concat(
            self.means((), scores, grid, skip_undefined).with_columns(
                panel=pl.lit(title), dataset=pl.lit(dataset), score=quantity
            )
            for title, dataset, grid, quantity in self.panels
        )

    def points(self, scores: pl.DataFrame) -> list[Point]:
        """Plot the mean of each `label` of `scores` in each panel."""
        means = self.by_panel(scores)
        return points_of(means, series="name", panel="panel", label="label", value="score")


def _place(grid: Grid, condition: Condition) -> str:
    label = run_label(condition.name, condition.level)
    label += f" on {condition.dataset}" * (grid.splits_datasets and len(grid.datasets) > 1)
    return label + " (validation)" * condition.held_out


def _ranked_by(grid: Grid) -> str:
    return "mpc" if grid.has_conditions else "p"


def make_rankings(scores: Scores, allow_incomplete: bool, findings: list[Finding]) -> list[Ranking]:
    whole = scores.grid
    grid = whole.shared_with(whole, findings) if allow_incomplete else whole
    left_out = [name for name in whole.datasets if name not in grid.datasets]
    lacking = (c for c in whole.conditions_of("mpc") if c not in grid.conditions)
    left_out += (_place(whole, c) for c in lacking if c.dataset in grid.datasets)
    findings += grid_findings(scores.on(grid))
    task_axis = next((axis for axis in grid.roles.models if plain_name(axis) == "task"), "")

    def name_of(model: Model) -> str:
        terms = tuple(term for term in model.terms if term[0] != task_axis)
        return Model(terms).name if terms else "model"

    ranked = scores.on(grid).means().sort(-pl.col(_ranked_by(grid)), "model", nulls_last=True)
    models = [grid.models[number] for number in ranked["model"]]
    tasks: dict[str, list[Model]] = {}
    for model in sorted(models, key=lambda model: model.axes.get(task_axis, "")):
        tasks.setdefault(model.axes.get(task_axis, ""), []).append(model)
    palette = Palette([*dict.fromkeys(name_of(m) for members in tasks.values() for m in members)])
    scale = Scale.of(scores.metric, scores.frame["score"])
    return [
        Ranking(
            task,
            scores.on(grid.with_models(members)),
            [*map(name_of, members)],
            scale,
            palette,
            left_out,
        )
        for task, members in tasks.items()
    ]


class Lead(NamedTuple):
    """One model's score minus another's. The bounds are None if there are too few images."""

    ahead: str
    behind: str
    is_next: bool  # whether no model is ranked between them
    n_seeds: int
    delta: float
    low: float | None
    high: float | None

    @property
    def is_real(self) -> bool:
        return self.low is not None and self.low > ROUNDING


def leads_of(ranking: Ranking, resampler: Resampler, n_tests: int = 1) -> list[Lead]:
    """Test each model against the next, then the first against the rest.

    The intervals are widened to hold for `n_tests` at once (Bonferroni).
    """
    names = ranking.scores.drop_nulls("score")["name"].to_list()
    if len(names) < 2:
        return []
    drawn = dict(zip(ranking.names, ranking.values.resampled(resampler), strict=True))
    datasets = {condition.dataset for condition in ranking.grid.conditions_of(ranking.quantity)}
    n_units = resampler.within(datasets).n_units

    def lead(ahead: str, behind: str, is_next: bool) -> Lead:
        better, worse = drawn[ahead][ranking.quantity], drawn[behind][ranking.quantity]
        spread = difference(worse, better, n_units)
        bounds = spread.bounds(resampler.sampling.tail / n_tests)
        low, high = (None if isnan(bound[0]) else bound[0] for bound in bounds)
        n_seeds = min(len(better.seeds), len(worse.seeds))
        return Lead(ahead, behind, is_next, n_seeds, spread.estimate[0], low, high)

    return [
        *(lead(ahead, behind, True) for ahead, behind in pairwise(names)),
        *(lead(names[0], behind, False) for behind in names[2:]),
    ]
