"""What a diagnosis decides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import polars as pl

from vernier_arrow.diagnosis.cells import Cells
from vernier_arrow.diagnosis.judged import Judged
from vernier_arrow.diagnosis.thresholds import Threshold
from vernier_arrow.protocols.prepared import PreparedTruth


class Diagnosis(ABC):
    """The numbers of one run. `tables.py` pools them, and compares them with the clean run's."""

    kind: ClassVar[str]  # its schema
    keys: ClassVar[tuple[str, ...]] = ()  # integer columns that tell the rows of a cell apart
    sums: ClassVar[tuple[str, ...]] = ()  # added up over runs; zero where a run has no such row
    means: ClassVar[tuple[str, ...]] = ()  # averaged over runs, skipping null but not NaN
    constants: ClassVar[tuple[str, ...]] = ()  # the same in all runs of a model
    ratios: ClassVar[Mapping[str, tuple[str, str]]] = {}  # of two sums
    compared: ClassVar[tuple[str, ...]] = ()  # those that get a change from clean
    splits_classes: ClassVar[bool] = True

    @abstractmethod
    def measure(
        self, run: Judged, threshold: Threshold, every: Sequence[Cells]
    ) -> Iterator[pl.DataFrame]:
        """For each division of the run, a frame of `cell`, the keys, sums, means and constants."""

    def badness(self, is_compared: bool) -> list[pl.Expr]:
        """What puts a cell's rows in order, largest first, before their keys do."""
        return []

    def labels(self, rows: pl.DataFrame, truth: PreparedTruth) -> dict[str, Any]:
        """The columns that the keys stand for."""
        return {}
