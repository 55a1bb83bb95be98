"""What the analyses take."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAlias

from vernier_arrow.core.inputs import PathLike, TableSource
from vernier_arrow.evaluation.result import Result
from vernier_arrow.study.names import is_study
from vernier_arrow.study.reader import Study


class ForeignResult(Protocol):
    """One of vernier's results."""

    @property
    def summary(self) -> Any: ...


StudySource: TypeAlias = Study | PathLike
ResultSource: TypeAlias = Result | ForeignResult | TableSource
ResultsSource: TypeAlias = ResultSource | Iterable[ResultSource] | Mapping[Any, ResultSource]
Breakdown: TypeAlias = Literal["group", "corruption", "severity", "slice", "class"]


def as_study(source: Any) -> Study:
    return source if isinstance(source, Study) else Study(source)


def names_a_study(source: Any) -> bool:
    return isinstance(source, Study) or is_study(source)
