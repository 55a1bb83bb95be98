"""A run's masks, kept as COCO's compressed text. Most never meet an object, and stay so."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, blocks
from vernier_arrow.core.arrow import bytes_of, from_numpy, strings_at
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.geometry.pixels.rle import (
    MalformedMaskError,
    RunLengths,
    decode_text,
    encode_text,
)
from vernier_arrow.geometry.pixels.runs import RUNS_PER_BLOCK, Masks

T = TypeVar("T")
_CHARACTERS_PER_BLOCK = 1 << 19


@dataclass(frozen=True)
class EncodedMasks:
    """A mask is checked whenever it is decoded, so a malformed one never enters a result."""

    text: pa.LargeBinaryArray
    sizes: Array  # (n, 2) int32: width and height
    source: str
    row: Array  # of each in its source
    is_checked: Array  # (n,) bool: known to be well formed; decoding sets it

    def __getitem__(self, rows: Array) -> "EncodedMasks":
        text, sizes = self.text.take(from_numpy(rows)), self.sizes.take(rows, axis=0)
        row, is_checked = self.row.take(rows), self.is_checked.take(rows)
        return EncodedMasks(text, sizes, self.source, row, is_checked)

    def n_characters(self, rows: Array) -> Array:
        offsets = bytes_of(self.text)[1]
        lengths: Array = offsets.take(rows + 1) - offsets.take(rows)
        return lengths

    def run_lengths(self, rows: Array) -> RunLengths:
        """Decode these masks all at once, so they must be few."""
        chosen = self[rows]
        characters, offsets = bytes_of(chosen.text)
        text = characters[offsets[0] : offsets[-1]]
        with chosen._naming_the_detection():
            run_lengths = decode_text(text, offsets - offsets[0], _pixels(chosen.sizes))
        self.is_checked[rows] = True
        return run_lengths

    def decoded(self) -> Masks:
        with self._naming_the_detection():
            return masks_from_text(self.text, self.sizes)

    def check(self) -> None:
        """Decode the masks that nothing has decoded yet."""
        rows = np.flatnonzero(~self.is_checked)

        def decode(block: slice) -> None:
            self.run_lengths(rows[block])

        work = list(blocks(self.n_characters(rows), _CHARACTERS_PER_BLOCK))
        list(in_parallel(decode, work, size=_CHARACTERS_PER_BLOCK * (len(work) - 1)))

    @contextmanager
    def _naming_the_detection(self) -> Iterator[None]:
        try:
            yield
        except MalformedMaskError as error:
            place = f"{self.source}, detection {self.row[error.mask] + 1:,}"
            raise InputError(f"{place}: {malformed(error)}", code="malformed-mask") from None


def malformed(problem: object) -> str:
    return f"the mask's RLE is malformed: {problem}. Encode the mask again."


def text_from_masks(masks: Masks, sizes: Array) -> pa.LargeBinaryArray:
    def encode(block: slice) -> pa.Array:
        rows = np.arange(block.start, block.stop)
        return strings_at(*encode_text(masks[rows], _pixels(sizes[block])))

    parts = in_parallel(encode, blocks(masks.n_runs, RUNS_PER_BLOCK), size=len(masks.runs))
    return pa.chunked_array(parts, pa.large_binary()).combine_chunks()


def areas_from_text(text: pa.LargeBinaryArray, sizes: Array) -> Array:
    return np.concatenate(_read(text, sizes, lambda masks: masks.area))


def masks_from_text(text: pa.LargeBinaryArray, sizes: Array) -> Masks:
    return Masks.join(_read(text, sizes, RunLengths.masks))


def _read(text: pa.LargeBinaryArray, sizes: Array, keep: Callable[[RunLengths], T]) -> list[T]:
    """Decode masks block by block, and `keep` something of each. There is always a block."""
    (characters, offsets), pixels = bytes_of(text), _pixels(sizes)

    def read(block: slice) -> T:
        bounds = offsets[block.start : block.stop + 1]
        try:
            return keep(
                decode_text(characters[bounds[0] : bounds[-1]], bounds - bounds[0], pixels[block])
            )
        except MalformedMaskError as error:
            error.mask += block.start
            raise

    work = [*blocks(np.diff(offsets), _CHARACTERS_PER_BLOCK)] or [slice(0, 0)]
    return list(in_parallel(read, work, size=int(offsets[-1] - offsets[0]) * (len(work) > 1)))


def _pixels(sizes: Array) -> Array:
    pixels: Array = np.multiply(sizes[:, 0], sizes[:, 1], dtype=np.int64)
    return pixels
