"""Every error and warning that the package raises. Each carries a `Finding`."""

import warnings
from collections.abc import Iterable
from typing import Any, Self

from vernier_arrow.core.findings import Finding


class VernierArrowError(ValueError):
    """The base of all our errors.

    Attributes:
        finding: The problem and its fix, as data.
    """

    exit_status, code = 1, "invalid-input"

    def __init__(self, problem: str | Finding, fix: str = "", /, **facts: Any) -> None:
        self.finding = (
            Finding(self.code, problem, fix, facts) if isinstance(problem, str) else problem
        )
        super().__init__(self.finding)

    def carrying(self, **attributes: Any) -> Self:
        vars(self).update(attributes)
        return self


# The name under which users of `vernier.aggregate` catch its errors.
AggregateError = VernierArrowError


class InputError(VernierArrowError):
    """Data that is unreadable, invalid, ambiguous or past a limit."""


class OutputError(VernierArrowError):
    """A file could not be written, or would have replaced one that must stay."""

    code = "cannot-write"


class UsageError(VernierArrowError):
    """Arguments that make no sense, whatever the data."""

    exit_status, code = 2, "usage"


class SweepError(VernierArrowError):
    """Some runs of a sweep failed. `study` holds all the others."""

    study: Any = None


class GateError(VernierArrowError):
    """A comparison failed its gate. `table` holds the whole comparison."""

    exit_status, code = 3, "gate"
    table: Any = None


class InputWarning(UserWarning):
    """The number is right, but the input deserves a look. `finding` says why, as data."""

    def __init__(self, finding: Finding | str) -> None:
        super().__init__(finding)
        self.finding = finding if isinstance(finding, Finding) else Finding("note", finding)


def warn(findings: Iterable[Finding]) -> None:
    """Issue findings from a public function, attributed to its caller.

    Inner code collects them in lists, because capturing warnings is not thread-safe.
    """
    for finding in dict.fromkeys(findings):
        warnings.warn(InputWarning(finding), stacklevel=3)


class ClassDoubtError(InputError):
    @property
    def problem(self):
        return self.finding.problem
