"""Semantic and panoptic segmentation: their truth, their evidence and their formulas.

The evidence of both is each image's confusion matrix: of pixels for one, of segments for the other.
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from vernier_arrow.core.arrays import Array, share
from vernier_arrow.core.memory import keep_freed_memory
from vernier_arrow.core.settings import needs_detections
from vernier_arrow.core.vocabulary import Vocabulary
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.geometry.label_maps import MapStore
from vernier_arrow.protocols.prepared import PreparedTruth

NO_CLASS = -1
Totals = Mapping[str, Array]  # `tp`, `fp`, `fn` and, for segments, `iou_sum`; classes come last


@dataclass(frozen=True)
class Confusions:
    """What was predicted as what, in the order of the images. Classes are the truth's indices.

    A row whose two classes are equal holds true positives. Any other holds false negatives of its
    `truth` and false positives of its `predicted`, unless that side is NO_CLASS.
    """

    image: Array
    truth: Array
    predicted: Array
    count: Array  # pixels; or 1 for a segment, and 0 for a predicted one that is ignored
    iou: Array | None = None  # of two segments

    def __getitem__(self, rows: slice) -> "Confusions":
        columns = self.image, self.truth, self.predicted, self.count
        image, truth, predicted, count = (values[rows] for values in columns)
        return Confusions(
            image, truth, predicted, count, None if self.iou is None else self.iou[rows]
        )

    def renumbered(self, index: Array) -> "Confusions":
        """Give the classes other indices."""
        truth, predicted = np.append(index, NO_CLASS)[[self.truth, self.predicted],]
        return Confusions(self.image, truth, predicted, self.count, self.iou)


class Segmentation(ABC):
    """How totals by class become metrics. An undefined value is NaN."""

    @abstractmethod
    def scores(self, totals: Totals, is_thing: Array) -> dict[str, Array]:
        """Compute each of its MAP_METRICS over the classes, which are the last axis."""

    @abstractmethod
    def details(self, totals: Totals) -> dict[str, Array]:
        """Give the further columns of a class, under vernier's names."""

    def classes_of(self, metric: str, is_thing: Array) -> Array:
        """Flag the classes that a metric covers."""
        return np.ones_like(is_thing)


class Semantic(Segmentation):
    def scores(self, totals: Totals, is_thing: Array) -> dict[str, Array]:
        tp, n_true = totals["tp"], totals["tp"] + totals["fn"]
        iou, n_pixels = share(tp, n_true + totals["fp"]), n_true.sum(axis=-1)
        return {
            "miou": class_mean(iou),
            "fwiou": share(np.nansum(n_true * iou, axis=-1), n_pixels),
            "pixel_accuracy": share(tp.sum(axis=-1), n_pixels),
            "mean_accuracy": class_mean(share(tp, n_true)),
        }

    def details(self, totals: Totals) -> dict[str, Array]:
        tp, fp, fn = totals["tp"], totals["fp"], totals["fn"]
        return {
            "iou": share(tp, tp + fp + fn),
            "accuracy": share(tp, tp + fn),
            "precision": share(tp, tp + fp),
            "n_gt_pixels": tp + fn,
            "n_dt_pixels": tp + fp,
            **{f"{name}_pixels": totals[name] for name in ("tp", "fp", "fn")},
        }


class Panoptic(Segmentation):
    def scores(self, totals: Totals, is_thing: Array) -> dict[str, Array]:
        tp, iou_sum = totals["tp"], totals["iou_sum"]
        size = tp + 0.5 * totals["fp"] + 0.5 * totals["fn"]
        of_classes = {
            "pq": share(iou_sum, size),
            "sq": share(iou_sum, np.where(tp > 0, tp, size)),  # 0 for a class without a match
            "rq": share(tp, size),
        }
        return {
            name + kind: class_mean(np.where(self.classes_of(kind, is_thing), values, np.nan))
            for kind in ("", "_things", "_stuff")
            for name, values in of_classes.items()
        }

    def details(self, totals: Totals) -> dict[str, Array]:
        counts = {f"n_{name}": totals[name] for name in ("tp", "fp", "fn")}
        return counts | {"iou_sum": totals["iou_sum"]}

    def classes_of(self, metric: str, is_thing: Array) -> Array:
        kinds = {"things": is_thing, "stuff": ~is_thing}
        return kinds.get(metric.partition("_")[2], np.ones_like(is_thing))


def class_mean(values: Array) -> Array:
    """Average over the last axis, leaving out the classes without a value."""
    present = ~np.isnan(values)
    return share(np.where(present, values, 0).sum(axis=-1), present.sum(axis=-1))


SEGMENTATIONS: dict[str, Segmentation] = {"semantic": Semantic(), "panoptic": Panoptic()}


@dataclass(frozen=True)
class MapTruth(PreparedTruth):
    """A truth of label maps. An object is a segment, or all of a class's pixels in one image.

    An object's id is its label in the map. Pixels of any other label are void, or of a class that
    is not evaluated.
    """

    maps: MapStore | None = None  # by each image's `position`; a stream keeps none
    things: frozenset[int] = frozenset()  # the ids of the classes that have instances

    @property
    def rules(self) -> Segmentation:
        return SEGMENTATIONS[self.settings.iou_type]

    @property
    def is_thing(self) -> Array:
        """Flag the things among all classes, the evaluated ones first."""
        return np.isin(self.classes.ids, [*self.things])

    @property
    def named_classes(self) -> Vocabulary:
        return self.classes

    @property
    def geometry(self) -> Geometry:
        raise needs_detections("this", self.settings)

    def indexed(self) -> Self:
        keep_freed_memory()
        return self
