"""Pascal VOC's detections: a text file for each class, with `image score xmin ymin xmax ymax`."""

import re
from collections.abc import Sequence

import numpy as np

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.geometry.box import FRACTION_LIMIT
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.formats.lines import Lines, label_files, lines_of

_COLUMNS = ("file_name", "score", "xmin", "ymin", "xmax", "ymax")
_PREFIX = re.compile(r"^(?:comp\d[\w-]*?_)?det_[^_]+_(?=.)")  # comp4_det_test_


def read_voc_results(request: Request) -> Dataset | None:
    if request.is_truth or not request.folder:
        return None
    paths = label_files(request.folder)
    firsts = ((path.stem, cells) for path in paths for _, cells in lines_of(path))
    if not is_class_file(*next(firsts, ("", []))):
        return None
    lines = Lines.read(paths, request.name)
    lines.records.refuse(
        np.array([len(cells) != len(_COLUMNS) for cells in lines.values]),
        "a line of VOC's results is `image score xmin ymin xmax ymax`.",
    )
    names = [_PREFIX.sub("", path.stem) for path in paths]
    columns = dict(zip(_COLUMNS, map(list, zip(*lines.values, strict=True)), strict=True))
    columns["category"] = [names[file] for file in lines.file]
    return Dataset(object_rows(lines.records.with_columns(columns), request))


def is_class_file(stem: str, first_line: Sequence[str]) -> bool:
    """A YOLO line has six values too, but it never ends in two sides in pixels."""
    try:
        _, left, top, right, bottom = map(float, first_line[1:])
    except ValueError:
        return False
    has_corners = right > max(left, FRACTION_LIMIT) and bottom > max(top, FRACTION_LIMIT)
    return (bool(_PREFIX.match(stem)) and stem.startswith("comp")) or (
        has_corners and not stem.isdigit()
    )
