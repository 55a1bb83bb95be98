"""The index of a study: its settings, its datasets, a record of each run, and checksums."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

import msgspec
import xxhash

from vernier_arrow.core.findings import Finding
from vernier_arrow.core.samples import ImageSample
from vernier_arrow.core.schemas import SCHEMAS, settings_metadata
from vernier_arrow.core.settings import Reading, Settings
from vernier_arrow.grid import roles
from vernier_arrow.grid.grid import Grid, GridOptions, make_grid
from vernier_arrow.grid.roles import DATASET
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.storage.paths import FOLDER_NAME
from vernier_arrow.study.names import MATCHES

FORMAT, FORMAT_VERSION = "vernier-arrow study", 3
DONE, FAILED, MISSING = "done", "failed", "missing"
Origin = Literal["file", "model"]  # whether `sweep` read a run, or `run` made it
# Findings that keep a run's sound results out of the tables, and the status that each gives it.
HOLDS = {"copied": FAILED, "stale": MISSING}
# Failures that may pass, and so leave a run missing and not failed.
NOT_THE_RUNS_FAULT = ("unreadable", "damaged", "worker-died", "missing")
_WITH_AXES = ("study.runs", "study.per_class", "study.slices", "plan")
RESERVED_NAMES = {name for kind in _WITH_AXES for name in SCHEMAS[kind]} - {
    "axes",
    "metrics",
    "details",
}
_MATCH_TABLE = re.compile(rf"{MATCHES}/[\w-]+\.parquet")


class _Frozen(msgspec.Struct, frozen=True):
    def but(self, **changes: Any) -> Self:
        return msgspec.structs.replace(self, **changes)


class Record(_Frozen, frozen=True, omit_defaults=True):
    """What an evaluation left, and what it came from. It is written once, with its evidence.

    Its match table holds the same in its metadata, so that a lost index can be rebuilt.
    """

    file: str  # the match table
    version: int  # of the format in which that was written
    origin: Origin
    checksum: str | None = None
    content: str | None = None  # equal for runs with the same detections, however they were saved
    source: str | None = None  # the digest of the file of detections
    reading: Reading | None = None  # None if that is not known
    dataset: str = ""
    findings: tuple[Finding, ...] = ()
    of_maps: bool = False  # then its table holds confusion counts, and there are no shapes
    sketch: str | None = None  # nearly equal for runs with nearly the same detections
    sample: ImageSample | None = None  # the images that the run covers, if not all

    def __post_init__(self) -> None:
        if not _MATCH_TABLE.fullmatch(self.file):
            raise ValueError(f"{self.file!r} is not among the study's match tables")


class StoredRun(_Frozen, frozen=True, omit_defaults=True):
    """A run's place in the study. Its status follows from these fields."""

    name: str
    axes: Mapping[str, str]
    record: Record | None = None  # a failed run keeps that of its last good file
    failure: Finding | None = None  # why the latest attempt gave no result
    notes: tuple[Finding, ...] = ()  # what shows only beside the other runs and the latest listing
    accepted: tuple[str, ...] = ()  # codes of HOLDS that no longer hold it
    excused: tuple[str, ...] = ()  # codes of its record that the runs beside it explain

    @property
    def has_results(self) -> bool:
        """Whether its record stands for it, even if that is held back."""
        return self.record is not None and self.failure is None

    @property
    def sample(self) -> ImageSample | None:
        return self.record.sample if self.record else None

    @property
    def findings(self) -> tuple[Finding, ...]:
        if self.failure:
            return (self.failure,)
        recorded = self.record.findings if self.record else ()
        estimated = [replace(self.sample.finding, source=self.name)] if self.sample else []
        return (*(f for f in recorded if f.code not in self.excused), *estimated, *self.notes)

    @property
    def codes(self) -> set[str]:
        return {finding.code for finding in self.findings}

    @property
    def status(self) -> str:
        if self.failure and self.failure.code not in NOT_THE_RUNS_FAULT:
            return FAILED
        if not self.has_results:
            return MISSING
        held = {note.code for note in self.notes}.difference(self.accepted)
        return next((HOLDS[code] for code in HOLDS if code in held), DONE)

    def noting(self, code: str, problem: str, fix: str = "", **facts: Any) -> Self:
        note = Finding(code, problem, fix, facts, self.name)
        return self.but(notes=(*self.without(code).notes, note))

    def without(self, *codes: str) -> Self:
        notes = tuple(note for note in self.notes if note.code not in codes)
        return self if notes == self.notes else self.but(notes=notes)

    def accepting(self, codes: Iterable[str]) -> Self:
        """Lift these holds, and forget the accepted ones that no longer apply."""
        held = {note.code for note in self.notes if note.code in HOLDS}
        return self.but(accepted=tuple(sorted(held.intersection((*self.accepted, *codes)))))


