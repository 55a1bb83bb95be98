"""Independent array work on several threads. numpy releases the interpreter lock."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import cached_property
from typing import Any, TypeVar

from vernier_arrow.core.errors import UsageError

T = TypeVar("T")
R = TypeVar("R")

# None outside every `using_threads`, where work stays on one thread.
_limit: ContextVar[int | None] = ContextVar("threads", default=None)
_WORTH_A_THREAD = 30_000


def core_count() -> int:
    """Count the cores that this process may use, which a batch scheduler may have restricted."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Let `in_parallel` use `count` threads.

    0 means every core. None keeps an enclosing limit, and means every core if there is none.
    """
    if count is not None and count < 0:
        problem = f"threads is {count}. Give a positive number, or 0 for every core."
        raise UsageError(problem, code="out-of-range")
    token = _limit.set((_limit.get() if count is None else count) or core_count())
    try:
        yield
    finally:
        _limit.reset(token)


def may_use_threads() -> bool:
    return (_limit.get() or 1) > 1


def in_parallel(work: Callable[[T], R], items: Iterable[T], size: int) -> Iterator[R]:
    """Map `work` over `items`, on threads if `size`, the rough number of elements, repays it."""
    if not may_use_threads() or size < _WORTH_A_THREAD:
        yield from map(work, items)
        return
    pool = ThreadPoolExecutor(_limit.get())
    try:
        yield from pool.map(_for_a_pool(work), items)
    finally:
        pool.shutdown(cancel_futures=True)


def side_by_side(first: Callable[[], T], second: Callable[[], R], size: int) -> tuple[T, R]:
    """Call both functions, at the same time if `size` repays a thread."""
    if not may_use_threads() or size < _WORTH_A_THREAD:
        return first(), second()
    with ThreadPoolExecutor(1) as pool:
        pending = pool.submit(_for_a_pool(first))
        result = second()
        return pending.result(), result


def _for_a_pool(work: Callable[..., R]) -> Callable[..., R]:
    """Give `work` its caller's context, but one thread, so nested work never multiplies them."""
    context = copy_context()
    context.run(_limit.set, 1)
    return lambda *arguments: context.copy().run(work, *arguments)


class cached_for_one(cached_property[T]):
    """A cached property of an object that only one thread uses.

    Before Python 3.12, `cached_property` has one lock for all objects of a class, so a sweep's
    threads would take turns at reading their files.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()
