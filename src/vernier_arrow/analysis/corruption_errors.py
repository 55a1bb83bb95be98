"""mCE and relative mCE (Hendrycks and Dietterich 2019): errors as shares of a reference's."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from vernier_arrow.analysis.results.wide import IS_OVERALL
from vernier_arrow.analysis.scores import STRATA, Scores
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.metrics import ROUNDING
from vernier_arrow.core.text import listed, plain_name
from vernier_arrow.grid.means import Means, axis_column, ratio
from vernier_arrow.grid.roles import CORRUPTION, DATASET, SEVERITY

ERRORS = ("mce", "relative_mce")


def corruption_errors(
    scores: Scores, by: Sequence[str], reference: str, findings: list[Finding]
) -> pl.DataFrame:
    """Compute `mce` and `relative_mce` for the rows of `scores.means(by)`.

    Each is a ratio for each corruption, of the means over its severities, and then a mean of those.
    """
    grid = scores.grid
    if not grid.has_conditions:
        problem = "there are no corruptions, so there is no mCE."
        fix = "Drop {--reference}" + (", or name a {--baseline}." if grid.splits_datasets else ".")
        raise UsageError(problem, fix, "no-corruptions")
    parts = [DATASET, CORRUPTION, *([SEVERITY] if SEVERITY in by else [])]
    rows = scores.means([*parts, *(name for name in by if name in STRATA)])
    rows = rows.filter(pl.col(DATASET).is_in(grid.datasets))  # not their mean
    sign, best = (1, _best_score(scores, findings)) if scores.higher_is_better else (-1, 0)
    rows = rows.with_columns(
        mce=sign * (best - pl.col("mpc")), relative_mce=sign * (pl.col("p") - pl.col("mpc"))
    )
    rows = _beside_reference(scores, rows, reference)
    weights = Means(grid, parts).weights.filter(quantity="mpc").select("row", "run").drop_nulls()
    errors = {}
    for name in ERRORS:
        divisor = pl.col(f"{name}_reference")
        undefined = rows.filter(IS_OVERALL, (divisor > ROUNDING).not_().fill_null(True))
        if len(undefined):
            where = listed(undefined[CORRUPTION].unique(maintain_order=True))
            problem = f"{name} is null where {reference} lacks runs or loses nothing: {where}."
            findings.append(Finding("no-reference-error", problem))
        usable = rows.filter(divisor > ROUNDING)
        usable = usable.with_columns(score=ratio(usable[name], usable[f"{name}_reference"]))
        # Each run stands for its corruption's ratio, so that the grid's own mean averages them.
        of_runs = weights.join(usable, "row").select(scores.frame.columns)
        keys = scores.frame.drop("score")
        frame = keys.join(of_runs, keys.columns, "left", maintain_order="left")
        errors[name] = replace(scores, frame=frame).means(by)["mpc"]
    return pl.DataFrame(errors)


def _beside_reference(scores: Scores, rows: pl.DataFrame, reference: str) -> pl.DataFrame:
    """Add the reference's errors. If it is several models, as for two tasks, each has its own."""
    grid = scores.grid
    chosen = grid.select(reference, "--reference", several=True).models
    shared = [
        axis_column(axis)
        for axis in grid.roles.models
        if plain_name(axis) in ("task", DATASET) or len({m.axes[axis] for m in chosen}) > 1
    ]
    keys = ["part", "axis", "value", *shared]
    of_reference = rows.filter(pl.col("model").is_in([*map(grid.models.index, chosen)]))
    return rows.join(of_reference.select(*keys, *ERRORS), keys, "left", suffix="_reference")


def _best_score(scores: Scores, findings: list[Finding]) -> int:
    """Find the score without any error: 1, or 100 for a table in percent."""
    values = scores.frame["score"].drop_nulls()
    if not values.is_between(0, 100).all():
        problem = f"{scores.metric} is no fraction or percentage, so it has no error to compare."
        raise InputError(problem, "Drop {--reference}.", "unbounded-metric")
    if (values <= 1).all():
        return 1
    problem = f"{scores.metric} has values above 1, so mCE reads it as percent."
    findings.append(Finding("percent", problem))
    return 100
