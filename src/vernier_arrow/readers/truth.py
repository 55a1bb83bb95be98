"""Read and check a ground truth."""

from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.metrics import AREA_RANGES
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.text import counted
from vernier_arrow.core.truth import Annotations
from vernier_arrow.core.vocabulary import Vocabulary
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.boxes import OTHER_FORMATS, BoxStyle, box_columns, in_pixels, read_boxes
from vernier_arrow.readers.catalogue import Catalogue, read_catalogue
from vernier_arrow.readers.checks.box_layout import (
    look_like_centres,
    look_like_corners,
    look_like_fractions,
)
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.keypoints import extent, read_keypoints, read_sigmas
from vernier_arrow.readers.masks import checked_sizes, read_masks
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import name_of, open_source
from vernier_arrow.readers.tabular.values import flags, identifiers, numbers

_ROLE = "the ground truth"
_SMALL, _LARGE = AREA_RANGES["medium"]


def read_truth(
    source: Any, settings: Settings, style: BoxStyle, sigmas: Any, findings: list[Finding]
) -> PreparedTruth:
    if sigmas is not None and settings.iou_type != "keypoints":
        raise UsageError("sigmas apply only to keypoints. Add --iou-type keypoints.")
    skip = () if settings.iou_type == "segm" else fields.MASK
    catalogue = read_catalogue(
        open_source(source, _ROLE, fields.IMAGE, skip), name_of(source, _ROLE)
    )
    return truth_of(catalogue, settings, style, sigmas, findings)


def truth_of(
    catalogue: Catalogue, settings: Settings, style: BoxStyle, sigmas: Any, findings: list[Finding]
) -> PreparedTruth:
    records, sizes = catalogue.objects, catalogue.sizes[catalogue.image]
    if (scored := records.find("score")) and (numbers(records, scored) < 1).any():
        findings.append(
            Finding(
                "tmpt3",
                f"{records.name} has scores. Check that truth and detections are not swapped.",
            )
        )
    ignore = flags(records, records.find("ignore"))
    crowd = flags(records, records.find(*fields.CROWD))
    if flagged := int((ignore & ~crowd).sum()):
        findings.append(
            Finding(
                "tmpt2",
                f"{records.name}: {counted(flagged, 'object')} marked 'ignore' need not be found. "
                "pycocotools does not honour that flag, so its numbers differ.",
            )
        )

    table = None
    if settings.iou_type == "segm":
        checked_sizes(records, sizes)  # without them, a run's masks could be of any size
        shapes: dict[str, Any] = {"mask": read_masks(records, sizes)}
        area = _areas(records, shapes["mask"].area, "mask", findings)
    elif settings.iou_type == "keypoints":
        table = _sigma_table(sigmas, catalogue.classes, settings)
        keypoints = read_keypoints(records, table, catalogue.category)
        boxes = _boxes(records, sizes, style) if box_columns(records) else extent(keypoints)
        shapes = {"keypoints": keypoints, "bbox": boxes}
        area = _areas(records, boxes[:, 2] * boxes[:, 3], "box", findings)
        ignore |= _without_keypoints(records, keypoints)
    else:
        shapes = {"bbox": _boxes(records, sizes, style)}
        area = _box_areas(records, shapes["bbox"], style, findings)

    annotations = Annotations(
        _object_ids(records), catalogue.image, catalogue.category, area, crowd, ignore, shapes
    ).in_cell_order(len(catalogue.classes))
    return PreparedTruth(
        settings, catalogue.images, catalogue.classes, catalogue.sizes, annotations, table
    )


def _boxes(records: Records, sizes: Array, style: BoxStyle) -> Array:
    boxes = read_boxes(records, style.format, "--gt-box-format")
    if boxes.assumed:
        _check_format(boxes.xywh, sizes, records.name)
    return in_pixels(boxes.xywh, sizes, records) if style.units == "fractions" else boxes.xywh


def _check_format(boxes: Array, sizes: Array, name: str) -> None:
    judged = boxes, sizes
    if look_like_fractions(boxes):
        judged = 1000 * boxes, np.full_like(sizes, 1000)
    for box_format, look_so in (("xyxy", look_like_corners), ("cxcywh", look_like_centres)):
        if look_so(*judged):
            raise InputError(
                f"{name}: the truth's boxes look like {OTHER_FORMATS[box_format]} ({box_format}), "
                f"not xywh; one is {boxes[0].tolist()}. Pass --gt-box-format {box_format}, or xywh "
                "if they are not."
            )


def _box_areas(records: Records, boxes: Array, style: BoxStyle, findings: list[Finding]) -> Array:
    if style.units is None and look_like_fractions(boxes):
        findings.append(
            Finding(
                "tmpt1",
                f"{records.name}: boxes are in fractions of the image, so the metrics for small, "
                "medium and large objects are undefined. --gt-box-units fractions scales them.",
            )
        )
        return np.full(len(boxes), np.nan)
    return _areas(records, boxes[:, 2] * boxes[:, 3], "box", findings)


def _areas(records: Records, of_shape: Array, shape: str, findings: list[Finding]) -> Array:
    """The `area` field, except where it is missing or evidently a placeholder."""
    column = records.find("area")
    area = numbers(records, column) if column else np.full(records.length, np.nan)
    derived = ~np.isfinite(area) | (area < 0) | ((area <= 1) & (of_shape > _SMALL))
    stated = area[~derived]
    if len(stated) and stated.max() <= 1:
        derived |= derived.any() or of_shape.max() > 16
    elif len(stated) >= 10 and not np.ptp(stated) and stated[0] not in (_SMALL, _LARGE):
        derived |= of_shape.max() > 4 * of_shape.min()
    if derived.any():
        findings.append(
            Finding(
                "tmpt0",
                f"{records.name}: 'area' is missing or a placeholder for "
                f"{counted(int(derived.sum()), 'object')}, so the {shape}'s own area is used.",
            )
        )
    return np.where(derived, of_shape, area)


def _sigma_table(sigmas: Any, classes: Vocabulary, settings: Settings) -> Array:
    table = read_sigmas(sigmas, classes)
    if not settings.use_cats and np.isnan(table).any():
        raise UsageError("classes with different skeletons cannot be merged. Drop --no-use-cats.")
    return table


def _without_keypoints(records: Records, keypoints: Array) -> Array:
    labelled = (keypoints[:, :, 2] > 0).sum(axis=1)
    column = records.find("num_keypoints")
    stated = numbers(records, column) if column else labelled
    blank: Array = np.where(np.isnan(stated), labelled, stated) == 0
    return blank


def _object_ids(records: Records) -> Array:
    """Ids only label the output, so they may repeat. Without usable ones, records count from 1."""
    column = records.find("id", "annotation_id", "object_id")
    try:
        return identifiers(records, column) if column else np.arange(1, records.length + 1)
    except InputError:
        return np.arange(1, records.length + 1)
