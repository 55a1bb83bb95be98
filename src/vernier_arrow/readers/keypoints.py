"""Keypoints, and the sigmas that say how exactly each must be placed."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief
from vernier_arrow.core.vocabulary import Vocabulary
from vernier_arrow.geometry.keypoints import COCO_SIGMAS
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import as_file
from vernier_arrow.readers.tabular.values import by_element, number_lists


def read_sigmas(source: Any, classes: Vocabulary) -> Array:
    """(classes, k), with NaN after each class's last keypoint. COCO's 17 are the default."""
    file = as_file(source)
    given, name = (file.json(), str(file)) if file else (source, "sigmas")
    rows = [COCO_SIGMAS] * len(classes)
    if isinstance(given, Mapping):
        indices = classes.resolve(np.array([str(key) for key in given], object))
        for (key, sigmas), index in zip(given.items(), indices, strict=True):
            if index < 0:
                raise InputError(f"{name}: the truth has no category {key!r}. Use its ids as keys.")
            rows[index] = _checked(sigmas, name)
    elif given is not None:
        rows = [_checked(given, name)] * len(classes)
    padded = np.full((len(rows), max(map(len, rows), default=1)), np.nan)
    for line, row in zip(padded, rows, strict=True):
        line[: len(row)] = row
    return padded


def _checked(sigmas: Any, name: str) -> Array:
    try:
        values = np.asarray(sigmas, np.float64)
    except (TypeError, ValueError):
        values = np.zeros(0)
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"{name}: sigmas must be a list of positive numbers, not {brief(sigmas)}.")
    return values


def read_keypoints(records: Records, sigmas: Array, category: Array) -> Array:
    """(n, k, 3), with NaN after each record's last keypoint. `category` is -1 where unknown."""
    keypoints = np.full((records.length, sigmas.shape[1], 3), np.nan)
    if not records.length:
        return keypoints
    column = records.find(*fields.KEYPOINTS)
    if column is None:
        raise records.lacks("keypoints", "--iou-type keypoints needs them; choose another type.")
    values, offsets = number_lists(records, column, records.array(column))
    lengths, known = np.diff(offsets), category >= 0
    expected = np.append((~np.isnan(sigmas)).sum(axis=1), 0)[np.where(known, category, -1)]
    records.refuse(
        known & (lengths != 3 * expected),
        lambda row: (
            f"keypoints has {lengths[row]} numbers, but {expected[row]} keypoints of x, y and "
            f"visibility make {3 * expected[row]}. For another skeleton, pass its --sigmas."
        ),
    )
    by_element(records, offsets).refuse(
        ~(np.abs(values) < 1e150), "a keypoint is NaN or infinite. Every number must be finite."
    )
    present = np.arange(sigmas.shape[1]) < expected[:, None]
    keypoints[present] = values[np.repeat(known, lengths)].reshape(-1, 3)
    return keypoints


def extent(keypoints: Array) -> Array:
    """The box around each record's keypoints, labelled or not, as pycocotools takes it."""
    low, high = (bound.reduce(keypoints[:, :, :2], axis=1) for bound in (np.fmin, np.fmax))
    box: Array = np.nan_to_num(np.hstack([low, high - low]))
    return box
