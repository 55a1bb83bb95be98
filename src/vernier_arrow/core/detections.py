"""A run's detections, and what the user says about how they are written."""

from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import check_choice
from vernier_arrow.core.inputs import AreaFrom, BoxFormat, BoxUnits, ImageKey, Repeats
from vernier_arrow.core.resizing import Resizing


@dataclass(frozen=True)
class Detections:
    """One element per detection, in input order. Images and classes are dense indices."""

    image: Array
    category: Array
    score: Array
    area: Array
    shapes: Any
    row: Array | None = None  # the number of each in its file, if some were left out

    def take(self, rows: Array) -> "Detections":
        image, category, score, area = (
            own.take(rows) for own in (self.image, self.category, self.score, self.area)
        )
        # Indexing the rows of a matrix is four times slower than taking them.
        is_matrix = isinstance(self.shapes, np.ndarray)
        shapes = self.shapes.take(rows, axis=0) if is_matrix else self.shapes[rows]
        row = rows if self.row is None else self.row.take(rows)
        return Detections(image, category, score, area, shapes, row)


@dataclass(frozen=True)
class DetectionShapes:
    """The shapes of a run's detections, in input order and in their geometry's own form."""

    shapes: Any
    image: Array
    row: Array | None  # as in `Detections`

    def index_of(self, row: Array) -> Array:
        """Where the shapes of a match table's rows are."""
        return row if self.row is None else np.searchsorted(self.row, row)


# An offset to add, a position in the sorted category list, or a table. None drops a class.
ClassMap = int | str | dict[str, str | None]


@dataclass(frozen=True)
class Reading:
    """How boxes, classes and images are written. None leaves it to the default and the checks."""

    box_format: BoxFormat | None = None
    box_units: BoxUnits | None = None
    class_map: ClassMap | None = None
    image_key: ImageKey | None = None
    skip_unknown_images: bool = False
    resized: str | None = None
    repeats: Repeats | None = None
    area_from: AreaFrom | None = None

    def __post_init__(self) -> None:
        check_choice("box format", self.box_format, get_args(BoxFormat))
        check_choice("box unit", self.box_units, get_args(BoxUnits))
        check_choice("image key", self.image_key, get_args(ImageKey))
        check_choice("repeats", self.repeats, get_args(Repeats))
        check_choice("area from", self.area_from, get_args(AreaFrom))
        Resizing.parse(self.resized)

    def over(self, defaults: "Reading") -> "Reading":
        """With what a format implies wherever the user says nothing."""
        return replace(defaults, **{k: v for k, v in vars(self).items() if v is not None})
