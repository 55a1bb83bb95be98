"""Formats of truth and detections. Each turns its own kind of source into canonical tables."""

from collections.abc import Callable
from dataclasses import replace

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.readers.formats.coco import read_coco
from vernier_arrow.readers.formats.coco_results import read_coco_results
from vernier_arrow.readers.formats.columns import Request
from vernier_arrow.readers.formats.dota import read_dota
from vernier_arrow.readers.formats.dota_results import read_dota_results
from vernier_arrow.readers.formats.per_image import read_per_image
from vernier_arrow.readers.formats.per_object import read_per_object
from vernier_arrow.readers.formats.predictions import read_predictions
from vernier_arrow.readers.formats.voc import read_voc
from vernier_arrow.readers.formats.voc_results import read_voc_results
from vernier_arrow.readers.formats.yolo import read_yolo
from vernier_arrow.readers.formats.yolo_dataset import read_yolo_dataset
from vernier_arrow.storage.files import unknown_format
from vernier_arrow.storage.inputs import reading_inputs

# Tried in turn: a reader gives None for a source that is not of its format.
FORMATS: dict[str, Callable[[Request], Dataset | None]] = {
    "Pascal VOC XML (truth)": read_voc,
    "DOTA's labelTxt (truth)": read_dota,
    "a YOLO data set (truth)": read_yolo_dataset,
    "DOTA's Task1 files (detections)": read_dota_results,
    "VOC's per-class text files (detections)": read_voc_results,
    "YOLO text files (detections)": read_yolo,
    "COCO results": read_coco_results,
    "a COCO document": read_coco,
    "boxes, scores and labels for each image": read_predictions,
    "a table with a row per image": read_per_image,
    "a table with a row per object": read_per_object,
}
_TABLES = "A table is JSON, JSON Lines, CSV, .xlsx, Arrow, Parquet or a folder of Parquet shards."
_EMPTY_RUN = "For a run without detections, write [] to a .json file."


@reading_inputs()
def read_dataset(request: Request) -> Dataset:
    try:
        for read in FORMATS.values():
            if dataset := read(request):
                return _noting_no_objects(dataset, request)
        raise unknown_format(request.name, f"its fields are {request.records.fields}")
    except InputError as error:
        if error.finding.code == "unknown-format":
            fix = f"Convert it to one of these: {'; '.join(FORMATS)}. {_TABLES}"
        elif error.finding.code == "empty-file" and not request.is_truth:
            fix = _EMPTY_RUN
        else:
            raise
        raise InputError(error.finding.problem, fix, error.finding.code) from None


def _noting_no_objects(dataset: Dataset, request: Request) -> Dataset:
    if len(dataset.objects) or not (request.is_truth and request.file):
        return dataset
    problem, fix = "the truth has no objects, so AP is undefined.", "Check its labels."
    finding = Finding("no-objects", problem, fix, source=request.name)
    return replace(dataset, findings=(*dataset.findings, finding))
