"""Pascal VOC.

A truth is a folder with an XML file for each image. A run is a folder with a text file for each
class, whose lines are `image score xmin ymin xmax ymax`.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import offsets_of, owners
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.settings import Reading
from vernier_arrow.core.text import brief
from vernier_arrow.geometry.box import FRACTION_LIMIT
from vernier_arrow.readers.formats.annotation_files import files_under, images_of, read_xml
from vernier_arrow.readers.formats.columns import object_rows
from vernier_arrow.readers.formats.lines import Lines, as_floats, class_files
from vernier_arrow.readers.formats.source import Content, Format, Source
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File, unknown_format
from vernier_arrow.storage.paths import AnyPath

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FIELDS = ("name", "difficult", *_CORNERS)
_CVAT_ROTATION = "attribute[name='rotation']/value"
_NUMBERS = ("score", *_CORNERS)
# comp4_det_test_, or the Task2_ of DOTA's upright boxes
_PREFIX = re.compile(r"^(?:(?:comp\d[\w-]*?_)?det_[^_]+|[Tt]ask2)_(?=.)")


def _sniff_truth(source: Source) -> Content | None:
    is_voc = source.is_truth and source.file and _annotations_in(source)
    return Content.OTHER_DATA if is_voc else None


def _sniff_subfolders(source: Source) -> Content | None:
    is_voc = source.is_truth and source.folder and any(files_under(source.folder, ".xml"))
    return Content.OTHER_DATA if is_voc else None


def _annotations_in(source: Source) -> AnyPath | None:
    """Find the file or the folder that is surely meant: it has XML files, or is Annotations/."""
    assert source.file is not None
    path = source.file.path
    listing = source.children if source.folder else [path]
    if any(child.suffix.lower() == ".xml" and child.name[0] != "." for child in listing):
        return path
    inner = (child for child in listing if child.name.lower() == "annotations")
    return next((folder for folder in inner if any(files_under(folder, ".xml"))), None)


def _read_truth(source: Source) -> Dataset:
    assert source.file is not None
    files = list(files_under(_annotations_in(source) or source.file.path, ".xml"))
    images, cells, counts = [], [], []
    for file in files:
        if (root := read_xml(File(file.path))).tag != "annotation":
            raise unknown_format(file.path, f"it is XML with the root {brief(root.tag)}")
        images.append(_image(root))
        objects = _objects_in(root, file.path)
        for place, element in enumerate(objects, 1):
            cells += _object(element, file.path, place)
        counts.append(len(objects))
    image, starts = owners(np.array(counts)), offsets_of(np.array(counts))

    def locate(row: int) -> str:
        return f"{files[image[row]].name} object {row - starts[image[row]] + 1}"

    cells = [(cell and cell.strip()) or None for cell in cells]
    columns = {f: pa.array(cells[n :: len(_FIELDS)], pa.string()) for n, f in enumerate(_FIELDS)}
    records = Records(source.name, len(image), {}, locate).with_columns(columns)
    listed = images_of(files, images, source.name)
    rows = object_rows(records, source, image_id=listed.table["id"].take(image))
    return Dataset(rows.replacing(area=None), listed)


def _image(root: Any) -> dict[str, str | None]:
    sizes = [side for size in root.iterchildren("size") for side in size[:]]
    texts = {part.tag: part.text for part in reversed([*root.iterchildren("filename"), *sizes])}
    tags = {"file_name": "filename", "width": "width", "height": "height"}
    return {field: (texts.get(tag) or "").strip() or None for field, tag in tags.items()}


def _objects_in(root: Any, path: AnyPath) -> list[Any]:
    groups = root, *root.iterchildren("objects")
    objects = [element for group in groups for element in group.iterchildren("object")]
    n_boxes = len([*root.iter("bndbox")])
    if n_boxes != len(objects) and n_boxes > sum(len([*obj.iter("bndbox")]) for obj in objects):
        fix = "Put each in an <object>, directly under <annotation> or <objects>."
        raise InputError(f"{path} has a <bndbox> outside its objects.", fix, code="stray-box")
    return objects


def _object(element: Any, path: AnyPath, place: int) -> list[str | None]:
    """Read the text of each of `_FIELDS` in one pass, since a search for each is slow."""
    texts, boxes, is_oriented = {}, [], False
    for child in element[::-1]:  # the first of a tag counts; a slice is quicker than an iterator
        if (tag := child.tag) == "bndbox":
            boxes.append(child)
        elif tag in {"name", "difficult"}:
            texts[tag] = child.text
        elif tag == "robndbox":
            is_oriented = True
        elif tag == "attributes":
            is_oriented |= bool((child.findtext(_CVAT_ROTATION) or "").strip().strip("0.-"))
    if is_oriented:
        problem = f"{path}, object {place}: the box is oriented, which is not supported."
        raise InputError(problem, code="oriented-boxes")
    if len(boxes) != 1:
        raise InputError(f"{path}, object {place}: expected one <bndbox>.", "Give each object one.")
    corners = {child.tag: child.text for child in boxes[0][::-1]}
    return [texts.get("name"), texts.get("difficult"), *map(corners.get, _CORNERS)]


def _sniff_results(source: Source) -> Content | None:
    is_run = not source.is_truth and any(_is_class_file(*line) for line in source.first_lines)
    return Content.DETECTIONS if is_run else None


def _read_results(source: Source) -> Dataset:
    return read_class_files(source, source.label_files)


def read_class_files(source: Source, paths: Sequence[AnyPath]) -> Dataset:
    lines = Lines.read(paths, source.name)
    lines.records.refuse(
        lines.counts <= len(_NUMBERS),
        "a line of these results is `image score xmin ymin xmax ymax`.",
        code="malformed-line",
    )
    names = [_PREFIX.sub("", path.stem) for path in paths]
    images, numbers = lines.split_name(len(_NUMBERS))
    columns = {"score": numbers.column(0), "bbox": numbers.lists(1)}
    columns |= {"file_name": images, "category": lines.by_file(names)}
    rows = object_rows(lines.records.with_columns(columns), source)
    return Dataset(rows, classes=class_files(paths, names, source.name), defaults=Reading("xyxy"))


def _is_class_file(stem: str, first_line: Sequence[str]) -> bool:
    """Tell results by a line. YOLO's has six values too, but never ends in two pixel sides."""
    words, numbers = first_line[: -len(_NUMBERS)], as_floats(first_line[-len(_NUMBERS) :])
    # `photo (3)` and `frame 12` are names, but more numbers make a line of another format.
    if not (words and numbers) or (words[1:] and as_floats(words[-2:])):
        return False
    _, left, top, right, bottom = numbers
    has_corners = right > max(left, FRACTION_LIMIT) and bottom > max(top, FRACTION_LIMIT)
    return (bool(_PREFIX.match(stem)) and stem.startswith("comp")) or (
        has_corners and not (stem.isdigit() and as_floats(words))
    )


TRUTH = Format("Pascal VOC XML (truth)", _sniff_truth, _read_truth)
# Asked after the formats whose folders may have XML files somewhere inside.
IN_SUBFOLDERS = Format(TRUTH.name, _sniff_subfolders, _read_truth)
RESULTS = Format("VOC's per-class text files (detections)", _sniff_results, _read_results)
