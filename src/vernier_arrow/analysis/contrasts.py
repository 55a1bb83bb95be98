"""The rows of a comparison: each quantity on both sides, its paired interval and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from vernier_arrow.analysis.frames import crossed, strata_frame
from vernier_arrow.analysis.gates import Gate, objections, refuse_verdict
from vernier_arrow.analysis.reported import (
    blanks_of,
    shared_blanks,
    unearned_passes,
    without_blanks,
)
from vernier_arrow.analysis.scores import (
    Scores,
    datasets_behind,
)
from vernier_arrow.analysis.sides import (
    ROLES,
    Side,
)
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.metrics import ROUNDING
from vernier_arrow.core.schemas import OVERALL
from vernier_arrow.core.text import plain_name
from vernier_arrow.core.threads import side_by_side, using_threads
from vernier_arrow.evaluation.strata import CLASS_AXIS
from vernier_arrow.grid.means import Means
from vernier_arrow.grid.roles import DATASET
from vernier_arrow.stats.measurement import Measurement
from vernier_arrow.stats.resampler import Resampler, Sampling
from vernier_arrow.stats.spread import Draws, Spread, difference, simultaneous_tail


class Contrast(NamedTuple):
    """One quantity on both sides, in each of the resampler's strata."""

    labels: dict[str, str | bool]
    base: Draws
    candidate: Draws
    resampler: Resampler  # within the datasets that it rests on

    @property
    def delta(self) -> Draws:
        """The difference between these very checkpoints."""
        return Draws.mean_of([self.candidate.values - self.base.values])


@dataclass(frozen=True)
class Question:
    """Which rows are asked for. Its methods take scores by metric, and measurements by side."""

    sides: Sequence[Side]
    by: list[str]
    sampling: Sampling
    gate: Gate | None

    def contrasts(
        self, scores: Sequence[Sequence[Scores]], measured: Sequence[Sequence[Measurement]]
    ) -> list[Contrast]:
        return [
            contrast
            for values, *pair in zip(scores, *measured, strict=True)
            for contrast in _contrasts(values, self._resamplers(pair), self.by)
        ]

    def _resamplers(self, measured: Sequence[Measurement]) -> list[Resampler]:
        base, candidate = (side.source.datasets for side in self.sides)
        partitions = {name: base[name].partitions or candidate[name].partitions for name in base}
        axes = {plain_name(p.axis) for of_dataset in partitions.values() for p in of_dataset}
        if "slice" in self.by and not axes:
            fix = "Pass an image manifest as {--slices}."
            raise InputError("there are no image slices.", fix, "no-slices")
        # A gate on an image axis that is named "class" must not cover the classes instead.
        is_ambiguous = self.gate and "class" in self.by and CLASS_AXIS in axes
        by = [*self.by, "slice"] if is_ambiguous else self.by
        return [measurement.resampler(self.sampling, by, partitions) for measurement in measured]

    def verdicts(
        self, contrasts: Sequence[Contrast], families: pl.Series | None = None
    ) -> pl.DataFrame:
        """Make a row for each contrast and stratum. `families` replaces the gate's own."""
        sampling, gate = self.sampling, self.gate
        strata = strata_frame(contrasts[0].resampler.strata)
        rows = crossed(pl.DataFrame([contrast.labels for contrast in contrasts]), strata)
        rows = rows.with_columns(
            n_images=np.concatenate([contrast.resampler.n_images for contrast in contrasts]),
            is_shared=np.concatenate([contrast.resampler.is_shared for contrast in contrasts]),
            estimated_from=np.repeat(
                [np.fmin(c.base.estimated_from, c.candidate.estimated_from) for c in contrasts],
                len(strata),
            ),
        )
        for role in ROLES:
            side: list[Draws] = [getattr(contrast, role) for contrast in contrasts]
            rows = rows.with_columns(
                pl.Series(role, np.concatenate([draws.estimate for draws in side])),
                pl.Series(f"{role}_sd", np.concatenate([draws.seed_deviation for draws in side])),
            )
        spread = Spread.joined(
            [difference(c.base, c.candidate, c.resampler.n_units) for c in contrasts]
        )
        # A class or slice has rows only where it exists: in some datasets, and in a mean if in all.
        exists = rows["is_shared"].to_numpy() | (rows[DATASET].n_unique() == 1)
        family = np.zeros(len(rows), np.int64) if families is None else families.to_numpy()
        if gate and families is None:
            known = rows.with_columns(has_interval=~np.isnan(spread.error)).filter(exists)
            family[exists] = gate.families(known).to_numpy()
        tails = np.where(family > 1, simultaneous_tail(family, sampling.confidence), sampling.tail)
        low, high = spread.bounds(tails)
        rows = rows.with_columns(delta=spread.estimate, low=low, high=high, family=family)
        is_covered = pl.col("family") > 0
        return rows.fill_nan(None).with_columns(
            verdict=_verdict(),
            gate=pl.when(is_covered).then(gate.outcome if gate else pl.lit(None, pl.String)),
            is_shown=is_covered | (pl.Series(exists) & (pl.col("n_images") > 0)),
        )

    def check_without_blanks(
        self,
        rows: pl.DataFrame,
        whole: Sequence[Contrast],
        scores: Sequence[Sequence[Scores]],
        measured: Sequence[Sequence[Measurement]],
    ) -> None:
        """Refuse a pass that rests on images or classes for which the base has nothing.

        `rows` holds the verdicts of `whole`.
        """
        assert self.gate is not None
        if not self.sides[0].source.settings.has_detections:
            return  # a label map that is missing has been refused
        of_base, contrasts = blanks_of(self.sides[0]), list[Contrast]()
        if not (blanks := shared_blanks(self.sides, of_base)):
            return
        for values, *pair in zip(scores, *measured, strict=True):
            resamplers = self._resamplers(
                [
                    replace(m, measure=without_blanks(m.measure, side, blanks))
                    for m, side in zip(pair, self.sides, strict=True)
                ]
            )
            narrowed = [_rescored(*side) for side in zip(values, resamplers, strict=True)]
            contrasts += _contrasts(narrowed, resamplers, self.by)
        again = self.verdicts(contrasts, rows["family"])
        # A result near the margin may cross it by chance when any images are left out.
        gain = Spread.joined(
            [
                difference(part.delta, full.delta, full.resampler.n_units)
                for part, full in zip(contrasts, whole, strict=True)
            ]
        )
        one_sided = 2 * simultaneous_tail(rows["family"].to_numpy(), self.sampling.confidence)
        low, _ = gain.bounds(one_sided)
        again = again.with_columns(is_clearly_lower=~(low <= 0))
        unearned = [*unearned_passes(self.gate, rows, again, self.sides[0], of_base)]
        refuse_verdict(objections("base", unearned, self.gate.accept))


