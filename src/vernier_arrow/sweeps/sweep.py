"""Evaluate a folder of runs into a study."""

from concurrent.futures import Executor
from pathlib import Path
from typing import Any, Unpack

import msgspec
import pyarrow as pa

from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import SweepError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import (
    Cross,
    Names,
    PathLike,
    ReadingOptions,
    SweepOptions,
    TableSource,
)
from vernier_arrow.core.progress import tracked
from vernier_arrow.core.slices import crossings, make_partitions
from vernier_arrow.core.text import as_list, listed
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.class_map import read_class_map
from vernier_arrow.readers.slices import read_image_axes
from vernier_arrow.study.layout import Header, StoredSettings, read_header
from vernier_arrow.study.names import is_study
from vernier_arrow.study.reader import Study, read_stored_truth
from vernier_arrow.study.result_tables import image_axes_table
from vernier_arrow.study.truth_tables import fingerprint
from vernier_arrow.study.writer import open_study
from vernier_arrow.sweeps.collecting import Collector
from vernier_arrow.sweeps.discovery import make_plan
from vernier_arrow.sweeps.executors import execute
from vernier_arrow.sweeps.resuming import work_and_holes
from vernier_arrow.sweeps.worker import Task


def sweep(
    gt: TableSource | Evaluator | None = None,
    runs: PathLike | None = None,
    out: PathLike | None = None,
    *,
    manifest: TableSource | None = None,
    pattern: str | None = None,
    exclude: Names | None = None,
    slices: TableSource | None = None,
    cross: Cross = None,
    over: Names | None = None,
    allow_incomplete: bool = False,
    prune: bool = False,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: bool = False,
    **options: Unpack[SweepOptions],
) -> Study:
    """Evaluate every run under a folder, and store the results. Running it again resumes.

    Args:
        gt: The ground truth, or an `Evaluator`. An existing study needs none.
        runs: The folder of detection files. Without it, the study's own runs are summarised anew.
        out: The study's folder.
        manifest: A table with a `key` for each run and a column for each axis.
        pattern: The axes from each run's name, such as "{model}/{corruption}_{severity}".
        exclude: Globs of files to leave out.
        slices, cross: An image manifest and its joint axes. By default, those stored stay.
        over, allow_incomplete: As for `robustness`, for the stored table.
        prune: Forget the runs whose files are gone or excluded. By default they are kept.
        jobs: Worker processes. By default, one per core if the files are large enough.
        threads: For each worker. Without `jobs` or a cluster, for the whole sweep.
        executor: Any `concurrent.futures.Executor` whose workers share the file system.
        scheduler: The address of a Dask scheduler.
        progress: Show a bar on a terminal.
        **options: Those of `Evaluator`, and those of `evaluate` that say how to read detections.

    Returns:
        The study.

    Raises:
        SweepError: Some runs failed. All others are stored, and its `study` holds them.

    Example:
        >>> va.sweep("gt.json", "runs/baseline", "baseline")
        <Study baseline: 76 runs (16 × corruption, 6 × severity)>
    """
    if out is None:
        raise UsageError("a sweep needs a folder to write to.", "Pass {--out}.")
    if (jobs is not None) + (executor is not None) + (scheduler is not None) > 1 or (jobs or 0) < 0:
        raise UsageError(
            "the workers are unclear.",
            "Pass only one of {--jobs} (1 or more), {--scheduler} and an executor.",
        )
    folder, findings = Path(out).expanduser().absolute(), list[Finding]()
    settings: dict[str, Any] = {**options, "class_map": read_class_map(options.get("class_map"))}
    reading = Reading(
        **{n: settings.pop(n) for n in ReadingOptions.__annotations__ if n in settings}
    )
    threads = threads or (gt.threads if isinstance(gt, Evaluator) else None)
    plan = None
    if runs is not None:
        others = (gt, slices, options.get("sigmas"))
        plan = make_plan(runs, manifest, pattern, as_list(exclude), others, findings)
        plan.check()
    elif manifest is not None or pattern is not None or prune:
        raise UsageError("there are no files to describe or to prune by.", "Pass {--runs}.")
    truth, header = _truth(gt, folder, settings, threads)
    image_axes = read_image_axes(slices, truth.images, findings)

    with open_study(folder, header, truth) as writer:
        if slices is None:
            image_axes, cross = writer.earlier_image_axes(), cross or writer.header.cross
        partitions = make_partitions(image_axes, cross)
        header = msgspec.structs.replace(header, cross=tuple(crossings(cross, list(image_axes))))
        work, holes = work_and_holes(plan, writer.earlier_runs(), prune, findings)
        tasks = [
            Task(folder, header, partitions, reading, run, source, truth=truth)
            for run, source in work
        ]
        outcomes = tracked(
            execute(tasks, jobs, threads, executor, scheduler), len(tasks), "Runs", progress
        )
        results = Collector(header, [run for run, _ in work], holes)

        def other_tables() -> dict[str, pa.Table]:
            axes = image_axes_table(image_axes, truth.images.n_evaluated, header)
            return {"image_axes": axes} | results.tables(as_list(over), allow_incomplete, findings)

        writer.publish(header, results.per_class(outcomes), other_tables)
    study = Study(out)
    warn([*study.findings[len(header.findings) :], *findings])
    if results.problem:
        raise SweepError(results.problem).carrying(study=study)
    return study


def _truth(
    gt: Any, folder: Path, options: dict[str, Any], threads: int | None
) -> tuple[PreparedTruth, Header]:
    if options and (gt is None or isinstance(gt, Evaluator)):
        raise UsageError(f"{listed(options)} can be set only together with a ground truth file.")
    if gt is None:
        if not is_study(folder):
            raise UsageError(f"{folder} is not a study yet.", "Pass {--gt} and {--runs}.")
        header = read_header(folder)
        return read_stored_truth(folder, header), header
    evaluator = gt if isinstance(gt, Evaluator) else Evaluator(gt, threads=threads, **options)
    truth, findings = evaluator.truth, tuple(evaluator.findings)
    return truth, Header(
        options=StoredSettings(**truth.settings.options),
        truth_fingerprint=fingerprint(truth),
        findings=findings,
    )
