"""Read and check a run's detections against the truth."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import is_null
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import brief, counted, listed
from vernier_arrow.core.vocabulary import AMBIGUOUS, distinct
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.boxes import BoxStyle, box_columns, in_pixels, read_boxes
from vernier_arrow.readers.checks import sample as doubts
from vernier_arrow.readers.checks.classes import check_classes
from vernier_arrow.readers.class_map import ClassMap, as_mapped, read_class_map, read_classes
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.coco_results import read_standard_results
from vernier_arrow.readers.formats.yolo import read_yolo
from vernier_arrow.readers.keypoints import extent, read_keypoints
from vernier_arrow.readers.masks import read_masks
from vernier_arrow.readers.renumbering import in_truth_terms
from vernier_arrow.readers.tabular.nested import flat_objects, with_image_path
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import as_file, name_of, open_source
from vernier_arrow.readers.tabular.values import finite_numbers, identifiers

_ROLE = "the detections"
IMAGE_KEYS = ("id", "file_name")


@dataclass(frozen=True)
class Reading:
    """What the user says about how detections are written. Each option settles a doubt."""

    boxes: BoxStyle = field(default_factory=BoxStyle)
    class_map: ClassMap | None = None
    image_key: str | None = None
    skip_unknown_images: bool = False


def make_reading(
    box_format: str | None = None,
    box_units: str | None = None,
    class_map: Any = None,
    image_key: str | None = None,
    skip_unknown_images: bool = False,
) -> Reading:
    if image_key not in (None, *IMAGE_KEYS):
        raise UsageError(f"unknown image key {image_key!r}. Use {listed(IMAGE_KEYS)}.")
    style = BoxStyle(box_format, box_units)
    return Reading(style, read_class_map(class_map), image_key, skip_unknown_images)


def read_detections(
    source: Any, truth: PreparedTruth, reading: Reading, findings: list[Finding]
) -> Detections:
    file = as_file(source)
    default_map: ClassMap | None = None
    if file and file.path.is_dir():
        records, default_map = read_yolo(file.path), "index"
        reading = replace(reading, boxes=BoxStyle(units=reading.boxes.units or "fractions"))
    else:
        records = _open(source, truth, reading)
    if not records.length:
        return _none(records, truth)

    image, other_image = _images(records, truth, reading, findings)
    class_map = default_map if reading.class_map is None else reading.class_map
    given_class, category = read_classes(records, truth, class_map)
    score = finite_numbers(records, records.require("score", fields.SCORE))
    shapes, area, assumed = _shapes(records, truth, reading.boxes, image, category)

    detections = Detections(image, category, score, area, shapes)
    suspect = doubts.Suspect(records.name, detections, truth)
    if truth.settings.iou_type == "bbox":
        suspect.check_boxes(assumed, units_assumed=reading.boxes.units is None)
    if other_image is not None:
        suspect.check_images(other_image)
    if reading.class_map is None:
        check_classes(suspect, given_class, by_position=class_map is not None)
    if (unknown := category < 0).any():
        findings.append(
            Finding(
                "tmpd1",
                f"{records.name}: left out {counted(int(unknown.sum()), 'detection')} whose category "
                f"is not in the truth: {listed(as_mapped(given_class[unknown], class_map))}.",
            )
        )
    return _evaluated(detections, truth)


def _open(source: Any, truth: PreparedTruth, reading: Reading) -> Records:
    file, iou_type = as_file(source), truth.settings.iou_type
    if file and file.kind == "json" and (records := read_standard_results(file, iou_type)):
        return records
    opened = open_source(source, _ROLE, fields.IMAGE, fields.MASK if iou_type == "bbox" else ())
    records = with_image_path(in_truth_terms(opened, name_of(source, _ROLE), truth))
    if (nested := flat_objects(records)) is None:
        return records
    objects, parent = nested
    keys = (records.find(*fields.IMAGE), records.find(*fields.FILE_NAME))
    per_object = records.take(parent).columns
    return replace(objects, columns={**objects.columns, **{k: per_object[k] for k in keys if k}})


def _none(records: Records, truth: PreparedTruth) -> Detections:
    nobody = np.zeros(0, np.int32)
    shapes, area, _ = _shapes(records, truth, BoxStyle(), nobody, nobody)
    return Detections(nobody, nobody, np.zeros(0), area, shapes)


def _images(
    records: Records, truth: PreparedTruth, reading: Reading, findings: list[Finding]
) -> tuple[Array, Array | None]:
    """Each detection's image and, if ids could be file stems as well, what they would then mean."""
    known, key = truth.images, reading.image_key
    column, named = records.require("image_id", fields.IMAGE), records.find(*fields.FILE_NAME)
    image = None
    if named and named != column and key != "id" and not records.array(named).null_count:
        image = known.by_name(identifiers(records, named, may_be_names=True))
    references = identifiers(records, column, may_be_names=column == named)
    other = None
    if image is None or image.min() < 0:
        if key is not None:
            image = (known.by_id if key == "id" else known.by_name)(references)
        else:
            image = known.resolve(references, prefer_names=column == named)
            other = known.ids_as_stems if column != named else None

    if image.min() < 0:
        unknown = image < 0

        def problem(row: int) -> str:
            fault = "fits several images of" if image[row] == AMBIGUOUS else "is not in"
            return (
                f"image {brief(references[row : row + 1].item())} {fault} the ground truth. Check "
                "that both are of the same split, or pass --skip-unknown-images to leave it out."
            )

        skippable = reading.skip_unknown_images and not unknown.all()
        records.refuse(image == AMBIGUOUS if skippable else unknown, problem)
        findings.append(
            Finding(
                "tmpd0",
                f"{records.name}: left out {counted(int(unknown.sum()), 'detection')} on images that "
                f"are not in the truth: {listed(distinct(references[unknown])[0])}.",
            )
        )
    return image, other


