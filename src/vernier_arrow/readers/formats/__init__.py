"""Formats of truth and detections. Each recognises its own sources, and makes canonical tables."""

from dataclasses import replace

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.memory import without_collection
from vernier_arrow.geometry.box import Box
from vernier_arrow.readers.formats import (
    bdd,
    coco,
    cvat,
    dota,
    labelme,
    named_boxes,
    openimages,
    predictions,
    tables,
    voc,
    yolo,
)
from vernier_arrow.readers.formats.source import Content, Source
from vernier_arrow.readers.formats.unread import refuse_by_name
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import peek
from vernier_arrow.storage.files import KINDS, File, split_extension, unknown_format
from vernier_arrow.storage.inputs import reading_inputs
from vernier_arrow.storage.paths import AnyPath

# Asked in turn: the first that recognises a source has it.
FORMATS = (
    cvat.TRUTH,
    voc.TRUTH,
    dota.LABELS,
    named_boxes.TRUTH,
    yolo.DATASET,
    labelme.TRUTH,
    bdd.TRUTH,
    voc.IN_SUBFOLDERS,
    dota.RESULTS,
    voc.RESULTS,
    yolo.RUN,
    coco.DOCUMENT,
    predictions.MODEL_OUTPUT,
    openimages.TABLE,
    tables.PER_IMAGE,
    tables.PER_OBJECT,
)
_TABLES = "A table is JSON, JSON Lines, CSV, .xlsx, Arrow, Parquet or a folder of Parquet shards."
_EMPTY_RUN = "For a run without detections, write [] to a .json file."


@reading_inputs()
@without_collection()
def read_dataset(source: Source) -> Dataset:
    try:
        refuse_by_name(source)
        for format in FORMATS:
            if format.sniff(source) is not None and (dataset := format.read(source)):
                if source.split is not None and not dataset.splits:
                    problem = f"{source.name} has no splits; a data.yaml has."
                    raise UsageError(problem, "Drop {--split}.", "unused-option")
                return _noting_no_objects(dataset, source)
        raise unknown_format(source.name, f"its fields are {source.records.fields}")
    except InputError as error:
        if error.finding.code == "unknown-format":
            names = "; ".join(dict.fromkeys(format.name for format in FORMATS))
            fix = f"Convert it to one of these: {names}. {_TABLES}"
        elif error.finding.code == "empty-file" and not source.is_truth:
            fix = _EMPTY_RUN
        else:
            raise
        raise InputError(error.finding.problem, fix, error.finding.code) from None


def _noting_no_objects(dataset: Dataset, source: Source) -> Dataset:
    if len(dataset.objects) or not (source.is_truth and source.file):
        return dataset
    problem, fix = "the truth has no objects, so AP is undefined.", "Check its labels."
    finding = Finding("no-objects", problem, fix, source=source.name)
    return replace(dataset, findings=(*dataset.findings, finding))


def sniff_run(path: AnyPath) -> Content:
    """Ask the formats whether a file or a folder holds a run, reading as little as will tell."""
    if path.is_dir():
        return _sniffed(_as_run(File(path)), Content.NO_DATA, loads=False)
    extension = split_extension(path.name)[1]
    if extension not in KINDS or (not path.is_file() and path.exists()):
        return Content.NO_DATA
    file = File(path)
    try:
        if (content := _sniffed(_as_run(peek(file)), Content.OTHER_DATA)) is Content.DETECTIONS:
            return content
        if extension == ".txt":  # most are logs
            return Content.NO_DATA
        if file.kind == "parquet" and not file.is_gzipped:  # the peek saw every column
            return content
        source = _as_run(file)
        is_table = isinstance(source.opened, Records)
    except InputError:
        return Content.OTHER_DATA if file.kind == "csv" else Content.UNCLEAR
    try:
        return _sniffed(source, Content.OTHER_DATA)
    except InputError:  # a faulty table, or a JSON object that holds none
        return Content.UNCLEAR if is_table else Content.OTHER_DATA


def _as_run(origin: object) -> Source:
    return Source(origin, Box(), is_truth=False)  # any geometry will do: no shape is read


def _sniffed(source: Source, default: Content, loads: bool = True) -> Content:
    answers = (format.sniff(source) for format in FORMATS if loads or not format.is_table)
    return next((content for content in answers if content is not None), default)


def holds_detections(file: AnyPath) -> bool:
    """Tell whether a file is a run, or one of the text files that make its folder one."""
    if sniff_run(file) is Content.DETECTIONS:
        return True
    alone = replace(_as_run(file.parent), only=file)
    return _sniffed(alone, Content.NO_DATA, loads=False) is Content.DETECTIONS
