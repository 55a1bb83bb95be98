"""A model's outputs as they come, batch by batch: copied and checked now, and read later."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain
from types import NoneType
from typing import Any, TypeAlias

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flatten, from_numpy, to_numpy
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.text import brief, plain_name
from vernier_arrow.geometry.base import Geometry
from vernier_arrow.geometry.box import BOX
from vernier_arrow.geometry.keypoints import KEYPOINTS
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.geometry.oriented import CROSSED, GO_ROUND, POLY, Quadrilaterals
from vernier_arrow.readers.formats.dense_masks import BadMaskError, UncompressedRle, run_lengths
from vernier_arrow.readers.formats.predictions import output_columns, outputs_dataset
from vernier_arrow.readers.formats.source import Source
from vernier_arrow.readers.tabular.records import Records, Values
from vernier_arrow.readers.tabular.tensors import (
    arrow_lists,
    as_array,
    end_to_end,
    plain,
    plain_list,
)

# One image's dict. Each value has an element per object: an array if all are numbers, else a list.
Output: TypeAlias = dict[str, Any]

# The number of axes of a usual array, and the length of the last if it is fixed.
_USUAL_AXES = {"score": (1,), "area": (1,), BOX.column: (2, 4), KEYPOINTS.column: (3, 3)}


@dataclass(frozen=True, eq=False)
class Batch:
    """Copies of some images' dicts. Indexing gives an image's.

    `parts` has a dict for each image or, where their arrays are alike, one with those end to end.
    That is checked and read in a few calls, however many images it holds.
    """

    parts: list[Output]
    counts: list[int]  # of each image's objects

    def __len__(self) -> int:
        return len(self.counts)

    def __getitem__(self, image: int) -> Output:
        if len(self.parts) == len(self):
            return self.parts[image]
        start, stop = sum(self.counts[:image]), sum(self.counts[: image + 1])
        return {key: values[start:stop] for key, values in self.parts[0].items()}

    def take(self, images: Sequence[int]) -> "Batch":
        return Batch([self[image] for image in images], [self.counts[image] for image in images])

    def apart(self) -> "Batch":
        return self.take(range(len(self)))


def copy_batch(given: Sequence[Any], geometry: Geometry, is_truth: bool) -> Batch:
    """Copy what is needed of a batch of dicts, and refuse it now if it could not be read later.

    Tensors leave their device and masks become run lengths, so that an epoch fits in memory.
    """
    if batch := _copied_as_one(given, geometry, is_truth):
        return batch
    images = Records(_side(is_truth), len(given), {}, lambda row: f"image {row} of the batch")
    outputs, counted, needs_reading = [], [], False
    for row, image in enumerate(given):
        keys = _keys(tuple(image), geometry, is_truth) if isinstance(image, Mapping) else {}
        counted_by = keys.get("class" if is_truth else "score")
        if counted_by is None or image[counted_by] is None:
            needed = geometry.field.tensor_key + (" and" if is_truth else ", scores and")
            fix = f"Give a dict of {needed} labels, empty if there are no objects."
            raise images.error(row, f"got {brief(image)}.", fix, code="not-a-prediction")
        try:
            output = {key: _copied(image[key], key) for key in keys.values()}
        except BadMaskError as error:
            raise images.error(row, error.problem, error.fix, code="bad-mask") from None
        outputs.append({key: values for key, values in output.items() if values is not None})
        counted.append(output[counted_by])
        needs_reading = needs_reading or not _is_plainly_valid(outputs[-1], keys, geometry)
    if needs_reading:
        images = Records.from_rows(outputs, images.name, images.locate)
        images = images.with_columns({"image_id": from_numpy(np.arange(len(outputs)))})
        rows = outputs_dataset(images, Source(None, geometry, is_truth)).objects
        if POLY.column in rows:
            corners = to_numpy(flatten(rows.table[POLY.column])[0])
            rows.refuse(_are_crossed(corners), CROSSED, GO_ROUND, "self-crossing")
    return Batch(outputs, list(map(len, counted)))


def read_batches(
    batches: Sequence[Batch], geometry: Geometry, is_truth: bool, **per_image: Values
) -> Dataset:
    """Make canonical tables of batches, and of columns such as `image_id`."""
    ids, parts = per_image["image_id"], [part for batch in batches for part in batch.parts]
    images = Records(_side(is_truth), len(ids), {}, lambda row: f"image {ids[row]}")
    counts = list(chain.from_iterable(batch.counts for batch in batches))
    if any(counts) and _have_same_keys(parts) and (whole := _as_one(parts, parts[0])):
        lists = {key: arrow_lists(values, counts) for key, values in whole.parts[0].items()}
        images = images.with_columns(lists)
    else:
        outputs = [output for batch in batches for output in batch.apart().parts]
        images = Records.from_rows(outputs, images.name, images.locate)
    return outputs_dataset(images.with_columns(per_image), Source(None, geometry, is_truth))


def field_of(output: Output, name: str, geometry: Geometry, is_truth: bool) -> Any:
    """Get an output's "class", "score" or canonical column, however it is spelled; else None."""
    return output.get(_keys(tuple(output), geometry, is_truth).get(name, ""))


