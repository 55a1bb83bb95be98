"""Formats of truth and detections. Each turns its own kind of source into canonical tables."""

from collections.abc import Callable

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.readers.formats.coco import read_coco
from vernier_arrow.readers.formats.coco_results import read_coco_results
from vernier_arrow.readers.formats.columns import Request
from vernier_arrow.readers.formats.per_image import read_per_image
from vernier_arrow.readers.formats.per_object import read_per_object
from vernier_arrow.readers.formats.yolo import read_yolo

# Tried in turn: a reader gives None for a source that is not of its format.
FORMATS: tuple[Callable[[Request], Dataset | None], ...] = (
    read_yolo,
    read_coco_results,
    read_coco,
    read_per_image,
    read_per_object,
)


def read_dataset(request: Request) -> Dataset:
    return next(dataset for read in FORMATS if (dataset := read(request)))
