"""Segmentations in COCO's three forms: polygons, run lengths, and run lengths as text."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core import limits
from vernier_arrow.core.arrays import Array, blocks
from vernier_arrow.core.arrow import flatten, is_list, is_text
from vernier_arrow.geometry.pixels.polygons import masks_from_polygons
from vernier_arrow.geometry.pixels.rle import MalformedMaskError, decode_text, masks_from_counts
from vernier_arrow.geometry.pixels.runs import Masks
from vernier_arrow.kernel.threads import in_parallel
from vernier_arrow.readers.checks.box_layout import FRACTION_LIMIT
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import by_element, number_lists

_COUNTS_PER_BLOCK = 1 << 18
_COORDINATES_PER_BLOCK = 1 << 15
_COLUMN = "segmentation"
_FORMS = "Give a list of polygons, or an object with size and counts."


def read_masks(records: Records, sizes: Array) -> Masks:
    """`sizes` holds the (width, height) of each record's image, NaN where unknown."""
    if not records.length:
        return Masks.join([])
    column = records.find(*fields.MASK)
    if column is None:
        raise records.lacks(_COLUMN, "--iou-type segm needs one; for boxes use --iou-type bbox.")
    parts, placed = [], []
    for rows, read, columns in _by_form(records, records.columns[column]()):
        parts.append(read(records.take(rows).with_columns(columns), sizes[rows]))
        placed.append(rows)
    return parts[0] if len(parts) == 1 else Masks.join(parts)[np.argsort(np.concatenate(placed))]


_Form = tuple[Array, Callable[[Records, Array], Masks], dict[str, Any]]


def _by_form(records: Records, cells: Any) -> list[_Form]:
    """The rows of each form that is present, its reader, and its columns."""
    if isinstance(cells, pa.Array):
        every = np.arange(len(cells))
        if not cells.null_count and is_list(cells.type) and is_list(cells.type.value_type):
            return [(every, _polygons, {_COLUMN: cells})]
        names = [child.name for child in cells.type] if pa.types.is_struct(cells.type) else []
        if not cells.null_count and {"size", "counts"} <= set(names):
            return [(every, _run_lengths, dict(zip(names, cells.flatten(), strict=True)))]
        cells = cells.to_pylist()
    cells = [_parsed(cell) if isinstance(cell, str) else cell for cell in cells]
    forms = np.array([_form(cell) for cell in cells])
    records.refuse(forms == 0, f"{_COLUMN} is missing or of no known form. {_FORMS}")
    found: list[_Form] = []
    for form in np.unique(forms):
        rows = np.flatnonzero(forms == form)
        own = [cells[row] for row in rows.tolist()]
        if form == 1:
            nested = [cell if hasattr(cell[0], "__len__") else [cell] for cell in own]
            found.append((rows, _polygons, {_COLUMN: nested}))
        else:
            columns = {name: [cell.get(name) for cell in own] for name in ("size", "counts")}
            found.append((rows, _run_lengths, columns))
    return found


