"""One run of a sweep, wherever it is executed. Doing it twice does no harm."""

from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock

import pyarrow as pa
import xxhash

from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import InputError, VernierArrowError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import make_table
from vernier_arrow.core.slices import Partition
from vernier_arrow.evaluation import reductions
from vernier_arrow.evaluation.evaluator import match_run
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.kernel.threads import using_threads
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.formats.yolo import label_files
from vernier_arrow.storage.files import File
from vernier_arrow.study.layout import DONE, FAILED, Header, StoredRun
from vernier_arrow.study.match_tables import read_matches, write_matches
from vernier_arrow.study.names import MATCHES
from vernier_arrow.study.reader import read_stored_truth
from vernier_arrow.writers.documents import to_json

_preparing = Lock()


@dataclass(frozen=True)
class Task:
    folder: Path
    header: Header
    partitions: list[Partition]
    reading: Reading
    run: StoredRun
    source: File | None  # None for a run of which only the match table is left
    threads: int = 1
    truth: PreparedTruth | None = (
        None  # within one process; a worker elsewhere reads it from the study
    )


@dataclass(frozen=True)
class Outcome:
    run: StoredRun
    slices: pa.Table | None = None
    per_class: pa.Table | None = None


def failure(task: Task, reason: Finding | str) -> Outcome:
    finding = Finding("crashed", reason) if isinstance(reason, str) else reason
    return Outcome(
        replace(task.run, status=FAILED, findings=[replace(finding, source=task.run.name)])
    )


def perform(task: Task) -> Outcome:
    with _preparing:
        truth = task.truth or _prepared_truth(task.folder, task.header)
    try:
        with using_threads(task.threads):
            stored, matches, findings = _matches(task, truth)
            summaries = reductions.summarise_slices(matches, truth, task.partitions, per_class=True)
    except VernierArrowError as error:
        return failure(task, error.finding)
    except Exception as error:  # one run must not cost the others, whatever is wrong with it
        return failure(task, f"{type(error).__name__}: {error}")
    return Outcome(
        replace(task.run, status=DONE, matches=stored, findings=findings),
        make_table("slices", reductions.slice_columns(summaries, truth, task.partitions)),
        make_table("per_class", reductions.per_class_columns(summaries, truth, task.partitions)),
    )


@lru_cache(maxsize=1)
def _prepared_truth(folder: Path, header: Header) -> PreparedTruth:
    return read_stored_truth(folder, header).indexed()


def _matches(task: Task, truth: PreparedTruth) -> tuple[str, Matches, list[Finding]]:
    if task.source is None:
        stored = str(task.run.matches)
        matches, findings = read_matches(task.folder / stored, task.header, truth)
        return stored, matches, list(dict.fromkeys([*findings, *task.run.findings]))
    source = replace(task.source)  # a copy, so that the task does not keep the file's bytes
    stored = f"{MATCHES}/{_key(task, source)}.parquet"
    try:
        return stored, *read_matches(task.folder / stored, task.header, truth)
    except InputError:
        findings = []  # not evaluated yet, or damaged since
    matches = match_run(source, truth, task.reading, findings)
    findings = [replace(each, source=task.run.name) for each in findings]  # a study may move
    write_matches(task.folder / stored, task.header, task.run.name, matches, findings)
    return stored, matches, findings


def _key(task: Task, source: File) -> str:
    """A name for the match table that changes with anything that could change its content."""
    digest = xxhash.xxh3_128(to_json([task.run.name, task.reading, task.header.stamp]))
    if not source.path.is_dir():
        digest.update(source.data)
        return digest.hexdigest()
    for path in label_files(source.path):
        digest.update(to_json([path.name, xxhash.xxh3_128_hexdigest(path.read_bytes())]))
    return digest.hexdigest()
