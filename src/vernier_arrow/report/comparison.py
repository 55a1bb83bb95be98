"""A candidate against a base: what it gains and loses, where, and by which kinds of error."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import polars as pl

from vernier_arrow.analysis.frames import strata_frame
from vernier_arrow.analysis.results.wide import IS_OVERALL
from vernier_arrow.analysis.scores import datasets_behind
from vernier_arrow.analysis.sides import ROLES
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.metrics import ROUNDING
from vernier_arrow.evaluation.strata import CLASS_AXIS
from vernier_arrow.grid.grid import MEAN, Grid, Model
from vernier_arrow.grid.means import Means
from vernier_arrow.grid.roles import CORRUPTION, DATASET
from vernier_arrow.report.causes import NOTABLE, errors_per_100, how_errors_count
from vernier_arrow.report.charts.figure import Table, points_of
from vernier_arrow.report.charts.plots import Heatmap
from vernier_arrow.report.charts.style import Scale
from vernier_arrow.report.content import Conclusion, Content, Section
from vernier_arrow.report.deployment import THRESHOLD
from vernier_arrow.report.diagnoses import Diagnoses
from vernier_arrow.report.headline import caveats, unranked
from vernier_arrow.report.labels import capital, corruption_label, in_words, quoted, stratum_label
from vernier_arrow.report.ranking import Ranking
from vernier_arrow.report.tested import interval_text
from vernier_arrow.stats.resampler import Resampler
from vernier_arrow.stats.spread import Spread, difference, simultaneous_tail
from vernier_arrow.writers.display import ONE_CHECKPOINT, Column, Display

_OVERALL, _WHERE, _WHY = "Candidate against base", "Gains and losses", "Errors that differ"
_MOST_STRATA, _MOST_NAMED = 12, 3
_SPREAD = [field.name for field in fields(Spread)]
_DELTA = pl.col("candidate") - pl.col("base")


def two_models(grid: Grid, base: str | None, candidate: str | None) -> Grid:
    """Keep the base and the candidate, in that order. If neither is named, keep all."""
    if base is None and candidate is None:
        return grid
    named = ((name, f"--{role}") for name, role in zip((base, candidate), ROLES, strict=True))
    models = [grid.select(name, option).models[0] for name, option in named if name is not None]
    if len(set(models)) < 2:
        problem = "a comparison needs two different models."
        raise UsageError(problem, "Pass {--base} and {--candidate}.", "needs-two-models")
    return grid.with_models(models)


@dataclass(frozen=True)
class Comparison:
    ranking: Ranking  # of the two alone
    models: Sequence[Model]  # the base, then the candidate
    scores: pl.DataFrame  # of each run: overall, and in any slices and classes
    resampler: Resampler | None  # None leaves it untested

    @classmethod
    def of(
        cls,
        rankings: Sequence[Ranking],
        grid: Grid,
        classes: Sequence[pl.DataFrame] = (),
        resampler: Resampler | None = None,
    ) -> "Comparison":
        ranking, *others = rankings
        if others:
            problem = "the base and the candidate are of different tasks."
            raise UsageError(problem, "Give {--candidate} the base's task.", "different-tasks")
        return cls(ranking, grid.models, pl.concat([ranking.values.frame, *classes]), resampler)

    @cached_property
    def numbers(self) -> list[int]:
        """The places of the base and the candidate in the ranking."""
        return [*map(self.ranking.grid.models.index, self.models)]

    @property
    def names(self) -> list[str]:
        return [quoted(self.ranking.names[number]) for number in self.numbers]

    def paired(self, means: pl.DataFrame, value: str, *keys: str) -> pl.DataFrame:
        """Set the two models' values side by side, as `base`, `candidate` and `delta`."""
        base, candidate = (
            means.filter(model=number).select("part", *keys, pl.col(value).alias(role))
            for number, role in zip(self.numbers, ROLES, strict=True)
        )
        both = base.join(candidate, ["part", *keys], maintain_order="left")
        return both.drop_nulls().with_columns(delta=_DELTA)

    def _differences(self, quantity: str, by: Sequence[str] = ()) -> pl.DataFrame:
        """Subtract the base in each part of the grid and each stratum, with the `Spread`."""
        scores = self.scores.filter(IS_OVERALL | (not by))
        rows = self.paired(self.ranking.means(by, scores), quantity, *by, "axis", "value")
        if not self.resampler or rows.is_empty():
            return rows.with_columns(**dict.fromkeys(_SPREAD, np.nan))
        parts = Means(self.ranking.grid, by).rows
        drawn = zip(parts, self.ranking.values.resampled(self.resampler, by), strict=True)
        draws = {(part.model, part.part): of_part[quantity] for part, of_part in drawn}
        spreads = []
        for part in (part for part in parts if part.model == self.models[0]):
            base, candidate = (draws[model, part.part] for model in self.models)
            n_units = self.resampler.within(datasets_behind(part, quantity)).n_units
            spread = vars(difference(base, candidate, n_units))
            spreads.append(strata_frame(self.resampler.strata, part=part.part, **spread))
        return rows.join(pl.concat(spreads), ["part", "axis", "value"], maintain_order="left")

    def _with_bounds(self, rows: pl.DataFrame, at_once: bool) -> pl.DataFrame:
        """Add `low`, `high`, and whether they exclude zero. They are null if there is no test."""
        low = high = np.full(len(rows), np.nan)
        if self.resampler:
            sampling, n_tested = self.resampler.sampling, rows["error"].is_not_nan().sum()
            tail = simultaneous_tail(int(n_tested), sampling.confidence)
            spread = Spread(*(rows[name].to_numpy() for name in _SPREAD))
            low, high = spread.bounds(tail if at_once else sampling.tail)
        is_real = (pl.col("low") > ROUNDING) | (pl.col("high") < -ROUNDING)
        return rows.with_columns(low=low, high=high).fill_nan(None).with_columns(is_real=is_real)

    @cached_property
    def overall(self) -> pl.DataFrame:
        """A row for each quantity that both have, with the intervals that `compare` gives."""
        ranking = self.ranking
        labels = {ranking.quantity: ranking.score_title}
        if ranking.grid.has_conditions:  # rPC shares their table if they are percentages too
            labels |= {"p": "P", "rpc": "rPC"} if ranking.scale.factor == 100 else {"p": "P"}
        rows = (
            self._differences(name).filter(IS_OVERALL).with_columns(label=pl.lit(label))
            for name, label in labels.items()
        )
        return self._with_bounds(pl.concat(rows), at_once=False)

    @cached_property
    def places(self) -> pl.DataFrame:
        """A row for each dataset, corruption, slice and class. Their intervals hold all at once."""
        ranking, kinds = self.ranking, dict[str, tuple[pl.DataFrame, list[str]]]()
        if ranking.has_datasets:
            rows = self._differences(ranking.quantity, [DATASET])
            rows = rows.remove((pl.col(DATASET) == MEAN) & ranking.grid.splits_datasets)
            kinds["Dataset"] = rows.drop(DATASET), [*rows[DATASET]]
        if ranking.has_corruptions:
            rows = self._differences("mpc", [CORRUPTION])
            kinds["Corruption"] = rows.drop(CORRUPTION), [*map(corruption_label, rows[CORRUPTION])]
        strata = self._differences(ranking.quantity).remove(IS_OVERALL)
        is_class = pl.col("axis") == CLASS_AXIS
        for kind, rows in (
            ("Image slice", strata.remove(is_class)),
            ("Class", strata.filter(is_class)),
        ):
            kinds[kind] = rows, [*map(stratum_label, rows["axis"], rows["value"])]
        labelled = (
            rows.with_columns(pl.Series("label", labels, pl.String), kind=pl.lit(kind))
            for kind, (rows, labels) in kinds.items()
        )
        return self._with_bounds(pl.concat(labelled), at_once=True)

    @property
    def change(self) -> Scale:
        """The scale of a difference."""
        return Scale("", self.ranking.scale.factor, "+")


