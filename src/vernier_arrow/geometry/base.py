"""What a kind of shape decides."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import rows_as_lists
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.truth import Truth
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.pairs import Overlap

Shapes = dict[str, Any]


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
    column: str  # the canonical column that holds the shape
    # pycocotools takes a detection's area from the first of these that it has, not from its shape.
    sized_by: tuple[str, ...] = ()
    truth_columns: tuple[str, ...] = ()  # other shapes of the truth that are used if present
    is_pose = False  # whether it takes sigmas, and COCO's summary for keypoints
    dilation_ratio: float | None = None  # the default width of a boundary, if it takes one

    @abstractmethod
    def read_truth(self, objects: Instances) -> tuple[Shapes, Array]:
        """The shapes, and the area to use for an object that states none."""

    @abstractmethod
    def read_detections(self, found: Instances, truth: Truth) -> tuple[Any, Array, Outlines]:
        """The shapes, their own areas, and a box around each."""

    def unmatchable(self, objects: Instances, shapes: Shapes) -> Array:
        """The objects that need not be found, because they have nothing to compare."""
        return np.zeros(len(objects.image), bool)

    @abstractmethod
    def overlap(self, truth: Truth, objects: Objects) -> Overlap:
        """The truth's shapes, prepared for comparison with detections."""

    def stored(self, shapes: Shapes) -> dict[str, pa.Array]:
        """List columns for a study."""
        return {name: rows_as_lists(values) for name, values in shapes.items()}

    @abstractmethod
    def restored(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Shapes:
        """The reverse of `stored`. `sizes` are those of each row's image."""

    @abstractmethod
    def stored_detections(self, shapes: Any) -> dict[str, pa.Array]:
        """Columns for a run's shapes. There are many, so speed counts."""

    @abstractmethod
    def restored_detections(self, table: pa.Table, sizes: Array, sigmas: Array | None) -> Any:
        """The reverse of `stored_detections`."""

    @abstractmethod
    def corners(self, shapes: Any, height: int) -> Array:
        """(n, 4, 2): what to draw around some detections of an image that is so high."""

    def truth_corners(self, shapes: Shapes, height: int) -> Array:
        """Likewise for some of its objects."""
        return box_corners(shapes["bbox"])

    def content(self, shapes: Shapes) -> list[Array]:
        """What a fingerprint covers. Studies hold fingerprints, so this must never change."""
        return [values for _, values in sorted(shapes.items())]


def box_corners(boxes: Array) -> Array:
    corners: Array = boxes[:, None, :2] + boxes[:, None, 2:] * [[0, 0], [1, 0], [1, 1], [0, 1]]
    return corners
