"""Evaluate a folder of runs into a study."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from threading import Thread
from typing import TYPE_CHECKING, Any, Unpack

from vernier_arrow.core.corruptions import CLEAN
from vernier_arrow.core.errors import InputError, SweepError, UsageError, accepted, warn
from vernier_arrow.core.findings import Finding, once_per_code
from vernier_arrow.core.inputs import (
    Accept,
    Cross,
    Names,
    PathLike,
    RunsSource,
    SweepOptions,
    TableSource,
)
from vernier_arrow.core.settings import READING_OPTIONS, Reading
from vernier_arrow.core.slices import ImageAxes, crossings, make_partitions
from vernier_arrow.core.text import as_list, listed
from vernier_arrow.evaluation.evaluator import Evaluator, match_run
from vernier_arrow.evaluation.splits import Splits
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.class_map import read_class_map
from vernier_arrow.readers.slices import read_image_axes_of
from vernier_arrow.storage.atomic import scratch_file
from vernier_arrow.storage.paths import check_folder_name, is_path, locate, resolved
from vernier_arrow.study.folder import Folder
from vernier_arrow.study.format import FAILED, DatasetEntry, Header
from vernier_arrow.study.names import table_of
from vernier_arrow.study.reader import Study
from vernier_arrow.study.result_tables import image_axes_table
from vernier_arrow.study.truth_tables import fingerprint
from vernier_arrow.study.writer import StudyWriter
from vernier_arrow.sweeps.discovery import Listing, Naming, list_runs
from vernier_arrow.sweeps.executors import Workers
from vernier_arrow.sweeps.outcomes import Outcomes
from vernier_arrow.sweeps.planning import Choice, plan_work
from vernier_arrow.sweeps.publishing import Summaries, result_tables

if TYPE_CHECKING:
    from distributed import Client

Datasets = Mapping[str, TableSource | Evaluator]


def sweep(
    gt: TableSource | Evaluator | None = None,
    runs: RunsSource | None = None,
    out: PathLike | None = None,
    *,
    datasets: Datasets | None = None,
    manifest: TableSource | None = None,
    pattern: str | None = None,
    exclude: Names | None = None,
    only: Names | None = None,
    accept: Accept | None = None,
    slices: TableSource | None = None,
    cross: Cross = None,
    over: Names | None = None,
    allow_incomplete: bool = False,
    add: bool = False,
    prune: bool = False,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    scheduler: "str | Client | None" = None,
    progress: bool = False,
    **options: Unpack[SweepOptions],
) -> Study:
    """Evaluate every run under a folder, and store the results. Running it again resumes.

    A run's name gives its axes. Where no name holds a corruption or `clean`, each is a model's.

    Args:
        gt: The ground truth, or an `Evaluator`. An existing study needs none.
        runs: A folder of detection files, or a mapping from each run's name to its detections.
            Without it, the study's own runs are summarised anew.
        out: The study's folder. Like every path, it may be a URL such as s3://bucket/study.
        datasets: In place of `gt`, several ground truths by name. Runs get the axis `dataset`.
        manifest: A table with a `key` for each run and a column for each axis.
        pattern: The axes from each run's name, such as "{model}/{corruption}_{severity}".
        exclude: Globs of files to leave out.
        only: Globs of the runs to evaluate, with the reading options given. Others stay as stored.
        accept: Codes of findings to let pass: "contradicted", "copied", "stale", "damaged",
            "other-origin".
        slices, cross: An image manifest and its joint axes. By default, those stored stay.
            With several datasets, it has a column `dataset`.
        over: Axes that the stored robustness table averages, such as "seed".
        allow_incomplete: Restrict that table to the runs that all models have.
        add: Leave the stored runs that are not among `runs` as they are, and say nothing of them.
        prune: Forget the runs whose files are gone or excluded. By default they are kept.
        jobs: Worker processes. By default, one per core if the files are large enough.
        threads: For each worker. Without `jobs` or a cluster, for the whole sweep.
        executor: Any `concurrent.futures.Executor` whose workers share the file system.
        scheduler: A Dask client, or the address of a scheduler.
        progress: Show a bar on a terminal.
        **options: Those of `Evaluator`, and those of `evaluate` that say how to read detections.
            Each run remembers how it was read.

    Returns:
        The study.

    Raises:
        SweepError: Some runs failed. All others are stored, and its `study` holds them.

    Examples:
        >>> va.sweep("gt.json", "runs/baseline", "baseline")
        <Study baseline: 76 runs (16 × corruption, 6 × severity)>
    """
    if out is None:
        raise UsageError("a sweep needs a folder to write to.", "Pass {--out}.")
    if runs is None and (manifest is not None or pattern is not None or prune or only or add):
        raise UsageError(
            "there are no files to describe, choose, add or prune by.", "Pass {--runs}."
        )
    path, findings = resolved(locate(out)), list[Finding]()
    choice = make_choice(only, prune, add, accept)
    threads = threads or (gt.threads if isinstance(gt, Evaluator) else None)
    workers = Workers(jobs, threads, executor, scheduler)
    with StudyWriter(path, None if runs is None else _name_of(runs)) as writer:
        writer.announce()
        reading, settings = split_options(options)
        if reading and runs is None:
            raise UsageError("there are no files for the reading options.", "Pass {--runs}.")
        header, truths, splits = prepare_truths(writer, gt, datasets, settings, threads)
        listing = None
        if runs is not None:
            stored = writer.stored or header
            others = (
                gt,
                slices,
                *map(
                    options.get, ("sigmas", "class_map", "class_names", "image_labels", "hierarchy")
                ),
            )
            naming = Naming(
                manifest,
                pattern,
                as_list(exclude),
                (*others, *(datasets or {}).values()),
                header.settings.iou_type,
                sorted({entry.name for entry in (*header.datasets, *stored.datasets)} - {""}),
                [run.name for run in stored.runs or () if "corruption" in run.axes and not prune],
            )
            listing = list_runs(runs, naming, findings, writer.facts)
            listing.check()
            if writer.stored is None:
                _check_splits(splits, truths, listing, Reading(**reading))
        image_axes = read_image_axes_of(slices, {n: t.images for n, t in truths.items()}, findings)
        writer.open(header, truths)
        update = Update(
            choice, workers, reading, image_axes, cross, as_list(over), allow_incomplete
        )
        study, error = update_study(writer, listing, update, out, findings, progress)
    warn(findings)
    if error:
        raise SweepError(error).carrying(study=study)
    return study


@dataclass(frozen=True)
class Update:
    """What a command asks of a study, besides the runs that it brings."""

    choice: Choice
    workers: Workers
    reading: Mapping[str, Any]
    image_axes: Mapping[str, ImageAxes] = field(default_factory=dict)  # new ones, by dataset
    cross: Cross = None
    over: Sequence[str] = ()
    allow_incomplete: bool = False


def update_study(
    writer: StudyWriter,
    listing: Listing | None,
    update: Update,
    out: PathLike,
    findings: list[Finding],
    progress: bool,
) -> tuple[Study, Finding | None]:
    """Plan, execute and publish. Give the study and, if not all was done, the reason."""
    folder, choice = writer.folder, update.choice
    header, image_axes, resliced = _slicing(writer, update)
    partitions = {e.name: make_partitions(image_axes[e.name], e.cross) for e in header.datasets}
    work, holes = plan_work(header, listing, writer.earlier, choice, findings)
    if update.workers.threads != 1:  # the robustness table needs polars, which can load meanwhile
        Thread(target=import_module, args=["polars"]).start()
    with scratch_file() as scratch:
        summaries = Summaries(folder, image_axes.keys() - resliced, scratch)
        outcomes = Outcomes(writer, summaries, partitions, choice.accept, update.workers, progress)
        outcomes.gather(work, update.reading)
        runs = outcomes.stored(work, holes)
        for note in listing.notes if listing else ():
            words = note.code, note.problem, note.fix
            runs = [run.noting(*words) if run.name == note.source else run for run in runs]
        header, of_tables = header.but(runs=tuple(runs)), list[Finding]()
        tables, refusal = result_tables(
            folder, header, summaries, update.over, update.allow_incomplete, of_tables
        )
        for name, axes in image_axes.items():
            table = image_axes_table(
                axes, folder.truth(name).images.n_evaluated, header.stamp_of(name)
            )
            tables[table_of(name, "image_axes")] = [table]
        is_partial = choice.add or bool(listing and listing.dataset)
        writer.publish(header, tables, choice.prune, is_partial)
    study = Study(out)
    _ = study.summary  # read now, while no other sweep can replace it
    # A command that adds runs says nothing of the others, unless it has made them stale.
    seen = {run.name for run in listing.runs} if listing and is_partial else None
    shown = [run for run in runs if seen is None or run.name in seen or "stale" in run.codes]
    sound = [run for run in shown if run.status != FAILED and run.name not in outcomes.failures]
    findings[:0] = once_per_code(finding for run in sound for finding in run.findings)
    findings += of_tables
    error = outcomes.error(shown)
    if error and refusal:
        return study, replace(error, details=(*error.details, refusal))
    return study, error or refusal


def _slicing(writer: StudyWriter, update: Update) -> tuple[Header, dict[str, ImageAxes], set[str]]:
    """Settle each dataset's image axes and crossings, and name the datasets where they are new."""
    header, image_axes, resliced = writer.folder.header, {}, set()
    for entry in header.datasets:
        name, given = entry.name, update.image_axes.get(entry.name)
        try:
            earlier = writer.earlier_image_axes(name)
        except InputError:
            if given is None:
                raise
            earlier = None
        axes = image_axes[name] = given or earlier or writer.folder.truth(name).image_axes
        cross = update.cross or (entry.cross if given is None else None)
        make_partitions(axes, cross)  # refuses what cannot be crossed
        joint = tuple(crossings(cross, list(axes)))
        if earlier is None or ([*axes.items()], joint) != ([*earlier.items()], entry.cross):
            resliced.add(name)
        header = header.with_entries([entry.but(cross=joint)])
    return header, image_axes, resliced