def _rescored(scores: Scores, resampler: Resampler) -> Scores:
    """Replace the runs' overall scores by those of another resampler."""
    values = {run: draws[0, 0] for run, draws in resampler.draws(scores.runs).items()}
    frame = pl.DataFrame({"run": [*values], "score": [*values.values()]}).fill_nan(None)
    return replace(scores, frame=scores.frame.update(frame, "run", include_nulls=True))


def _contrasts(
    scores: Sequence[Scores], resamplers: Sequence[Resampler], by: list[str]
) -> Iterator[Contrast]:
    if len(scores[0].grid.conditions) == 1:  # a side with one run cannot keep two cores busy
        base_runs, other_runs = (
            partial(r.draws, s.runs) for s, r in zip(scores, resamplers, strict=True)
        )
        with using_threads(None):
            side_by_side(base_runs, other_runs, resamplers[0].size)
    metric, has_conditions = scores[0].metric, any(s.grid.has_conditions for s in scores)
    grid = scores[0].grid
    # Without conditions there is only the score itself, which goes by the metric's name.
    names = {"p": "p", "mpc": "mpc", "rpc": "rpc"} if has_conditions else {"p": metric}
    headline, datasets = grid.breakdown([]), [DATASET] if DATASET in by else []
    finer = [[*datasets, "corruption"]] if "corruption" in by else []
    for parts in (headline, *([datasets] if datasets != headline else []), *finer):
        draws = (s.resampled(r, parts) for s, r in zip(scores, resamplers, strict=True))
        for row, base, candidate in zip(Means(grid, parts).rows, *draws, strict=True):
            keys = [key for key in names if key != "p" or parts == headline]
            if "mpc" not in row.terms and grid.conditions_of("mpc"):
                keys = ["p"]  # only other datasets have corruptions
            for key in keys:
                labels = {DATASET: OVERALL, "corruption": OVERALL, **row.labels, "metric": metric}
                yield Contrast(
                    {**labels, "quantity": names[key], "is_headline": parts == headline},
                    base[key],
                    candidate[key],
                    resamplers[0].within(datasets_behind(row, key)),
                )


def seed_counts(contrasts: Sequence[Contrast]) -> dict[str, str]:
    """Count the checkpoints that each side's verdict rests on."""
    return {
        f"{role}_seeds": str(max(len(getattr(contrast, role).seeds) for contrast in contrasts))
        for role in ROLES
    }


def _verdict() -> pl.Expr:
    delta, low, high = pl.col("delta"), pl.col("low"), pl.col("high")
    cases = {
        "undefined": delta.is_null(),
        "too little data": low.is_null(),
        "candidate is better": (low > ROUNDING) & (delta > 0),
        "candidate is worse": (high < -ROUNDING) & (delta < 0),
    }
    first = [pl.when(applies).then(pl.lit(words)) for words, applies in cases.items()]
    return pl.coalesce(*first, pl.lit("no clear difference"))
