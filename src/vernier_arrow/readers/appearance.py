"""What boxes read as pixel xywh look like on their own, without another side to match them to.

Each test allows for a few odd boxes, which must not hide what all the others show.
"""

import numpy as np

from vernier_arrow.kernel.segments import Array

FRACTION_LIMIT = 1.5  # detectors overshoot the image a little
_NEARLY_ALL = 0.95
_GLANCE = 64


def look_like_fractions(boxes: Array) -> bool:
    """Whether the numbers are as small as shares of the image. All zeros could be anything."""
    if not len(boxes) or (boxes[:_GLANCE].max(axis=1) > FRACTION_LIMIT).all():
        return False
    boxes = boxes[boxes[:, 2:].any(axis=1)]
    small = boxes[boxes.max(axis=1) <= FRACTION_LIMIT]
    return len(small) >= _NEARLY_ALL * len(boxes) and bool((small % 1).any())


def look_like_corners(boxes: Array, sizes: Array) -> bool:
    """`sizes` holds the (width, height) of each box's image, NaN where unknown."""
    near, far = boxes[:, :2], boxes[:, 2:]
    if not _nearly_all(far >= near):
        return False
    if (sizes > 0).all():
        return _only_fit_by(far, boxes, sizes)
    # Sizes that come close to their positions would sometimes fall below them. Far corners cannot.
    near, far = np.hsplit(np.unique(boxes, axis=0), 2)
    close = (far > near) & (far < 2 * near)
    return len(near) >= 8 and bool(close.sum() >= 12 + 20 * (far < near).sum())


def look_like_centres(boxes: Array, sizes: Array) -> bool:
    centre, half = boxes[:, :2], boxes[:, 2:] / 2
    margin = centre - half
    if not _nearly_all(margin >= -0.02 * half):
        return False
    if (sizes > 0).all() and _only_fit_by(centre + half, boxes, sizes):
        return True
    # Objects cut off by the top or left edge lie at exactly half their size, whatever that is.
    at_edge = (np.abs(margin) <= 0.005 * half) & (half > 0)
    return len(np.unique(half[at_edge])) >= 5 + 2 * int((margin < -0.02 * half).sum())


def _nearly_all(passed: Array) -> bool:
    return len(passed) > 0 and bool((passed[:, 0] & passed[:, 1]).mean() >= _NEARLY_ALL)


def _only_fit_by(far_corner: Array, boxes: Array, sizes: Array) -> bool:
    """Whether many boxes leave their image as xywh, and would not with this far corner."""
    edge = sizes * 1.05 + 1
    outside = (boxes[:, :2] + boxes[:, 2:] > edge).any(axis=1)
    rescued = int((outside & (far_corner <= edge).all(axis=1)).sum())
    return rescued >= max(2, 0.1 * len(boxes), 0.8 * int(outside.sum()))
