"""Records: any input as named columns, each converted only if it is needed."""

import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from itertools import chain
from typing import Any

import pyarrow as pa

from vernier_arrow.core import limits
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import fixed_lists, from_numpy
from vernier_arrow.core.canonical import Located
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.schemas import UNASSIGNED
from vernier_arrow.core.text import brief, cell_text, plain_name
from vernier_arrow.readers.tabular.frames import plain_array
from vernier_arrow.readers.tabular.tensors import float_array
from vernier_arrow.storage.files import too_deep

Values = Any  # a pyarrow array, or a list of Python objects


def as_label(cell: str | None) -> str:
    """Normalise an axis's value, so that spellings that look alike are one."""
    return unicodedata.normalize("NFC", cell).replace("\xa0", " ") if cell else UNASSIGNED


def _record_number(row: int) -> str:
    return f"record {row + 1:,}"


@dataclass(frozen=True)
class Records(Located):
    name: str
    length: int
    columns: Mapping[str, Callable[[], Values]]
    locate: Callable[[int], str] = _record_number
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)
    typed_by_hand: bool = False  # a CSV file or a workbook: every cell is text
    semicolons: bool = False  # saved where a point may separate thousands

    @classmethod
    def from_table(cls, table: pa.Table, name: str) -> "Records":
        names = table.schema.names
        if len(set(names)) < len(names):
            raise InputError(
                f"{name} has two columns of the same name. Rename or remove one.",
                code="duplicate-columns",
            )
        columns = {column: partial(plain_array, table[column]) for column in names}
        return cls(name, len(table), columns, metadata=table.schema.metadata or {})

    @classmethod
    def from_rows(
        cls, rows: Sequence[Any], name: str, locate: Callable[[int], str] = _record_number
    ) -> "Records":
        if not all(issubclass(kind, Mapping) for kind in set(map(type, rows))):
            row = next(n for n, record in enumerate(rows) if not isinstance(record, Mapping))
            raise InputError(
                f"{name}, {locate(row)}: expected an object with named fields, "
                f"not {brief(rows[row])}."
            )
        has_new_keys = not rows or len(set[Any]().union(*rows)) > len(rows[0])
        keys = dict.fromkeys(chain.from_iterable(rows if has_new_keys else rows[:1]))
        return cls(name, len(rows), {str(k): cache(partial(_field, rows, k)) for k in keys}, locate)

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(plain_name(name), []).append(name)
        return names

    def find(self, *spellings: str) -> str | None:
        """Find the column of the first spelling present, whatever its case and punctuation."""
        for spelling in spellings:
            matches = self._by_plain_name.get(plain_name(spelling), ())
            if len(matches) > 1:
                raise InputError(
                    f"{self.name} has both {matches[0]!r} and {matches[1]!r}. Keep one.",
                    code="duplicate-columns",
                )
            if matches:
                return matches[0]
        return None

    def require(self, what: str, spellings: Sequence[str]) -> str:
        column = self.find(*spellings)
        if column is None:
            raise self.lacks(what, f"Add a field named {spellings[0]!r}.")
        return column

    @property
    def fields(self) -> str:
        return ", ".join(map(brief, list(self.columns)[:12])) or "none"

    def lacks(self, what: str, fix: str) -> InputError:
        return InputError(
            f"{self.name} has no {what} (its fields: {self.fields}).", fix, code="missing-field"
        )

    def array(self, column: str) -> pa.Array:
        """Load a column as Arrow. Where Python values are of mixed types, all become text."""
        values = self.columns[column]()
        if isinstance(values, pa.Array):
            return values
        if isinstance(values, list) and (floats := float_array(values)) is not None:
            return from_numpy(floats) if floats.ndim == 1 else fixed_lists(floats)
        try:
            return pa.array(values)
        except (pa.ArrowException, OverflowError, TypeError, ValueError):
            texts = [_as_text(value, f"{self.name}, field {column!r}") for value in values]
        try:
            return pa.array(texts)
        except (pa.ArrowException, TypeError, ValueError):
            kinds = [type(text) for text in texts]
            usual = max(set(kinds) - {type(None)}, key=kinds.count)
            odd = next((n for n, k in enumerate(kinds) if k not in (usual, type(None))), None)
            where = self.name if odd is None else f"{self.name}, {self.locate(odd)}"
            raise InputError(
                f"{where}: {column} has another form than in other records. Give all the same form."
            ) from None

    def take(self, rows: Array) -> "Records":
        def taken(load: Callable[[], Values]) -> Values:
            values = load()
            if isinstance(values, pa.Array):
                return values.take(from_numpy(rows))
            return [values[row] for row in rows.tolist()]

        columns = {name: partial(taken, load) for name, load in self.columns.items()}
        return replace(self.at(lambda: rows), length=len(rows), columns=columns)

    def without(self, names: Iterable[str | None]) -> "Records":
        gone = set(names)
        return replace(self, columns={k: v for k, v in self.columns.items() if k not in gone})

    def with_columns(self, columns: Mapping[str, Values]) -> "Records":
        added = {name: partial(_itself, values) for name, values in columns.items()}
        return replace(self, columns={**self.columns, **added})


def _itself(values: Values) -> Values:
    return values


def _field(rows: Sequence[Mapping[Any, Any]], key: Any) -> list[Any]:
    return [row.get(key) for row in rows]


def _as_text(value: Any, where: str, depth: int = 0) -> Any:
    if depth > limits.NESTING:
        raise too_deep(where)
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_as_text(item, where, depth + 1) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _as_text(item, where, depth + 1) for key, item in value.items()}
    return cell_text(value)
