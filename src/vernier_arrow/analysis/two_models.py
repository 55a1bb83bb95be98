"""The sides of a comparison of two models, of one study or of two."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl

from vernier_arrow.analysis.grid import Grid, in_paper_order, unequal_replicas
from vernier_arrow.analysis.inputs import as_study, names_a_study
from vernier_arrow.analysis.means import Means
from vernier_arrow.analysis.rates import deployed_for, study_grid
from vernier_arrow.analysis.sides import ROLES, Contrast, Question, Sides, check_same_footing
from vernier_arrow.analysis.stored_findings import (
    objections,
    of_whole_study,
    refuse_verdict,
    why_missing,
)
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding, once_per_code
from vernier_arrow.core.inputs import Cross
from vernier_arrow.core.schemas import OVERALL
from vernier_arrow.core.text import listed
from vernier_arrow.stats.rates import metric_names
from vernier_arrow.stats.resampler import Resampler
from vernier_arrow.study.reader import Study


def of_studies(
    source: Any, other: Any, models: tuple[Any, Any], question: Question, findings: list[Finding]
) -> Sides:
    """Two models, of one study if `other` is None."""
    first = _study(source, question.slices, question.cross).accepting(question.accept)
    second = first if other is None else _study(other, None, None).accepting(question.accept)
    if other is None and any(model is None for model in models):
        raise _needs_two_models()
    prints = first.header.truth_fingerprint, second.header.truth_fingerprint
    check_same_footing(first, second, prints[0] == prints[1])
    _check_same_images(first, second, question.accept, findings)
    metrics, studies = metric_names(first.settings, question.metrics), (first, second)
    deployed = [deployed_for(study, metrics, question.min_score) for study in studies]
    partitions = first.partitions or second.partitions
    ours = question.resampler(first, first.matches, partitions, deployed[0])
    resamplers, contrasts = (
        (ours, ours.for_other_runs(second.matches, deployed[1])),
        list[Contrast](),
    )
    choosers = partial(_chosen, "--base", *models), partial(_chosen, "--candidate", *models[::-1])
    for metric in metrics:
        grids = [
            study_grid(study, metric, own, question.over, choose, findings)
            for study, own, choose in zip(studies, deployed, choosers, strict=True)
        ]
        if second is first and grids[0].models.equals(grids[1].models):
            raise _needs_two_models()
        complete = _on_one_grid(studies, grids, question, findings)
        _audit(studies, complete, question, findings)
        contrasts += _contrasts(complete, resamplers, question.by)
    return Sides(
        ours, contrasts, " and ".join(dict.fromkeys(map(str, filter(None, deployed)))) or None
    )


def _check_same_images(
    base: Study, other: Study, accept: frozenset[str], findings: list[Finding]
) -> None:
    old, new = base.header.recipe, other.header.recipe
    if old and new and (changes := old.changes(new)):
        problem = f"the sides' models saw different images: {listed(changes)}."
        if "other-recipe" not in accept:
            fix = "Run both in the same way or, to compare them so, pass {--accept:other-recipe}."
            raise InputError(problem, fix, "other-recipe")
        findings.append(Finding("other-recipe", problem))


def _needs_two_models() -> UsageError:
    return UsageError("one study needs two different models.", "Pass {--base} and {--candidate}.")


def _study(source: Any, slices: Any, cross: Cross) -> Study:
    if not names_a_study(source):
        problem = "nothing is given to compare." if source is None else f"{source} is not a study."
        kind = UsageError if source is None else InputError
        raise kind(problem, "Pass a folder that `sweep` wrote, or two runs with {--gt}.")
    if slices is None and not cross:
        return as_study(source)
    return Study(getattr(source, "path", source), slices=slices, cross=cross)


def _chosen(option: str, own: str | None, other_sides: str | None, grid: Grid) -> Grid:
    """Of two studies, one with a single model needs no name for it."""
    return grid.select(other_sides if own is None and len(grid.models) > 1 else own, option)


def _on_one_grid(
    studies: Sequence[Study], grids: Sequence[Grid], question: Question, findings: list[Finding]
) -> list[Grid]:
    """Every run that either study knows of. One that a side lacks is never passed over."""
    used = [grid.slots.drop_nulls("run") for grid in grids]
    is_begun = pl.col("corruption").is_in({name for own in used for name in own["corruption"]})
    pairs = in_paper_order(pl.concat(grid.pairs for grid in grids))
    pairs = pairs.filter(is_begun | (pl.col("quantity") != "validation_mpc"))
    grids = [replace(grid, pairs=pairs) for grid in grids]
    if question.allow_incomplete:
        grids = [grids[0].shared_with(grids[1], findings), grids[1].shared_with(grids[0], [])]
    for role, study, grid in zip(ROLES, studies, grids, strict=True):
        model, name, *_ = grid.models.row(0)
        reasons = why_missing(role, study, grid.run_names)
        is_defined = grid.table.scores(grid.metric)["score"].count() > 0
        if (is_defined or reasons) and (missing := grid.missing(model, "p", "mpc")):
            problem = f"the {role} ({name}) is missing runs: {listed(missing, 20)}."
            wider = "Add them or, without a gate, pass {--allow-incomplete:True}."
            fix = "Add them." if question.allow_incomplete else wider
            raise InputError(Finding("missing-runs", problem, fix, details=reasons))
        if missing := grid.missing(model, "validation_mpc"):
            problem = f"the {role} lacks validation runs: {listed(missing)}."
            findings.append(Finding("missing-validation-runs", problem))
    return grids


def _audit(
    studies: Sequence[Study], grids: Sequence[Grid], question: Question, findings: list[Finding]
) -> None:
    """Warn of what is known against either side's runs. A gate refuses some of it."""
    refused, of_runs = list[Finding](), list[Finding]()
    for role, study, grid in zip(ROLES, studies, grids, strict=True):
        known, general = study.findings_of(grid.run_names), of_whole_study(study)
        refused += objections(role, known, question.accept)
        findings += general
        folder = "" if studies[0] is studies[1] else f"{study.path}/"
        of_runs += (replace(f, source=folder + f.source) for f in known if f not in general)
    if kept := [f.source for f in of_runs if f.code == "kept"]:  # a verdict rests on each of them
        problem = f"kept from an earlier sweep, for files that are gone: {listed(kept)}."
        of_runs = [Finding("kept", problem), *(f for f in of_runs if f.code != "kept")]
    unequal = unequal_replicas(*grids)
    findings += [*once_per_code(of_runs), *unequal]
    if "unequal-seeds" not in question.accept:
        fix = "Add the missing ones or, to judge them as they are, pass {--accept:unequal-seeds}."
        refused += (replace(f, problem=f"{f.code}: {f.problem}", fix=fix) for f in unequal)
    if question.is_gated:
        refuse_verdict(refused)


def _contrasts(
    grids: list[Grid], resamplers: Sequence[Resampler], by: list[str]
) -> Iterator[Contrast]:
    for parts in ([], ["corruption"]) if "corruption" in by else ([],):
        means = [Means(grid, parts) for grid in grids]
        names = means[0].rows["corruption"] if parts else [OVERALL]
        for name, base, candidate in zip(names, *map(Means.drawn, means, resamplers), strict=True):
            for quantity in ("mpc", "rpc") if parts else ("p", "mpc", "rpc"):
                yield Contrast(name, quantity, grids[0].metric, base[quantity], candidate[quantity])
