"""A table with a row per object. In a truth, a row with only an image declares an empty image."""

import numpy as np

from vernier_arrow.core.arrow import from_numpy, is_null
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import (
    Request,
    declared_classes,
    image_key,
    listed_images,
    object_rows,
)
from vernier_arrow.readers.formats.shapes import shape_columns


def read_per_object(request: Request) -> Dataset:
    records = request.records
    if not request.is_truth:
        return Dataset(object_rows(records, request))
    key, boxes = image_key(records), shape_columns(records, "bbox")
    images = listed_images(records.without(boxes), key)
    described = [*boxes, records.require("classes", fields.CLASS)]
    rows = np.flatnonzero(~np.all([is_null(records.array(c)) for c in described], axis=0))
    objects, image = records.take(rows), images.table["id"].take(from_numpy(rows))
    return Dataset(
        object_rows(objects, request, image_id=image), images, declared_classes(records, objects)
    )
