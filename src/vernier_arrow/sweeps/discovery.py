"""Find the runs under a folder, and what each is a run of."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

import pyarrow as pa

from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import IouType, Names, PathLike, RunsSource, TableSource
from vernier_arrow.core.metrics import MAP_METRICS, is_ap_or_ar
from vernier_arrow.core.samples import ImageSample
from vernier_arrow.core.schemas import table_from_rows
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.text import as_list, counted, listed, plain_name
from vernier_arrow.evaluation.counts import detail_columns
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.grid.roles import DATASET, check_axis_names
from vernier_arrow.readers.formats import sniff_run
from vernier_arrow.readers.formats.source import Content
from vernier_arrow.readers.manifests import read_manifest
from vernier_arrow.readers.tabular.partitions import DELTA_LOG, delta_table_of
from vernier_arrow.readers.tabular.shards import are_shards, columnar_files
from vernier_arrow.storage.files import split_extension
from vernier_arrow.storage.paths import AnyPath, children, is_hidden, is_path, locate, resolved
from vernier_arrow.study.changes import FileFacts
from vernier_arrow.study.format import RESERVED_NAMES, Origin
from vernier_arrow.study.names import HEADER
from vernier_arrow.sweeps.map_runs import find_map_runs
from vernier_arrow.sweeps.naming import CLEAN_AXES, Axes, Layout, Pattern


@dataclass(frozen=True)
class FoundRun:
    name: str
    file: str  # under the folder of runs
    source: Any  # a path, or detections in memory
    axes: Axes
    sample: ImageSample | None = None  # the images that it covers, if not all


@dataclass(frozen=True)
class Naming:
    """How runs get their axes, and which files are no runs."""

    manifest: Any = None
    pattern: str | None = None
    exclude: Sequence[str] = ()
    other_inputs: Sequence[Any] = ()  # such as the truth, which may lie among the runs
    iou_type: str = "bbox"
    datasets: Collection[str] = ()  # the names that the study's have, if any
    stored: Collection[str] = ()  # the study's runs, beside which the new ones are understood


@dataclass(frozen=True)
class Listing:
    """The runs that one command brings."""

    runs: list[FoundRun]
    skipped: Sequence[str] = ()
    unplaced: Sequence[str] = ()  # detections whose axes are unknown
    absent: Mapping[str, Axes] = field(default_factory=dict)  # the manifest's rows without a run
    exclude: Sequence[str] = ()
    other_data: Mapping[str, Any] = field(default_factory=dict)  # skipped files, by run name
    origin: Origin = "file"
    dataset: str | None = None  # if it says nothing of the runs on others
    notes: Sequence[Finding] = ()  # to be stored with the run that each has as its source

    def excludes(self, run: str) -> bool:
        return fits(run, self.exclude)

    def missing(self, absent: Mapping[str, Axes]) -> dict[str, Axes]:
        """Keep those of some absent rows that leave a hole."""
        return {key: axes for key, axes in absent.items() if not self.excludes(key)}

    def findings(self, absent: Mapping[str, Axes]) -> Iterator[Finding]:
        if self.skipped:
            files = counted(len(self.skipped), "file")
            yield Finding("skipped-files", f"skipped {files}: {listed(self.skipped)}.")
        if missing := self.missing(absent):
            rows = counted(len(missing), "row")
            yield Finding("missing", f"the manifest has {rows} with no run: {listed(missing)}.")

    @property
    def table(self) -> pa.Table:
        rows = [{**r.axes, "file": r.file, "run": r.name, "status": "run"} for r in self.runs]
        missing = self.missing(self.absent)
        rows += [{**axes, "run": key, "status": "missing"} for key, axes in missing.items()]
        rows += [{"file": file, "status": "cannot be placed"} for file in self.unplaced]
        rows += [{"file": file, "status": "skipped"} for file in self.skipped]
        axes = [
            name
            for row in sorted(rows, key=len, reverse=True)
            for name in row
            if name not in RESERVED_NAMES
        ]
        return table_from_rows("plan", rows, {"axes": [*dict.fromkeys(axes)]})

    def check(self) -> None:
        if self.unplaced:
            raise InputError(
                f"cannot tell the axes of {counted(len(self.unplaced), 'detection file')}: "
                f"{listed(self.unplaced)}.",
                "List them in a {--manifest}, describe the names with a {--pattern} such as "
                "'{{model}}/{{corruption}}_{{severity}}', or {--exclude} them.",
                "unplaced",
            )
        if not self.runs:
            raise InputError(
                f"found no detection files. Skipped: {listed(self.skipped)}.", code="no-runs"
            )


def find_runs(
    runs: RunsSource,
    *,
    manifest: TableSource | None = None,
    pattern: str | None = None,
    exclude: Names | None = None,
    iou_type: IouType = "bbox",
    datasets: Names | Mapping[str, object] | None = None,
) -> pa.Table:
    """Show how `sweep` would understand each file under a folder. Nothing is evaluated.

    Args:
        runs: A folder of detection files, or a mapping from each run's name to its detections.
        manifest: A table with a `key` for each run and a column for each axis.
        pattern: The axes from each run's name, such as "{model}/{corruption}_{severity}".
        exclude: Globs of files to leave out.
        iou_type: Of the files that a framework writes for each, the one to take.
        datasets: The names of the datasets, if there are several.

    Returns:
        A row for each file: its run, that run's axes, and its status.

    Examples:
        >>> va.find_runs("runs/baseline").column_names
        ['file', 'run', 'corruption', 'severity', 'status']
    """
    findings: list[Finding] = []
    names = as_list([*datasets] if isinstance(datasets, Mapping) else datasets)
    listing = list_runs(
        runs, Naming(manifest, pattern, as_list(exclude), (), iou_type, names), findings
    )
    warn(findings)
    return listing.table


def list_runs(
    folder: RunsSource, naming: Naming, findings: list[Finding], facts: FileFacts | None = None
) -> Listing:
    """Find the runs and their axes. With `facts`, a file that has not changed is not opened."""
    if naming.manifest is not None and naming.pattern is not None:
        fix = "Pass only one of {--manifest} and {--pattern}."
        raise UsageError("the axes are given twice.", fix)
    if isinstance(folder, Mapping):
        paths: dict[str, Any] = {str(name): source for name, source in folder.items()}
        content = {name: Content.DETECTIONS for name in paths if not fits(name, naming.exclude)}
        names = {name: name for name in content}
    elif naming.iou_type in MAP_METRICS:
        others = naming.manifest, *naming.other_inputs
        paths, names = find_map_runs(_runs_folder(folder), Settings(naming.iou_type), others)
        names = {file: name for file, name in names.items() if not fits(file, naming.exclude)}
        content = dict.fromkeys(names, Content.DETECTIONS)
    else:
        paths, sniffed = _files_under(folder, (naming.manifest, *naming.other_inputs))
        wanted = _without_doubles(
            {f for f in paths if not fits(f, naming.exclude)}, naming.iou_type
        )
        sniff = _sniffer(facts, [paths[file] for file in wanted])
        content = {f: sniffed[f] or sniff(path) for f, path in paths.items() if f in wanted}
        # The likeliest first: a file without detections is a failed run only if no other is there.
        candidates = sorted(filter(content.get, content), key=lambda file: -content[file])
        names = {
            f: f.removesuffix("/labels") if sniffed[f] else split_extension(f)[0]
            for f in candidates
        }

    absent: dict[str, Axes] = {}
    if naming.manifest is not None:
        placed, absent = _by_manifest(naming.manifest, names, content, findings)
    else:
        placed = _by_name(names, content, naming)
    if naming.datasets:
        # A file that is not known to be a run may be of no dataset, as a log is.
        placed = {
            f: a
            for f, a in placed.items()
            if DATASET in a or content[f] is Content.DETECTIONS or naming.manifest is not None
        }
        placed, absent = (_on_datasets(axes, naming.datasets) for axes in (placed, absent))
    runs = [FoundRun(names[file], file, paths[file], axes) for file, axes in placed.items()]
    _check_names(runs, Settings(naming.iou_type))
    rest = [file for file in paths if file not in placed]
    unplaced = [file for file in rest if content.get(file) is Content.DETECTIONS]
    skipped = [file for file in rest if content.get(file) is not Content.DETECTIONS]
    other_data = {names[file]: paths[file] for file in skipped if file in names}
    runs.sort(key=lambda run: run.name)
    return Listing(runs, skipped, unplaced, absent, naming.exclude, other_data)


def _sniffer(facts: FileFacts | None, paths: list[AnyPath]) -> Callable[[AnyPath], Content]:
    if facts is None:
        return content_of
    facts.look_at(paths)

    def remembered(path: AnyPath) -> Content:
        known = facts.about(path)
        if known.get("content") not in Content.__members__:
            known["content"] = content_of(path).name
        return Content[known["content"]]

    return remembered


def _on_datasets(runs: Mapping[str, Axes], datasets: Collection[str]) -> dict[str, Axes]:
    """Give each run the axis `dataset`, and refuse one whose dataset is unknown."""
    placed = {
        run: {DATASET if plain_name(a) == DATASET else a: value for a, value in given.items()}
        for run, given in runs.items()
    }
    # Beside `m/day`, `m/night` is not a model's run on the only dataset that is known so far.
    if len(datasets) == 1 and not any(DATASET in axes for axes in placed.values()):
        placed = {run: axes | {DATASET: next(iter(datasets))} for run, axes in placed.items()}
    for run, axes in placed.items():
        if axes.get(DATASET) not in datasets:
            raise InputError(
                f"{run} is of none of the datasets: {listed(datasets)}.",
                "Name it like MODEL/DATASET.json, give a {--pattern} or {--manifest} with the axis "
                "dataset, or add its {--dataset}.",
                "unknown-dataset",
            )
    return placed


def _runs_folder(folder: PathLike) -> AnyPath:
    if not is_path(folder):
        raise UsageError("runs is a folder, or a mapping from each run's name to its detections.")
    root = locate(folder)
    if not root.is_dir():
        raise InputError(f"cannot read {root}: it is not a folder.", "Check {--runs}.")
    if columnar_files(root) and delta_table_of(root):
        problem = f"{root} is a Delta table of one run, not a folder of runs."
        raise InputError(problem, "Give {--runs} the folder that holds it.", "delta-table")
    return root.absolute() if isinstance(root, Path) else root


def _files_under(
    folder: PathLike, inputs: Iterable[Any]
) -> tuple[dict[str, AnyPath], dict[str, Content | None]]:
    others = {resolved(locate(path)) for path in inputs if is_path(path)}
    listing = list(entries(_runs_folder(folder)))
    # Resolving is slow, and only a link can be an input of another name.
    known = {path.name for path in others}
    taken = {
        p
        for _, p, _ in listing
        if (p.name in known or (isinstance(p, Path) and p.is_symlink())) and resolved(p) in others
    }
    paths = {file: path for file, path, _ in listing if path not in taken}
    return paths, {file: content for file, _, content in listing}


def _without_doubles(files: set[str], iou_type: str) -> set[str]:
    """Keep, of the files that frameworks write for one run, the one to evaluate."""
    of_a_type = re.compile(rf"(?<![^\W_])(?:{'|'.join(GEOMETRIES)})(?=\.[\w.]+$)")

    def preferred(file: str) -> str:
        if (name := file.rpartition("/")[2]) in ("labels", "predictions_txt"):
            return file.removesuffix(name) + "predictions.json"
        return of_a_type.sub(iou_type, file)

    return {file for file in files if (other := preferred(file)) == file or other not in files}


def fits(file: str, patterns: Sequence[str]) -> bool:
    """Match globs to the whole path, with or without its extension, and to each part of it."""
    if not patterns:
        return False
    name, parents = split_extension(file)[0], map(str, Path(file).parents[:-1])
    forms = (file, name, *file.split("/"), name.rpartition("/")[2], *parents)
    return any(fnmatch(form, pattern.rstrip("/")) for pattern in patterns for form in forms)


def _by_manifest(
    source: Any, names: dict[str, str], content: dict[str, Content], findings: list[Finding]
) -> tuple[dict[str, Axes], dict[str, Axes]]:
    manifest = read_manifest(source, "result", findings)
    rows = manifest.rows_by([key.replace("\\", "/").removeprefix("./") for key in manifest.keys])
    files: dict[str, str] = {}
    for file, name in names.items():
        keys = (name, file, name.rpartition("/")[2], file.rpartition("/")[2])
        key = next((key for key in keys if key in rows), None)
        if key and files.setdefault(key, file) != file and content[file] is Content.DETECTIONS:
            raise InputError(
                f"the key {key!r} of {manifest.records.name} fits both {files[key]} and {file}.",
                "Give each run's whole path, or leave one out with {--exclude}.",
                "repeated-run",
            )
    placed = {file: manifest.row(rows[key]) for key, file in files.items()}
    return placed, {key: manifest.row(row) for key, row in rows.items() if key not in files}


def _by_name(names: dict[str, str], content: dict[str, Content], naming: Naming) -> dict[str, Axes]:
    runs = [name for file, name in names.items() if content[file] is Content.DETECTIONS]
    layout = None
    if naming.pattern is None:
        layout = Layout([*names.values(), *naming.stored], [*runs, *naming.stored], naming.datasets)
    axes_of = layout.axes_of if layout else Pattern(str(naming.pattern)).axes_of
    known: dict[str, Any] = {name: axes_of(name) for name in names.values()}
    placed: dict[str, Axes] = {}
    taken: dict[tuple[Any, ...], str] = {}
    models = set()
    for file, axes in ((file, known[name]) for file, name in names.items() if known.get(name)):
        model = tuple(value for axis, value in axes.items() if axis not in (*CLEAN_AXES, DATASET))
        if content[file] is Content.OTHER_DATA and model not in models:
            continue  # such as logs/fog_3.json
        models.add(model)
        if (first := taken.setdefault(tuple(axes.items()), file)) == file:
            placed[file] = axes
        elif content[file] is Content.DETECTIONS:
            raise InputError(
                f"{first} and {file} both seem to be the run {', '.join(axes.values())}.",
                "Leave one out with {--exclude}, or use a {--pattern} or {--manifest}.",
                "repeated-run",
            )
    if layout:
        layout.check({names[f]: a for f, a in placed.items() if content[f] is Content.DETECTIONS})
    return placed


def _check_names(runs: Sequence[FoundRun], settings: Settings) -> None:
    first: dict[str, FoundRun] = {}
    for run in runs:
        if first.setdefault(run.name, run) is not run:
            raise InputError(
                f"{first[run.name].file} and {run.file} have one run name.",
                "Leave one out with {--exclude}.",
                "repeated-run",
            )
    axes = {axis for run in runs for axis in run.axes}
    taken = {*RESERVED_NAMES, *settings.names, *detail_columns(settings)}
    check_axis_names(axes, [a for a in axes if a.lower() in taken or is_ap_or_ar(a)])


def entries(
    folder: AnyPath, inside: frozenset[AnyPath] = frozenset()
) -> Iterator[tuple[str, AnyPath, Content | None]]:
    """Yield the files, and the folders that are one run, each with its name under `folder`.

    A folder comes with its content. A file is not opened, since it may be excluded. Hidden files,
    studies and loops of links are skipped.
    """
    listing = {path.name: path for path in children(folder) if not is_hidden(path.name)}
    if (target := resolved(folder)) in inside or (inside and HEADER in listing):
        return
    for name, path in listing.items():
        # A name that is not UTF-8 is spelled out, so that tables can hold it.
        text = os.fsencode(name).decode(errors="backslashreplace")
        if not path.is_dir():
            yield text, path, None
        elif content := content_of(path):
            yield text, path, content
        elif name != DELTA_LOG:
            for inner_name, inner, inner_content in entries(path, inside | {target}):
                yield f"{text}/{inner_name}", inner, inner_content


def content_of(path: AnyPath) -> Content:
    """Say how much a file or folder looks like a run. A folder of shards is like its first."""
    content = sniff_run(path)
    if content is not Content.DETECTIONS and path.is_dir() and (shards := _shards_alone(path)):
        content = sniff_run(shards[0])
        return Content.NO_DATA if content is Content.OTHER_DATA else content
    return content


def _shards_alone(folder: AnyPath) -> list[AnyPath]:
    """List a folder's shards, unless they would hide a run: a folder, or other detections."""
    shards = columnar_files(folder)
    if shards and delta_table_of(folder):  # whatever they are called, none is a run by itself
        return shards
    if not are_shards(shards):
        return []
    others = [p for p in children(folder) if p not in shards and p.name[0] not in "._"]
    hides_runs = any(p.is_dir() or sniff_run(p) is Content.DETECTIONS for p in others)
    return [] if hides_runs else shards