def _side(is_truth: bool) -> str:
    return "the targets" if is_truth else "the predictions"


@lru_cache(64)  # every image of a model has the same keys
def _keys(keys: tuple[Any, ...], geometry: Geometry, is_truth: bool) -> dict[str, str]:
    named = {key: None for key in keys if isinstance(key, str)}
    return output_columns(Records.from_rows([named], _side(is_truth)), geometry, is_truth)


def _have_same_keys(images: Sequence[Any]) -> bool:
    are_dicts = all(issubclass(kind, Mapping) for kind in set(map(type, images)))
    return are_dicts and len(set(map(tuple, images))) == 1


def _copied_as_one(given: Sequence[Any], geometry: Geometry, is_truth: bool) -> Batch | None:
    """Copy the usual batch, of like arrays that are plainly valid. None for any other."""
    if geometry.field is MASK or not _have_same_keys(given):
        return None
    keys = _keys(tuple(given[0]), geometry, is_truth)
    batch = _as_one(given, keys.values())
    if not batch or keys.get("class" if is_truth else "score") not in batch.parts[0]:
        return None
    return batch if _is_plainly_valid(batch.parts[0], keys, geometry) else None


def _as_one(outputs: Sequence[Mapping[str, Any]], keys: Iterable[str]) -> Batch | None:
    """Join dicts, if each has equally long arrays under these keys, or all have None."""
    whole, counts = {}, None
    for key in keys:
        cells = [output[key] for output in outputs]
        if cells[0] is None and set(map(type, cells)) == {NoneType}:
            continue
        if not (joined := end_to_end(cells)) or counts not in (None, joined[1]):
            return None
        whole[key], counts = joined
    return Batch([whole], counts) if counts else None


def _copied(values: Any, key: str) -> Any:
    if plain_name(key) == MASK.tensor_key and values is not None:
        try:
            return [run_lengths(mask) for mask in values]
        except TypeError:
            raise BadMaskError from None
    try:
        array = as_array(values)
    except ValueError:  # of unequal lengths, as the keypoints of different skeletons are
        return [plain(element) for element in values]
    if array.ndim and array.dtype.kind in "biuf" and plain_name(key) != MASK.column:
        return array.copy()
    values = plain_list(values)
    return [plain(element) for element in values] if isinstance(values, list) else values


def _is_plainly_valid(output: Output, keys: dict[str, str], geometry: Geometry) -> bool:
    """Tell quickly that the usual output would be read. False only means that it must be tried."""
    if keys.get(geometry.field.column) not in output:
        return False
    lengths = set()
    for name, key in keys.items():
        if (values := output.get(key)) is None:
            continue
        if not isinstance(values, np.ndarray | list):
            return False
        lengths.add(len(values))
        if len(values) and not _has_usual_form(values, name):
            return False
    return len(lengths) == 1


def _has_usual_form(values: Array | list[Any], name: str) -> bool:
    if isinstance(values, list):
        return all(isinstance(mask, UncompressedRle) for mask in values)
    kind, shape = values.dtype.kind, values.shape[1:]
    if name in ("iscrowd", "ignore"):
        return not shape and {*values.tolist()} <= {0, 1}
    if kind == "b" or (kind == "f" and not np.isfinite(values).all()):
        return False
    if name == "class":
        return not shape and (kind != "f" or not (values % 1).any())
    if name == POLY.column:
        return shape in ((8,), (4, 2)) and not _are_crossed(values).any()
    return name in _USUAL_AXES and (values.ndim, *shape[-1:]) == _USUAL_AXES[name]


def _are_crossed(corners: Array) -> Array:
    return Quadrilaterals.of(corners.reshape(-1, 8).astype(np.float64)).cross_themselves()