def lead_with_comparison(
    content: Content,
    pair: Comparison,
    diagnoses: Diagnoses | None = None,
    gallery: Sequence[Section] = (),
) -> None:
    """Put the comparison first, and fold the sections about each model."""
    ranking, (base, candidate) = pair.ranking, pair.names
    sentences = [*unranked(ranking)] or [*_verdict(pair)]
    content.title, content.subject = "Comparison report", f"{candidate} against {base}"
    content.answer = [" ".join([*sentences, *caveats(ranking)])]
    blocks: list[Section | Conclusion] = []
    if not ranking.scores["score"].null_count():
        blocks += [_overall(pair), *_where(pair)]
        if diagnoses:
            blocks += [*_why(pair, diagnoses), *_rates(pair, diagnoses), *gallery]
    content.conclusions = [block for block in blocks if isinstance(block, Conclusion)]
    content.lead_with(*(block for block in blocks if isinstance(block, Section)))


def _verdict(pair: Comparison) -> Iterator[str]:
    ranking, (base, candidate) = pair.ranking, pair.names
    rows = {row["label"]: row for row in pair.overall.to_dicts()}
    row, text = rows[ranking.score_title], ranking.scale.text
    where = f" {ranking.words.on_others}" * ranking.grid.has_conditions
    scores = f"{ranking.score_title} is {text(row['candidate'])} against {text(row['base'])}"
    if row["low"] is None:
        why = "There are too few images to test that." if pair.resampler else "That was not tested."
        yield f"From {base} to {candidate}, {ranking.score_title} goes from {text(row['base'])}"
        yield f"to {text(row['candidate'])}. {why}"
        return
    if row["is_real"]:
        word = "better" if row["delta"] > 0 else "worse"
        nearest, furthest = map(text, sorted((abs(row["low"]), abs(row["high"]))))
        yield f"{candidate} is {word} than {base}{where}, by {nearest} to {furthest} points:"
        yield f"its {scores}."
    else:
        yield f"{candidate} does not clearly differ from {base}{where}: its {scores}."
        yield f"It may lose up to {text(-row['low'])} points, or gain up to {text(row['high'])}."
    if (clean := rows.get("P")) and clean["low"] is not None:
        word = "better" if clean["delta"] > 0 else "worse"
        verdict = f"it is {word}" if clean["is_real"] else "there is no clear difference"
        values = f"{text(clean['candidate'])} against {text(clean['base'])}"
        yield f"{capital(ranking.words.on_baseline)} {verdict}: {values}."


