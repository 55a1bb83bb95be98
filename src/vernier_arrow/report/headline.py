"""The page's first sentences. They call a model best only if a test says so."""

from collections.abc import Collection, Iterator, Sequence

import polars as pl

from vernier_arrow.core.metrics import ROUNDING
from vernier_arrow.report.labels import in_words, quoted
from vernier_arrow.report.ranking import Lead, Ranking
from vernier_arrow.writers.display import percent

_MOST_REASONS = 2


def headline(ranking: Ranking, leads: Sequence[Lead] | None = None) -> str:
    """Sum up a ranking. `leads` is None if none was tested."""
    sentences = [*unranked(ranking), *_winner(ranking, leads), *caveats(ranking)]
    return " ".join([f"Task {ranking.task}:"] * bool(ranking.task) + sentences)


def caveats(ranking: Ranking) -> Iterator[str]:
    if axis := ranking.seed_axis:
        yield (
            "Each seed is ranked on its own, so this is about single checkpoints: "
            f"to compare models, pass --over {axis}."
        )
    if not ranking.is_higher_better:
        yield f"Whether higher {ranking.scale.title} is better is not known."
    if ranking.left_out:
        yield f"This leaves out {in_words(ranking.left_out)}, which not every model has."


def unranked(ranking: Ranking, besides: Collection[str] = ()) -> Iterator[str]:
    """Name the models without a score, and say why."""
    grid = ranking.grid
    lacking = ranking.scores.filter(pl.col("score").is_null(), ~pl.col("name").is_in([*besides]))
    covered = {condition.dataset for condition in grid.conditions_of(ranking.quantity)}
    if not covered:
        absent = "other dataset" if grid.baseline_dataset else "corrupted run"
        yield f"No model could be ranked, because there is no {absent} to average."
    elif grid.splits_datasets and (bare := [d for d in grid.datasets if d not in covered]):
        yield f"No model could be ranked, because there is no corrupted run on {in_words(bare)}."
    elif len(lacking) > _MOST_REASONS:
        yield f"{in_words(map(quoted, lacking['name']))} could not be ranked, for lack of results."
    else:
        for model, name in lacking["model", "name"].rows():
            yield f"{quoted(name)} could not be ranked, because it {_lack(ranking, model)}."


def _lack(ranking: Ranking, number: int) -> str:
    grid, model = ranking.grid, ranking.grid.models[number]
    if not grid.has_results(model):
        return f"has no {ranking.scale.title} in any run"
    return f"lacks {in_words(grid.missing(model, ranking.quantity))}"


def _winner(ranking: Ranking, leads: Sequence[Lead] | None) -> Iterator[str]:
    ranked = ranking.scores.drop_nulls("score")
    if ranked.is_empty():
        return
    name, score, rpc = ranked.select("name", "score", "rpc").row(0)
    first, value, title = quoted(name), ranking.scale.text(score), ranking.score_title
    among = "Of the others, " if 1 < len(ranked) < len(ranking.scores) else ""
    tied = ranked.filter(pl.col("score") >= score - ROUNDING)["name"]
    if len(tied) > 1:
        yield f"{among}{in_words(map(quoted, tied))} share the highest {title}, {value}."
        return
    its_leads = [lead for lead in leads or () if lead.ahead == name]
    if len(ranked) == 1:
        yield f"The {title} of {first} is {value}."
    elif its_leads and all(lead.is_real for lead in its_leads):
        yield f"{among}{first} does best{_where(ranking)}: its {title} is {value}."
    else:
        yield f"{among}{first} has the highest {title}, {value}."
    if rpc is not None:
        verb = "It keeps" if ranking.is_higher_better else "That is"
        yield f"{verb} {percent(rpc)}% of its {ranking.words.baseline_score}."
    if len(ranked) > 1:
        yield _verdict(ranking, its_leads, quoted(ranked["name"][1]))


def _where(ranking: Ranking) -> str:
    if ranking.grid.has_conditions:
        return f" {ranking.words.on_others}"
    return f" over the {len(ranking.grid.datasets)} datasets" if ranking.has_datasets else ""


def _verdict(ranking: Ranking, leads: Sequence[Lead], second: str) -> str:
    if not ranking.is_higher_better:
        return f"Its difference from {second} was not tested."
    if not leads:
        return f"Its lead over {second} was not tested."
    if leads[0].low is None:
        return f"There are too few images to test its lead over {second}."
    if unclear := [quoted(lead.behind) for lead in leads if not lead.is_real]:
        sources = (
            f"on these images and {ranking.replicates}"
            if ranking.is_averaged
            else "on these images"
        )
        return f"Its lead over {in_words(unclear)} is within what chance gives {sources}."
    if min(lead.n_seeds for lead in leads) == 1 and not ranking.seed_axis:
        return f"Its lead over {second} is real, for these checkpoints."
    return f"Its lead over {second} is real."
