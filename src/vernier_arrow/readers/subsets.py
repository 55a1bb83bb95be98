"""A file that lists some images or classes."""

from vernier_arrow.errors import InputError
from vernier_arrow.readers import fields
from vernier_arrow.readers.files import File, PathLike
from vernier_arrow.readers.records import cell_text
from vernier_arrow.readers.sources import open_records
from vernier_arrow.readers.values import texts

_COLUMNS = ("key", *fields.IMAGE, *fields.CLASS, "id")


def read_subset(path: PathLike) -> list[str]:
    """One id or name on each line of a .txt file, in a JSON list, or in a column of a CSV file."""
    file = File.at(path)
    if file.kind == "json":
        if not isinstance(items := file.json(), list):
            raise InputError(f"{file} must hold a list of ids or names.")
        names = list(map(cell_text, items))
    elif file.path.suffix.lower() == ".txt":
        names = [line.strip() for line in file.text.splitlines()]
    else:
        records = open_records(file, "", _COLUMNS)
        names = texts(records, records.require("ids or names", _COLUMNS))
    return [name for name in names if name]
