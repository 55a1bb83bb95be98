"""Text files with an object on each line, as YOLO, VOC and DOTA write them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of, owners, ranges, sparse_nonzero
from vernier_arrow.core.arrow import flatten, from_numpy, strings_at, to_numpy
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import head_of
from vernier_arrow.storage.files import File
from vernier_arrow.storage.paths import AnyPath, children, is_hidden

NAME_LISTS = ("classes.txt", "labels.txt")
_FILES_PER_BLOCK, _CELLS_PER_FILE = 256, 100


def label_files(folder: AnyPath) -> list[AnyPath]:
    return label_files_among(children(folder))


def label_files_among(paths: Iterable[AnyPath]) -> list[AnyPath]:
    return [path for path in paths if _is_label_file(path.name)]


def _is_label_file(name: str) -> bool:
    return name.lower().endswith(".txt") and name not in NAME_LISTS and not is_hidden(name)


def class_files(paths: Sequence[AnyPath], classes: Sequence[str], name: str) -> Rows:
    """List the classes of a run that has a file for each, though it may be empty."""
    columns = {"id": classes, "name": [None] * len(paths), "file": [path.name for path in paths]}
    table = pa.record_batch({key: pa.array(values, pa.string()) for key, values in columns.items()})
    return Rows(name, table, lambda row: paths[row].name)


def first_lines(paths: Iterable[AnyPath]) -> Iterator[tuple[str, list[str]]]:
    """Yield each file's stem and the values of its first line, skipping empty files."""
    for path in paths:
        if text := head_of(path):
            yield path.stem, text.splitlines()[0].split()


def as_floats(cells: Sequence[str]) -> list[float]:
    """Parse cells as numbers. Gives none at all, unless every cell is one."""
    try:
        return [float(cell) for cell in cells]
    except ValueError:
        return []


@dataclass(frozen=True)
class Lines:
    """Those that have any values."""

    records: Records  # without columns; it names each line's place
    file: Array
    cells: pa.Array  # the values of every line, end to end
    first: Array
    counts: Array

    @classmethod
    def read(cls, paths: Sequence[AnyPath | None], name: str) -> "Lines":
        def texts(start: int) -> list[bytes]:
            chosen = paths[start : start + _FILES_PER_BLOCK]
            return [File(path, may_be_empty=True).utf8 if path else b"" for path in chosen]

        # Other threads split the text while this one reads on.
        blocks = map(texts, range(0, max(len(paths), 1), _FILES_PER_BLOCK))
        parts = in_parallel(_split, blocks, size=_CELLS_PER_FILE * (len(paths) - _FILES_PER_BLOCK))
        cells, *columns = zip(*parts, strict=True)
        counts, number, n_lines = map(np.concatenate, columns)
        file = owners(n_lines)

        def locate(row: int) -> str:
            path = paths[file[row]]
            return f"{path.name if path else ''} line {number[row]}"

        records = Records(name, len(file), {}, locate)
        return cls(records, file, pa.concat_arrays(cells), offsets_of(counts)[:-1], counts)

    def take(self, rows: Array) -> "Lines":
        file, first, counts = self.file[rows], self.first[rows], self.counts[rows]
        return Lines(self.records.take(rows), file, self.cells, first, counts)

    def column(self, place: int) -> pa.Array:
        """Take each line's value at that place; null if the line is shorter."""
        return self.cells.take(from_numpy(self.first + place, self.counts > place))

    def lists(self, start: int, stop: int | None = None) -> pa.Array:
        """Take each line's values from one place up to another."""
        counts = self.counts.clip(start, stop) - start
        cells = self.cells.take(from_numpy(ranges(self.first + start, counts)))
        return pa.LargeListArray.from_arrays(from_numpy(offsets_of(counts)), cells)

    def split_name(self, n_numbers: int) -> tuple[pa.Array, "Lines"]:
        """Split each line into a name, which may have spaces, and the numbers that end it."""
        import pyarrow.compute as pc

        n_words = self.counts - n_numbers
        words, space = replace(self, counts=n_words).lists(0), pa.scalar(" ", self.cells.type)
        numbers = replace(self, first=self.first + n_words, counts=self.counts - n_words)
        return pc.binary_join(words, space), numbers

    def by_file(self, texts: Sequence[str]) -> pa.Array:
        """Repeat each file's text for each of its lines."""
        return pa.array(texts, pa.large_string()).take(from_numpy(self.file))


def _split(texts: list[bytes]) -> tuple[pa.Array, Array, Array, Array]:
    """Split files into values.

    Returns those; the count of values and the number of each line that has any; and the count of
    such lines in each file.
    """
    import pyarrow.compute as pc

    text = b"\n".join([*texts, b""])
    is_ascii = text.isascii()  # which has quicker kernels
    trim = pc.ascii_trim_whitespace if is_ascii else pc.utf8_trim_whitespace
    split = pc.ascii_split_whitespace if is_ascii else pc.utf8_split_whitespace
    characters = np.frombuffer(text, np.uint8)
    offsets = np.append(0, sparse_nonzero(characters == ord("\n")) + 1)
    trimmed = trim(strings_at(characters, offsets).view(pa.large_string()))
    filled = np.flatnonzero(to_numpy(pc.binary_length(trimmed)))
    cells, bounds = flatten(split(trimmed.take(from_numpy(filled))))
    first_lines = offsets.searchsorted(offsets_of(np.array([*map(len, texts)], np.int64) + 1))
    n_lines = np.diff(filled.searchsorted(first_lines))
    return cells, np.diff(bounds), filled + 1 - first_lines[:-1].repeat(n_lines), n_lines
