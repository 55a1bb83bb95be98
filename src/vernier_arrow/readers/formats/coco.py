"""A COCO document: lists of images, categories and annotations."""

from dataclasses import replace

import numpy as np

from vernier_arrow.core.canonical import ABSENT, FREQUENCY, INCOMPLETE, Dataset, Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.readers.formats.columns import Request, listed_images, listing, object_rows
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import is_coco, is_coco_object, section
from vernier_arrow.readers.tabular.values import identifiers, number_lists, numbers

_SECTIONS = ("images", "categories", "annotations")


def read_coco(request: Request) -> Dataset | None:
    document, name = request.opened, request.name
    if isinstance(document, Records) or not is_coco(document):
        if request.is_truth and not isinstance(document, Records) and "images" in document:
            raise InputError(f"{name} lists images but no annotations. Pass the ground truth.")
        return None
    images, classes, objects = (section(document, key, name) for key in _SECTIONS)
    if objects is None or (request.is_truth and not (images and images.length)):
        raise InputError(f"{name} must list its images and annotations. Pass a whole COCO file.")
    if is_coco_object(request.source) and not request.is_truth and request.geometry.sized_by:
        objects = _without_derived_boxes(objects)
    dataset = Dataset(
        object_rows(objects, request),
        listed_images(images, key) if images and (key := _key(images, request)) else None,
        listing(classes, identifiers(classes, key), classes.find("name"))
        if classes and (key := _key(classes, request))
        else None,
    )
    if not request.is_truth:
        return dataset
    return replace(
        dataset,
        images=_with_fields(dataset.images, images, ABSENT, INCOMPLETE),
        classes=_with_fields(dataset.classes, classes, FREQUENCY),
    )


def _with_fields(rows: Rows | None, records: Records | None, *names: str) -> Rows | None:
    """With those of these fields that some record has, as they are written."""
    if rows is None or records is None:
        return rows
    found = {name: records.array(own) for name in names if (own := records.find(name))}
    return rows.replacing(**{k: v for k, v in found.items() if v.null_count < len(v)})


def _without_derived_boxes(results: Records) -> Records:
    """`loadRes` adds a box to a mask that has none, but keeps the mask's own area."""
    if not {"bbox", "area", "segmentation"} <= {*results.columns}:
        return results
    boxes, areas = number_lists(results, "bbox", results.array("bbox"))[0], numbers(results, "area")
    is_of_boxes = len(boxes) == 4 * len(areas) and np.allclose(boxes[2::4] * boxes[3::4], areas)
    return results if is_of_boxes else results.without(["bbox"])


def _key(listed: Records, request: Request) -> str | None:
    """A truth's lists need ids. Those beside detections are used only if they have them."""
    return (
        listed.require("ids", ("id",)) if request.is_truth and listed.length else listed.find("id")
    )
