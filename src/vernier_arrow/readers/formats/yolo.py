"""A folder of YOLO text files: `<stem>.txt`, with lines of `class cx cy w h confidence`."""

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import InputError
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File
from vernier_arrow.storage.paths import AnyPath, children, unreadable

_COLUMNS = ("category_id", "cx", "cy", "w", "h", "score")
_NOT_IMAGES = ("classes.txt", "labels.txt")


def label_files(folder: AnyPath) -> list[AnyPath]:
    files = (path for path in children(folder) if path.suffix.lower() == ".txt")
    return [p for p in files if p.name not in _NOT_IMAGES and not p.name.startswith(".")]


def read_yolo(request: Request) -> Dataset | None:
    if request.is_truth or request.file is None or not request.file.path.is_dir():
        return None
    rows = object_rows(_lines(request.file.path), request)
    return Dataset(rows, defaults=Reading(box_units="fractions", class_map="index"))


def _lines(folder: AnyPath) -> Records:
    try:
        if not label_files(folder) and (folder / "labels").is_dir():
            folder /= "labels"
        paths = label_files(folder)
        if not paths and any(
            path.name[0] != "." and path.name not in _NOT_IMAGES for path in children(folder)
        ):
            raise InputError(f"{folder} holds no YOLO .txt files. Pass a file of detections.")
        files = [File(path) for path in paths if path.read_bytes().strip()]
    except OSError as error:
        raise unreadable(folder, error) from None
    places, rows = [], []
    for file in files:
        for number, line in enumerate(file.text.splitlines(), 1):
            cells = line.split()
            if cells and len(cells) != len(_COLUMNS):
                raise InputError(
                    f"{file}, line {number}: {len(cells)} values, where a detection is `class cx "
                    "cy w h score`. If the score is missing, predict with save_conf=True."
                )
            if cells:
                places.append((file.path, number))
                rows.append(cells)
    columns = {name: [row[n] for row in rows].copy for n, name in enumerate(_COLUMNS)}
    columns["file_name"] = [path.stem for path, _ in places].copy
    return Records(
        str(folder), len(rows), columns, lambda row: f"{places[row][0].name} line {places[row][1]}"
    )
