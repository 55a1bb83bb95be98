"""A paired bootstrap over images: the same resamples serve every run and every model."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from vernier_arrow.core import limits
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.metrics import Metric
from vernier_arrow.core.progress import tracked
from vernier_arrow.core.schemas import UNASSIGNED
from vernier_arrow.core.slices import Partition, find_axis
from vernier_arrow.evaluation.reductions import with_overall
from vernier_arrow.kernel.matches import Matches, group_rows
from vernier_arrow.kernel.resampling import draw_weights, resample_groups
from vernier_arrow.kernel.threads import core_count, in_parallel, using_threads
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.stats.spread import share, spread_of
from vernier_arrow.study.reader import Study

_FEWEST_RESAMPLES = 20
_RESAMPLES_PER_TASK = 250


@dataclass(frozen=True)
class Sampling:
    resamples: int = 1000
    confidence: float = 0.95
    seed: int = 0
    cluster: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        count, most = self.resamples, limits.RESAMPLES
        if not isinstance(count, Integral) or not _FEWEST_RESAMPLES <= count <= most:
            raise UsageError(f"resamples is {count}. Give {_FEWEST_RESAMPLES} to {most:,}.")
        if not 0.5 <= self.confidence < 1:
            raise UsageError(f"confidence is {self.confidence}. Give a fraction such as 0.95.")
        if not isinstance(self.seed, Integral) or self.seed < 0:
            raise UsageError(f"seed is {self.seed}. Give a whole number from 0 up.")

    @property
    def tail(self) -> float:
        return (1 - self.confidence) / 2

    @property
    def metadata(self) -> dict[str, Any]:
        named = {name: getattr(self, name) for name in ("resamples", "confidence", "seed")}
        return {name: str(value) for name, value in named.items()} | {"cluster": self.cluster}


class Draws(NamedTuple):
    """One run's metric: first on the data as they are, then on each resample."""

    slices: Array  # (1 + resamples, slices), the overall one first
    classes: Array  # (1 + resamples, classes), over all images


class Bootstrap:
    """`load` gives a run's match table by name. `partitions` are all that the images have."""

    def __init__(
        self,
        truth: PreparedTruth,
        load: Callable[[str], Matches],
        partitions: Sequence[Partition],
        sampling: Sampling,
        with_slices: bool,
    ) -> None:
        self.truth, self.sampling, self._load = truth, sampling, load
        self.partitions = with_overall(truth, partitions if with_slices else ())
        self.slices = [(each.axis, value) for each in self.partitions for value in each.values]
        self.unit = _units(truth.images.n_evaluated, partitions, sampling.cluster)
        if len(self.unit) * sampling.resamples > limits.RESAMPLE_WEIGHTS:
            raise InputError(
                f"images × resamples is past the limit of {limits.RESAMPLE_WEIGHTS:,}.",
                "Lower {--resamples}.",
            )
        self._known: dict[tuple[str, str], Array] = {}

    @classmethod
    def of_study(cls, study: Study, sampling: Sampling, with_slices: bool) -> "Bootstrap":
        return cls(study.truth, study.matches, study.partitions, sampling, with_slices)

    def for_other_runs(self, load: Callable[[str], Matches]) -> "Bootstrap":
        """The same resamples, for another study of the same truth."""
        _ = self.weights
        other = copy(self)
        other._load, other._known = load, {}
        return other

    @cached_property
    def weights(self) -> Array:
        """(1 + resamples, images): how often each image counts."""
        drawn = draw_weights(int(self.unit.max()) + 1, self.sampling.resamples, self.sampling.seed)
        return np.vstack([np.ones((1, len(self.unit)), drawn.dtype), drawn[:, self.unit]])

    def units_with_objects(self, label_of_object: Array, n_labels: int) -> Array:
        """For each label, how many images or clusters hold its objects."""
        objects = self.truth.objects
        pairs = np.column_stack([label_of_object, self.unit[objects.image]])[objects.counted != 0]
        return np.bincount(np.unique(pairs, axis=0)[:, 0], minlength=n_labels)

    @cached_property
    def n_units(self) -> Array:
        image = self.truth.objects.image
        counts = [self.units_with_objects(p.part[image], len(p.values)) for p in self.partitions]
        return np.concatenate(counts)

    def interval(self, draws: Array) -> tuple[Array, Array]:
        """Of a score, given as (1 + resamples, ..., slices)."""
        low, high = spread_of(draws, self.n_units).bounds(self.sampling.tail)
        return np.maximum(low, 0), high

    def of_runs(self, names: Sequence[str], metric: str) -> dict[str, Array]:
        """The slices of each run's draws."""
        for _ in self.each([name for name in names if (name, metric) not in self._known], metric):
            pass
        return {name: self._known[name, metric] for name in names}

    def each(self, names: Sequence[str], metric: str) -> Iterator[Draws]:
        """Each run's draws in turn. A core holds one match table at a time."""
        (chosen,) = self.truth.settings.select(metric)
        few_runs = len(names) < 4 * core_count()
        n_pieces = -(-self.sampling.resamples // _RESAMPLES_PER_TASK) if few_runs else 1
        tasks = [(name, rows) for name in names for rows in np.array_split(self.weights, n_pieces)]

        def resample(task: tuple[str, Array]) -> Draws:
            return self._resample(self._load(task[0]), chosen, task[1])

        size = len(self.truth.objects.image) * self.sampling.resamples
        with using_threads(None):
            results = in_parallel(resample, tasks, size)
        done = iter(tracked(results, len(tasks), "Resampling", self.sampling.progress))
        for name in names:
            pieces = [next(done) for _ in range(n_pieces)]
            draws = Draws(*map(np.concatenate, zip(*pieces, strict=True)))
            self._known[name, metric] = draws.slices
            yield draws
        next(done, None)  # lets the bar and the threads end

    def _resample(self, matches: Matches, metric: Metric, weights: Array) -> Draws:
        objects, settings = self.truth.objects, self.truth.settings
        means, classes = [], None
        for each in self.partitions:
            object_rows, bounds = group_rows(each.part[objects.image], len(each.values))
            parts = matches.split(each.part.take(matches.image), len(each.values))
            for number, (rows, tally) in enumerate(parts):
                own, image = object_rows[bounds[number] : bounds[number + 1]], matches.image[rows]
                values = resample_groups(tally, image, objects, own, settings, metric, weights)
                classes = values if classes is None else classes
                means.append(_macro_mean(values))
        assert classes is not None
        return Draws(np.column_stack(means), classes)


def _macro_mean(values: Array) -> Array:
    """Over the classes that a resample holds, as COCO leaves out a class without objects."""
    present = ~np.isnan(values)
    return share(np.where(present, values, 0).sum(axis=1), present.sum(axis=1))


def _units(n_images: int, partitions: Sequence[Partition], cluster: str | None) -> Array:
    """What is drawn: each image alone, or with its whole cluster."""
    if cluster is None:
        return np.arange(n_images)
    by_axis = {each.axis: each for each in partitions}
    chosen = by_axis[find_axis(list(by_axis), cluster, "--cluster")]
    part = chosen.part.astype(np.int64)
    alone = part == chosen.values.index(UNASSIGNED)
    return np.unique(
        np.where(alone, len(chosen.values) + np.arange(n_images), part), return_inverse=True
    )[1]
