"""Refuse a reading option that the detections clearly contradict."""

from collections.abc import Iterator
from itertools import chain
from typing import get_args

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import flat_values
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.inputs import BoxFormat
from vernier_arrow.core.text import brief
from vernier_arrow.geometry.box import as_xywh
from vernier_arrow.readers.checks.classes import better_class_map
from vernier_arrow.readers.checks.sample import CLEAR_LEAD, Sample

_Objection = tuple[str, object, str]  # the option, a better value, and the evidence


def check_options(
    sample: Sample, rows: Rows, reading: Reading, classes: Array, has_boxes: bool
) -> None:
    objections = chain(
        _of_images(sample, rows, reading), _of_boxes(sample, rows, reading) if has_boxes else ()
    )
    objection = next(objections, None)
    if objection is None and reading.class_map is not None:
        better = better_class_map(sample, classes, reading.class_map)
        objection = better and ("class_map", *better)
    if objection:
        option, value, evidence = objection
        stated, flag = getattr(reading, option), "--" + option.replace("_", "-")
        raise InputError(
            f"{rows.name}: the detections contradict the {option.replace('_', ' ')} "
            f"{brief(stated)}: with {value!r}, {evidence}.",
            "Pass {" + flag + ":{better}}, or {--accept:contradicted} if it is right.",
            "contradicted",
            better=value,
        )


def _of_images(sample: Sample, rows: Rows, reading: Reading) -> Iterator[_Objection]:
    if reading.image_key and "image_id" in rows:
        known = sample.truth.images
        other, read = (
            ("file_name", known.by_name) if reading.image_key == "id" else ("id", known.by_id)
        )
        hits = sample.hits(
            sample.detections.shapes, sample.rows, read(rows["image_id"][sample.rows])
        )
        if evidence := sample.far_better(hits, CLEAR_LEAD):
            yield "image_key", other, evidence


def _of_boxes(sample: Sample, rows: Rows, reading: Reading) -> Iterator[_Objection]:
    if not (reading.box_format or reading.box_units) or 3 * len(np.unique(sample.located[1])) > len(
        sample.rows
    ):
        return
    written = flat_values(rows.table["bbox"])[0].reshape(-1, 4)[sample.rows]
    image = sample.detections.image[sample.rows]
    scales = {
        "pixels": 1,
        "fractions": np.tile(np.nan_to_num(sample.truth.sizes[np.maximum(image, 0)]), 2),
    }
    own_format, own_units = (
        rows.box_format or reading.box_format or "xywh",
        reading.box_units or "pixels",
    )
    others = [("box_units", own, own_format, own) for own in scales if reading.box_units]
    if reading.box_format and not rows.box_format:
        others += [("box_format", own, own, own_units) for own in get_args(BoxFormat)]
    for option, value, box_format, units in others:
        boxes = as_xywh(written, box_format) * scales[units]
        if evidence := sample.far_better(
            sample.hits(boxes, np.arange(len(boxes)), image), CLEAR_LEAD
        ):
            yield option, value, evidence
