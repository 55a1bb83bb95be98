"""Where a sweep's runs are executed: here, on a pool of processes, or on a cluster."""

from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from vernier_arrow.core.errors import InputError, UsageError, VernierArrowError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.startup import start_lean
from vernier_arrow.core.threads import core_count
from vernier_arrow.storage.paths import AnyPath, is_path, locate
from vernier_arrow.sweeps.pools import Pool, connected, machinery, on_dask, processes, stopped
from vernier_arrow.sweeps.worker import Outcome, Task, failed, perform

if TYPE_CHECKING:
    from distributed import Client

_IN_FLIGHT = 256  # bounds the results that wait for an earlier run
_WORTH_WORKERS = 64 << 20
_MOST_THREADS = 4
_FEW_RUNS_OF_MAPS = 2  # for each worker, which would have to start and to load the truth
# glibc and Arrow would give large blocks back, and fault them in again for every run.
KEEP_MEMORY = {
    "MALLOC_TRIM_THRESHOLD_": str(256 << 20),
    "MALLOC_MMAP_MAX_": "0",
    "MIMALLOC_PURGE_DELAY": "-1",
}


_DIED = Finding("worker-died", "its process died, perhaps for lack of memory.")


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    threads: int | None = None
    executor: Executor | None = None
    scheduler: "str | Client | None" = None

    def __post_init__(self) -> None:
        given = [way for way in (self.jobs, self.executor, self.scheduler) if way is not None]
        if len(given) > 1 or min(self.jobs or 0, self.threads or 0) < 0:
            fix = "Pass only one of {--jobs} (1 or more), {--scheduler} and an executor."
            raise UsageError("the workers are unclear.", fix)


def execute(tasks: Sequence[Task], workers: Workers) -> Iterator[Outcome]:
    """Yield the outcome of each task, in order."""
    if not tasks:
        return iter(())
    jobs, threads = workers.jobs, workers.threads
    folder = replace(tasks[0].folder, truths={})
    portable = [replace(task, folder=folder, threads=threads or 1) for task in tasks]
    if workers.executor is not None:
        return _in_order(Pool(workers.executor), portable)
    if workers.scheduler is not None:
        return _on_dask(workers.scheduler, portable)
    count, files = min(jobs or threads or core_count(), len(tasks)), [*map(_file, tasks)]
    if folder.header.settings.has_detections:
        is_little = sum(map(_size, files)) < _WORTH_WORKERS
        suits_threads = all(not file or file.suffix == ".parquet" for file in files)
    else:  # a run's maps are decoded on threads, but counting them holds the interpreter lock
        is_little, suits_threads = len(tasks) <= _FEW_RUNS_OF_MAPS * count, False
    if count <= 1 or (not jobs and is_little):
        return (perform(replace(task, threads=threads or jobs or core_count())) for task in tasks)
    if not jobs and suits_threads and count <= _MOST_THREADS:
        return _on_threads(count, tasks)
    return _on_processes(count, portable if jobs else [replace(t, threads=1) for t in portable])


def _file(task: Task) -> AnyPath | None:
    """Name what the task reads; None for detections in memory."""
    record, source = task.work.run.record, task.work.source
    if record and (source is None or task.digest == record.source):
        return task.folder.path / record.file
    return locate(source) if is_path(source) else None


def _size(file: AnyPath | None) -> int:
    if isinstance(file, Path) and file.is_file():
        return file.stat().st_size
    return _WORTH_WORKERS if file else 0


def _on_threads(workers: int, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """Reading Parquet and matching release the interpreter lock, so processes would only cost."""
    with ThreadPoolExecutor(workers + 1) as threads:  # one more, for those that wait on the disk
        yield from _in_order(Pool(threads), tasks)


def _in_order(pool: Pool, tasks: Sequence[Task]) -> Iterator[Outcome]:
    with machinery(), closing(pool.done(perform, tasks, _IN_FLIGHT)) as futures:
        for task, future in zip(tasks, futures, strict=True):
            if isinstance(error := future.exception(), InputError):
                problem = error.finding.problem
                raise stopped(
                    f"a worker cannot read the study. Do they share its folder? {problem}"
                )
            has_died = type(error).__name__ == "KilledWorker"  # Dask has tried several workers
            yield failed(task, _DIED) if has_died else future.result()


def _on_processes(count: int, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """When a worker dies, the next run is tried alone, so that only the one at fault is lost."""
    done, alone = 0, False
    while done < len(tasks):
        try:
            with processes(1 if alone else count, KEEP_MEMORY, start_lean) as pool:
                for outcome in _in_order(pool, tasks[done : done + 1] if alone else tasks[done:]):
                    done += 1
                    yield outcome
            alone = False
        except VernierArrowError as error:
            if not isinstance(error.__cause__, BrokenExecutor):
                raise
            if alone:
                yield failed(tasks[done], _DIED)
                done += 1
            alone = not alone


def _on_dask(scheduler: "str | Client", tasks: Sequence[Task]) -> Iterator[Outcome]:
    with connected(scheduler) as client:
        yield from _in_order(on_dask(client), tasks)
