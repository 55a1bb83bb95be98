"""The truth's images or classes, and how a user's reference to one is resolved."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import id_array
from vernier_arrow.core.text import folded, whole_number

UNKNOWN, AMBIGUOUS = -1, -2
IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".png", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".jp2", ".ppm", ".pgm"),
    *(".heic", ".heif", ".avif", ".mpo", ".dng", ".dcm"),
)
_EXTENSION = re.compile(f"({'|'.join(map(re.escape, (*IMAGE_EXTENSIONS, '.txt')))})$", re.I)
_LAST_NUMBER = re.compile(r"(?<!\d)(\d+)(?:\.\w+)?$")
_LARGEST_LOOKUP = 1 << 23
# Pascal VOC and darknet, and so RT-DETR and D-FINE, have their own names for six of COCO's classes.
_COCO_NAMES = {
    "aeroplane": "airplane",
    "diningtable": "dining table",
    "motorbike": "motorcycle",
    "pottedplant": "potted plant",
    "sofa": "couch",
    "tvmonitor": "tv",
}


@dataclass(frozen=True)
class Vocabulary:
    """Entries by dense index: those to be evaluated first, in ascending order of id."""

    ids: Array  # int64, or Python strings
    names: Sequence[str | None]  # file names or class names
    n_evaluated: int
    of_files: bool

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def id_array(self) -> pa.Array:
        return id_array(self.ids)

    def reordered(self, order: Array, n_evaluated: int) -> "Vocabulary":
        names = [self.names[index] for index in order.tolist()]
        return Vocabulary(self.ids[order], names, n_evaluated, self.of_files)

    def resolve(self, references: Array, prefer_names: bool = False) -> Array:
        """Find indices, reading the references all as ids or all as names, whichever fits more."""
        readings = self.readings(references, prefer_names)
        first = readings[0](references)
        if first.min(initial=0) >= 0 or (not self.of_files and references.dtype != object):
            return first
        second = readings[1](references)
        return second if (second != UNKNOWN).sum() > (first != UNKNOWN).sum() else first

    def readings(
        self, references: Array, prefer_names: bool = False
    ) -> tuple[Callable[[Array], Array], Callable[[Array], Array]]:
        """By id and by name, the likelier first. Beside integer ids, `0001` is a file's stem."""
        if self.of_files and references.dtype == object and self.ids.dtype != object:
            prefer_names |= any(text != _without_zeros(text) for text in distinct(references)[0])
        return (self.by_name, self.by_id) if prefer_names else (self.by_id, self.by_name)

    def by_id(self, references: Array) -> Array:
        if references.dtype == object or self.ids.dtype == object or not len(self):
            return _each_distinct(references, self._ids, _id_spellings)
        low, high = int(self.ids.min()), int(self.ids.max())
        if low >= 0 and high < _LARGEST_LOOKUP and references.min(initial=0) >= 0:
            return self._lookup.take(references, mode="clip")
        order = np.argsort(self.ids).astype(np.int32)
        index = order.take(np.searchsorted(self.ids, references, sorter=order), mode="clip")
        return np.where(self.ids[index] == references, index, np.int32(UNKNOWN))

    def by_name(self, references: Array) -> Array:
        index = _each_distinct(references, self._names, self._name_spellings)
        if self.of_files and self._has_namesakes:  # then a folder says more than an extension
            paths, which = distinct(references)
            by_tail = np.array([self._by_tail(str(path)) for path in paths], np.int32)[which]
            index = np.where(by_tail >= 0, by_tail, index)
        return index

    @cached_property
    def _has_namesakes(self) -> bool:
        return AMBIGUOUS in self._names[-1].values()

    def _by_tail(self, path: str) -> int:
        """Choose, among files of one name, the one whose path ends most like this."""
        return next((self._tails[tail] for tail in _tails(path) if tail in self._tails), AMBIGUOUS)

    @cached_property
    def _tails(self) -> dict[str, int]:
        entries: dict[str, int] = {}
        for entry, name in enumerate(self.names):
            for tail in _tails(name or ""):
                entries[tail] = AMBIGUOUS if tail in entries else entry
        return entries

    @cached_property
    def ids_as_stems(self) -> Array | None:
        """For each image, the one whose file is named like its id; None if never another."""
        if self.ids.dtype == object:
            return None
        numbers = (_LAST_NUMBER.search(name or "") for name in self.names)
        pairs = zip(numbers, self.ids.tolist(), strict=True)
        if all(
            not number or _without_zeros(number[1]) == str(image_id) for number, image_id in pairs
        ):
            return None  # as usual, and the names need not be indexed
        named = self.by_name(self.ids)
        return named if ((named >= 0) & (named != np.arange(len(self)))).any() else None

    @cached_property
    def _lookup(self) -> Array:
        lookup = np.full(int(self.ids.max()) + 2, UNKNOWN, np.int32)
        lookup[self.ids] = np.arange(len(self))
        return lookup

    @cached_property
    def _ids(self) -> list[dict[str, int]]:
        return _index(_id_spellings(str(number)) for number in self.ids.tolist())

    @cached_property
    def _names(self) -> list[dict[str, int]]:
        return _index(self._name_spellings(name) if name else [] for name in self.names)

    def _name_spellings(self, name: str) -> list[str]:
        if not self.of_files:
            spaced = re.sub("[_-]", " ", folded(name))
            return [name, folded(name), spaced, _COCO_NAMES.get(spaced, spaced)]
        path = name.replace("\\", "/")
        base = path.rpartition("/")[2]
        stem = _EXTENSION.sub("", base)
        return [path, base, stem, folded(_without_zeros(stem))]


def _tails(path: str) -> list[str]:
    """List a path's endings, from the whole of it down to the last folder and the stem."""
    parts = _EXTENSION.sub("", path).replace("\\", "/").split("/")
    return ["/".join(parts[first:]) for first in range(len(parts) - 1)]


def _without_zeros(text: str) -> str:
    return (text.lstrip("0") or "0") if text.isdigit() else text


def _id_spellings(text: str) -> list[str]:
    number = whole_number(text)
    return [text, _without_zeros(text) if number is None else str(number)]


def _index(spellings: Iterable[list[str]]) -> list[dict[str, int]]:
    """Map each spelling to its entry, at each level from the most exact to the loosest."""
    levels: list[dict[str, int]] = [{}, {}, {}, {}]
    for entry, of_entry in enumerate(spellings):
        for level, spelling in zip(levels, of_entry, strict=False):
            level[spelling] = AMBIGUOUS if spelling in level else entry
    return levels


def distinct(references: Array) -> tuple[list[Any], Array]:
    """Return the different references, and which of them each element is."""
    if references.dtype != object:
        values, which = np.unique(references, return_inverse=True)
        return values.tolist(), which
    # Rows of one image come together, so only the first of each stretch is looked up.
    is_first = np.ones(len(references), bool)
    is_first[1:] = references[1:] != references[:-1]
    numbers: dict[object, int] = {}
    firsts = [numbers.setdefault(first, len(numbers)) for first in references[is_first].tolist()]
    return list(numbers), np.array(firsts, int)[is_first.cumsum() - 1]


def _each_distinct(
    references: Array, levels: list[dict[str, int]], spell: Callable[[str], list[str]]
) -> Array:
    def look_up(reference: object) -> int:
        if (exact := levels[0].get(str(reference))) is not None:
            return exact
        for level, text in zip(levels, spell(str(reference)), strict=False):
            if text in level:
                return level[text]
        return UNKNOWN

    values, which = distinct(references)
    return np.array([look_up(value) for value in values], np.int32)[which]
