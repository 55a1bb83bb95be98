"""A run's masks, kept as COCO's compressed text. Most never meet an object, and stay so."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, blocks
from vernier_arrow.core.arrow import from_numpy
from vernier_arrow.geometry.pixels.rle import (
    MalformedMaskError,
    RunLengths,
    decode_text,
    encode_text,
)
from vernier_arrow.geometry.pixels.runs import RUNS_PER_BLOCK, Masks
from vernier_arrow.kernel.threads import in_parallel

T = TypeVar("T")
_CHARACTERS_PER_BLOCK = 1 << 18


@dataclass(frozen=True)
class EncodedMasks:
    text: pa.LargeBinaryArray
    sizes: Array  # (n, 2) int32: width and height
    area: Array
    spans: Array  # as `Masks.spans` gives them

    @classmethod
    def from_text(cls, text: pa.LargeBinaryArray, sizes: Array) -> "EncodedMasks":
        """Raises `MalformedMaskError` unless every mask is well formed."""
        areas, spans = zip(*_read(text, sizes, lambda own: (own.area, own.spans)), strict=True)
        return cls(text, sizes.astype(np.int32), np.concatenate(areas), np.concatenate(spans))

    @classmethod
    def from_masks(cls, masks: Masks, sizes: Array) -> "EncodedMasks":
        def encode(block: slice) -> pa.Array:
            rows = np.arange(block.start, block.stop)
            text, offsets = encode_text(masks[rows], _pixels(sizes[block]))
            buffers = [None, pa.py_buffer(offsets), pa.py_buffer(text)]
            return pa.Array.from_buffers(pa.large_binary(), len(rows), buffers)

        parts = in_parallel(encode, blocks(masks.n_runs, RUNS_PER_BLOCK), size=len(masks.runs))
        text = pa.chunked_array(parts, pa.large_binary()).combine_chunks()
        return cls(text, sizes.astype(np.int32), masks.area, masks.spans())

    @classmethod
    def join(cls, parts: Sequence["EncodedMasks"]) -> "EncodedMasks":
        return cls(
            pa.concat_arrays([part.text for part in parts]),
            np.concatenate([part.sizes for part in parts]),
            np.concatenate([part.area for part in parts]),
            np.concatenate([part.spans for part in parts]),
        )

    def __getitem__(self, rows: Array) -> "EncodedMasks":
        sizes, spans = self.sizes.take(rows, axis=0), self.spans.take(rows, axis=0)
        return EncodedMasks(self.text.take(from_numpy(rows)), sizes, self.area.take(rows), spans)

    def n_characters(self, rows: Array) -> Array:
        offsets = _characters(self.text)[1]
        lengths: Array = offsets.take(rows + 1) - offsets.take(rows)
        return lengths

    def decoded(self) -> Masks:
        return masks_from_text(self.text, self.sizes)


def masks_from_text(text: pa.LargeBinaryArray, sizes: Array) -> Masks:
    return Masks.join(_read(text, sizes, RunLengths.masks))


def _read(text: pa.LargeBinaryArray, sizes: Array, keep: Callable[[RunLengths], T]) -> list[T]:
    """What to `keep` of each block of masks. There is always a block."""
    (characters, offsets), pixels = _characters(text), _pixels(sizes)

    def read(block: slice) -> T:
        own = offsets[block.start : block.stop + 1]
        try:
            return keep(decode_text(characters[own[0] : own[-1]], own - own[0], pixels[block]))
        except MalformedMaskError as error:
            error.mask += block.start
            raise

    work = [*blocks(np.diff(offsets), _CHARACTERS_PER_BLOCK)] or [slice(0, 0)]
    return list(in_parallel(read, work, size=int(offsets[-1] - offsets[0]) * (len(work) > 1)))


def _pixels(sizes: Array) -> Array:
    pixels: Array = np.multiply(sizes[:, 0], sizes[:, 1], dtype=np.int64)
    return pixels


def _characters(text: pa.LargeBinaryArray) -> tuple[Array, Array]:
    if not len(text):
        return np.zeros(0, np.uint8), np.zeros(1, np.int64)
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(text) + 1, text.offset * 8)
    return np.frombuffer(data or b"", np.uint8), bounds
