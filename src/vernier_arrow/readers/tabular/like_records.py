"""A long JSON list whose records differ only in their values, as a program writes results.

    [{"image_id": 42, "bbox": [258.1, 41.2, 348.2, 243.7], "score": 0.23}, {"image_id": 73, ...

The first record is the template: it gives the *gaps*, which are the text between the values. Every
gap holds a comma, so the commas tell where the values are. Each gap is then compared with the
template's, and Arrow parses the numbers where they lie. No step makes a Python object for a record
or holds the interpreter lock for long, so this takes half of a JSON parser's time, on every core.

Whatever departs from the template is left to a real parser. Arrow also takes a few numbers that
JSON does not, such as `.5`.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of, sparse_nonzero
from vernier_arrow.core.arrow import (
    bytes_of,
    filtered,
    fixed_lists,
    from_numpy,
    strings_at,
    to_numpy,
)
from vernier_arrow.core.memory import keep_freed_memory
from vernier_arrow.core.threads import in_parallel

_BLOCK_BYTES = 1 << 20
_LARGEST_EXACT = 2**53
_TOKEN = re.compile(
    rb'"(?:[^"\\]|\\.)*+"\s*+:|"(?P<text>(?:[^"\\]|\\.)*+)"|(?P<number>-?\d[\w.+-]*)'
)


@dataclass(frozen=True)
class _Container:
    """What stands before, between and after the records."""

    head: re.Pattern[bytes]
    between: re.Pattern[bytes]
    tail: re.Pattern[bytes]
    separators: bytes  # every gap holds one of these


_LIST = _Container(
    re.compile(rb"\s*\[\s*"), re.compile(rb"\}(\s*,\s*)\{"), re.compile(rb"\s*\]\s*"), b","
)
_LINES = _Container(re.compile(b""), re.compile(rb"\}(\r?\n)\{"), re.compile(rb"\s*"), b",\n")


def like_records(data: bytes, skip: Collection[str] = (), by_line: bool = False) -> pa.Table | None:
    """Parse a list, or JSON Lines. None unless each record is written as the first one is.

    A value is a number, text, a list of numbers or an object of those. True, false, null and an
    empty list count as part of a gap. The fields in `skip` are null.
    """
    keep_freed_memory()
    try:
        template, blocks = _cut(data, _LINES if by_line else _LIST)
        parsed = in_parallel(partial(template.parse, skip=skip), blocks, size=len(data) // 64)
        table = pa.Table.from_batches(parsed).combine_chunks()
    except (ValueError, RecursionError, msgspec.DecodeError):  # Arrow's is a ValueError
        return None
    for place, name in enumerate(table.column_names):
        if type(template.record[name]) is int:
            values = to_numpy(table[name].chunk(0))
            if ((whole := values.astype(np.int64)) == values).all():
                table = table.set_column(place, name, from_numpy(whole))
    return table


def _cut(data: bytes, container: _Container) -> tuple["_Template", list[Array]]:
    """Take the template, and cut the text into blocks that start at a record's first value."""
    head, between = container.head.match(data), container.between.search(data, 0, _BLOCK_BYTES)
    end = data.rfind(b"}") + 1
    _require(head and between and container.tail.fullmatch(data, end))
    assert head is not None and between is not None
    first = data[head.end() : between.start(1)]
    record, tokens = msgspec.json.decode(first, type=dict), [*_TOKEN.finditer(first)]
    _require(len(tokens) == len(_TOKEN.findall(msgspec.json.encode(record))))  # no key repeats
    values = [token for token in tokens if token.lastgroup]
    spans = [token.span(token.lastgroup or 0) for token in values]
    _require(spans and (container is _LIST or b"\n" not in first))
    to_next = between[1] + first[: spans[0][0]]
    gaps = [first[left[1] : right[0]] for left, right in pairwise(spans)]
    gaps.append(first[spans[-1][1] :] + to_next)
    is_number = np.array([token.lastgroup == "number" for token in values])

    cuts = [head.end() + spans[0][0]]
    while (found := data.find(gaps[-1], cuts[-1] + _BLOCK_BYTES, end)) >= 0:
        cuts.append(found + len(gaps[-1]))
    characters = np.frombuffer(data, np.uint8)
    blocks = [characters[start:stop] for start, stop in pairwise(cuts)]
    blocks.append(np.frombuffer(data[cuts[-1] : end] + to_next, np.uint8))
    return _Template(record, gaps, is_number, container.separators), blocks


