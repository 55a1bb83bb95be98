"""Find the (detection, object) pairs that overlap enough to match, for any kind of shape."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from vernier_arrow import limits
from vernier_arrow.errors import InputError
from vernier_arrow.kernel.objects import Objects
from vernier_arrow.kernel.segments import Array, blocks, ranges

_PAIRS_PER_BLOCK = 1 << 16
_DETECTIONS_PER_BLOCK = 1 << 16


class Overlap(Protocol):
    """The truth's shapes, prepared for comparison. `shapes` are the detections' of that kind."""

    def candidates(
        self, shapes: Any, rows: Array, cell: Array, floor: float
    ) -> tuple[Array, Array, Array]:
        """Which objects each detection could match: `listing[first : first + count]`."""

    def measure(self, shapes: Any, rows: Array, objects: Array, floor: float) -> Array:
        """The overlap of each pair. One that is below `floor` may be given as zero."""


def whole_cells(objects: Objects, cell: Array) -> tuple[Array, Array, Array]:
    """Candidates for shapes without a spatial index: every object of the cell."""
    first = objects.cell_offsets[cell]
    return np.arange(len(objects.image)), first, objects.cell_offsets[cell + 1] - first


@dataclass(frozen=True)
class Pairs:
    detection: Array
    object: Array
    iou: Array

    def take(self, rows: Array) -> "Pairs":
        return Pairs(self.detection.take(rows), self.object.take(rows), self.iou.take(rows))


def find_pairs(overlap: Overlap, shapes: Any, cell: Array, floor: float) -> Pairs:
    """Every pair within a cell whose overlap reaches `floor`. Memory is bounded by blocks."""
    floor = min(floor, 1 - 1e-10)
    searches = []
    for start in range(0, len(cell), _DETECTIONS_PER_BLOCK):
        rows = np.flatnonzero(cell[start : start + _DETECTIONS_PER_BLOCK] >= 0) + start
        listing, first, count = overlap.candidates(shapes, rows, cell.take(rows), floor)
        searches.append((rows, listing, first, count))
    examined = sum(int(count.sum()) for *_, count in searches)
    check_pair_count(examined, limits.PAIRS_KEPT if floor == 0 else limits.PAIRS_EXAMINED)

    found, total = [(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0))], 0
    for rows, listing, first, count in searches:
        for block in blocks(count, _PAIRS_PER_BLOCK):
            detection = np.repeat(rows[block], count[block])
            objects = listing.take(ranges(first[block], count[block]))
            iou = overlap.measure(shapes, detection, objects, floor)
            kept = np.flatnonzero(iou >= floor)
            found.append((detection.take(kept), objects.take(kept), iou.take(kept)))
            total += len(kept)
            check_pair_count(total, limits.PAIRS_KEPT)
    return Pairs(*(np.concatenate(column) for column in zip(*found, strict=True)))


def check_pair_count(count: int, limit: int) -> None:
    if count > limit:
        raise InputError(
            f"at least {count:,} detection-object pairs would be compared; the limit is "
            f"{limit:,}. Remove duplicate detections or raise the lowest IoU threshold."
        )
