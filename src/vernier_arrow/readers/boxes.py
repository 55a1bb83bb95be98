"""Boxes in any layout and unit, as checked pixel x, y, width, height."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.text import listed
from vernier_arrow.readers.checks.box_layout import FRACTION_LIMIT
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import finite_numbers, not_finite, number_lists

BOX_FORMATS = ("xywh", "xyxy", "cxcywh")
OTHER_FORMATS = {"xyxy": "two corners", "cxcywh": "a centre and a size"}  # in words
BOX_UNITS = ("pixels", "fractions")
_LARGEST = 1e150  # beyond it, an area is no longer finite


@dataclass(frozen=True)
class BoxStyle:
    """What the user says the boxes are. None leaves it to the default, and open to doubt."""

    format: str | None = None
    units: str | None = None

    def __post_init__(self) -> None:
        if self.format not in (None, *BOX_FORMATS):
            raise UsageError(f"unknown box format {self.format!r}. Use {listed(BOX_FORMATS)}.")
        if self.units not in (None, *BOX_UNITS):
            raise UsageError(f"unknown box units {self.units!r}. Use {listed(BOX_UNITS)}.")


@dataclass(frozen=True)
class Boxes:
    xywh: Array
    assumed: bool  # neither the user nor the column names said that they are xywh


def as_xywh(boxes: Array, box_format: str) -> Array:
    if box_format == "xyxy":
        return np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    if box_format == "cxcywh":
        return np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, 2:]])
    return boxes


def named_columns(records: Records) -> tuple[list[str], str | None] | None:
    """Four columns that make a box, and the format if their names give it."""
    layouts = {"xyxy": fields.CORNERS, "cxcywh": fields.CENTRES, None: fields.CORNER_AND_SIZE}
    for box_format, spellings in layouts.items():
        for names in spellings:
            found = [records.find(f"bbox_{name}", f"box_{name}", name) for name in names]
            if None not in found:
                return [name for name in found if name], box_format
    return None


def box_columns(records: Records) -> list[str]:
    listed_column, named = records.find(*fields.BOX), named_columns(records)
    return [listed_column] if listed_column else named[0] if named else []


def read_boxes(records: Records, box_format: str | None, flag: str) -> Boxes:
    """`flag` is the option that sets `box_format`, for messages."""
    if not records.length:
        return Boxes(np.zeros((0, 4)), assumed=False)
    column = records.find(*fields.BOX)
    array = records.array(column) if column else None
    if array is not None and pa.types.is_struct(array.type):
        table = pa.table(array.flatten(), [child.name for child in array.type])
        inner = Records.from_table(table, records.name).columns
        return read_boxes(
            Records(records.name, len(table), inner, records.locate), box_format, flag
        )
    if column:
        values, offsets = number_lists(records, column, array)
        lengths = np.diff(offsets)
        records.refuse(lengths != 4, lambda row: f"{column} has {lengths[row]} numbers. Give four.")
        given = values.reshape(-1, 4)
    elif named := named_columns(records):
        given = np.column_stack([finite_numbers(records, name) for name in named[0]])
        box_format = named[1] or box_format
    else:
        raise records.lacks("bbox", "Add one, or choose the --iou-type that fits these fields.")

    smallest = given.min()
    if not (smallest > -_LARGEST and given.max() < _LARGEST):
        unusable = ~(np.abs(given) < _LARGEST).all(axis=1)
        records.refuse(unusable, lambda row: not_finite("bbox", given[row]))
    boxes = as_xywh(given, box_format or "xywh")
    if (smallest < 0 or boxes is not given) and min(boxes[:, 2].min(), boxes[:, 3].min()) < 0:
        records.refuse(
            (boxes[:, 2:] < 0).any(axis=1),
            lambda row: (
                f"bbox {given[row].tolist()} has a negative width or height when read as "
                f"{box_format or 'xywh'}. Correct it, or set {flag}."
            ),
        )
    return Boxes(boxes, assumed=box_format is None)


def in_pixels(boxes: Array, sizes: Array, records: Records) -> Array:
    """Fractions scaled by the (width, height) of each box's image."""
    records.refuse(
        ~(sizes > 0).all(axis=1),
        "boxes in fractions need their image's size. Add width and height to the truth's images.",
    )
    records.refuse(
        (boxes > 2 * FRACTION_LIMIT).any(axis=1),
        "this box is too large to be in fractions of its image. Check the units.",
    )
    scaled: Array = boxes * np.tile(sizes, 2)
    return scaled
