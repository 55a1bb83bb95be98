"""A column's values as numbers, ids, flags or text, however they were typed."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import (
    flatten,
    from_numpy,
    is_list,
    is_null,
    is_numeric,
    is_text,
    to_numpy,
)
from vernier_arrow.core.text import brief, cell_text, whole_number
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.readers.tabular.records import Records

_CELLS_PER_BLOCK = 1 << 16
_AS_WRITTEN: Mapping[Any, str] = {}
_BLANKS = frozenset({"", "null", "none", "na", "n/a", "-", "–"})
_FLAGS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+")
_POINTED_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(\.\d{3})+(,\d+)?")
_FRACTIONAL = re.compile(r"-?\d+\.\d+")


def texts(records: Records, column: str) -> list[str | None]:
    """Read cells as trimmed text; None where blank."""
    values = records.columns[column]()
    if isinstance(values, pa.Array) and pa.types.is_integer(values.type):
        values = values.cast(pa.string())
    if isinstance(values, pa.Array) and is_text(values.type):
        return [(cell and cell.strip()) or None for cell in values.to_pylist()]
    cells = values.to_pylist() if isinstance(values, pa.Array) else values
    nested = np.array([isinstance(cell, list | dict) for cell in cells], bool)
    records.refuse(nested, lambda row: f"{column} is {brief(cells[row])}. Give a single value.")
    return [None if cell != cell else (cell_text(cell) or "").strip() or None for cell in cells]


def numbers(records: Records, column: str) -> Array:
    """Read cells as float64, with NaN for a blank."""
    return _as_numbers(records.array(column), records, column)


def finite_numbers(records: Records, column: str) -> Array:
    array = records.array(column)
    values = _as_numbers(array, records, column)
    if not np.isfinite(values).all():
        records.refuse(
            is_null(array), f"{column} is missing. Give every record one.", code="missing-value"
        )
        records.refuse(
            ~np.isfinite(values), lambda row: not_finite(column, values[row]), code="not-finite"
        )
    return values


def not_finite(column: str, value: Array) -> str:
    shown = str(value.tolist()).replace("nan", "NaN")
    return f"{column} is {shown}. Every number must be present and finite."


def _as_numbers(array: pa.Array, records: Records, column: str) -> Array:
    if is_numeric(array.type):
        return to_numpy(array).astype(np.float64, copy=False)
    if is_text(array.type) or pa.types.is_decimal(array.type):
        if records.semicolons:
            _refuse_grouping_points([cell or "" for cell in array.to_pylist()], records, column)
        try:
            return parsed_floats(array if is_text(array.type) else array.cast(pa.string()))
        except pa.ArrowInvalid:
            return _typed_numbers(array.to_pylist(), records, column)
    records.refuse(
        ~is_null(array), lambda row: _not_a_number(column, array[row].as_py()), code="not-a-number"
    )
    return np.full(len(array), np.nan)


def parsed_floats(cells: pa.Array) -> Array:
    """Parse text, with NaN for null. Raises `ArrowInvalid` unless each cell is a plain number."""
    values = np.empty(len(cells))

    def parse(start: int) -> None:
        block = cells.slice(start, _CELLS_PER_BLOCK)
        values[start : start + len(block)] = to_numpy(block.cast(pa.float64()))

    list(in_parallel(parse, range(0, len(cells), _CELLS_PER_BLOCK), len(cells) - _CELLS_PER_BLOCK))
    return values


def _refuse_grouping_points(cells: list[str], records: Records, column: str) -> None:
    """Refuse points that may group thousands: beside `916`, `13.916` may mean 13916."""
    pointed = [cell for cell in cells if "." in cell]
    if len(pointed) < sum(map(bool, cells)) and all(map(_POINTED_THOUSANDS.fullmatch, pointed)):
        records.refuse(
            np.array(["." in cell for cell in cells]),
            lambda row: (
                f"{column} is {cells[row]!r}, where the point may separate thousands. Save "
                "numbers without separators, or with commas between the columns."
            ),
            code="ambiguous-number",
        )


def _not_a_number(column: str, value: object) -> str:
    return f"{column} is {brief(value)}. Write a plain number, such as 1234.5."


def _typed_numbers(cells: list[str | None], records: Records, column: str) -> Array:
    """Parse numbers with stray spaces, a percent sign, or a comma that must be a decimal mark."""
    trimmed = [(cell or "").strip().replace("−", "-") for cell in cells]
    with_comma = [text for text in trimmed if "," in text]
    has_point = any("." in text for text in trimmed)
    decimal_comma = not has_point and not all(map(_THOUSANDS.fullmatch, with_comma))
    values = np.full(len(cells), np.nan)
    for row, text in enumerate(trimmed):
        if text.lower() in _BLANKS:
            continue
        digits = text.replace(",", ".") if decimal_comma else text
        try:
            values[row] = float(digits[:-1].strip() + "e-2" if digits.endswith("%") else digits)
        except ValueError:
            raise records.error(
                row, _not_a_number(column, cells[row]), code="not-a-number"
            ) from None
    return values


def number_lists(records: Records, column: str, array: pa.Array) -> tuple[Array, Array]:
    """Read each record's numbers, end to end, and their offsets. Inner lists are run together."""
    if is_text(array.type):
        array = pa.array([_split_numbers(cell) for cell in array.to_pylist()])
    if not is_list(array.type):
        records.refuse(
            ~is_null(array), lambda row: f"{column} is {brief(array[row].as_py())}. Give a list."
        )
        return np.zeros(0), np.zeros(len(array) + 1, np.int64)
    elements, offsets = flatten(array)
    if is_list(elements.type):
        elements, inner = flatten(elements)
        offsets = inner[offsets]
    return _as_numbers(elements, records.by_element(offsets), column), offsets


