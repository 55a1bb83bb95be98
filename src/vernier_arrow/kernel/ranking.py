"""Put detections in pycocotools' order, and rank them within their cells."""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import (
    Array,
    blocks,
    place_after,
    run_starts,
    stable_order,
)

_ROWS_PER_BLOCK = 1 << 17


@dataclass(frozen=True)
class Ranking:
    """The detections within the cap, by group, score descending, image, then input order."""

    row: Array  # the input row at each position
    image: Array
    group: Array
    group_offsets: Array
    position: Array  # of each input row; -1 past the cap
    known_rank: Array | None

    @property
    def rank(self) -> Array:
        """0 for the best of its (image, group) cell."""
        known = self.known_rank
        return _ranks(self.image, self.group, self.group_offsets) if known is None else known


def rank_detections(
    image: Array, category: Array, group: Array, score: Array, n_groups: int, cap: int
) -> Ranking:
    # When classes share a group, pycocotools still lists an image's detections class by class.
    tie_key = image
    if group is not category:
        tie_key = image.astype(np.int64) * (int(category.max(initial=0)) + 1) + category
    is_rising = tie_key[1:] >= tie_key[:-1]
    # Only ties within a group matter, so rows may also come class by class, as VOC's files do.
    if (is_in_order := is_rising.all()) or _is_group_by_group(group, is_rising):
        row = descending_order(group, score)
    else:
        listed = stable_order(tie_key)
        row = listed.take(descending_order(group.take(listed), score.take(listed)))

    offsets = np.searchsorted(group, np.arange(n_groups + 1, dtype=group.dtype), sorter=row)
    sizes, ranked_image = np.diff(offsets), _narrow(image).take(row)
    ranked_group = np.repeat(np.arange(n_groups, dtype=np.int32), sizes)
    rank = None
    # If no image is past the cap, matching need not wait for the ranks.
    if not is_in_order or (image[cap:] == image[:-cap]).any():
        rank = _ranks(ranked_image, ranked_group, offsets)
        if int(rank.max(initial=0)) >= cap:
            kept = np.flatnonzero(rank < cap)
            row, rank, offsets = row[kept], rank[kept], np.searchsorted(kept, offsets)
            ranked_image, ranked_group = ranked_image[kept], ranked_group[kept]
    position = np.full(len(image), -1, np.int32)
    position[row] = np.arange(len(row), dtype=np.int32)
    return Ranking(row, ranked_image, ranked_group, offsets, position, rank)


def _is_group_by_group(group: Array, is_rising: Array) -> bool:
    return bool((group[1:] >= group[:-1]).all() and (is_rising | (group[1:] > group[:-1])).all())


def _ranks(image: Array, group: Array, offsets: Array) -> Array:
    rank = np.empty(len(image), np.int32)
    for block in blocks(np.diff(offsets), _ROWS_PER_BLOCK):
        rows = slice(offsets[block.start], offsets[block.stop])
        rank[rows] = _rank_in_cell(image[rows], group[rows])
    return rank


def _narrow(indices: Array) -> Array:
    """Cast to the smallest type that holds them, so that gathering from them stays in cache."""
    return indices.astype(np.min_scalar_type(int(indices.max(initial=0))))


def _rank_in_cell(image: Array, group: Array) -> Array:
    by_cell = stable_order(image)
    starts = run_starts(image.take(by_cell)) | run_starts(group.take(by_cell))
    rank = np.empty(len(image), np.int32)
    rank[by_cell] = place_after(starts)
    return rank


def descending_order(group: Array, score: Array) -> Array:
    """Sort rows by group, then by score descending, then in their given order.

    One sort of 64-bit keys does it: group, as many score bits as fit, row number.
    """
    if not len(score):
        return np.zeros(0, np.int64)
    row_bits = len(score).bit_length()
    score_bits = 63 - row_bits - int(group.max()).bit_length()
    keys = _distance_from_best(score)
    dropped = max(int(keys.max()).bit_length() - score_bits, 0)
    lossy = int(np.bitwise_or.reduce(keys)) & ((1 << dropped) - 1)
    keys >>= np.uint64(dropped)
    keys = keys.view(np.int64)
    keys |= np.left_shift(group, score_bits, dtype=np.int64)
    keys <<= row_bits
    keys |= np.arange(len(score))
    keys.sort()
    leading = keys >> row_bits if lossy else None
    keys &= (1 << row_bits) - 1
    if leading is not None:
        _settle_near_ties(keys, leading, score)
    return keys


def _distance_from_best(score: Array) -> Array:
    """Map scores to unsigned integers that rise as the score falls."""
    bits = (score + 0.0).view(np.int64)  # adding zero turns -0.0 into 0.0
    if bits.min() < 0:
        bits ^= (bits >> 63) & np.iinfo(np.int64).max  # negative floats count backwards
    distance: Array = np.subtract(bits.max(), bits, out=bits).view(np.uint64)
    return distance


def _settle_near_ties(order: Array, leading: Array, score: Array) -> None:
    """Re-sort, in place, the runs whose scores differ only in the bits that were dropped."""
    starts, ranked = run_starts(leading), score.take(order)
    misplaced = np.flatnonzero((ranked[1:] > ranked[:-1]) & ~starts[1:])
    if len(misplaced):
        run = np.cumsum(starts)
        unsettled = np.flatnonzero(np.isin(run, run[misplaced]))
        order[unsettled] = order[unsettled[np.lexsort((-ranked[unsettled], run[unsettled]))]]
