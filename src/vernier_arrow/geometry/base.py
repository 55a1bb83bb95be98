"""What a kind of shape decides: its field in the input, its overlap, and its stored form."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flat_values, lists_from_numpy
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.truth import Truth
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Overlap

Shapes = dict[str, Any]


@dataclass(frozen=True)
class Scaling:
    """For each row and axis, the factor and shift that turn a written coordinate into a pixel."""

    factor: Array
    shift: Array

    def boxes(self, boxes: Array) -> Array:
        scaled = np.empty(boxes.shape)
        for side, values in enumerate(scaled.T):  # numpy is slow on an axis of two
            np.multiply(boxes[:, side], self.factor[..., side % 2], out=values)
            if side < 2:
                values += self.shift[..., side]
        return scaled

    def points(self, lists: pa.Array, size: int, row: Array | None = None) -> pa.Array:
        """Scale lists of points of `size` numbers, x and y first. `row` is each list's row."""
        values, offsets = flat_values(lists)
        if (offsets % size).any():
            return lists  # their geometry refuses them
        row = np.repeat(np.arange(len(lists)) if row is None else row, np.diff(offsets) // size)
        points = values.reshape(-1, size).copy()
        points[:, :2] = points[:, :2] * self.factor[row] + self.shift[row]
        return lists_from_numpy(points, offsets)


@dataclass(frozen=True, eq=False)
class Field:
    """How inputs hold one kind of shape. Geometries may share a field, as masks' two do."""

    column: str  # in canonical tables and in COCO's JSON
    spellings: tuple[str, ...]  # of a table's column, in order of preference
    tensor_key: str  # in a model's dict of tensors
    width: int | None = None  # the count of numbers in a shape, if it is fixed
    # Scales the canonical column. None for upright boxes, which are scaled once they are xywh.
    scaled: Callable[[pa.Array, Scaling], pa.Array] | None = None
    is_box: bool = False  # it is in the units of boxes, and its IoU is the same in fractions


class Outlines(Protocol):
    """A box around each shape, as in an (n, 4) array. It may be worked out only when asked for."""

    def __getitem__(self, rows: Array, /) -> Array: ...


@dataclass(frozen=True)
class Instances:
    """Canonical rows, placed among the truth's images and classes. An index is -1 if unknown."""

    rows: Rows
    image: Array
    category: Array
    boxes: Array | None  # in pixel xywh, if the rows have any
    image_sizes: Array
    sigmas: Array | None
    needs_area: bool = True  # false where boxes beside the shapes give it

    @property
    def sizes(self) -> Array:
        """The (width, height) of each row's image; NaN where unknown."""
        return np.vstack([self.image_sizes, [np.nan] * 2]).take(np.maximum(self.image, -1), axis=0)


class Geometry(ABC):
    field: Field  # the shape that is evaluated
    # pycocotools takes a detection's area from the first of these that it has, not from its shape.
    sized_by: tuple[Field, ...] = ()
    truth_fields: tuple[Field, ...] = ()  # other shapes of the truth that are used if present
    is_pose = False  # whether it takes sigmas, and COCO's summary for keypoints
    dilation_ratio: float | None = None  # the default width of a boundary, if it takes one

    def fields(self, is_truth: bool) -> tuple[Field, ...]:
        """List the field that is evaluated, then those that are used if they stand beside it."""
        return self.field, *(self.truth_fields if is_truth else self.sized_by)

    @abstractmethod
    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        """Return the shapes, and the area to use for an object that states none."""

    @abstractmethod
    def read_detections(self, detections: Instances, truth: Truth) -> tuple[Any, Array, Outlines]:
        """Return the shapes, their areas, and a box around each."""

    def unmatchable(self, objects: Instances, shapes: Shapes) -> Array:
        """Flag the objects that are ignored because they have nothing to compare."""
        return np.zeros(len(objects.image), bool)

    @abstractmethod
    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        """Prepare the truth's shapes for comparison with detections."""

    @abstractmethod
    def store(self, shapes: Any) -> dict[str, pa.Array]:
        """Turn a run's shapes into a study's columns. There are many, so speed counts."""

    @abstractmethod
    def restore(self, table: pa.Table, sigmas: Array | None) -> Any:
        """Read a run's shapes back from the columns that `store` made."""

    @abstractmethod
    def corners(self, shapes: Any, height: int) -> Array:
        """Return the (n, 4, 2) corners to draw around detections, in an image of this height."""

    def truth_corners(self, shapes: Shapes, height: int) -> Array:
        """Return the (n, 4, 2) corners to draw around objects, in an image of this height."""
        return box_corners(shapes["bbox"])


def box_corners(boxes: Array) -> Array:
    corners: Array = boxes[:, None, :2] + boxes[:, None, 2:] * [[0, 0], [1, 0], [1, 1], [0, 1]]
    return corners
