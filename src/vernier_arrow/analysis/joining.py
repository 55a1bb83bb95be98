"""Results joined to their manifest, and their metrics as columns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.metrics import UNDEFINED, Metric, is_ap_or_ar
from vernier_arrow.core.text import counted, listed
from vernier_arrow.readers.results.manifests import Manifest, read_manifest
from vernier_arrow.readers.results.run_results import Conditions, RunResult, Stats, other_name
from vernier_arrow.readers.results.sources import read_results


@dataclass(frozen=True)
class Joined:
    manifest: Manifest
    runs: list[RunResult]
    rows: list[int]  # the manifest row of each run
    absent: list[int]  # the manifest rows without a run


def join_runs(results: Any, manifest_source: Any, with_slices: bool, notes: list[str]) -> Joined:
    manifest = read_manifest(manifest_source, "result", notes)
    row_of = manifest.rows_by(manifest.keys)
    given = read_results(results, with_slices, notes)
    joined: dict[str, RunResult] = {}
    strays = []
    for run in given:
        key = next((label for label in run.labels if label in row_of), None)
        if key is None:
            strays.append(run.labels[0])
        elif (earlier := joined.setdefault(key, run)) is not run:
            raise InputError(
                f"{earlier.source} and {run.source} both have the label {key!r}. "
                "Give each run its own."
            )
    name = manifest.records.name
    if not joined:
        raise InputError(
            f"no result has a row in {name}. The results' labels are {listed(strays)}; its keys "
            f"are {listed(row_of)}. Make them agree, for instance with `eval --label`."
        )
    if strays:
        notes.append(
            f"skipped {counted(len(strays), 'run')} with no row in {name}: "
            f"{listed(sorted(strays))}."
        )
    if absent := [key for key in row_of if key not in joined]:
        notes.append(f"{name} has {counted(len(absent), 'row')} with no run: {listed(absent)}.")
    keys = sorted(joined)
    rows = [row_of[key] for key in keys]
    return Joined(manifest, [joined[key] for key in keys], rows, [row_of[key] for key in absent])


class MetricColumns:
    """Metrics by any of their names. NaN stands for missing and undefined alike."""

    def __init__(self, stats: Sequence[Stats], conditions: Sequence[Conditions]) -> None:
        self._length = len(stats)
        members: dict[tuple[tuple[str, ...], Conditions], list[int]] = {}
        for number, (own, known) in enumerate(zip(stats, conditions, strict=True)):
            members.setdefault((tuple(own), known), []).append(number)
        self._shapes = [
            (names, known, rows, np.array([[*stats[row].values()] for row in rows], np.float64))
            for (names, known), rows in members.items()
        ]

    @property
    def names(self) -> list[str]:
        """All in byte order, except a canonical name that some runs carry only as its alias."""

        def is_partial(name: str) -> bool:
            return Metric.parse(name) is not None and any(
                name not in names and other_name(name, names, known)
                for names, known, _, _ in self._shapes
            )

        carried = {name for names, *_ in self._shapes for name in names}
        return sorted(name for name in carried if not is_partial(name))

    def __getitem__(self, name: str) -> Array:
        column, is_known = np.full(self._length, np.nan), False
        for names, known, rows, values in self._shapes:
            if own := name if name in names else other_name(name, names, known):
                column[rows], is_known = values[:, names.index(own)], True
        if not is_known:
            raise UsageError(f"unknown metric {name!r}. Choose from {listed(self.names, 30)}.")
        if is_ap_or_ar(name):
            column[column == UNDEFINED] = np.nan
        return column


def differences(conditions: Iterable[Conditions]) -> dict[str, str]:
    """The settings in which runs are known to differ, with their values."""
    distinct = set(conditions)
    seen = {name: {getattr(own, name) for own in distinct} - {None} for name in Conditions._fields}
    return {
        name: " against ".join(sorted(map(str, values)))
        for name, values in seen.items()
        if len(values) > 1
    }


def check_alike(conditions: Iterable[Conditions], where: str, notes: list[str]) -> None:
    """Refuse to average runs that measure different things."""
    for name, values in differences(conditions).items():
        if name != "max_dets":
            raise InputError(
                f"{where} would average runs that differ in {name} ({values}). "
                "Pass each kind of run on its own."
            )
        notes.append(f"{where} averages runs that differ in max_dets ({values}).")
