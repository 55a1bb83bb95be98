"""COCO's document of images, categories and annotations. A list of results is a plain table."""

from dataclasses import replace

import numpy as np

from vernier_arrow.core.canonical import ABSENT, FREQUENCY, INCOMPLETE, Dataset, Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import listed_images, listing, object_rows
from vernier_arrow.readers.formats.source import Content, Format, Source
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import is_coco, is_coco_object, section
from vernier_arrow.readers.tabular.values import identifiers, number_lists, numbers


def _sniff_document(source: Source) -> Content | None:
    document = source.opened
    if isinstance(document, Records):
        return None
    if not is_coco(document):
        return Content.OTHER_DATA if source.is_truth and "images" in document else None
    objects = None if source.is_truth else source.annotations
    if objects is None:
        return Content.OTHER_DATA
    if not objects.length:
        return Content.UNCLEAR
    return Content.DETECTIONS if objects.find(*fields.SCORE) else Content.OTHER_DATA


def _read_document(source: Source) -> Dataset:
    document, name = source.opened, source.name
    assert not isinstance(document, Records)
    if not is_coco(document):
        raise InputError(f"{name} lists images but no annotations. Pass the ground truth.")
    images, classes = (section(document, key, name) for key in ("images", "categories"))
    objects = source.annotations
    if objects is None or (source.is_truth and not (images and images.length)):
        raise InputError(f"{name} must list its images and annotations. Pass a whole COCO file.")
    if is_coco_object(source.origin) and not source.is_truth and source.geometry.sized_by:
        objects = _without_derived_boxes(objects)
    dataset = Dataset(
        object_rows(objects, source),
        listed_images(images, key) if images and (key := _key(images, source)) else None,
        listing(classes, identifiers(classes, key), classes.find("name"))
        if classes and (key := _key(classes, source))
        else None,
    )
    if not source.is_truth:
        return dataset
    urls = () if images and images.find(*fields.FILE_NAME) else ("coco_url",)  # as in LVIS
    return replace(
        dataset,
        images=_with_fields(dataset.images, images, ABSENT, INCOMPLETE, *urls),
        classes=_with_fields(dataset.classes, classes, FREQUENCY),
    )


def _with_fields(rows: Rows | None, records: Records | None, *names: str) -> Rows | None:
    """Add those of these fields that some record has, as they are written."""
    if rows is None or records is None:
        return rows
    arrays = {name: records.array(column) for name in names if (column := records.find(name))}
    return rows.replacing(**{k: v for k, v in arrays.items() if v.null_count < len(v)})


def _without_derived_boxes(results: Records) -> Records:
    """Drop the boxes that `loadRes` added to masks. It keeps the masks' areas, which shows it."""
    if not {"bbox", "area", "segmentation"} <= {*results.columns}:
        return results
    boxes, areas = number_lists(results, "bbox", results.array("bbox"))[0], numbers(results, "area")
    is_of_boxes = len(boxes) == 4 * len(areas) and np.allclose(boxes[2::4] * boxes[3::4], areas)
    return results if is_of_boxes else results.without(["bbox"])


def _key(listed: Records, source: Source) -> str | None:
    """Find a list's column of ids. A truth needs one; beside detections it is optional."""
    return (
        listed.require("ids", ("id",)) if source.is_truth and listed.length else listed.find("id")
    )


DOCUMENT = Format("a COCO document", _sniff_document, _read_document, is_table=True)
