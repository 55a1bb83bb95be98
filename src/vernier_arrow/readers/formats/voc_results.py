"""Pascal VOC's detections: a text file for each class, with `image score xmin ymin xmax ymax`."""

import re
from collections.abc import Sequence

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.geometry.box import FRACTION_LIMIT
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.formats.lines import (
    Lines,
    as_floats,
    class_files,
    first_line,
    label_files,
)

_COLUMNS = ("file_name", "score", "xmin", "ymin", "xmax", "ymax")
_PREFIX = re.compile(r"^(?:comp\d[\w-]*?_)?det_[^_]+_(?=.)")  # comp4_det_test_


def read_voc_results(request: Request) -> Dataset | None:
    if request.is_truth or not request.folder:
        return None
    paths = label_files(request.folder)
    if not is_class_file(*first_line(paths)):
        return None
    lines = Lines.read(paths, request.name)
    lines.records.refuse(
        lines.counts != len(_COLUMNS),
        "a line of VOC's results is `image score xmin ymin xmax ymax`.",
    )
    names = [_PREFIX.sub("", path.stem) for path in paths]
    columns = {name: lines.column(place) for place, name in enumerate(_COLUMNS)}
    columns["category"] = lines.by_file(names)
    rows = object_rows(lines.records.with_columns(columns), request)
    return Dataset(rows, classes=class_files(paths, names, request.name))


def is_class_file(stem: str, first_line: Sequence[str]) -> bool:
    """A YOLO line has six values too, but it never ends in two sides in pixels."""
    if len(numbers := as_floats(first_line[1:])) != len(_COLUMNS) - 1:
        return False
    _, left, top, right, bottom = numbers
    has_corners = right > max(left, FRACTION_LIMIT) and bottom > max(top, FRACTION_LIMIT)
    return (bool(_PREFIX.match(stem)) and stem.startswith("comp")) or (
        has_corners and not stem.isdigit()
    )
