"""Which files under a folder of runs hold detections."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from enum import IntEnum

import pyarrow as pa
import pyarrow.parquet as pq

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import plain_name
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.dota_results import PREFIX, is_result_file
from vernier_arrow.readers.formats.lines import label_files
from vernier_arrow.readers.formats.predictions import keyed_by_image
from vernier_arrow.readers.formats.voc_results import is_class_file
from vernier_arrow.readers.tabular.frames import range_indexes
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.shards import are_shards, columnar_files
from vernier_arrow.readers.tabular.sources import as_records, is_coco, open_source
from vernier_arrow.storage.files import KINDS, File, split_extension
from vernier_arrow.storage.paths import AnyPath, children, open_seekable, resolved
from vernier_arrow.study.names import HEADER

_HEAD_BYTES = 1 << 12
_YOLO_LINE = re.compile(r"\s*\d+(?:\.0)?(?:[ \t]+[-+\d.e]+){4,}\s*")


def entries(
    folder: AnyPath, inside: frozenset[AnyPath] = frozenset()
) -> Iterator[tuple[str, AnyPath]]:
    """Files, and folders that are one run, through links; not hidden ones or studies."""
    listing = {path.name: path for path in children(folder) if not path.name.startswith(".")}
    if resolved(folder) in inside or (inside and HEADER in listing):
        return
    for name, path in listing.items():
        # A name that is not UTF-8 is spelled out, so that tables can hold it.
        text = os.fsencode(name).decode(errors="backslashreplace")
        if not path.is_dir() or _of_folder(path):
            yield text, path
        elif name != "__MACOSX":
            yield from (
                (f"{text}/{own}", p) for own, p in entries(path, inside | {resolved(folder)})
            )


def _of_folder(folder: AnyPath) -> "Content":
    files = label_files(folder)
    heads = {path: head for path in files[:20] if (head := _head(path).strip())}
    if any(_is_label_file(path, head) for path, head in heads.items()):
        return Content.DETECTIONS
    if shards := _shards_alone(folder):
        content = content_of(shards[0])
        return Content.NO_DATA if content is Content.OTHER_DATA else content
    # For a run without detections, ultralytics leaves an empty folder, and mmrotate empty files.
    is_for_run = folder.name == "labels" or any(PREFIX.match(path.stem) for path in files)
    is_empty_run = is_for_run and not heads and not any(p.is_dir() for p in children(folder))
    return Content.UNCLEAR if is_empty_run else Content.NO_DATA


def _is_label_file(path: AnyPath, head: bytes) -> bool:
    first_line = b"".join(head.splitlines()[:1]).decode("utf-8-sig", "replace")
    is_of_class = (test(path.stem, first_line.split()) for test in (is_class_file, is_result_file))
    return bool(_YOLO_LINE.fullmatch(first_line)) or any(is_of_class)


def _shards_alone(folder: AnyPath) -> list[AnyPath]:
    """A folder is one run only if it hides no other: no folder, and no other detections."""
    if not are_shards(shards := columnar_files(folder)):
        return []
    others = [p for p in children(folder) if p not in shards and p.name[0] not in "._"]
    hides_runs = any(p.is_dir() or content_of(p) is Content.DETECTIONS for p in others)
    return [] if hides_runs else shards


def _head(path: AnyPath) -> bytes:
    try:
        with open_seekable(path) as source:
            return bytes(
                (gzip.GzipFile(fileobj=source) if File(path).is_gzipped else source).read(
                    _HEAD_BYTES
                )
            )
    except (OSError, EOFError, zlib.error):
        return b""


class Content(IntEnum):
    NO_DATA = 0  # such as a log or a picture
    OTHER_DATA = 1
    UNCLEAR = 2  # damaged, or an empty list
    DETECTIONS = 3


def content_of(path: AnyPath) -> Content:
    if path.is_dir():
        return _of_folder(path)
    extension = split_extension(path.name)[1]
    kind = KINDS.get(extension)
    if kind is None or extension == ".txt" or (path.exists() and not path.is_file()):
        return Content.NO_DATA
    if kind == "parquet" and not File(path).is_gzipped:
        try:
            with open_seekable(path) as source:
                schema = pq.read_schema(source)
            return _by_columns({*schema.names, *range_indexes(schema)})
        except (pa.ArrowException, OSError):
            return Content.UNCLEAR
    head = _head(path).decode(errors="replace").lstrip("\ufeff \r\n\t")
    if kind == "lines" or (kind == "json" and head.startswith("[")):
        words = re.findall(r'"(\w+)"\s*:', head)
    else:
        words = re.split(r"[,;\t|\r\n]", head) if kind == "csv" else []
    found = _by_columns({*words})
    return found if found is Content.DETECTIONS else _by_reading(File(path))


def holds_detections(file: AnyPath) -> bool:
    return _is_label_file(file, _head(file).strip()) or content_of(file) is Content.DETECTIONS


def _by_reading(file: File) -> Content:
    try:
        opened = open_source(file, "", fields.IMAGE, fields.MASK)
    except InputError:
        return Content.UNCLEAR if file.kind != "csv" else Content.OTHER_DATA
    try:
        records = keyed_by_image(opened, str(file)) or as_records(opened, str(file))
    except InputError:
        return Content.OTHER_DATA
    if not isinstance(opened, Records) and is_coco(opened) and records.length:
        # Without scores, it is a ground truth.
        return Content.DETECTIONS if records.find(*fields.SCORE) else Content.OTHER_DATA
    return _by_columns({*records.columns}) if records.columns else Content.UNCLEAR


def _by_columns(columns: set[str]) -> Content:
    def has(*spellings: str) -> bool:
        return not set(map(plain_name, columns)).isdisjoint(map(plain_name, spellings))

    shapes = (*(name for names in fields.SHAPES.values() for name in names), *fields.SCORE)
    has_objects = has(*fields.OBJECTS) or (has(*fields.CLASS) and has(*shapes))
    return Content.DETECTIONS if has(*fields.IMAGE) and has_objects else Content.OTHER_DATA