def _split_numbers(cell: str | None) -> list[str]:
    return re.findall(r"[^\s,;\[\]()]+", cell or "")


def flags(
    records: Records, column: str | None, respelled: Mapping[Any, str] = _AS_WRITTEN
) -> Array:
    """Read cells as booleans; false where blank, or throughout if there is no such column."""
    if column is None:
        return np.zeros(records.length, bool)
    array = records.array(column)
    if (is_numeric(array.type) or pa.types.is_boolean(array.type)) and not array.null_count:
        values = to_numpy(array)
        if ((values == 0) | (values == 1)).all():
            return values.astype(bool)
    cells = texts(records, column)
    words = {cell: respelled.get(cell, cell or "0").lower() for cell in set(cells)}
    words = {c: "0" if w in _BLANKS else re.sub(r"[.,]0+$", "", w) for c, w in words.items()}
    meanings = {cell: _FLAGS.get(word, -1) for cell, word in words.items()}
    values = np.fromiter(map(meanings.__getitem__, cells), np.int8, len(cells))
    records.refuse(
        values < 0,
        lambda row: f"{column} is {words[cells[row]]!r}. Write 0 or 1.",
        code="not-a-flag",
    )
    return values > 0


def identifiers(records: Records, column: str, *, may_be_names: bool = False) -> pa.Array:
    """Read ids as int64 if all are whole numbers, however written; otherwise as text."""
    array = records.array(column)
    records.refuse(
        is_null(array), f"{column} is missing. Give every record one.", code="missing-value"
    )
    if not len(array):
        return pa.array([], pa.int64())
    fraction = f"{column} is {{}}, which is not a whole number. Use integers or names as ids."
    if is_numeric(array.type):
        values = to_numpy(array)
        if values.dtype.kind == "f":
            exact = 2.0 ** (np.finfo(values.dtype).nmant + 1)
            records.refuse(
                values != np.floor(values),
                lambda row: fraction.format(values[row]),
                code="fractional-id",
            )
            records.refuse(
                np.abs(values) >= exact,
                f"{column} is too large to be exact as a float. Store ids as integers or text.",
            )
        if values.dtype != np.uint64 or values.max() < 2**63:
            return from_numpy(values.astype(np.int64, copy=False))
    if not (is_text(array.type) or is_numeric(array.type) or pa.types.is_decimal(array.type)):
        raise records.error(0, f"{column} is {brief(array[0].as_py())}. Use an integer or a name.")

    encoded = array.cast(pa.large_string()).dictionary_encode()
    names, which = [t.strip() for t in encoded.dictionary.to_pylist()], to_numpy(encoded.indices)
    records.refuse(np.array([not name for name in names])[which], f"{column} is blank. Fill it in.")
    wholes = [whole_number(name) for name in names]
    if None not in wholes:
        return from_numpy(np.array(wholes, np.int64)[which])
    odd = np.array([whole is None for whole in wholes])
    if not may_be_names and all(_FRACTIONAL.fullmatch(names[n]) for n in np.flatnonzero(odd)):
        records.refuse(
            odd[which], lambda row: fraction.format(names[which[row]]), code="fractional-id"
        )
    return pa.DictionaryArray.from_arrays(encoded.indices, names)
