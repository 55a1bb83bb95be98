"""A run's detections, and what the user says about how they are written."""

from dataclasses import dataclass
from typing import Any

from vernier_arrow.core.arrays import Array


@dataclass(frozen=True)
class Detections:
    """One element per detection, in input order. Images and classes are dense indices."""

    image: Array
    category: Array
    score: Array
    area: Array
    shapes: Any
    row: Array | None = None  # the number of each in its file, if some were left out
