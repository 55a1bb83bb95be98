"""The objects that a model finds in the clean run and loses under a corruption."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.analysis.grid import CLEAN_PAIR, make_grid
from vernier_arrow.analysis.run_metrics import as_study, of_study
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import id_array
from vernier_arrow.core.corruptions import standard_name
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.schemas import make_table
from vernier_arrow.core.slices import parse_slice
from vernier_arrow.core.text import as_list, cell_text, listed
from vernier_arrow.core.truth import chosen
from vernier_arrow.study.reader import Study


def lost_objects(
    source: Any,
    corruption: str,
    *,
    model: str | None = None,
    severity: int | str | None = None,
    category: int | str | None = None,
    slice: str | Sequence[str] | None = None,
    over: str | Sequence[str] | None = None,
) -> pa.Table:
    """Objects matched at IoU 0.5 in every clean run and missed in some run of a corruption.

    Those that are lost most often come first, and among them those found most confidently.

    Args:
        source: A study.
        corruption: Its name.
        model: Needed if the study has several.
        severity: By default, all of them.
        category: Only objects of this class, by id or name.
        slice: Only objects in this image slice, "AXIS=VALUE".
        over: Axes whose runs are taken together, such as "seed".
    """
    study, notes = as_study(source), list[str]()
    runs = of_study(study, [])
    grid = make_grid(runs, next(iter(runs.values)), as_list(over), notes)
    own, known = grid.choose(model, "--model"), [*grid.pairs, *grid.validation]
    wanted = standard_name(corruption)
    pairs = [p for p in known if p[0] == wanted and cell_text(severity) in (None, p[1])]
    if not pairs:
        choices = listed(dict.fromkeys(" ".join(p) if p[0] == wanted else p[0] for p in known), 25)
        raise UsageError(f"the study has no such corruption or severity. It has: {choices}.")
    if missing := own.missing([CLEAN_PAIR, *pairs]):
        raise InputError(f"{own.name} is missing runs: {listed(missing)}. Add them.")

    def scores(pair: tuple[str, str]) -> Array:
        return np.array([_finding_scores(study, runs.names[run]) for run in own.members([pair])])

    clean_score = scores(CLEAN_PAIR).min(axis=0)
    lost = {level: np.isnan(scores((name, level))) for name, level in pairs}
    n_lost = np.sum([missed.sum(axis=0) for missed in lost.values()], axis=0)
    rows = np.flatnonzero(~np.isnan(clean_score) & (n_lost > 0) & _in_cell(study, category, slice))
    rows = rows[np.lexsort((-clean_score[rows], -n_lost[rows]))]

    truth, objects = study.truth, study.truth.annotations[rows]
    columns = {
        "axes": {axis: [value] * len(rows) for axis, value in zip(grid.axes, own.key, strict=True)},
        "object_id": id_array(objects.ids),
        "image_id": id_array(truth.images.ids[objects.image]),
        "file_name": [truth.images.names[image] for image in objects.image],
        "category_id": id_array(truth.classes.ids[objects.category]),
        "category": [truth.classes.names[category] for category in objects.category],
        "area": objects.area,
        "clean_score": clean_score[rows],
        "n_runs": np.full(len(rows), len(own.members(pairs))),
        "n_lost": n_lost[rows],
        "lost_at": [", ".join(s for s, missed in lost.items() if missed[:, r].any()) for r in rows],
    }
    warn(notes)
    return make_table("lost", columns, corruption=wanted)


def _finding_scores(study: Study, run: str) -> Array:
    """For each object, the score of the detection that found it; NaN if none did."""
    matches, objects = study.matches(run), study.truth.objects
    outcomes, scores = matches.tally.outcomes, np.full(len(objects.image), np.nan)
    matched = outcomes.object >= 0
    scores[outcomes.object[matched]] = matches.score[outcomes.position[matched]]
    return np.where(objects.counted & 1, scores, np.nan)


def _in_cell(study: Study, category: int | str | None, part: str | Sequence[str] | None) -> Array:
    objects = study.truth.annotations
    inside = chosen(category, study.truth.classes, "category")[objects.category]
    if part is None:
        return inside
    slices = {(p.axis, v): p.part == n for p in study.partitions for n, v in enumerate(p.values)}
    if (wanted := parse_slice(part)) not in slices:
        choices = listed(map("=".join, slices), 25)
        raise UsageError(f"the study has no slice {'='.join(wanted)}. It has: {choices}.")
    both: Array = inside & slices[wanted][objects.image]
    return both
