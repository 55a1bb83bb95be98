"""DOTA's truth: a labelTxt folder, with a `<stem>.txt` of oriented boxes for each image."""

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrow import from_numpy
from vernier_arrow.core.canonical import Dataset, Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief
from vernier_arrow.geometry.box import SURELY_PIXELS
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.formats.dota_results import PREFIX, is_result_file
from vernier_arrow.readers.formats.images import image_size, is_image
from vernier_arrow.readers.formats.lines import Lines, as_floats, first_line, label_files
from vernier_arrow.readers.formats.per_image import one_row_each
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.paths import AnyPath, children, resolved

_FOLDER = "labeltxt"
_HEADER = re.compile(r"""["']?(?:imagesource|gsd|acquisition)\b""", re.IGNORECASE)
_IS_DIFFICULT = {None: False, "0": False, "1": True, "2": True}  # 2: cut by the edge of a patch
_SWAPPED = "Check that truth and detections are not swapped."
_LINE = "a line of DOTA's labels is `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`"


def read_dota(request: Request) -> Dataset | None:
    if not request.folder:
        return None
    folder = _labels_in(resolved(request.folder))
    paths = label_files(folder)
    stem, cells = first_line(paths)
    if not request.is_truth:
        if _is_label_file(cells) and not as_floats(cells):
            raise InputError(f"{request.name} holds DOTA's labels, which have no scores.", _SWAPPED)
        return None
    if PREFIX.match(stem) and is_result_file(stem, cells):
        raise InputError(f"{request.name} holds DOTA's results, which are detections.", _SWAPPED)
    if not _is_label_file(cells):
        return None
    lines = _objects(Lines.read(paths, request.name))
    images = _images(paths, folder, request.name)
    columns = {"poly": lines.lists(0, 8), "category": lines.column(8), "ignore": _difficult(lines)}
    image = images.table["id"].take(from_numpy(lines.file))
    rows = object_rows(lines.records.with_columns(columns), request, image_id=image)
    return Dataset(rows.replacing(area=None), images)


def _labels_in(folder: AnyPath) -> AnyPath:
    """A split's folder stands for its labelTxt, unless it has YOLO's labels too."""
    inner = {path.name.lower(): path for path in children(folder)}
    return inner[_FOLDER] if _FOLDER in inner and "labels" not in inner else folder


def _is_label_file(cells: list[str]) -> bool:
    """A YOLO line with four corners has nine values too, but they are all small numbers."""
    if cells and _HEADER.match(cells[0]):
        return True
    if len(cells) < 9 or not (corners := as_floats(cells[:8])):
        return False
    return not as_floats(cells[8:9]) or (len(cells) == 10 and max(corners[1:]) > SURELY_PIXELS)


def _objects(lines: Lines) -> Lines:
    short = np.flatnonzero(lines.counts < 9)
    is_header = np.zeros(len(lines.counts), bool)
    is_header[short] = [bool(_HEADER.match(own)) for own in lines.take(short).column(0).to_pylist()]
    lines.records.refuse(
        ~is_header & ((lines.counts < 9) | (lines.counts > 10)),
        lambda row: f"{_LINE}, but this has {lines.counts[row]} values.",
        "Separate them by spaces, and write a class's name without any.",
    )
    return lines.take(np.flatnonzero(~is_header))


def _difficult(lines: Lines) -> pa.Array:
    written = lines.column(9).to_pylist()
    lines.records.refuse(
        np.array([own not in _IS_DIFFICULT for own in written], bool),
        lambda row: f"{_LINE}, but difficult is {brief(written[row])}.",
        "Write 0, 1 or 2, and a class's name without spaces.",
    )
    return from_numpy(np.array([_IS_DIFFICULT[own] for own in written], np.int8))


def _images(paths: list[AnyPath], folder: AnyPath, name: str) -> Rows:
    """The labels state no sizes. Only detections in fractions or resized need them."""
    beside = {p.stem: p for p in children(folder.parent / "images") if is_image(p.name)}
    rows = []
    for path in paths:
        image, (width, height) = beside.get(path.stem), (None, None)
        with suppress(InputError):
            width, height = image_size(image) if image else (None, None)
        file_name = image.name if image else path.stem
        rows.append({"id": path.stem, "file_name": file_name, "width": width, "height": height})
    return one_row_each(Records.from_rows(rows, name, lambda row: paths[row].name), "id")
