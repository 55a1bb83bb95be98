"""A table with a row per image, whose cells hold that image's objects."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of, owners
from vernier_arrow.core.arrow import flatten, is_list
from vernier_arrow.core.text import brief
from vernier_arrow.readers.tabular.records import Records

_FORMS = "Give a list of objects, or an object of equally long lists."


def explode(images: Records, column: str) -> tuple[Records, Array]:
    """The objects of every cell as records, and the row that each came from."""
    cells = images.columns[column]()
    objects, lengths = (_of_arrow if isinstance(cells, pa.Array) else _of_python)(
        images, column, cells
    )
    parent, offsets = owners(lengths), offsets_of(lengths)

    def locate(row: int) -> str:
        image = int(parent[row])
        return f"{images.locate(image)}, object {row - offsets[image] + 1} of {column}"

    return replace(objects, locate=locate), parent


def _of_arrow(images: Records, column: str, cells: pa.Array) -> tuple[Records, Array]:
    if is_list(cells.type) or pa.types.is_null(cells.type):
        elements, offsets = flatten(cells)
        if not len(elements):
            return Records(images.name, 0, {}), np.diff(offsets)
        if pa.types.is_struct(elements.type):
            table = pa.table(elements.flatten(), [child.name for child in elements.type])
            return Records.from_table(table, images.name), np.diff(offsets)
    elif pa.types.is_struct(cells.type):
        children = zip(cells.type, cells.flatten(), strict=True)
        lists = {child.name: flatten(values) for child, values in children if is_list(child.type)}
        lists = {name: parts for name, parts in lists.items() if len(parts[0])}
        if lists and all(
            np.array_equal(o, next(iter(lists.values()))[1]) for _, o in lists.values()
        ):
            table = pa.table({name: elements for name, (elements, _) in lists.items()})
            return Records.from_table(table, images.name), np.diff(next(iter(lists.values()))[1])
    return _of_python(images, column, cells.to_pylist())  # names the cell that is wrong


def _of_python(images: Records, column: str, cells: list[Any]) -> tuple[Records, Array]:
    rows: list[Any] = []
    lengths = np.zeros(len(cells), np.int64)
    for number, cell in enumerate(cells):
        objects = _cell_objects(cell)
        if objects is None:
            raise images.error(number, f"{column} is {brief(cell)}. {_FORMS}")
        lengths[number] = len(objects)
        rows += objects
    return Records.from_rows(rows, images.name), lengths


def _cell_objects(cell: Any) -> list[Any] | None:
    cell = cell.tolist() if hasattr(cell, "tolist") else cell
    if cell is None or cell != cell:
        return []
    if isinstance(cell, list | tuple):
        return list(cell) if all(isinstance(each, Mapping) for each in cell) else None
    if not isinstance(cell, Mapping):
        return None
    lists = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in cell.items() if v is not None}
    if not all(isinstance(values, list | tuple) for values in lists.values()):
        return None
    if len({len(values) for values in lists.values()}) > 1:
        return None
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