def _table(pair: Comparison, heading: str, rows: pl.DataFrame) -> Table:
    text = pair.ranking.scale.text
    columns = [
        Column(heading, [*rows["label"]], False),
        *(Column(capital(role), [*map(text, rows[role])], True) for role in ROLES),
        Column("Change", [*map(pair.change.text, rows["delta"])], True),
    ]
    if pair.resampler:
        words = {True: "yes", False: "not clear", None: "too few images"}
        bounds = [*map(interval_text, rows["low"], rows["high"])]
        columns += [
            Column(f"{100 * pair.resampler.sampling.confidence:g}% interval", bounds, True),
            Column("Real?", [words[is_real] for is_real in rows["is_real"]], False),
        ]
    return Table(Display(columns))


def _overall(pair: Comparison) -> Section:
    base, candidate = pair.names
    text = (
        f"The base is {base}, and the candidate {candidate}. Scores are {pair.ranking.scale.label}."
    )
    if pair.resampler:
        seeds = ONE_CHECKPOINT if min(pair.ranking.n_replicates) < 2 else "It allows for the seeds."
        text += f" A change is real if its interval excludes zero. {seeds}"
    return Section(_OVERALL, text, [_table(pair, "Score", pair.overall)], is_open=True)


def _where(pair: Comparison) -> Iterator[Section | Conclusion]:
    if pair.places.is_empty():
        return
    section = Section(_WHERE, f"The {pair.ranking.score_title} in each.", is_open=True)
    by_size = pair.places.sort(
        "is_real", pl.col("delta").abs(), descending=True, nulls_last=True, maintain_order=True
    )
    for kind in pair.places["kind"].unique(maintain_order=True):
        rows = by_size.filter(kind=kind)
        if kind in ("Image slice", "Class"):
            shown = (rows.drop_nulls("low") if rows["low"].count() else rows).head(_MOST_STRATA)
            kind += f" ({len(shown)} of {len(rows):,})" * (len(shown) < len(rows))
            rows = shown
        section.blocks.append(_table(pair, kind, rows.sort("delta", maintain_order=True)))
    if pair.resampler:
        section.text += (
            " The intervals hold for all at once. Of classes and slices, these are the largest "
            "changes that could be tested, and the real ones take precedence."
        )
        named, topics = by_size.filter("is_real"), {"Clear losses": -1, "Clear gains": 1}
    else:  # the largest change among many rare classes would be chance
        section.text += " Nothing was tested. Of many classes or slices, these change most."
        named, topics = by_size.remove(kind="Class"), {"Largest falls": -1, "Largest rises": 1}
    yield section
    *others, last = pair.places["kind"].unique(maintain_order=True).str.to_lowercase()
    anywhere = f"{', '.join(others)} or {last}" if others else last
    for topic, sign in topics.items():
        rows = named.filter(sign * pl.col("delta") > ROUNDING)
        places = [f"{label} {pair.change.text(d)}" for label, d in rows["label", "delta"].rows()]
        if places:
            yield Conclusion(topic, f"{in_words(places, _MOST_NAMED + 1)}.", _WHERE)
        elif pair.places["low"].count():
            yield Conclusion(topic, f"None in a single {anywhere}.", _WHERE)


