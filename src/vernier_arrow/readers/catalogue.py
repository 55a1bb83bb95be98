"""Which images and classes a ground truth has, in each of the layouts that it may come in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import is_null
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, folded, plain_name
from vernier_arrow.core.vocabulary import Vocabulary, distinct
from vernier_arrow.readers.boxes import box_columns
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.nested import flat_objects, with_image_path
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import Document, as_records, is_coco, section
from vernier_arrow.readers.tabular.values import identifiers, numbers, texts


@dataclass(frozen=True)
class Catalogue:
    images: Vocabulary
    sizes: Array
    classes: Vocabulary
    objects: Records
    image: Array  # of each object
    category: Array


def read_catalogue(opened: Records | Document, name: str) -> Catalogue:
    if not isinstance(opened, Records) and is_coco(opened):
        return _of_coco(opened, name)
    if not isinstance(opened, Records) and "images" in opened:
        raise InputError(f"{name} lists images but no annotations. Pass the ground truth.")
    records = with_image_path(as_records(opened, name))
    if not records.length:
        raise InputError(f"{name} has no images. Check that this is the ground truth.")
    key = records.require("image ids", (*fields.IMAGE, "id"))
    if nested := flat_objects(records):
        objects, parent = nested
        images, sizes, index = list_images(records, key, repeats=False)
        return Catalogue(images, sizes, *_with_classes(objects, index[parent], records))
    # A row with an image and nothing else declares an image without objects.
    images, sizes, index = list_images(records.without(box_columns(records)), key, repeats=True)
    described = [*box_columns(records), records.require("classes", fields.CLASS)]
    rows = np.flatnonzero(~np.all([is_null(records.array(c)) for c in described], axis=0))
    return Catalogue(images, sizes, *_with_classes(records.take(rows), index[rows], records))


def _of_coco(document: Document, name: str) -> Catalogue:
    listing, objects = section(document, "images", name), section(document, "annotations", name)
    if listing is None or objects is None or not listing.length:
        raise InputError(f"{name} must list its images and annotations. Pass COCO ground truth.")
    images, sizes, _ = list_images(listing, listing.require("image ids", ("id",)), repeats=True)
    image = _references(objects, images, "image", fields.IMAGE)
    categories = section(document, "categories", name)
    if categories is None or not categories.length:
        return Catalogue(images, sizes, *_with_classes(objects, image, objects))
    ids = identifiers(categories, categories.require("category ids", ("id",)))
    column = categories.find("name")
    names = texts(categories, column) if column else [None] * len(ids)
    classes, _ = _vocabulary(categories, ids, names, of_files=False)
    category = _references(objects, classes, "category", fields.CLASS)
    return Catalogue(images, sizes, classes, objects, image, category)


def _references(
    objects: Records, known: Vocabulary, what: str, spellings: tuple[str, ...]
) -> Array:
    if not objects.length:
        return np.zeros(0, np.int32)
    references = identifiers(objects, objects.require(f"{what} ids", spellings))
    index = known.resolve(references)
    objects.refuse(
        index < 0,
        lambda row: (
            f"{what} {brief(references[row : row + 1].item())} is not listed in the file. "
            "List it, or remove the annotation."
        ),
    )
    return index


def list_images(records: Records, key: str, repeats: bool) -> tuple[Vocabulary, Array, Array]:
    """The images, their (width, height), and the index of each record's image."""
    ids = identifiers(records, key)
    column = records.find(*fields.FILE_NAME) or (key if ids.dtype == object else None)
    names = texts(records, column) if column else [None] * len(ids)
    images, index = _vocabulary(records, ids, names, of_files=True)
    if not repeats:
        again = np.ones(len(ids), bool)
        again[np.unique(index, return_index=True)[1]] = False
        records.refuse(
            again, lambda row: f"image {ids[row]} has a row already. Keep one per image."
        )
    sizes = np.full((len(images), 2), np.nan)
    for axis, side in enumerate(("width", "height")):
        if found := records.find(f"image_{side}", f"img_{side}", side):
            values = numbers(records, found)
            sizes[index[values > 0], axis] = values[values > 0]
    return images, sizes, index


def _vocabulary(
    records: Records, ids: Array, names: Sequence[str | None], of_files: bool
) -> tuple[Vocabulary, Array]:
    unique, first, index = np.unique(ids, return_index=True, return_inverse=True)
    given = np.array(names, object)
    records.refuse(
        given != given[first][index],
        lambda row: (
            f"id {ids[row]} stands for both {given[first[index[row]]]!r} and {given[row]!r}. "
            "Give each its own id."
        ),
    )
    return Vocabulary(unique, given[first].tolist(), len(unique), of_files), index.astype(np.int32)


def _with_classes(
    objects: Records, image: Array, table: Records
) -> tuple[Vocabulary, Records, Array, Array]:
    """Without a list of categories, the classes are those that occur."""
    column = objects.require("classes", fields.CLASS) if objects.length else None
    ids = identifiers(objects, column, may_be_names=True) if column else np.zeros(0, np.int64)
    declared = _declared_names(table, column) if ids.dtype != object else []
    named = objects.without([column]).find(*fields.CLASS_NAME)
    if declared and len(ids) and ids.min() >= 0 and ids.max() < len(declared):
        classes = Vocabulary(np.arange(len(declared)), declared, len(declared), of_files=False)
        return classes, objects, image, ids.astype(np.int32)
    if ids.dtype == object:
        refuse_case_variants(objects, ids)
    names = texts(objects, named) if named else [i if isinstance(i, str) else None for i in ids]
    classes, category = _vocabulary(objects, ids, names, of_files=False)
    return classes, objects, image, category


def refuse_case_variants(objects: Records, names: Array) -> None:
    values, which = distinct(names)
    first: dict[str, object] = {}
    usual = np.array([first.setdefault(folded(str(v)), v) for v in values], object)[which]
    # Single letters are exempt: character detectors tell `a` from `A`.
    objects.refuse(
        (usual != names) & np.array([len(str(value)) > 1 for value in values])[which],
        lambda row: (
            f"class {names[row]!r} differs from {usual[row]!r} only in letter case or encoding. "
            "Spell them alike, or give them category ids."
        ),
    )


def _declared_names(table: Records, column: str | None) -> list[str]:
    """The class names that Hugging Face stores in the schema's metadata."""

    def search(node: Any, inside: bool) -> list[str]:
        if isinstance(node, list):
            node = dict(enumerate(node))
        if not isinstance(node, dict):
            return []
        if inside and isinstance(node.get("names"), list):
            return [str(name) for name in node["names"]]
        found = (search(v, inside or plain_name(k) == plain_name(column)) for k, v in node.items())
        return next(filter(None, found), [])

    try:
        return search(json.loads(table.metadata.get(b"huggingface", b"{}")), inside=False)
    except (ValueError, RecursionError):
        return []
