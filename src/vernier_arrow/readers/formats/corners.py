"""Oriented boxes as canonical columns, from each way in which records hold their corners."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import fixed_lists
from vernier_arrow.geometry.oriented import COORDINATES, boxes_around
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.shapes import shape_columns
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import finite_numbers, not_finite, number_lists

USE_OBB = "Pass {--iou-type:obb}."
_LARGEST = 1e50  # beyond it, the area under a steep side is no longer finite


def corner_columns(records: Records) -> list[str]:
    """The one column, or the eight, in which the records hold corners."""
    if column := records.find(*fields.POLY):
        return [column]
    if not records.find("x4"):
        return []
    found = [records.find(name) for name in COORDINATES]
    return [] if None in found else [name for name in found if name]


def oriented_columns(records: Records) -> dict[str, pa.Array]:
    """The corners, and the upright box around them, by which the checks judge their units."""
    corners = _corners(records) if records.length else np.zeros((0, 8))
    if not (corners.min(initial=0) > -_LARGEST and corners.max(initial=0) < _LARGEST):
        unusable = ~(np.abs(corners) < _LARGEST).all(axis=1)
        records.refuse(unusable, lambda row: not_finite("poly", corners[row]))
    return {"poly": fixed_lists(corners), "bbox": fixed_lists(boxes_around(corners))}


def _corners(records: Records) -> Array:
    if not (columns := corner_columns(records)):
        if inner := _inside_box(records):
            return _corners(inner)
        fix = "Add it, with x and y of four corners, or choose the {--iou-type} that fits."
        raise records.lacks("poly", fix)
    if len(columns) > 1:
        return np.column_stack([finite_numbers(records, name) for name in columns])
    values, offsets = number_lists(records, columns[0], records.array(columns[0]))
    lengths = np.diff(offsets)
    records.refuse(
        lengths != 8,
        lambda row: f"{columns[0]} has {lengths[row]} numbers. Give x and y of four corners.",
    )
    return values.reshape(-1, 8)


def _inside_box(records: Records) -> Records | None:
    """ultralytics' `to_json` and `summary` write a `box` with the fields x1 to y4."""
    if not (column := records.find("box")):
        return None
    kind = records.take(np.zeros(1, np.int64)).array(column).type
    if not pa.types.is_struct(kind) or not {*COORDINATES} <= {*kind.names}:
        return None
    inner = Records.from_table(pa.Table.from_struct_array(records.array(column)), records.name)
    return replace(inner, locate=records.locate)


def refuse_oriented(records: Records, shape: str) -> None:
    """For another IoU type, unless its own shape stands beside the corners."""
    if not records.length:
        return
    corners = {*corner_columns(records)}
    # The first two of four corners would pass for an upright box.
    is_instead = corners and corners >= {*shape_columns(records, shape)}
    if is_instead or (not records.find("bbox") and _inside_box(records)):
        problem = "the shapes are oriented boxes (four corners each)."
        raise records.error(0, problem, USE_OBB, code="oriented-boxes")
