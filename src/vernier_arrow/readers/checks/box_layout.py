"""What boxes read as pixel xywh look like on their own, without another side to match them to.

Each test allows for a few odd boxes, which must not hide what all the others show.
"""

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.geometry.box import NEARLY_ALL

OTHER_FORMATS = {"xyxy": "two corners", "cxcywh": "a centre and a size"}  # in words


def look_like_corners(boxes: Array, sizes: Array) -> bool:
    """`sizes` holds the (width, height) of each box's image, NaN where unknown."""
    near, far = boxes[:, :2], boxes[:, 2:]
    if not _nearly_all(far >= near):
        return False
    if (sizes > 0).all():
        return _only_fit_by(far, boxes, sizes)
    # Sizes that come close to their positions would sometimes fall below them. Far corners cannot.
    near, far = np.hsplit(np.unique(boxes, axis=0), 2)
    return int(((far > near) & (far < 2 * near)).sum()) >= 12 and _is_held_above(far, near)


def look_like_centres(boxes: Array, sizes: Array) -> bool:
    centre, half = boxes[:, :2], boxes[:, 2:] / 2
    if not _nearly_all(centre >= 0.98 * half) or not _is_held_above(centre, 0.98 * half):
        return False
    if (sizes > 0).all() and _only_fit_by(centre + half, boxes, sizes):
        return True
    # Objects cut off by the top or left edge lie at exactly half their size, whatever that is.
    at_edge = (np.abs(centre - half) <= 0.005 * half) & (half > 0)
    return len(np.unique(half[at_edge])) >= 5 and bool(at_edge.mean() < 0.5)


def _is_held_above(upper: Array, lower: Array) -> bool:
    """Whether `upper` falls below `lower` far less often than it would with the rows shuffled."""
    pairs = zip(upper.T, lower.T, strict=True)
    by_chance = sum(np.searchsorted(np.sort(high), low).mean() for high, low in pairs)
    return bool(by_chance >= 5 + 10 * (upper < lower).sum())


def _nearly_all(passed: Array) -> bool:
    return len(passed) > 0 and bool((passed[:, 0] & passed[:, 1]).mean() >= NEARLY_ALL)


def _only_fit_by(far_corner: Array, boxes: Array, sizes: Array) -> bool:
    """Whether many boxes leave their image as xywh, and would not with this far corner."""
    edge = sizes * 1.05 + 1
    outside = (boxes[:, :2] + boxes[:, 2:] > edge).any(axis=1)
    rescued = int((outside & (far_corner <= edge).all(axis=1)).sum())
    return rescued >= max(3, 0.1 * len(boxes), 0.8 * int(outside.sum()))
