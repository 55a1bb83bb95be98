"""COCO's run-length encoding, for many masks at once.

Counts alternate between unset and set pixels. As text, a number is written five bits to a
character, lowest first, in two's complement. From its fourth on, a mask's count is written as the
difference from the one two before.
"""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, ranges, reduce_lists
from vernier_arrow.geometry.pixels.runs import Masks

_FIRST_CHARACTER = 48
_MORE, _NEGATIVE, _DIGIT = 0x20, 0x10, 0x1F
_LONGEST_NUMBER = 7
_WRONG_TOTAL = "its run lengths do not add up to height × width"
_NEGATIVE_RUN = "a run length is negative"
_TOO_LARGE = "a count is far too large"


class MalformedMaskError(Exception):
    def __init__(self, mask: int, problem: str) -> None:
        super().__init__(problem)
        self.mask = int(mask)


def _refuse_any(bad: Array, offsets: Array | None, problem: str) -> None:
    if bad.any():
        first = np.argmax(bad)
        mask = first if offsets is None else np.searchsorted(offsets, first, side="right") - 1
        raise MalformedMaskError(int(mask), problem)


@dataclass(frozen=True)
class RunLengths:
    """Well-formed masks: the pixels before the first run, then each run with the gap after it."""

    pairs: Array  # (r, 2) int32
    offsets: Array  # (n + 1,) into pairs
    area: Array
    spans: Array  # as `Masks.spans` gives them

    def masks(self) -> Masks:
        steps = np.empty(self.pairs.size, np.int32)
        steps[1:] = self.pairs.ravel()[:-1]
        filled = np.flatnonzero(np.diff(self.offsets))
        start, stop = self.spans[filled].T
        steps[2 * self.offsets[filled]] = start - np.append(0, stop)[:-1]
        return Masks(np.cumsum(steps, out=steps).reshape(-1, 2), self.offsets, self.area)


