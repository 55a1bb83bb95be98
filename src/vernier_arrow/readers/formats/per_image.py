"""A table with a row per image, whose cells hold its objects, as Hugging Face stores them."""

import numpy as np

from vernier_arrow.core.arrow import from_numpy
from vernier_arrow.core.canonical import Dataset, Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import (
    Request,
    declared_classes,
    image_columns,
    image_key,
    listed_images,
    object_rows,
)
from vernier_arrow.readers.tabular.nested import explode
from vernier_arrow.readers.tabular.records import Records


def read_per_image(request: Request) -> Dataset | None:
    records = request.records
    column = records.find(*fields.OBJECTS)
    if column is None or records.find(*fields.BOX, *fields.POLY):
        return None
    if records.typed_by_hand:
        raise InputError(f"{records.name}: cells cannot hold lists here. Give a row per object.")
    objects, parent = explode(records, column)
    if not request.is_truth:
        keys = image_columns(records.take(parent)) if records.find(*fields.IMAGE) else {}
        return Dataset(object_rows(objects, request, **keys))
    images = one_row_each(records, image_key(records))
    rows = object_rows(objects, request, image_id=images.table["id"].take(from_numpy(parent)))
    return Dataset(rows, images, declared_classes(records, objects))


def one_row_each(records: Records, key: str) -> Rows:
    images = listed_images(records, key)
    ids, again = images["id"], np.ones(len(images), bool)
    again[np.unique(ids, return_index=True)[1]] = False
    images.refuse(again, lambda row: f"image {ids[row]} has a row already. Keep one per image.")
    return images