def _shapes(
    records: Records, truth: PreparedTruth, style: BoxStyle, image: Array, category: Array
) -> tuple[Any, Array, bool]:
    """The shapes, their areas as pycocotools derives them, and whether xywh was only assumed."""

    def sizes(unknown: float) -> Array:
        return np.vstack([truth.sizes, [unknown] * 2])[np.maximum(image, -1)]

    def boxes() -> tuple[Array, bool]:
        read = read_boxes(records, style.format, "--box-format")
        if style.units == "fractions" and not truth.in_fractions:
            return in_pixels(read.xywh, sizes(unknown=1), records), read.assumed
        return read.xywh, read.assumed

    if truth.settings.iou_type == "bbox":
        xywh, assumed = boxes()
        area = np.full(len(xywh), np.nan) if truth.in_fractions else xywh[:, 2] * xywh[:, 3]
        return xywh, area, assumed
    shapes: Any
    if truth.sigmas is None:
        shapes = read_masks(records, sizes(unknown=np.nan))
        outline, own_area = shapes.box, shapes.area
    else:
        shapes = read_keypoints(records, truth.sigmas, category)
        outline = extent(shapes)
        own_area = outline[:, 2] * outline[:, 3]
        doubts.check_keypoint_units(records.name, outline, truth)
    # Whatever the IoU type, pycocotools prefers the box's area, then the mask's.
    if _all_have(records, box_columns(records)):
        xywh, assumed = boxes()
        if xywh.any():  # all zeros are placeholders
            doubts.check_boxes_beside(records.name, xywh, outline, assumed, style.units is None)
            return shapes, xywh[:, 2:].prod(axis=1), False
    if truth.sigmas is not None and records.find(*fields.MASK):
        return shapes, read_masks(records, sizes(unknown=np.nan)).area, False
    return shapes, own_area, False


def _all_have(records: Records, columns: list[str]) -> bool:
    if not columns:
        return False
    array = records.array(columns[0])
    return not is_null(array).any() and array[0].as_py() != []


def _evaluated(detections: Detections, truth: PreparedTruth) -> Detections:
    """Without those on images or of classes that are unknown or outside the chosen subset."""
    limits = (
        (detections.image, truth.images.n_evaluated),
        (detections.category, truth.classes.n_evaluated),
    )
    if all(index.min() >= 0 and index.max() < count for index, count in limits):
        return detections
    rows = np.flatnonzero(np.all([(index >= 0) & (index < n) for index, n in limits], axis=0))
    columns = {name: values[rows] for name, values in vars(detections).items() if name != "row"}
    return Detections(**columns, row=rows)
