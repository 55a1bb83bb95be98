"""What a protocol decides."""

from abc import ABC, abstractmethod

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.metrics import Metric
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.truth import Annotations
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Overlap


class Protocol(ABC):
    """The rules by which overlaps become metrics."""

    thresholds: tuple[float, ...]  # of IoU, by default

    @abstractmethod
    def caps(self, geometry: Geometry) -> tuple[int, ...]:
        """The default limits on the number of detections."""

    @abstractmethod
    def summary(
        self, geometry: Geometry, thresholds: tuple[float, ...], caps: tuple[int, ...]
    ) -> tuple[Metric, ...]:
        """The lines of the summary. The first is the default metric."""

    @abstractmethod
    def counted(self, objects: Annotations) -> Array:
        """For each object, the area bits of the ranges in which it must be found."""

    @abstractmethod
    def match(
        self, detections: Detections, objects: Objects, overlap: Overlap, settings: Settings
    ) -> Matches:
        """The match table: the cap, the ignore rules and the match rule applied."""
