"""Where a sweep's runs are executed: here, on a pool of processes, or on a cluster."""

import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from vernier_arrow.core.errors import InputError, UsageError, VernierArrowError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.startup import start_lean
from vernier_arrow.kernel.threads import core_count
from vernier_arrow.storage.paths import AnyPath, is_path, locate
from vernier_arrow.sweeps.worker import Outcome, Task, failed, perform

if TYPE_CHECKING:
    from distributed import Client

_IN_FLIGHT = 256  # bounds the results that wait for an earlier run
_WORTH_WORKERS = 64 << 20
_MOST_THREADS = 4
# glibc would give large arrays back to the system, and fault them in again for every run.
_KEEP_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}
_IDLE_SECONDS = 10  # the workers of a sweep that was killed leave by themselves


_WATCH_SECONDS, _NO_WORKER_SECONDS = 1, 8
_DIED = Finding("worker-died", "its process died, perhaps for lack of memory.")


@dataclass(frozen=True)
class Workers:
    jobs: int | None = None
    threads: int | None = None
    executor: Executor | None = None
    scheduler: "str | Client | None" = None

    def __post_init__(self) -> None:
        given = [each for each in (self.jobs, self.executor, self.scheduler) if each is not None]
        if len(given) > 1 or min(self.jobs or 0, self.threads or 0) < 0:
            fix = "Pass only one of {--jobs} (1 or more), {--scheduler} and an executor."
            raise UsageError("the workers are unclear.", fix)


def execute(tasks: Sequence[Task], workers: Workers) -> Iterator[Outcome]:
    """The outcome of each task, in order."""
    jobs, threads = workers.jobs, workers.threads
    folder = replace(tasks[0].folder, known_truth=None) if tasks else None
    portable = [replace(task, folder=folder or task.folder, threads=threads or 1) for task in tasks]
    if workers.executor is not None:
        return _in_order(workers.executor, portable)
    if workers.scheduler is not None:
        return _on_dask(workers.scheduler, portable)
    count, files = min(jobs or threads or core_count(), len(tasks)), [*map(_file, tasks)]
    if count <= 1 or (not jobs and sum(map(_size, files)) < _WORTH_WORKERS):
        return (perform(replace(task, threads=threads or jobs or core_count())) for task in tasks)
    if not jobs and count <= _MOST_THREADS and all(not p or p.suffix == ".parquet" for p in files):
        return _on_threads(count, tasks)
    return _on_processes(count, portable if jobs else [replace(t, threads=1) for t in portable])


def _file(task: Task) -> AnyPath | None:
    """What the task reads; None for detections in memory."""
    if task.source is None and task.run.evaluation:
        return task.folder.path / task.run.evaluation.file
    return locate(task.source) if is_path(task.source) else None


def _size(file: AnyPath | None) -> int:
    if isinstance(file, Path) and file.is_file():
        return file.stat().st_size
    return _WORTH_WORKERS if file else 0


def _on_threads(workers: int, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """Reading Parquet and matching release the interpreter lock, so processes would only cost."""
    with ThreadPoolExecutor(workers + 1) as pool:  # one more, for those that wait on the disk
        yield from _in_order(pool, tasks)


def _in_order(
    executor: Executor, tasks: Sequence[Task], watch: Callable[[], None] = lambda: None
) -> Iterator[Outcome]:
    """`watch` is called while a result is awaited, and raises if it will never come."""
    waiting, pending = iter(tasks), deque[Future[Outcome]]()
    try:
        for task in tasks:
            more = islice(waiting, _IN_FLIGHT - len(pending))
            pending.extend(executor.submit(perform, each) for each in more)
            while not (pending[0].done() or wait([pending[0]], _WATCH_SECONDS).done):
                watch()
            error = pending[0].exception()
            if type(error).__name__ == "KilledWorker":  # Dask has tried it on several workers
                pending.popleft()
                yield failed(task, _DIED)
            else:
                yield pending.popleft().result()
    except InputError as error:
        problem = (
            f"a worker cannot read the study. Do they share its folder? {error.finding.problem}"
        )
        raise _stopped(problem) from None
    except VernierArrowError:
        raise
    except Exception as error:
        raise _stopped(f"the workers failed ({type(error).__name__}: {error}).") from error
    finally:
        for future in pending:
            future.cancel()


def _stopped(problem: str) -> VernierArrowError:
    return VernierArrowError(
        problem, "No run is marked as failed. The same command resumes.", "workers"
    )


def _on_processes(count: int, tasks: Sequence[Task]) -> Iterator[Outcome]:
    """When a worker dies, the next run is tried alone, so that only the one at fault is lost."""
    # Unlike the standard pool, loky does not run a script's top level again in each worker.
    from loky import ProcessPoolExecutor

    done, alone = 0, False
    while done < len(tasks):
        pool = ProcessPoolExecutor(
            1 if alone else count, timeout=_IDLE_SECONDS, initializer=start_lean, env=_KEEP_MEMORY
        )
        try:
            with _deaf_children():
                pool.submit(int)  # starts the workers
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
        finally:
            pool.shutdown(kill_workers=True)


@contextmanager
def _deaf_children() -> Iterator[None]:
    """Processes started here ignore Ctrl-C from their first instant. This one ends them."""
    is_main = threading.current_thread() is threading.main_thread()
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN) if is_main else None
    try:
        yield
    finally:
        if handler is not None:
            signal.signal(signal.SIGINT, handler)


def _on_dask(scheduler: "str | Client", tasks: Sequence[Task]) -> Iterator[Outcome]:
    with _connected(scheduler) as client:
        last_seen = time.monotonic()

        def watch() -> None:
            nonlocal last_seen
            if client.status != "running":
                raise _stopped("the Dask scheduler is gone.")
            if client.nthreads():
                last_seen = time.monotonic()
            elif time.monotonic() - last_seen > _NO_WORKER_SECONDS:
                raise _stopped(f"the Dask scheduler has had no workers for {_NO_WORKER_SECONDS} s.")

        # Tasks read files, so an earlier result for the same arguments must not be reused.
        yield from _in_order(client.get_executor(pure=False), tasks, watch)


def _connected(scheduler: "str | Client") -> AbstractContextManager[Any]:
    """A client of the user's stays open."""
    if not isinstance(scheduler, str):
        return nullcontext(scheduler)
    try:
        from distributed import Client
    except ImportError:
        raise UsageError(
            "a scheduler needs Dask. Install the extra: vernier-arrow[dask]."
        ) from None
    try:
        return closing(Client(scheduler, set_as_default=False, timeout=10))
    except (OSError, ValueError) as error:
        raise _stopped(f"cannot reach the Dask scheduler {scheduler}: {error}.") from None