@dataclass(frozen=True)
class _Template:
    record: dict[str, Any]
    gaps: list[bytes]  # after each value; the last leads to the next record's first
    is_number: Array  # of each value; the others are text
    separators: bytes

    def parse(self, block: Array, skip: Collection[str]) -> pa.RecordBatch:
        bounds = self._bounds(block)
        n_records, n_values = len(bounds) // (2 * len(self.gaps)), len(self.gaps)
        if not self.is_number.all():
            self._check_text(block, n_records)
        # As strings, values and gaps take turns. A cast passes over those that are null.
        is_parsed = np.column_stack([self.is_number, np.zeros(n_values, bool)]).ravel()
        cast = strings_at(block, bounds, np.tile(is_parsed, n_records)).cast(pa.float64())
        numbers = np.frombuffer(cast.buffers()[1], np.float64, len(cast))[::2]
        values = _Values(strings_at(block, bounds), numbers.reshape(n_records, n_values))
        columns = values.by_key(self.record, 0)
        return pa.record_batch(
            {k: pa.nulls(n_records) if k in skip else load() for k, load in columns.items()}
        )

    def _separators_in(self, characters: Array) -> Array:
        is_separator = characters == self.separators[0]
        for separator in self.separators[1:]:
            is_separator |= characters == separator
        return sparse_nonzero(is_separator)

    @cached_property
    def _anchors(self) -> tuple[Array, Array]:
        """For each gap: how many separators of its record come before, and where its first is."""
        found = [self._separators_in(np.frombuffer(gap, np.uint8)) for gap in self.gaps]
        return offsets_of(np.array([*map(len, found)])), np.array([places[0] for places in found])

    def _bounds(self, block: Array) -> Array:
        """Find where each value and each gap starts, and require the template's gaps there."""
        preceding, anchor = self._anchors
        starts = self._separators_in(block).reshape(-1, preceding[-1])
        if preceding[-1] > len(self.gaps):
            starts = starts.take(preceding[:-1], axis=1)
        starts -= np.tile(anchor, len(starts)).reshape(starts.shape)
        bounds = np.zeros(2 * starts.size + 1, np.int64)
        bounds[1::2] = starts.ravel()
        np.add(starts.ravel(), np.tile([*map(len, self.gaps)], len(starts)), out=bounds[2::2])
        _require(bounds[-1] == len(block) and (bounds[1:] >= bounds[:-1]).all())
        places = defaultdict(list)
        for place, gap in enumerate(self.gaps):
            places[gap].append(place)
        for gap, of_gap in places.items():
            windows = np.ndarray(len(block) - len(gap) + 1, f"V{len(gap)}", block, strides=1)
            written = windows[starts.take(of_gap, axis=1)]
            _require(written.tobytes() == gap * written.size)
        return bounds

    def _check_text(self, block: Array, n_records: int) -> None:
        """Require that only gaps hold quotes and control characters, as the zeros of a hole are."""
        gaps = np.frombuffer(b"".join(self.gaps), np.uint8)
        for compare, character in ((np.equal, ord('"')), (np.less, ord(" "))):
            expected = n_records * np.count_nonzero(compare(gaps, character))
            _require(np.count_nonzero(compare(block, character)) == expected)


@dataclass(frozen=True)
class _Values:
    """Those of a block. A value's *place* is its number within its record."""

    written: pa.Array  # values and gaps in turn
    numbers: Array  # (records, places); arbitrary where a value is text

    def by_key(self, example: dict[str, Any], first: int) -> dict[str, Callable[[], pa.Array]]:
        places = accumulate(map(_count_values, example.values()), initial=first)
        fields = zip(example.items(), places, strict=False)
        return {key: partial(self._column, value, place) for (key, value), place in fields}

    def _column(self, example: Any, first: int) -> pa.Array:
        (n_records, n_places), is_list = self.numbers.shape, isinstance(example, list)
        if isinstance(example, dict) and example:
            children = [load() for load in self.by_key(example, first).values()]
            return pa.StructArray.from_arrays(children, [*example])
        if isinstance(example, str):
            rows = 2 * np.arange(first, self.numbers.size, n_places)
            return _unescaped(self.written.take(from_numpy(rows)))
        if not (count := _count_values(example)):
            return pa.repeat(example, n_records)
        _require(not is_list or {int, float}.issuperset(map(type, example)))
        numbers = np.ascontiguousarray(self.numbers[:, first : first + count])
        _require(numbers.min() > -_LARGEST_EXACT and numbers.max() < _LARGEST_EXACT)
        return fixed_lists(numbers) if is_list else from_numpy(numbers.ravel())


def _count_values(example: Any) -> int:
    if isinstance(example, dict | list):
        return sum(map(_count_values, example.values() if isinstance(example, dict) else example))
    return int(type(example) in (int, float, str))


def _unescaped(written: pa.Array) -> pa.Array:
    """Undo the escape of a backslash, which masks and Windows' paths have, and require no other."""
    characters, offsets = bytes_of(written)
    characters = characters[: offsets[-1]]
    if len(slashes := np.flatnonzero(characters == ord("\\"))):
        before = slashes.searchsorted(offsets)
        _require(np.array_equal(slashes[::2] + 1, slashes[1::2]) and not (before & 1).any())
        is_kept = np.ones(len(characters), bool)
        is_kept[slashes[::2]] = False
        written = strings_at(filtered(characters, is_kept), offsets - (before >> 1))
    is_ascii = characters.max(initial=0) < 0x80
    return (written.view if is_ascii else written.cast)(pa.large_string())  # a cast requires UTF-8


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("the text departs from its first record")
