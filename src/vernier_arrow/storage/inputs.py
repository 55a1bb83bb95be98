"""Which files turn out to be inputs: a data set names more of them than its user does."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from vernier_arrow.storage.paths import AnyPath

_records: list[list[AnyPath]] = []  # for all threads, since truth and run are read side by side
_is_reading = ContextVar("is_reading", default=False)


@contextmanager
def recorded_inputs() -> Iterator[list[AnyPath]]:
    """A list that grows as they are read."""
    _records.append([])
    try:
        yield _records[-1]
    finally:
        _records.pop()


@contextmanager
def reading_inputs() -> Iterator[None]:
    """Files opened elsewhere may be a look at earlier output, which is there to be replaced."""
    token = _is_reading.set(True)
    try:
        yield
    finally:
        _is_reading.reset(token)


def note_input(path: AnyPath) -> None:
    if _records and _is_reading.get():
        _records[-1].append(path)
