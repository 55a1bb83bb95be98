"""How a detector's class numbers or names become the truth's classes."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from vernier_arrow.errors import InputError, UsageError, listed
from vernier_arrow.kernel.segments import Array
from vernier_arrow.readers.records import cell_text
from vernier_arrow.readers.sources import as_file, open_records
from vernier_arrow.readers.values import texts, whole_number
from vernier_arrow.readers.vocabulary import UNKNOWN, Vocabulary, distinct

# An offset to add, a position in the sorted category list, or a table. None drops a class.
ClassMap = int | str | dict[str, str | None]
POSITIONS = {"index": 0, "index1": 1}


def read_class_map(source: Any) -> ClassMap | None:
    if source is None or isinstance(source, int):
        return source
    if isinstance(source, str) and source in POSITIONS:
        return source
    if isinstance(source, str) and re.fullmatch(r"[+-]?\d{1,9}", source):
        return int(source)
    if file := as_file(source):
        if file.kind == "json":
            source = file.json()
        elif file.path.suffix.lower() == ".txt":
            source = [line.strip() for line in file.text.strip().splitlines()]
        else:
            records = open_records(file, "", ("from",))
            old, new = (
                texts(records, records.require(f"{n!r} column", (n,))) for n in ("from", "to")
            )
            source = dict(zip(old, new, strict=True))
            if len(source) < len(set(zip(old, new, strict=True))):
                raise InputError(f"{file} maps one class to two. Keep one row for each.")
    if isinstance(source, list | tuple):
        source = dict(enumerate(source))
    if not isinstance(source, Mapping):
        raise UsageError("a class map is an offset, 'index', or a file that maps class to class.")
    return {_class_text(key): cell_text(value) for key, value in source.items()}


def _class_text(key: object) -> str:
    text = str(cell_text(key)).strip()
    return text if (number := whole_number(text)) is None else str(number)


def map_classes(given: Array, classes: Vocabulary, class_map: ClassMap | None) -> Array:
    """The index of each detection's class; negative for one that the truth does not have."""
    if class_map is None or class_map == 0:
        return classes.resolve(given)
    if isinstance(class_map, dict):
        return _by_table(given, classes, class_map)
    if given.dtype == object:
        raise InputError(f"--class-map {class_map} needs class numbers, but these are names.")
    if isinstance(class_map, int):
        return classes.by_id(given + class_map)
    position = given - POSITIONS[class_map]
    by_position = np.append(np.argsort(classes.ids), UNKNOWN).astype(np.int32)
    return by_position[np.where((position >= 0) & (position < len(classes)), position, -1)]


def _by_table(given: Array, classes: Vocabulary, table: dict[str, str | None]) -> Array:
    values, which = distinct(given)
    keys = [str(value) for value in values]
    if missing := [key for key in keys if key not in table]:
        raise InputError(
            f"the class map has no entry for category {listed(missing)}. "
            "Add each, with null or a blank for a class to leave out."
        )
    targets = np.array([table[key] or "" for key in keys], object)
    index = classes.by_id(targets)
    names = np.array([whole_number(target) is None for target in targets], bool)
    return np.where((index < 0) & names, classes.by_name(targets), index)[which]
