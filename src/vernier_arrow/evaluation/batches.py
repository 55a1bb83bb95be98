"""One image's dict of arrays or tensors, checked and copied; and many of them as a table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of, owners
from vernier_arrow.core.arrow import fixed_lists, lists_from_numpy
from vernier_arrow.core.errors import InputError
from vernier_arrow.geometry.box import as_xywh, box_area
from vernier_arrow.geometry.oriented import CROSSED, GO_ROUND, Quadrilaterals
from vernier_arrow.geometry.pixels.rle import run_lengths_of

# An element for each object. For masks and keypoints, each element is an array of its own.
Fields = dict[str, Any]
Size = tuple[int, int] | None  # the height and width of an image's masks, if it has any

_KEYS = {"bbox": "boxes", "segmentation": "masks", "keypoints": "keypoints", "poly": "poly"}


def prediction_fields(
    given: Mapping[str, Any], shape: str, box_format: str, image: str
) -> tuple[Fields, Size]:
    """`shape` is the geometry's column. Boxes beside masks or keypoints are not used."""
    return _fields(given, (_KEYS[shape], "scores"), box_format, f"the prediction for {image}")


def target_fields(
    given: Mapping[str, Any], shape: str, box_format: str, image: str
) -> tuple[Fields, Size]:
    where, is_pose = f"the target for {image}", shape == "keypoints"
    optional = ("iscrowd", "ignore", "area", *(["boxes"] if is_pose else []))
    present = [name for name in optional if given.get(name) is not None]
    fields, size = _fields(given, (_KEYS[shape], *present), box_format, where)
    count = len(fields["labels"])
    if (fields["labels"] < 0).any():
        raise InputError(f"{where} has a negative label. Remove any padding.")
    if is_pose and "boxes" not in fields:
        if count and "area" not in fields:
            raise InputError(f"{where} has no scale for its keypoints. Add 'boxes' or 'area'.")
        fields["boxes"] = np.zeros((count, 4))
    if "area" not in fields and "masks" in fields:
        fields["area"] = np.array([own[1::2].sum() for own in fields["masks"]], np.float64)
    elif "area" not in fields and "poly" in fields:
        fields["area"] = Quadrilaterals.of(fields["poly"]).area
    elif "area" not in fields:
        fields["area"] = box_area(fields["boxes"])
    return {"iscrowd": np.zeros(count), "ignore": np.zeros(count)} | fields, size


def _fields(
    given: Mapping[str, Any], names: Sequence[str], box_format: str, where: str
) -> tuple[Fields, Size]:
    fields: Fields = {}
    size = None
    for name in (*names, "labels"):
        if name not in given:
            raise InputError(f"{where} has no {name!r}. Add it, empty if there are no objects.")
        if name == "masks":
            fields[name], size = _masks(given[name], where)
            continue
        values = copied(given[name], f"{where}: {name}")
        if name == "boxes":
            fields[name] = _boxes(values, box_format, where)
        elif name == "poly":
            fields[name] = _corners(values, where)
        else:
            fields[name] = _keypoints(values, where) if name == "keypoints" else values.ravel()
    count = len(fields[names[0]])
    for name, values in fields.items():
        if len(values) != count:
            raise InputError(f"{where} has {count} {names[0]} but {len(values)} {name}.")
    if (fields["labels"] % 1).any():
        raise InputError(f"{where}: labels must be whole numbers.")
    return fields, size


def copied(values: Any, where: str) -> Array:
    # `tolist` reads a tensor of any dtype, even one that needs gradients, without importing torch.
    is_tensor = hasattr(values, "tolist") and not isinstance(values, np.ndarray)
    try:
        array = np.array(values.tolist() if is_tensor else values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{where} must be an array of numbers.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{where} holds NaN or infinity. Every number must be finite.")
    return array


def _boxes(boxes: Array, box_format: str, where: str) -> Array:
    if boxes.size and boxes.shape[1:] != (4,):
        raise InputError(f"{where}: boxes has the shape {boxes.shape}. Give (n, 4).")
    boxes = as_xywh(boxes.reshape(-1, 4), box_format)
    if (boxes[:, 2:] < 0).any():
        raise InputError(
            f"{where}: a box has a negative size when read as {box_format}. "
            "Correct it, or set box_format."
        )
    return boxes


def _corners(corners: Array, where: str) -> Array:
    if corners.size and corners.shape[1:] not in ((8,), (4, 2)):
        raise InputError(f"{where}: poly has the shape {corners.shape}. Give (n, 8) or (n, 4, 2).")
    corners = corners.reshape(-1, 8)
    if Quadrilaterals.of(corners).cross_themselves().any():
        raise InputError(f"{where}: {CROSSED}", GO_ROUND, "self-crossing")
    return corners


def _keypoints(points: Array, where: str) -> list[Array]:
    if points.size and (points.ndim != 3 or points.shape[2] != 3):
        raise InputError(
            f"{where}: keypoints has the shape {points.shape}. Give (n, k, 3): x, y and visibility."
        )
    return [own.ravel() for own in points] if points.size else []


def _masks(given: Any, where: str) -> tuple[list[Array], Size]:
    """As run lengths, so that an epoch's masks fit in memory."""
    if hasattr(given, "detach"):  # too many numbers for `tolist`
        given = given.detach().cpu()
        given = given.float() if given.is_floating_point() else given
    try:
        masks = np.asarray(given)
    except ValueError:
        raise InputError(f"{where}: masks must all have one height and width.") from None
    if masks.ndim and not len(masks):
        return [], None
    if masks.ndim == 4 and masks.shape[1] == 1:  # as Mask R-CNN gives them
        masks = masks[:, 0]
    if masks.ndim != 3 or not masks.size:
        raise InputError(f"{where}: masks has the shape {masks.shape}. Give (n, height, width).")
    if masks.dtype != bool and ((masks != 0) & (masks != 1)).any():
        raise InputError(
            f"{where}: masks must be true or false. Threshold them, as in masks > 0.5."
        )
    return [_run_lengths(own) for own in masks], (masks.shape[1], masks.shape[2])


def _run_lengths(mask: Array) -> Array:
    """Down each column in turn, starting with the unset pixels."""
    return run_lengths_of(mask.astype(bool)).astype(np.int32)


def are_equal(first: Fields, second: Fields) -> bool:
    return first is second or all(
        len(own) == len(second[name]) and all(map(np.array_equal, own, second[name]))
        for name, own in first.items()
    )


def as_table(ids: pa.Array, sizes: Array, images: list[Fields]) -> pa.Table:
    """A row for each object. `sizes` has each image's height and width."""
    image = owners(np.array([len(own["labels"]) for own in images]))
    columns = {"image_id": ids.take(image)}
    for name in images[0]:
        parts = [own[name] for own in images]
        if name == "masks":
            encoded = [fixed_lists(sizes[image]), _lists(parts)]
            columns["segmentation"] = pa.StructArray.from_arrays(encoded, ["size", "counts"])
        elif name == "keypoints":
            columns[name] = _lists(parts)
        else:
            values = np.concatenate(parts)
            columns[name] = fixed_lists(values) if name in ("boxes", "poly") else values
    return pa.table(columns)


def _lists(parts: list[list[Array]]) -> pa.Array:
    lists = [own for part in parts for own in part]
    offsets = offsets_of(np.array([len(own) for own in lists], np.int64))
    return lists_from_numpy(np.concatenate([np.zeros(0), *lists]), offsets)