def _parsed(text: str) -> Any:
    """A table's cell may hold the segmentation as JSON."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _form(cell: Any) -> int:
    """1 for polygons, 2 for counts as text, 3 for counts as numbers, 0 for anything else."""
    if isinstance(cell, dict | Mapping):
        counts = cell.get("counts")
        return 2 if isinstance(counts, str | bytes) else 0 if counts is None else 3
    return 1 if isinstance(cell, list | tuple) and cell else 0


def checked_sizes(records: Records, sizes: Array) -> tuple[Array, Array]:
    usable = ((sizes >= 1) & (sizes == np.floor(sizes))).all(axis=1)
    records.refuse(~usable, "a mask needs its image's size. Give a whole width and height.")
    records.refuse(
        sizes.prod(axis=1) > limits.MASK_PIXELS,
        f"the image has more than {limits.MASK_PIXELS:,} pixels, the limit for masks. Tile it.",
    )
    return sizes[:, 1].astype(np.int64), sizes[:, 0].astype(np.int64)


def _polygons(records: Records, sizes: Array) -> Masks:
    height, width = checked_sizes(records, sizes)
    array = records.array(_COLUMN)
    if not is_list(array.type):
        raise records.error(0, f"{_COLUMN} is of no known form. {_FORMS}")
    polygons, mask_offsets = flatten(array)
    records.refuse(np.diff(mask_offsets) == 0, f"{_COLUMN} is empty. {_FORMS}")
    by_polygon = by_element(records, mask_offsets)
    coordinates, offsets = number_lists(by_polygon, _COLUMN, polygons)
    by_polygon.refuse(
        np.diff(offsets) % 2 == 1, "a polygon has an odd count of numbers. Give x, y pairs."
    )
    by_element(by_polygon, offsets).refuse(
        ~(np.abs(coordinates) <= limits.COORDINATE),
        f"a polygon's coordinates must be finite and within ±{limits.COORDINATE:,.0f}.",
    )
    if len(mask_offsets) > 3 and 0 < coordinates.max(initial=0) <= FRACTION_LIMIT < sizes.min() / 8:
        raise records.error(0, "the polygons look like fractions of the image. Give pixels.")
    points, part_offsets = coordinates.reshape(-1, 2), offsets // 2

    def rasterise(block: slice) -> Masks:
        masks = mask_offsets[block.start : block.stop + 1]
        parts = part_offsets[masks[0] : masks[-1] + 1]
        own = points[parts[0] : parts[-1]]
        return masks_from_polygons(
            own, parts - parts[0], masks - masks[0], height[block], width[block]
        )

    work = blocks(np.diff(offsets[mask_offsets]), _COORDINATES_PER_BLOCK)
    return Masks.join(list(in_parallel(rasterise, work, size=len(coordinates))))


def _run_lengths(records: Records, sizes: Array) -> Masks:
    stated, size_offsets = number_lists(records, "size", records.array("size"))
    records.refuse(np.diff(size_offsets) != 2, "a mask's size must be [height, width].")
    stated = stated.reshape(-1, 2)[:, ::-1]
    records.refuse(
        ((stated != sizes) & ~np.isnan(sizes)).any(axis=1),
        lambda row: (
            f"the mask's size is {stated[row, 1]:g} × {stated[row, 0]:g} but its image's is "
            f"{sizes[row, 1]:g} × {sizes[row, 0]:g} (height × width). Resize masks to their images."
        ),
    )
    height, width = checked_sizes(records, stated)
    array = records.array("counts")
    compressed = not is_list(array.type)
    values, offsets = _characters(array, records) if compressed else _counts(array, records)

    def decode(block: slice) -> Masks:
        own = offsets[block.start : block.stop + 1]
        counts, own = values[own[0] : own[-1]], own - own[0]
        try:
            if compressed:
                counts, own = decode_text(counts, own)
            return masks_from_counts(counts, own, height[block], width[block])
        except MalformedMaskError as error:
            problem = f"the mask's RLE is malformed: {error}. Encode the mask again."
            raise records.error(block.start + error.mask, problem) from None

    work = blocks(np.diff(offsets), _COUNTS_PER_BLOCK)
    return Masks.join(list(in_parallel(decode, work, size=len(values))))


def _characters(array: pa.Array, records: Records) -> tuple[Array, Array]:
    if isinstance(array, pa.ChunkedArray):
        array = array.cast(pa.large_binary()).combine_chunks()
    binary = pa.types.is_binary(array.type) or pa.types.is_large_binary(array.type)
    if not (binary or is_text(array.type)):
        raise records.error(0, f"a mask's counts must be text or a list of numbers. {_FORMS}")
    array = array.cast(pa.large_binary())
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, array.offset * 8)
    return np.frombuffer(data or b"", np.uint8), bounds


def _counts(array: pa.Array, records: Records) -> tuple[Array, Array]:
    counts, offsets = number_lists(records, "counts", array)
    by_element(records, offsets).refuse(
        ~(np.abs(counts) <= limits.MASK_PIXELS) | (counts != np.floor(counts)),
        "the mask's RLE is malformed: run lengths must be whole numbers. Encode the mask again.",
    )
    return counts.astype(np.int64), offsets
