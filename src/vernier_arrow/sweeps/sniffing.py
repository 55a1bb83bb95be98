"""Which files under a folder of runs hold detections."""

import gzip
import os
import re
import zlib
from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import plain_name
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.yolo import label_files
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import as_records, is_coco, open_source
from vernier_arrow.storage.files import KINDS, File, split_extension
from vernier_arrow.storage.paths import AnyPath, children, open_seekable, resolved
from vernier_arrow.study.names import HEADER

_HEAD_BYTES = 1 << 12
_YOLO_LINE = re.compile(rb"\s*\d+(?:\.0)?(?:[ \t]+[-+\d.e]+){4,5}\s*(?:[\r\n]|$)")


def entries(
    folder: AnyPath, inside: frozenset[AnyPath] = frozenset()
) -> Iterator[tuple[str, AnyPath]]:
    """Files and folders of labels by relative path, through links; not hidden ones or studies."""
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
    heads = [head for head in map(_head, label_files(folder)[:20]) if head.strip()]
    if any(map(_YOLO_LINE.match, heads)):
        return Content.DETECTIONS
    # ultralytics leaves an empty one for a run without detections.
    is_labels = (
        folder.name == "labels" and not heads and not any(p.is_dir() for p in children(folder))
    )
    return Content.UNCLEAR if is_labels else Content.NO_DATA


def _is_yolo(folder: Path) -> bool:
    heads = filter(None, map(_head, label_files(folder)[:20])) if os.access(folder, os.R_OK) else ()
    return any(_YOLO_LINE.match(head) for head in heads)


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
                return _by_columns({*pq.read_schema(source).names})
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
    return bool(_YOLO_LINE.match(_head(file))) or content_of(file) is Content.DETECTIONS


def _by_reading(file: File) -> Content:
    try:
        opened = open_source(file, "", fields.IMAGE, fields.MASK)
    except InputError:
        return Content.UNCLEAR if file.kind != "csv" else Content.OTHER_DATA
    try:
        records = as_records(opened, str(file))
    except InputError:
        return Content.OTHER_DATA
    if not isinstance(opened, Records) and is_coco(opened) and records.length:
        # Without scores, it is a ground truth.
        return Content.DETECTIONS if records.find(*fields.SCORE) else Content.OTHER_DATA
    return _by_columns({*records.columns}) if records.columns else Content.UNCLEAR


def _by_columns(columns: set[str]) -> Content:
    def has(*spellings: str) -> bool:
        return not set(map(plain_name, columns)).isdisjoint(map(plain_name, spellings))

    shapes = (*fields.BOX, *fields.MASK, *fields.KEYPOINTS, *fields.SCORE)
    has_objects = has(*fields.OBJECTS) or (has(*fields.CLASS) and has(*shapes))
    return Content.DETECTIONS if has(*fields.IMAGE) and has_objects else Content.OTHER_DATA
