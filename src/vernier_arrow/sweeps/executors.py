"""Where a sweep's runs are executed: here, on a pool of processes, or on a cluster."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from itertools import islice
from pathlib import Path

from vernier_arrow.core.errors import InputError, UsageError, VernierArrowError
from vernier_arrow.core.startup import start_lean
from vernier_arrow.kernel.threads import core_count
from vernier_arrow.sweeps.worker import Outcome, Task, failure, perform

_IN_FLIGHT = 256  # bounds the results that wait for an earlier run
_WORTH_WORKERS = 64 << 20
_MOST_THREADS = 4
# glibc would give large arrays back to the system, and fault them in again for every run.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_IDLE_SECONDS = 10  # the workers of a sweep that was killed leave by themselves


def execute(
    tasks: Sequence[Task],
    jobs: int | None,
    threads: int | None,
    executor: Executor | None,
    scheduler: str | None,
) -> Iterator[Outcome]:
    """The outcome of each task, in order."""
    portable = [replace(task, truth=None, threads=threads or 1) for task in tasks]
    if executor is not None:
        return _in_order(executor, portable)
    if scheduler is not None:
        return _on_dask(scheduler, portable)
    workers, sources = min(jobs or threads or core_count(), len(tasks)), [*map(_source, tasks)]
    is_small = (
        sum(p.stat().st_size if p.is_file() else _WORTH_WORKERS for p in sources) < _WORTH_WORKERS
    )
    if workers <= 1 or (is_small and not jobs):
        return (perform(replace(task, threads=threads or jobs or core_count())) for task in tasks)
    if not jobs and workers <= _MOST_THREADS and all(p.suffix == ".parquet" for p in sources):
        return _on_threads(workers, tasks)
    return _on_processes(workers, portable if jobs else [replace(t, threads=1) for t in portable])


def _source(task: Task) -> Path:
    return task.source.path if task.source else task.folder / str(task.run.matches)


def _on_threads(workers: int, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """Reading Parquet and matching release the interpreter lock, so processes would only cost."""
    with ThreadPoolExecutor(workers + 1) as pool:  # one more, for those that wait on the disk
        yield from _in_order(pool, tasks)


def _in_order(executor: Executor, tasks: Sequence[Task]) -> Iterator[Outcome]:
    waiting, pending = iter(tasks), deque[Future[Outcome]]()
    try:
        for task in tasks:
            more = islice(waiting, _IN_FLIGHT - len(pending))
            pending.extend(executor.submit(perform, each) for each in more)
            try:
                outcome = pending.popleft().result()
            except BrokenExecutor:
                raise
            except VernierArrowError as error:
                raise InputError(
                    f"a worker cannot read the study. Do they share its folder? {error}"
                ) from None
            except Exception as error:  # such as a run that keeps killing its worker
                outcome = failure(task, f"{type(error).__name__}: {error}")
            yield outcome
    finally:
        for future in pending:
            future.cancel()


def _on_processes(workers: int, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """When a worker dies, the next run is tried alone, so that only the one at fault fails."""
    # Unlike the standard pool, loky does not run a script's top level again in each worker.
    from loky import ProcessPoolExecutor

    done, alone = 0, False
    while done < len(tasks):
        pool = ProcessPoolExecutor(
            1 if alone else workers, timeout=_IDLE_SECONDS, initializer=start_lean, env=_KEEP_MEMORY
        )
        try:
            for outcome in _in_order(pool, tasks[done : done + 1] if alone else tasks[done:]):
                done += 1
                yield outcome
            alone = False
        except BrokenExecutor:
            if alone:
                yield failure(tasks[done], "its process died, perhaps for lack of memory.")
                done += 1
            alone = not alone
        finally:
            pool.shutdown(kill_workers=True)


def _on_dask(scheduler: str, tasks: Sequence[Task]) -> Iterator[Outcome]:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "a scheduler needs Dask. Install the extra: vernier-arrow[dask]."
        ) from None
    try:
        client = Client(scheduler, set_as_default=False, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"cannot reach the Dask scheduler {scheduler}: {error}") from None
    # Tasks read files, so an earlier result for the same arguments must not be reused.
    with closing(client):
        yield from _in_order(client.get_executor(pure=False), tasks)
