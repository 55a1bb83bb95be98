"""COCO's run-length encoding, for many masks at once.

Counts alternate between unset and set pixels. As text, a number is written five bits to a
character, lowest first, in two's complement. From its fourth on, a mask's count is written as the
difference from the one two before.
"""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, ranges, reduce_lists, sparse_nonzero
from vernier_arrow.core.arrow import filtered
from vernier_arrow.geometry.pixels.runs import Masks, take_lists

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

    def __getitem__(self, rows: Array) -> "RunLengths":
        pairs, offsets = take_lists(self.pairs, self.offsets, rows)
        return RunLengths(pairs, offsets, self.area.take(rows), self.spans.take(rows, axis=0))

    def masks(self) -> Masks:
        steps = np.empty(self.pairs.size, np.int32)
        steps[1:] = self.pairs.ravel()[:-1]
        filled = np.flatnonzero(np.diff(self.offsets))
        start, stop = self.spans[filled].T
        steps[2 * self.offsets[filled]] = start - np.append(0, stop)[:-1]
        return Masks(np.cumsum(steps, dtype=np.int32).reshape(-1, 2), self.offsets, self.area)


def decode_text(text: Array, offsets: Array, pixels: Array) -> RunLengths:
    """Decode uint8 characters, and check that each mask has as many `pixels` as its image."""
    first, numbers, offsets, is_padded = _numbers(text, offsets)
    n_runs = np.diff(offsets)
    filled = np.flatnonzero(n_runs)
    packed = _undo_differences(numbers, offsets.take(filled))
    numbers = packed.view(np.int32)
    numbers[2 * offsets[1:][is_padded] - 1] = 0

    if (largest := int(numbers.view(np.uint32).max(initial=0))) >= 2**31:
        _refuse_any(numbers < 0, 2 * offsets, _NEGATIVE_RUN)
    _refuse_any(first < 0, None, _NEGATIVE_RUN)
    if largest * int(n_runs.max(initial=0)) < 2**32:  # neither half can overflow
        totals = reduce_lists(np.add, packed, offsets, 0).view(np.uint32).reshape(-1, 2).T
    else:
        totals = reduce_lists(np.add, numbers.reshape(-1, 2).T.astype(np.int64), offsets, 0)
    _refuse_any(first + totals[0] + totals[1] != pixels, None, _WRONG_TOTAL)

    spans = np.zeros((len(first), 2), np.int32)
    spans[filled, 0] = first.take(filled)
    spans[filled, 1] = pixels.take(filled) - numbers.take(2 * offsets.take(filled + 1) - 1)
    return RunLengths(numbers.reshape(-1, 2), offsets, totals[0].astype(np.float64), spans)


def _numbers(text: Array, offsets: Array) -> tuple[Array, Array, Array, Array]:
    """Split the text into numbers.

    Returns each mask's first number; its others, as int32; the offsets of their pairs; and whether
    its last pair is padded with an arbitrary number, as when it holds the image's last pixel.
    """
    _refuse_any(offsets[1:] == offsets[:-1], None, "its counts are empty")
    code = np.empty(len(text) + 1, np.uint8)
    np.subtract(text, np.uint8(_FIRST_CHARACTER), out=code[:-1])
    code[-1] = 0  # as if another mask followed
    if code.max() > 63:
        _refuse_any(code > 63, offsets, "its counts hold a character that COCO's RLE does not use")
    is_last = code < _MORE
    _refuse_any(~is_last.take(offsets[1:] - 1), None, "its counts end in the middle of a number")

    # Nearly all numbers are of one character. The others, and the first ones, are read apart.
    is_apart = np.empty(len(code), bool)
    np.less(is_last[1:], is_last[:-1], out=is_apart[1:])
    is_apart[offsets] = True
    starts = sparse_nonzero(is_apart)
    firsts = np.searchsorted(starts, offsets)
    values, extra = _numbers_at(code, starts)
    if extra.max() >= _LONGEST_NUMBER - 1:
        _refuse_any((extra >= _LONGEST_NUMBER) | (np.abs(values) >= 2**31), firsts, _TOO_LARGE)
    first_values, first_ends = values.take(firsts[:-1]), offsets + extra.take(firsts)

    # First numbers are left out, unless the mask before needs one as its padding.
    n_others = np.diff(offsets) - np.add.reduceat(extra, firsts)[:-1] - 1
    is_padded = (n_others & 1).astype(bool)
    is_dropped = np.append(True, ~is_padded)
    is_last[first_ends] = ~is_dropped
    extra[firsts] += is_dropped
    numbers = _signed(filtered(code, is_last)).astype(np.int32)
    is_later = np.ones(len(starts), bool)
    is_later[firsts] = False
    numbers[(starts - offsets_of(extra)[:-1])[is_later]] = values[is_later]
    return first_values, numbers, offsets_of((n_others + 1) >> 1), is_padded


def _signed(last_digits: Array) -> Array:
    """Extend the sign of each number's last digit."""
    signed: Array = last_digits.view(np.int8) ^ np.int8(_NEGATIVE)
    signed -= _NEGATIVE
    return signed


def _numbers_at(code: Array, starts: Array) -> tuple[Array, Array]:
    """Decode the numbers that begin at `starts`, and count their characters beyond the first."""
    digits = code.take(starts)
    values, extra = (digits & _DIGIT).astype(np.int64), np.zeros(len(starts), np.int64)
    longer = np.flatnonzero(digits >= _MORE)
    for place in range(1, _LONGEST_NUMBER + 1):
        if not len(longer):
            break
        digits = code.take(starts.take(longer) + place)
        values[longer] = values.take(longer) | (digits & _DIGIT).astype(np.int64) << 5 * place
        extra[longer] = place
        longer = longer.compress(digits >= _MORE)
    spare_bits = 59 - 5 * extra
    return values << spare_bits >> spare_bits, extra


def _undo_differences(numbers: Array, firsts: Array) -> Array:
    """Sum differences back into run lengths. Overwrites `numbers`.

    A run and its gap are summed together, as the halves of a 64-bit integer.
    """
    packed = numbers.view(np.int64)
    packed ^= 1 << 31
    packed -= 1 << 31  # so a negative lower half has borrowed from the upper
    if len(firsts):
        packed[firsts[1:]] -= np.add.reduceat(packed, firsts)[:-1]  # so each mask starts afresh
    return np.cumsum(packed)  # in place, numpy would keep the interpreter lock


def encode_text(masks: Masks, pixels: Array) -> tuple[Array, Array]:
    """Encode masks as COCO's compressed text: uint8 characters, with their offsets."""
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
    """Build masks from uncompressed counts, which must add up to the image."""
    _refuse_any(counts < 0, offsets, _NEGATIVE_RUN)
    edges = offsets_of(counts)
    _refuse_any(np.diff(edges[offsets]) != pixels, None, _WRONG_TOTAL)
    n_runs = np.diff(offsets) // 2
    set_run = 2 * ranges(np.zeros_like(n_runs), n_runs) + np.repeat(offsets[:-1] + 1, n_runs)
    origin = np.repeat(edges[offsets[:-1]], n_runs)
    runs = np.empty((len(set_run), 2), np.int32)
    runs[:, 0], runs[:, 1] = edges.take(set_run) - origin, edges.take(set_run + 1) - origin
    return Masks.from_runs(runs, offsets_of(n_runs))
