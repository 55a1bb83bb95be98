"""What the diagnoses take."""

from collections.abc import Sequence
from typing import Literal, TypeAlias

from vernier_arrow.core.inputs import PathLike
from vernier_arrow.evaluation.result import Result
from vernier_arrow.study.reader import Study

DiagnosisSource: TypeAlias = Result | Study | PathLike
Split: TypeAlias = Literal["run", "corruption", "severity", "class", "slice"]
Splits: TypeAlias = Split | Sequence[Split]
MinScore: TypeAlias = float | str
ImageRanking: TypeAlias = Literal["change", "errors"]
