"""An image manifest as partitions of the truth's images."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from math import prod
from typing import Any

import numpy as np

from vernier_arrow import limits
from vernier_arrow.errors import InputError, UsageError, counted, listed
from vernier_arrow.kernel.segments import Array
from vernier_arrow.readers import fields
from vernier_arrow.readers.manifests import Cross, crossings, joint_value, read_manifest
from vernier_arrow.readers.records import plain_name
from vernier_arrow.readers.vocabulary import Vocabulary
from vernier_arrow.tables import JOINT, OVERALL, UNASSIGNED

ImageAxes = dict[str, list[str]]  # for each axis, the value of each evaluated image


@dataclass(frozen=True)
class Partition:
    axis: str
    values: Sequence[str]
    part: Array  # for each image, the number of its value

    @classmethod
    def whole(cls, n_images: int) -> "Partition":
        return cls(OVERALL, (OVERALL,), np.zeros(n_images, np.uint16))

    @property
    def n_images(self) -> Array:
        return np.bincount(self.part, minlength=len(self.values))


def read_image_axes(source: Any, images: Vocabulary, notes: list[str]) -> ImageAxes:
    if source is None:
        return {}
    manifest = read_manifest(source, "image_id", notes)
    name, keys = manifest.records.name, np.array(manifest.keys, object)
    by_name = plain_name(manifest.key_column) in map(plain_name, fields.FILE_NAME)
    index = images.resolve(keys, prefer_names=by_name)
    if (index < 0).all():
        raise InputError(
            f"{name}: no key (such as {listed(keys, 3)}) is an image of the truth. "
            "Use its image ids or file names."
        )
    if (index < 0).any():
        notes.append(
            f"{name}: left out {counted(int((index < 0).sum()), 'row')} whose key is no single "
            f"image of the truth: {listed(keys[index < 0])}."
        )
    rows = manifest.rows_by([i if i >= 0 else ~n for n, i in enumerate(index.tolist())])
    row_of_image = [rows.get(image) for image in range(images.n_evaluated)]
    if missing := row_of_image.count(None):
        notes.append(f"{name} has no row for {counted(missing, 'image')}; see {UNASSIGNED}.")
    return {
        axis: [UNASSIGNED if row is None else values[row] for row in row_of_image]
        for axis, values in sorted(manifest.axes.items())
    }


def make_partitions(axes: ImageAxes, cross: Cross) -> list[Partition]:
    """Each axis, then each crossing with every combination; all end with the unassigned."""
    if cross and not axes:
        raise UsageError("--cross combines the axes of an image manifest. Pass one.")
    levels = {axis: sorted(set(values) - {UNASSIGNED}) for axis, values in axes.items()}
    joint = crossings(cross, list(axes))
    n_slices = sum(prod(len(levels[a]) for a in parts) + 1 for parts in (*zip(axes), *joint))
    if n_slices > limits.SLICES:
        raise InputError(
            f"the manifest makes {n_slices:,} slices; the limit is {limits.SLICES:,}. "
            "Remove columns that differ for every image, or cross fewer axes."
        )
    partitions = [_partition(axis, levels[axis], values) for axis, values in axes.items()]
    for parts in joint:
        names = {each: joint_value(each) for each in product(*(levels[axis] for axis in parts))}
        cells = [names.get(own, UNASSIGNED) for own in zip(*(axes[a] for a in parts), strict=True)]
        partitions.append(_partition(JOINT.join(parts), sorted(names.values()), cells))
    return partitions


def _partition(axis: str, levels: list[str], cells: list[str]) -> Partition:
    number = {value: n for n, value in enumerate([*levels, UNASSIGNED])}
    return Partition(axis, list(number), np.array([number[cell] for cell in cells], np.uint16))
