"""A COCO document: lists of images, categories and annotations."""

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.errors import InputError
from vernier_arrow.readers.formats.columns import Request, listed_images, listing, object_rows
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import is_coco, section
from vernier_arrow.readers.tabular.values import identifiers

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
    return Dataset(
        object_rows(objects, request),
        listed_images(images, key) if images and (key := _key(images, request)) else None,
        listing(classes, identifiers(classes, key), classes.find("name"))
        if classes and (key := _key(classes, request))
        else None,
    )


def _key(listed: Records, request: Request) -> str | None:
    """A truth's lists need ids. Those beside detections are used only if they have them."""
    return (
        listed.require("ids", ("id",)) if request.is_truth and listed.length else listed.find("id")
    )
