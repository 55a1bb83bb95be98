"""The parts into which a diagnosis divides one run: image slices, classes, or both."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import from_numpy
from vernier_arrow.core.slices import Partition
from vernier_arrow.diagnosis.judged import Judged
from vernier_arrow.evaluation.reductions import class_columns
from vernier_arrow.protocols.prepared import PreparedTruth


@dataclass(frozen=True)
class Cells:
    """A cell for each slice of one partition or, `by_class`, for each slice and group."""

    truth: PreparedTruth
    partition: Partition
    by_class: bool

    @classmethod
    def whole(cls, truth: PreparedTruth, by_class: bool) -> "Cells":
        return cls(truth, Partition.whole(truth.images.n_evaluated), by_class)

    @property
    def per_slice(self) -> int:
        return self.truth.objects.n_groups if self.by_class else 1

    def __len__(self) -> int:
        return len(self.partition.values) * self.per_slice

    def of(self, image: Array, group: Array) -> Array:
        part = self.partition.part.take(image).astype(np.int64)
        return part * self.per_slice + group if self.by_class else part

    def of_detections(self, run: Judged) -> Array:
        return self.of(run.image, run.group)

    def of_objects(self, objects: Array) -> Array:
        return self.of(self.truth.objects.image[objects], self.truth.objects.group[objects])

    def count(self, cell: Array) -> Array:
        return np.bincount(cell, minlength=len(self))

    def split_by_class(self) -> "Cells":
        return Cells(self.truth, self.partition, by_class=True)

    def class_means(self, values: Array) -> Array:
        """From a value for each slice and group, each cell's mean of those that are not NaN."""
        rows = values.reshape(len(self), -1)
        return share(np.nansum(rows, axis=1), (~np.isnan(rows)).sum(axis=1))

    def has_images(self, cell: Array) -> Array:
        return self.partition.n_images.take(cell // self.per_slice) > 0


def share(top: Array, bottom: Array) -> Array:
    """NaN over zero."""
    shares: Array = np.divide(top, bottom, out=np.full(top.shape, np.nan), where=bottom != 0)
    return shares


def cell_labels(every: list[Cells], partition: Array, cell: Array) -> dict[str, pa.Array]:
    """The columns that name the slice and class of each row, as far as they are split."""
    part, group = np.divmod(cell, every[0].per_slice)
    labels = {}
    if len(every) > 1:
        partitions = [cells.partition for cells in every]
        first = np.cumsum([0, *(len(each.values) for each in partitions)])
        values = pa.array([value for each in partitions for value in each.values])
        labels["axis"] = pa.array([each.axis for each in partitions]).take(from_numpy(partition))
        labels["value"] = values.take(from_numpy(first[partition] + part))
    return labels | (class_columns(every[0].truth, group) if every[0].by_class else {})