def decode_text(text: Array, offsets: Array, pixels: Array) -> RunLengths:
    """From uint8 characters. Every mask is checked, and must have as many `pixels` as its image."""
    first, numbers, number_offsets = _numbers(text, offsets)
    # A mask that holds the image's last pixel has no gap after its last run, and is given one.
    is_odd = np.diff(number_offsets) % 2 == 1
    if is_odd.any():
        numbers = np.insert(numbers, number_offsets[1:][is_odd], 0)
    offsets = offsets_of((np.diff(number_offsets) + 1) // 2)
    packed = _undo_differences(numbers, offsets)
    numbers[2 * offsets[1:][is_odd] - 1] = 0

    if numbers.min(initial=0) < 0:
        _refuse_any(numbers < 0, 2 * offsets, _NEGATIVE_RUN)
    _refuse_any(first < 0, None, _NEGATIVE_RUN)
    area, gaps = reduce_lists(np.add, packed, offsets, 0).view(np.uint32).reshape(-1, 2).T
    _refuse_any(first + area + gaps != pixels, None, _WRONG_TOTAL)
    if numbers.sum(dtype=np.int64) != (pixels - first).sum():  # a total went past 32 bits
        total = reduce_lists(np.add, numbers.astype(np.int64), 2 * offsets, 0)
        _refuse_any(first + total != pixels, None, _WRONG_TOTAL)

    spans, filled = np.zeros((len(first), 2), np.int32), np.flatnonzero(np.diff(offsets))
    spans[filled, 0] = first[filled]
    spans[filled, 1] = pixels[filled] - numbers[2 * offsets[filled + 1] - 1]
    return RunLengths(numbers.reshape(-1, 2), offsets, area.astype(np.float64), spans)


def _numbers(text: Array, offsets: Array) -> tuple[Array, Array, Array]:
    """Each mask's first number; and its others, as int32, with their offsets."""
    _refuse_any(np.diff(offsets) == 0, None, "its counts are empty")
    code = text - np.uint8(_FIRST_CHARACTER)
    if code.max(initial=0) > 63:
        _refuse_any(code > 63, offsets, "its counts hold a character that COCO's RLE does not use")
    goes_on = code >= _MORE
    _refuse_any(goes_on[offsets[1:] - 1], None, "its counts end in the middle of a number")

    # Nearly all numbers are of one character. The others, and the first ones, are read apart.
    is_apart = goes_on.copy()
    np.greater(goes_on[1:], goes_on[:-1], out=is_apart[1:])
    is_apart[offsets[:-1]] = True
    starts = np.flatnonzero(is_apart)
    firsts = np.searchsorted(starts, offsets)
    values, lengths = _numbers_at(code, starts)
    _refuse_any((lengths > _LONGEST_NUMBER) | (np.abs(values) >= 2**31), firsts, _TOO_LARGE)

    first_values, is_later = values[firsts[:-1]], np.ones(len(starts), bool)
    is_later[firsts[:-1]] = False
    goes_on[offsets[:-1] + lengths[firsts[:-1]] - 1] = True
    n_skipped = offsets_of(lengths - is_later)
    numbers = _signed(code[~goes_on]).astype(np.int32)
    numbers[(starts - n_skipped[:-1])[is_later]] = values[is_later]
    return first_values, numbers, offsets - n_skipped[firsts]


def _signed(last_digits: Array) -> Array:
    signed: Array = (last_digits.view(np.int8) ^ _NEGATIVE) - _NEGATIVE
    return signed


def _numbers_at(code: Array, starts: Array) -> tuple[Array, Array]:
    """The values of the numbers that begin there, and how many characters each takes."""
    digits = code.take(starts)
    values, lengths = (digits & _DIGIT).astype(np.int64), np.ones(len(starts), np.int64)
    longer = np.flatnonzero(digits >= _MORE)
    for place in range(1, _LONGEST_NUMBER + 1):
        if not len(longer):
            break
        digits = code.take(starts.take(longer) + place)
        values[longer] = values.take(longer) | (digits & _DIGIT).astype(np.int64) << 5 * place
        lengths[longer] = place + 1
        longer = longer[digits >= _MORE]
    spare_bits = 64 - 5 * lengths
    return values << spare_bits >> spare_bits, lengths


def _undo_differences(numbers: Array, offsets: Array) -> Array:
    """In place. A run and its gap are summed together, as the halves of one 64-bit integer."""
    packed = numbers.view(np.int64)
    packed -= (packed & 1 << 31) << 1  # a negative lower half borrows from the upper
    firsts = offsets[:-1][np.diff(offsets) > 0]
    if len(firsts):
        packed[firsts[1:]] -= np.add.reduceat(packed, firsts)[:-1]  # so each mask starts afresh
    return np.cumsum(packed, out=packed)


def encode_text(masks: Masks, pixels: Array) -> tuple[Array, Array]:
    """As uint8 characters, with their offsets."""
    bounds = np.insert(masks.runs.ravel().astype(np.int64), 2 * masks.offsets[1:], pixels)
    offsets = 2 * masks.offsets + np.arange(len(masks.offsets))
    counts = np.diff(bounds, prepend=0)
    counts[offsets[:-1]] = bounds[offsets[:-1]]
    is_difference = ranges(np.zeros_like(masks.n_runs), np.diff(offsets)) > 2
    numbers = counts - np.roll(counts, 2) * is_difference
    n_bits = np.frexp(numbers ^ numbers >> 63)[1] + 1
    lengths = (n_bits + 4) // 5
    code = np.repeat(numbers, lengths) >> 5 * ranges(np.zeros_like(lengths), lengths)
    code = code.astype(np.uint8) & _DIGIT | _MORE
    ends = offsets_of(lengths)
    code[ends[1:] - 1] &= _DIGIT
    return code + np.uint8(_FIRST_CHARACTER), ends[offsets]


def masks_from_counts(counts: Array, offsets: Array, pixels: Array) -> Masks:
    """From uncompressed counts, which must add up to the image."""
    _refuse_any(counts < 0, offsets, _NEGATIVE_RUN)
    edges = offsets_of(counts)
    _refuse_any(np.diff(edges[offsets]) != pixels, None, _WRONG_TOTAL)
    n_runs = np.diff(offsets) // 2
    set_run = 2 * ranges(np.zeros_like(n_runs), n_runs) + np.repeat(offsets[:-1] + 1, n_runs)
    origin = np.repeat(edges[offsets[:-1]], n_runs)
    runs = np.empty((len(set_run), 2), np.int32)
    runs[:, 0], runs[:, 1] = edges.take(set_run) - origin, edges.take(set_run + 1) - origin
    return Masks.from_runs(runs, offsets_of(n_runs))
