"""DOTA's detections: a `Task1_<class>.txt` for each class, with `image score x1 y1 ... x4 y4`."""

import re
from collections.abc import Sequence

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.geometry.box import SURELY_PIXELS
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.formats.lines import (
    Lines,
    as_floats,
    class_files,
    first_line,
    label_files,
)

PREFIX = re.compile(r"^task1_(?=.)", re.IGNORECASE)
_VALUES = 10


def read_dota_results(request: Request) -> Dataset | None:
    if request.is_truth or not request.folder:
        return None
    paths = label_files(request.folder)
    # Beside them may lie Task2's upright boxes, or the list of images.
    paths = [path for path in paths if PREFIX.match(path.stem)] or paths
    if not is_result_file(*first_line(paths)):
        return None
    lines = Lines.read(paths, request.name)
    lines.records.refuse(
        lines.counts != _VALUES,
        lambda row: (
            "a line of DOTA's results is `image score x1 y1 x2 y2 x3 y3 x4 y4`, but this has "
            f"{lines.counts[row]} values."
        ),
    )
    names = [PREFIX.sub("", path.stem) for path in paths]
    columns = {
        "file_name": lines.column(0),
        "score": lines.column(1),
        "poly": lines.lists(2),
        "category": lines.by_file(names),
    }
    rows = object_rows(lines.records.with_columns(columns), request)
    return Dataset(rows, classes=class_files(paths, names, request.name))


def is_result_file(stem: str, first_line: Sequence[str]) -> bool:
    """A YOLO line with four corners has ten values too, but a class first and a score last."""
    is_named = bool(PREFIX.match(stem))  # no proof, for an image may be called task1_0001
    names_image = not as_floats(first_line[:1])
    if is_named and first_line and names_image:
        return True
    if len(first_line) != _VALUES or not (numbers := as_floats(first_line[1:])):
        return False
    has_score_first = is_named or 0 <= numbers[0] <= 1 < numbers[-1]
    return has_score_first and max(numbers[1:-1]) > SURELY_PIXELS
