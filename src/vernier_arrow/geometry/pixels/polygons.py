"""Polygons rasterised to exactly pycocotools' pixels.

pycocotools traces each edge on a grid five times finer than the image, and flips the mask wherever
the trace crosses the middle of a pixel column. Here only those crossings are computed.
"""

import numpy as np

from vernier_arrow.core.arrays import Array, offsets_of, owners, ranges
from vernier_arrow.geometry.pixels.runs import Masks

_FINE = 5
_MIDDLE = 2  # column x is crossed between the fine positions 5x + 2 and 5x + 3


def masks_from_polygons(
    points: Array, part_offsets: Array, mask_offsets: Array, height: Array, width: Array
) -> Masks:
    """`points` is (p, 2); `part_offsets` cuts it into polygons, `mask_offsets` those into masks."""
    mask_of_part, n_points = owners(np.diff(mask_offsets)), np.diff(part_offsets)
    part = owners(n_points)
    following = np.arange(1, len(points) + 1)
    following[part_offsets[1:][n_points > 0] - 1] = part_offsets[:-1][n_points > 0]
    start = _rounded(_FINE * points)
    edge, column, fine_row = _crossings(start, start[following], width[mask_of_part[part]])

    part = part[edge]
    rows = height[mask_of_part[part]]
    flips = column * rows + ((fine_row + _MIDDLE) // _FINE).clip(0, rows)
    # A closed outline crosses each column an even number of times, so sorted flips pair up.
    runs = np.sort(part << 32 | flips).reshape(-1, 2)
    runs = runs[runs[:, 0] != runs[:, 1]]
    runs = _union(runs & 0xFFFFFFFF | mask_of_part[runs[:, :1] >> 32] << 32)
    offsets = offsets_of(np.bincount(runs[:, 0] >> 32, minlength=len(height)))
    return Masks.from_runs(runs & 0xFFFFFFFF, offsets, height)


def _rounded(values: Array) -> Array:
    """As C rounds with `(int)(x + .5)`: towards zero, so not the nearest for negative numbers."""
    return (values + 0.5).astype(np.int64)


def _crossings(start: Array, stop: Array, width: Array) -> tuple[Array, Array, Array]:
    """For each crossing of a column's middle: the edge, the column, and the upper fine row."""
    steep = np.abs(stop[:, 0] - start[:, 0]) < np.abs(stop[:, 1] - start[:, 1])
    # An edge is traced towards the rising end of its longer axis, whichever way it points.
    backwards = np.where(steep, start[:, 1] > stop[:, 1], start[:, 0] > stop[:, 0])[:, None]
    (x0, y0), (x1, y1) = np.where(backwards, stop, start).T, np.where(backwards, start, stop).T
    first = np.maximum((np.minimum(x0, x1) + _MIDDLE) // _FINE, 0)
    last = np.minimum((np.maximum(x0, x1) - _MIDDLE - 1) // _FINE, width - 1)
    n_columns = np.maximum(last - first + 1, 0)
    edge, column = owners(n_columns), ranges(first, n_columns)
    fine_x, fine_row = _FINE * column + _MIDDLE, np.empty(len(edge), np.int64)

    at = np.flatnonzero(~steep[edge])
    own = edge[at]
    slope, step = (y1 - y0)[own] / (x1 - x0)[own], fine_x[at] - x0[own]
    fine_row[at] = _rounded(y0[own] + slope * (step + (slope < 0)))

    at = np.flatnonzero(steep[edge])
    own = edge[at]
    slope = (x1 - x0)[own] / (y1 - y0)[own]
    fine_row[at] = y0[own] + _last_step_before(x0[own], slope, fine_x[at])
    return edge, column, fine_row


def _last_step_before(x0: Array, slope: Array, fine_x: Array) -> Array:
    """The last step of a steep trace that is still on its starting side of `fine_x + 0.5`."""

    def has_crossed(step: Array) -> Array:
        crossed: Array = (_rounded(x0 + slope * step) > fine_x) == (slope > 0)
        return crossed

    step: Array = np.floor((fine_x + 0.5 - x0) / slope).astype(np.int64)
    # Rounding can put the estimate a little off; the trace's own arithmetic decides.
    while (move := 1 - has_crossed(step).astype(int) - has_crossed(step + 1)).any():
        step += move
    return step


def _union(runs: Array) -> Array:
    """Overlapping and touching runs, merged."""
    starts, stops = np.sort(runs[:, 0]), np.sort(runs[:, 1])
    opens = np.ones(len(runs), bool)
    opens[1:] = starts[1:] > stops[:-1]
    return np.column_stack([starts[opens], stops[np.roll(opens, -1)]])
