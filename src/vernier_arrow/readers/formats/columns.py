"""Records, whatever their columns are called, as canonical tables. Most formats end here."""

import json
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import from_numpy, is_numeric, is_text, to_numpy
from vernier_arrow.core.canonical import GROUP_OF, Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import plain_name
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.shapes import read_shapes
from vernier_arrow.readers.formats.source import Source
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import finite_numbers, flags, identifiers, numbers, texts


def object_rows(records: Records, source: Source, **given: pa.Array) -> Rows:
    """Make the canonical table of objects. `given` holds columns that the format has made."""
    columns = given if {"image_id", "file_name"} & {*given} else image_columns(records) | given
    if "category_id" not in given:
        columns |= class_columns(records, source.is_truth)
    if source.is_truth:
        columns |= _annotation_columns(records)
    elif records.length:
        columns["score"] = from_numpy(
            finite_numbers(records, records.require("score", fields.SCORE))
        )
    shapes, box_format = read_shapes(records, source.fields, source.is_truth)
    return Rows(records.name, pa.record_batch(columns | shapes), records.locate, box_format)


def image_columns(records: Records) -> dict[str, pa.Array]:
    if not records.length:
        return {"image_id": pa.array([], pa.int64())}
    key, named = records.require("image_id", fields.IMAGE), records.find(*fields.FILE_NAME)
    columns = {} if key == named else {"image_id": identifiers(records, key)}
    if named and (key == named or not records.array(named).null_count):
        columns["file_name"] = identifiers(records, named, may_be_names=True)
    return columns


def class_columns(records: Records, is_truth: bool) -> dict[str, pa.Array]:
    if not records.length:
        return {"category_id": pa.array([], pa.int64())}
    key = records.require("classes", fields.CLASS) if is_truth else records.find(*fields.CLASS)
    columns = {"category_id": identifiers(records, key, may_be_names=True)} if key else {}
    named = records.without([key]).find(*fields.CLASS_NAME)
    if key and not is_truth and is_numeric(columns["category_id"].type) and "name" in key.lower():
        return columns | {"category": columns["category_id"].cast(pa.string())}  # such as "2"
    if named and (is_truth or is_text(records.array(named).type)):
        columns["category"] = pa.array(texts(records, named), pa.string())
    return columns


def _annotation_columns(records: Records) -> dict[str, pa.Array]:
    if "_ignore" in records.columns:  # pycocotools has evaluated them, and left its own flags
        records = records.without(["ignore", "_ignore"])
    columns = {
        "id": _object_ids(records),
        "iscrowd": from_numpy(flags(records, records.find(*fields.CROWD))),
        "ignore": from_numpy(flags(records, records.find("ignore")) | _difficult(records)),
    }
    if group_of := records.find(*fields.GROUP_OF):
        columns[GROUP_OF] = records.array(group_of)
    return columns | {name: _optional(records, name) for name in ("area", "num_keypoints", "score")}


def _difficult(records: Records) -> Array:
    """Read VOC's flag. DOTA also has a 2, and some tools write "Unspecified" for any flag."""
    return flags(records, records.find("difficult"), {"2": "1", "Unspecified": "0"})


def _optional(records: Records, *spellings: str) -> pa.Array:
    column = records.find(*spellings)
    return from_numpy(numbers(records, column) if column else np.full(records.length, np.nan))


def _object_ids(records: Records) -> pa.Array:
    """Read objects' ids, or count from 1 without usable ones. They are labels, so may repeat."""
    if column := records.find("id", "annotation_id", "object_id"):
        with suppress(InputError):
            return identifiers(records, column)
    return from_numpy(np.arange(1, records.length + 1))


def listed_images(records: Records, key: str) -> Rows:
    ids = identifiers(records, key)
    named = records.find(*fields.FILE_NAME) or (None if is_numeric(ids.type) else key)
    sides = {n: _optional(records, f"image_{n}", f"img_{n}", n) for n in ("width", "height")}
    return listing(records, ids, named).replacing(**sides)


def one_row_each(records: Records, key: str) -> Rows:
    images = listed_images(records, key)
    ids, again = images["id"], np.ones(len(images), bool)
    again[np.unique(ids, return_index=True)[1]] = False
    images.refuse(again, lambda row: f"image {ids[row]} has a row already. Keep one per image.")
    return images


def listing(records: Records, ids: pa.Array, named: str | None) -> Rows:
    names = pa.array(texts(records, named) if named else [None] * len(ids), pa.string())
    return Rows(records.name, pa.record_batch({"id": ids, "name": names}), records.locate)


def image_key(records: Records) -> str:
    """Find the column by which a table of truth names its images."""
    if not records.length:
        raise InputError(f"{records.name} has no images. Check that this is the ground truth.")
    return records.require("image ids", (*fields.IMAGE, "id"))


def declared_classes(records: Records, objects: Records) -> Rows | None:
    """Read the class names that Hugging Face stores in the schema's metadata, if they fit."""
    column = objects.find(*fields.CLASS)

    def search(node: Any, inside: bool) -> list[str]:
        if isinstance(node, list):
            node = dict(enumerate(node))
        if not isinstance(node, dict):
            return []
        if inside and isinstance(node.get("names"), list):
            return [str(name) for name in node["names"]]
        of_children = (
            search(v, inside or plain_name(k) == plain_name(column)) for k, v in node.items()
        )
        return next(filter(None, of_children), [])

    try:
        names = search(json.loads(records.metadata.get(b"huggingface", b"{}")), inside=False)
    except (ValueError, RecursionError):
        return None
    if not names or not column:
        return None
    if not set(to_numpy(identifiers(objects, column, may_be_names=True))) <= set(range(len(names))):
        return None
    return Rows(records.name, pa.record_batch({"id": range(len(names)), "name": names}), str)


def seen_images(records: Records, source: Source) -> Rows | None:
    """List the images that a run saw, given its record for each."""
    if source.is_truth or not records.length or not records.find(*fields.IMAGE):
        return None
    return Rows(records.name, pa.record_batch(image_columns(records)), records.locate)
