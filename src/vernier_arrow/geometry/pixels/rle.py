"""COCO's run-length encoding, decoded for many masks at once."""

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, ranges, reduce_lists
from vernier_arrow.geometry.pixels.runs import Masks

_FIRST_CHARACTER = 48
_MORE, _NEGATIVE, _DIGIT = 0x20, 0x10, 0x1F
_LONGEST_NUMBER = 7


class MalformedMaskError(Exception):
    def __init__(self, mask: int, problem: str) -> None:
        super().__init__(problem)
        self.mask = int(mask)


def _refuse_any(bad: Array, offsets: Array | None, problem: str) -> None:
    if bad.any():
        first = np.argmax(bad)
        mask = first if offsets is None else np.searchsorted(offsets, first, side="right") - 1
        raise MalformedMaskError(int(mask), problem)


def decode_text(text: Array, offsets: Array) -> tuple[Array, Array]:
    """Compressed counts, given as uint8 characters, as run lengths with their offsets.

    A number is written five bits to a character, lowest first, in two's complement.
    """
    _refuse_any(np.diff(offsets) == 0, None, "its counts are empty")
    code = text - np.uint8(_FIRST_CHARACTER)
    _refuse_any(code > 63, offsets, "its counts hold a character that COCO's RLE does not use")
    _refuse_any(code[offsets[1:] - 1] >= _MORE, None, "its counts end in the middle of a number")
    ends = np.flatnonzero(code < _MORE)
    top = code.take(ends).view(np.int8)
    numbers = ((top ^ _NEGATIVE) - _NEGATIVE).astype(np.int64)
    number_offsets = np.searchsorted(ends, offsets)
    # Index -1 is the text's last character, which ends a number, so the walk stops there too.
    longer = np.flatnonzero(code.take(ends - 1) >= _MORE)
    for back in range(1, _LONGEST_NUMBER):
        at = ends.take(longer) - back
        numbers[longer] = (numbers.take(longer) << 5) | (code.take(at) & _DIGIT)
        longer = longer[code.take(at - 1) >= _MORE]
    if len(longer):
        _refuse_any(np.arange(len(ends)) == longer[0], number_offsets, "a count is far too large")
    return _undo_differences(numbers, number_offsets), number_offsets


def _undo_differences(numbers: Array, offsets: Array) -> Array:
    """From its fourth on, a mask's count is stored as the difference from the one two before."""
    firsts = numbers[offsets[:-1]]
    numbers[offsets[:-1]] = 0
    for parity in (0, 1):
        chain, chain_offsets = numbers[parity::2], (offsets + 1 - parity) // 2
        running = offsets_of(chain)
        chain[:] = running[1:] - np.repeat(running[chain_offsets[:-1]], np.diff(chain_offsets))
    numbers[offsets[:-1]] = firsts
    return numbers


def masks_from_counts(counts: Array, offsets: Array, height: Array, width: Array) -> Masks:
    """Counts alternate between unset and set pixels, and must add up to the image."""
    _refuse_any(counts < 0, offsets, "a run length is negative")
    pixels = height * width
    too_long = reduce_lists(np.maximum, counts, offsets, 0) > pixels
    edges = offsets_of(counts)
    wrong_total = too_long | (np.diff(edges[offsets]) != pixels)
    _refuse_any(wrong_total, None, "its run lengths do not add up to height × width")
    n_runs = np.diff(offsets) // 2
    set_run = 2 * ranges(np.zeros_like(n_runs), n_runs) + np.repeat(offsets[:-1] + 1, n_runs)
    origin = np.repeat(edges[offsets[:-1]], n_runs)
    runs = np.empty((len(set_run), 2), np.int32)
    runs[:, 0], runs[:, 1] = edges.take(set_run) - origin, edges.take(set_run + 1) - origin
    return Masks.from_runs(runs, offsets_of(n_runs), height)
