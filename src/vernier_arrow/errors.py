"""Every error and warning that the package raises. A message gives the problem, then the fix."""

import re
import warnings
from collections.abc import Iterable
from typing import Any

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


class VernierArrowError(ValueError):
    """The base of all our errors."""

    exit_status = 1


# The name under which users of `vernier.aggregate` catch its errors.
AggregateError = VernierArrowError


class InputError(VernierArrowError):
    """Data that is unreadable, invalid, ambiguous or past a limit."""


class ClassDoubtError(InputError):
    """Detections whose class numbers evidently mean something else than the truth's."""

    def __init__(self, problem: str, fix: str = "") -> None:
        super().__init__(f"{problem} {fix}".strip())
        self.problem = problem


class OutputError(VernierArrowError):
    """A file could not be written, or would have replaced one that must stay."""


class UsageError(VernierArrowError):
    """Arguments that make no sense, whatever the data."""

    exit_status = 2


class SweepError(VernierArrowError):
    """Some runs of a sweep failed. `study` holds all the others."""

    def __init__(self, message: str, study: Any = None) -> None:
        super().__init__(message)
        self.study = study


class GateError(VernierArrowError):
    """A comparison failed its gate. `table` holds the whole comparison."""

    exit_status = 3

    def __init__(self, message: str, table: Any = None) -> None:
        super().__init__(message)
        self.table = table


class InputWarning(UserWarning):
    """The number is right, but the input deserves a look."""


def warn(notes: Iterable[str]) -> None:
    """Issue notes from a public function, attributed to its caller.

    Inner code collects notes in lists, because capturing warnings is not thread-safe.
    """
    for note in dict.fromkeys(notes):
        warnings.warn(note, InputWarning, stacklevel=3)


def printable(text: str) -> str:
    """Control characters spelled out, so that a label cannot drive the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def listed(items: Iterable[object], most: int = 8) -> str:
    """The first few items, for a message."""
    texts = [str(item) for item in items]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return (", ".join(texts[:most]) + rest) or "none"


def counted(number: int, noun: str) -> str:
    """`1 image`, `2,000 images`."""
    ending = "" if number == 1 else "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{ending}"
