"""A table with a row per image, whose cells hold that image's objects."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of, owners
from vernier_arrow.core.arrow import flatten, is_list
from vernier_arrow.core.text import brief
from vernier_arrow.readers.tabular.records import Records, Values
from vernier_arrow.readers.tabular.tensors import plain

_FORMS = "Give a list of objects, or an object of equally long lists."


def explode(images: Records, column: str) -> tuple[Records, Array]:
    """Turn the objects of every cell into records, with the row that each came from."""
    cells = images.columns[column]()
    objects, lengths = (_of_arrow if isinstance(cells, pa.Array) else _of_python)(
        images, column, cells
    )
    return _located(objects, images, lengths, f" of {column}")


def explode_lists(images: Records, columns: list[str]) -> tuple[Records, Array]:
    """Turn columns of lists, with an element per object, into records, with each one's row."""
    lists = {column: _elements(images, column) for column in columns}
    lengths = lists[columns[0]][1]
    for column, (_, counts) in lists.items():
        if (counts != lengths).any():
            row = int(np.argmax(counts != lengths))
            problem = f"there are {lengths[row]} {columns[0]} but {counts[row]} {column}."
            raise images.error(row, problem, "Give one of each for every object.")
    objects = Records(images.name, int(lengths.sum()), {})
    objects = objects.with_columns({column: values for column, (values, _) in lists.items()})
    return _located(objects, images, lengths, "")


def _located(
    objects: Records, images: Records, lengths: Array, where: str
) -> tuple[Records, Array]:
    parent, offsets = owners(lengths), offsets_of(lengths)

    def locate(row: int) -> str:
        image = int(parent[row])
        return f"{images.locate(image)}, object {row - offsets[image] + 1}{where}"

    return replace(objects, locate=locate), parent


def _elements(images: Records, column: str) -> tuple[Values, Array]:
    cells = images.columns[column]()
    if isinstance(cells, pa.Array) and is_list(cells.type):
        elements, offsets = flatten(cells)
        return elements, np.diff(offsets)
    cells = cells.to_pylist() if isinstance(cells, pa.Array) else cells
    cells = [[] if cell is None else _plain_but_masks(cell) for cell in cells]
    images.refuse(
        np.array([not isinstance(cell, list) for cell in cells], bool),
        lambda row: f"{column} is {brief(cells[row])}. Give a list, with an element per object.",
    )
    return list(chain.from_iterable(cells)), np.array([len(cell) for cell in cells], np.int64)


def _plain_but_masks(cell: Any) -> Any:
    """Turn a cell into plain values, but for masks, which are far too large to become lists."""
    if isinstance(cell, list | tuple):
        is_small = cell and 0 <= getattr(cell[0], "ndim", -1) < 2
        return [plain(item) for item in cell] if is_small else list(cell)
    return list(cell) if getattr(cell, "ndim", 0) > 2 else plain(cell)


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
        return list(cell) if all(isinstance(item, Mapping) for item in cell) else None
    if not isinstance(cell, Mapping):
        return None
    lists = {k: v.tolist() if hasattr(v, "tolist") else v for k, v in cell.items() if v is not None}
    if not all(isinstance(values, list | tuple) for values in lists.values()):
        return None
    if len({len(values) for values in lists.values()}) > 1:
        return None
    return [dict(zip(lists, values, strict=True)) for values in zip(*lists.values(), strict=True)]
