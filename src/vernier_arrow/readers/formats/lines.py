"""Text files with an object on each line, as YOLO and VOC write them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File
from vernier_arrow.storage.paths import AnyPath, children

NAME_LISTS = ("classes.txt", "labels.txt")


def label_files(folder: AnyPath) -> list[AnyPath]:
    files = (path for path in children(folder) if path.suffix.lower() == ".txt")
    return [p for p in files if p.name not in NAME_LISTS and not p.name.startswith(".")]


def lines_of(path: AnyPath) -> Iterator[tuple[int, list[str]]]:
    """The number and the values of each line that has any."""
    lines = File(path, may_be_empty=True).text.splitlines()
    return ((number, line.split()) for number, line in enumerate(lines, 1) if line.strip())


@dataclass(frozen=True)
class Lines:
    records: Records  # without columns; it names each line's place
    file: list[int]
    values: list[list[str]]

    @classmethod
    def read(cls, paths: Sequence[AnyPath | None], name: str) -> "Lines":
        files, places, values = [], [], []
        for file, path in enumerate(paths):
            for number, cells in lines_of(path) if path else ():
                files.append(file)
                places.append((path.name if path else "", number))
                values.append(cells)
        records = Records(name, len(values), {}, lambda row: "{} line {}".format(*places[row]))
        return cls(records, files, values)
