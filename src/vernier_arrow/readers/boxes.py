"""Canonical shapes, in any layout and unit, in the pixels of their image. Boxes become xywh."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flat_values, to_numpy
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.resizing import Resizing
from vernier_arrow.core.settings import Reading
from vernier_arrow.core.text import counted
from vernier_arrow.geometry import FIELDS
from vernier_arrow.geometry.base import Scaling
from vernier_arrow.geometry.box import FRACTION_LIMIT, as_xywh

_CLIPPED_SHARE = 0.01  # clipping a box that lies outside its image leaves a negative size


def written_boxes(rows: Rows) -> Array:
    boxes = rows.table["bbox"]
    if pa.types.is_fixed_size_list(boxes.type):  # no offsets need be made
        return to_numpy(boxes.values.slice(4 * boxes.offset, 4 * len(boxes))).reshape(-1, 4)
    return flat_values(boxes)[0].reshape(-1, 4)


def read_boxes(rows: Rows, reading: Reading, findings: list[Finding] | None = None) -> Array:
    """Read boxes as xywh. Only detections, which have `findings`, may have a few negative sizes."""
    box_format, given = rows.box_format or reading.box_format or "xywh", written_boxes(rows)
    boxes = as_xywh(given, box_format)
    # A box's two flags for its size, as one number: far quicker than a pass over two columns.
    is_negative = np.less(boxes, 0, order="C").view(np.uint16)[:, 1] > 0
    if not is_negative.any():
        return boxes
    if findings is None or is_negative.mean() > _CLIPPED_SHARE:
        option = "{--gt-box-format}" if findings is None else "{--box-format}"
        rows.refuse(
            is_negative,
            lambda row: (
                f"bbox {given[row].tolist()} has a negative width or height when read as "
                f"{box_format}."
            ),
            "Correct it." if rows.box_format else f"Correct it, or set {option}.",
            "negative-box",
        )
    else:
        problem = (
            f"a width or height is negative in {counted(int(is_negative.sum()), 'box')}, first in "
            f"{rows.locate(int(is_negative.argmax()))}. As in pycocotools, they match nothing."
        )
        findings.append(Finding("negative-box", problem, source=rows.name))
    return boxes


def scaling_of(reading: Reading, sizes: Array) -> Scaling:
    """Work out the scaling to pixels. `sizes` holds the (width, height) of each row's image."""
    in_fractions = reading.box_units == "fractions"
    if not (resizing := Resizing.parse(reading.resized)):
        return Scaling(sizes if in_fractions else np.ones_like(sizes), np.zeros(sizes.shape))
    scale, padding, canvas = resizing.placement(sizes)
    return Scaling((canvas if in_fractions else 1) / scale, -padding / scale)


def scaled(rows: Rows, of_boxes: Scaling, of_outlines: Scaling | None = None) -> Rows:
    """Scale each column of shapes. Upright boxes stay as written, for messages to quote."""
    for field in FIELDS:
        scaling = of_boxes if field.is_box else of_outlines
        if field.scaled and scaling and field.column in rows:
            rows = rows.replacing(**{field.column: field.scaled(rows.table[field.column], scaling)})
    return rows


def in_pixels(
    rows: Rows, boxes: Array | None, sizes: Array, reading: Reading, defaults: Reading
) -> tuple[Rows, Array | None]:
    """Scale shapes to the pixels of their image.

    The unit that a user gives is that of the boxes. A format's is that of all its shapes.
    """
    of_outlines = Reading(
        box_units=defaults.box_units and reading.box_units, resized=reading.resized
    )
    if reading.box_units == "fractions" and boxes is None and not of_outlines.box_units:
        reading = of_outlines
    if reading.box_units != "fractions" and not Resizing.parse(reading.resized):
        return rows, boxes
    what = "boxes in fractions" if reading.box_units == "fractions" else "resized coordinates"
    rows.refuse(
        ~((sizes[:, 0] > 0) & (sizes[:, 1] > 0)),
        f"{what} need their image's size. Add width and height to the truth's images.",
        code="no-image-size",
    )
    in_fractions = reading.box_units == "fractions"
    if boxes is not None and in_fractions and boxes.max(initial=0) > 2 * FRACTION_LIMIT:
        rows.refuse(
            (boxes > 2 * FRACTION_LIMIT).any(axis=1),
            "this box is too large to be in fractions of its image.",
            f"Correct it, or pass {{--{'gt-' if 'iscrowd' in rows else ''}box-units:pixels}}.",
            code="not-fractions",
        )
    of_boxes = scaling_of(reading, sizes)
    rows = scaled(rows, of_boxes, scaling_of(of_outlines, sizes))
    return rows, None if boxes is None else of_boxes.boxes(boxes)