@dataclass(frozen=True)
class Recipe:
    """How `run` made the images that its models saw."""

    seed: int
    images: str  # a digest of the files
    package_version: str | None  # of the standard corruptions, if any was used
    own: dict[str, str]  # a digest of one output of each of the user's corruptions
    exif: Literal["apply", "ignore"] | None = None  # where sizes could not tell
    frost_photographs: int | None = 6  # None without frost; releases that did not say used six

    def changes(self, new: "Recipe") -> list[str]:
        """Say what would make another image under the same name."""
        pairs: dict[str, tuple[object, object]] = {
            "seed": (self.seed, new.seed),
            "version of the corruptions": (self.package_version, new.package_version),
            "number of frost photographs": (self.frost_photographs, new.frost_photographs),
        }
        changes = [
            f"another {what} ({old}, now {now})"
            for what, (old, now) in pairs.items()
            if None not in (old, now) and old != now
        ]
        changes += ["other image files"] * (self.images != new.images)
        return changes + [
            f"another {n}" for n, digest in new.own.items() if self.own.get(n, digest) != digest
        ]


class DatasetEntry(_Frozen, frozen=True):
    """One ground truth of a study."""

    name: str  # empty for the only one, if the user gave it none
    truth_fingerprint: str
    findings: tuple[Finding, ...] = ()
    cross: tuple[tuple[str, ...], ...] = ()
    recipe: Recipe | None = None

    def __post_init__(self) -> None:
        if self.name and not FOLDER_NAME.fullmatch(self.name):
            raise ValueError(f"{self.name!r} cannot name a dataset's folder")


class Header(_Frozen, frozen=True, kw_only=True, dict=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION  # as it was stored; in memory it is always today's
    options: dict[str, Any] = msgspec.field(name="settings")
    datasets: tuple[DatasetEntry, ...]
    complete: bool = False  # false until the result tables are all in place
    checksums: dict[str, str] = {}  # of each table, by its path without the extension
    runs: tuple[StoredRun, ...] | None = None  # None if they have to be found in the tables

    @cached_property
    def settings(self) -> Settings:
        return make_settings(**self.options)

    @property
    def dataset_axis(self) -> str | None:
        return DATASET if self.datasets[0].name else None

    def entry(self, dataset: str) -> DatasetEntry:
        return next(entry for entry in self.datasets if entry.name == dataset)

    def with_entries(self, entries: Iterable[DatasetEntry]) -> Self:
        """Add these datasets, or replace those of their names."""
        by_name = {entry.name: entry for entry in (*self.datasets, *entries)}
        return self.but(datasets=tuple(by_name[name] for name in sorted(by_name)))

    def dataset_of(self, run: StoredRun) -> str:
        return run.axes[DATASET] if self.dataset_axis else ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What deserves a look in the truths."""
        return tuple(finding for entry in self.datasets for finding in entry.findings)

    @cached_property
    def stamp(self) -> dict[str, str]:
        """The metadata by which a file is known as this study's."""
        only = {"truth_fingerprint": self.datasets[0].truth_fingerprint}
        truths = {"datasets": "named"} if self.dataset_axis else only
        return truths | settings_metadata(self.settings)

    def stamp_of(self, dataset: str) -> dict[str, str]:
        """Give the metadata of the files that rest on one truth."""
        return self.stamp | {"truth_fingerprint": self.entry(dataset).truth_fingerprint}

    def grid(self, runs: Collection[StoredRun], options: GridOptions, source: str = "") -> Grid:
        axes, finished = {r.name: r.axes for r in runs}, [r.name for r in runs if r.status == DONE]
        return make_grid(axes, options, finished, source, self.dataset_axis)

    def to_bytes(self) -> bytes:
        document = msgspec.json.encode(self.but(format_version=FORMAT_VERSION))
        sealed = document[:-1] + b',"checksum":"%s"}' % checksum(document).encode()
        return msgspec.json.format(sealed) + b"\n"


def checksum(content: Any) -> str:
    return xxhash.xxh3_64_hexdigest(content)


def axes_among(runs: Iterable[StoredRun]) -> list[str]:
    return roles.axes_among(run.axes for run in runs)