def _why(pair: Comparison, diagnoses: Diagnoses) -> Iterator[Section | Conclusion]:
    if "errors" not in diagnoses.rows:
        return
    ranking, counts = pair.ranking, errors_per_100(diagnoses)
    rows = pair.paired(ranking.by_panel(counts), "score", "panel", "label")
    heading = pl.col("panel").replace("", "all images")
    points = points_of(rows, series="label", label=heading, value="delta")
    scale = Scale("change in errors per 100 objects", 1, "+")
    figure = Heatmap(f"Errors of {pair.names[1]} minus those of {pair.names[0]}", "", points, scale)
    text = f"How many more errors the candidate makes than the base{how_errors_count(diagnoses)}"
    yield Section(_WHY, text, [figure], is_open=True)
    rows = pair.paired(ranking.means(scores=counts), ranking.quantity, "label")
    rows = rows.filter(pl.col("delta").abs() >= NOTABLE).sort(-pl.col("delta").abs(), "label")
    changes = [
        f"{abs(delta):.1f} {'more' if delta > 0 else 'fewer'} {kind}"
        for kind, delta in rows["label", "delta"].rows()[:_MOST_NAMED]
    ]
    if changes:
        where = f" {ranking.words.on_others}" * ranking.grid.has_conditions
        yield Conclusion("Errors", f"{in_words(changes)} per 100 objects{where}.", _WHY)


def _rates(pair: Comparison, diagnoses: Diagnoses) -> Iterator[Conclusion]:
    ranking, clauses = pair.ranking, []
    for name in ("recall", "precision") if "operating" in diagnoses.rows else ():
        means = ranking.means((), diagnoses.scores("operating", pl.col(name)), skip_undefined=True)
        for base, candidate in pair.paired(means, ranking.quantity).select(ROLES).rows():
            clauses.append(f"{name} is {100 * candidate:.0f}% against {100 * base:.0f}%")
    if clauses:
        where = f"{ranking.words.on_others}, " * ranking.grid.has_conditions
        yield Conclusion("As deployed", capital(f"{where}{in_words(clauses)}."), THRESHOLD)
