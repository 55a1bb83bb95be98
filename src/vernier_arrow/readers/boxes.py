"""Canonical boxes, in any layout and unit, as pixel x, y, width, height."""

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flat_values
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.inputs import BoxFormat
from vernier_arrow.geometry.box import FRACTION_LIMIT, as_xywh


def read_boxes(rows: Rows, box_format: BoxFormat | None, fix: str) -> tuple[Array, bool]:
    """The boxes as xywh, and whether that is only assumed: neither source nor user said so."""
    box_format = rows.box_format or box_format
    given = flat_values(rows.table["bbox"])[0].reshape(-1, 4)
    boxes = as_xywh(given, box_format or "xywh")
    if boxes.min(initial=0) < 0 and min(boxes[:, 2].min(), boxes[:, 3].min()) < 0:
        rows.refuse(
            (boxes[:, 2:] < 0).any(axis=1),
            lambda row: (
                f"bbox {given[row].tolist()} has a negative width or height when read as "
                f"{box_format or 'xywh'}."
            ),
            fix,
            "negative-box",
        )
    return boxes, box_format is None and len(boxes) > 0


def in_pixels(boxes: Array, sizes: Array, rows: Rows) -> Array:
    """Fractions scaled by the (width, height) of each box's image."""
    rows.refuse(
        ~(sizes > 0).all(axis=1),
        "boxes in fractions need their image's size. Add width and height to the truth's images.",
    )
    rows.refuse(
        (boxes > 2 * FRACTION_LIMIT).any(axis=1),
        "this box is too large to be in fractions of its image. Check the units.",
    )
    scaled: Array = boxes * np.tile(sizes, 2)
    return scaled