def make_choice(only: Names | None, prune: bool, add: bool, accept: Accept | None) -> Choice:
    if add and prune:
        problem = "other runs cannot be both left and forgotten."
        raise UsageError(
            problem, "Pass only one of {--add:True} and {--prune:True}.", "unused-option"
        )
    return Choice(as_list(only), prune, add, accepted(accept))


def _name_of(runs: RunsSource) -> str:
    if is_path(runs):
        return str(resolved(locate(runs)))
    return repr(sorted(map(str, runs))) if isinstance(runs, Mapping) else "unknown"


def split_options(options: SweepOptions) -> tuple[dict[str, Any], dict[str, Any]]:
    """Tell the reading options that are given from the settings."""
    settings: dict[str, Any] = {**options, "class_map": read_class_map(options.get("class_map"))}
    reading = {name: settings.pop(name, None) for name in READING_OPTIONS}
    given = {k: value for k, value in reading.items() if value is not None and value is not False}
    Reading(**given)
    return given, settings


def prepare_truths(
    writer: StudyWriter,
    gt: TableSource | Evaluator | None,
    datasets: Datasets | None,
    settings: dict[str, Any],
    threads: int | None,
) -> tuple[Header, dict[str, PreparedTruth], dict[str, Splits]]:
    """Read the truths that are given or, if none is, take the study's."""
    if gt is not None and datasets:
        fix = "Pass only one of {--gt} and {--dataset}."
        raise UsageError("the ground truth is given twice.", fix, "unused-option")
    _check_dataset_names(list(datasets or ()))
    given = dict(datasets or {}) if gt is None else {"": gt}
    if settings and (not given or any(isinstance(truth, Evaluator) for truth in given.values())):
        raise UsageError(f"{listed(settings)} can be set only together with a ground truth file.")
    if not given:
        if writer.stored is None:
            raise UsageError(f"{writer.path} is not a study yet.", "Pass {--gt} and {--runs}.")
        folder = Folder(writer.path, writer.stored)
        truths = {e.name: folder.truth(e.name).indexed() for e in folder.header.datasets}
        return writer.stored, truths, {}
    evaluators = {
        name: truth
        if isinstance(truth, Evaluator)
        else Evaluator(truth, threads=threads, **settings)
        for name, truth in sorted(given.items(), key=lambda item: item[0])
    }
    (first, reference), *others = evaluators.items()
    for name in (name for name, evaluator in others if evaluator.settings != reference.settings):
        problem = f"{first} and {name} would be evaluated by different settings."
        raise InputError(
            problem, "Give them the same, and name the {--protocol}.", "other-settings"
        )
    entries = (
        DatasetEntry(n, fingerprint(e.truth), tuple(e.findings)) for n, e in evaluators.items()
    )
    header = Header(options=reference.settings.options, datasets=tuple(entries))
    splits = {name: e.splits for name, e in evaluators.items() if e.splits}
    return header, {name: evaluator.truth for name, evaluator in evaluators.items()}, splits


def _check_splits(
    splits: dict[str, Splits], truths: dict[str, PreparedTruth], listing: Listing, reading: Reading
) -> None:
    """Try one run of each dataset, a clean one if possible, before a study is bound to a split."""
    for name in splits:
        runs = (r for r in listing.runs if r.axes.get("dataset", "") == name and is_path(r.source))
        if run := min(runs, key=lambda r: r.axes.get("corruption") != CLEAN, default=None):
            try:
                splits[name].match(
                    partial(match_run, reading=reading), run.source, truths[name], []
                )
            except InputError as error:  # any other fault is the run's own, and fails only that
                if error.finding.code == "other-split":
                    raise


def _check_dataset_names(names: list[Any]) -> None:
    for name in names:
        check_folder_name("dataset", name)
    folded = [name.casefold() for name in names]
    if len(set(folded)) < len(names) or {"mean", "overall"}.intersection(folded):
        problem = "the datasets' names must differ in more than case, and from mean and overall."
        raise UsageError(problem, "Rename them.", "bad-name")
