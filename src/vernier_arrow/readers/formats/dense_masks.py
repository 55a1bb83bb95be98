"""Masks as a model gives them, with a value for each pixel, as COCO's run lengths."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flatten, is_list, to_numpy
from vernier_arrow.readers.tabular.records import Records, Values
from vernier_arrow.readers.tabular.tensors import as_array


class UncompressedRle(dict[str, Any]):
    """COCO's uncompressed RLE, made here from pixels and so known to be valid."""


class BadMaskError(ValueError):
    problem = "a mask must be a height × width array of flags or probabilities, or COCO's RLE."
    fix = "Apply a sigmoid to logits, and name polygons 'segmentation'."


def encoded_column(objects: Records, column: str) -> Values:
    """Turn a column of masks into COCO's run lengths, which they may be already."""
    masks = objects.columns[column]()
    if isinstance(masks, pa.Array) and not is_list(masks.type):
        return masks
    encoded = []
    for row, mask in enumerate(masks):
        try:
            encoded.append(run_lengths(mask))
        except BadMaskError as error:
            raise objects.error(row, error.problem, error.fix, code="bad-mask") from None
    return encoded


def run_lengths(mask: Any) -> Any:
    """Encode one mask, unless it is encoded already."""
    if mask is None or isinstance(mask, UncompressedRle | str):
        return mask
    if not isinstance(mask, np.ndarray) and isinstance(mask, Mapping):
        return dict(mask)
    try:
        pixels = _matrix(mask) if isinstance(mask, pa.Scalar) else as_array(mask, is_large=True)
        pixels = pixels[0] if pixels.ndim == 3 and len(pixels) == 1 else pixels  # Mask R-CNN's
        height, width = pixels.shape
        counts = _run_counts(_is_set(pixels))
    except (TypeError, ValueError):
        raise BadMaskError from None
    return UncompressedRle(size=[height, width], counts=counts.astype(np.int32))


def _run_counts(is_set: Array) -> Array:
    """Encode a (height, width) array of flags as COCO's counts: column by column, a gap first."""
    height, width = is_set.shape
    # Comparing rows reads memory in order, and sorting the few edges costs less than transposing.
    row, column = np.divmod(np.flatnonzero(is_set[1:] != is_set[:-1]), width)
    at_top = np.flatnonzero(is_set[0] != np.append(False, is_set[-1, :-1]))
    edges = np.concatenate([[0], at_top * height, column * height + row + 1, [is_set.size]])
    edges.sort()
    return np.diff(edges)


def _is_set(pixels: Array) -> Array:
    if pixels.dtype == bool and pixels.size:
        return pixels
    if not (pixels.min() >= 0 and (pixels.max() <= 1 or ((pixels == 0) | (pixels == 255)).all())):
        raise ValueError
    return pixels > (0.5 if pixels.dtype.kind == "f" else 0)


def _matrix(mask: pa.Scalar) -> Array:
    values, shape = mask.values, [len(mask)]
    while is_list(values.type):
        values, offsets = flatten(values)
        (length,) = np.unique(np.diff(offsets))
        shape.append(length)
    return to_numpy(values).reshape(shape)
