"""A file that lists some images or classes."""

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.inputs import PathLike
from vernier_arrow.core.text import cell_text
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.sources import open_records
from vernier_arrow.readers.tabular.values import texts
from vernier_arrow.storage.files import File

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
