"""What YOLO's lines hold: a class, then a box, a polygon, four corners or a pose, then a score."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of, reduce_lists
from vernier_arrow.core.arrow import (
    filtered,
    from_numpy,
    is_numeric,
    lists_from_numpy,
    rows_as_lists,
)
from vernier_arrow.geometry.box import SURELY_PIXELS
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.geometry.oriented import POLY
from vernier_arrow.readers.formats.lines import Lines
from vernier_arrow.readers.formats.shapes import USE_OBB
from vernier_arrow.readers.formats.source import Source
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import number_lists, parsed_floats

_BOX = ("cx", "cy", "w", "h")
_SAVE_CONF = "Predict with save_conf=True."
_TRACK_IDS = "the lines end in whole numbers, which are track ids and not scores."
_WRITE_SCORES = f"{_SAVE_CONF} If they are scores, write them as fractions."
_OTHER_TYPE = "If the boxes are not oriented, choose another {--iou-type}."
_UNLABELLED = -1  # both coordinates of a landmark, in the labels of face detectors
_MOSTLY_INSIDE = 0.8
_ENOUGH_LINES = 5  # so many polygons of one length do not all resemble poses


@dataclass(frozen=True)
class _Numbers:
    """Those after the class, end to end."""

    values: Array
    counts: Array

    @property
    def offsets(self) -> Array:
        return offsets_of(self.counts)

    @property
    def last(self) -> Array:
        return self.values.take(self.offsets[1:] - 1)

    @property
    def matrix(self) -> Array | None:
        """A row for each line, if they are equally long."""
        return None if np.ptp(self.counts) else self.values.reshape(len(self.counts), -1)

    def without_last(self, where: Array | bool = True) -> "_Numbers":
        if not np.any(where):
            return self
        is_kept = np.ones(len(self.values), bool)
        is_kept[self.offsets[1:] - 1] = np.logical_not(where)
        return _Numbers(filtered(self.values, is_kept), self.counts - where)


def yolo_records(lines: Lines, source: Source, point_size: int | None = None) -> Records:
    """Parse lines. `point_size` is the count of numbers in a keypoint, if poses are declared."""
    records = lines.records
    if not records.length:
        return records
    lines = replace(lines, cells=_parsed(lines.cells))  # numbers are quicker to move than text
    values, offsets = number_lists(records, "a value", lines.lists(1))
    numbers = _Numbers(values, np.diff(offsets))
    records.refuse(
        numbers.counts == 0,
        "a YOLO line is `class cx cy w h`, or a longer shape.",
        code="malformed-line",
    )
    records.by_element(offsets).refuse(~np.isfinite(values), "every number must be finite.")
    records = records.with_columns({"category_id": _parsed(lines.column(0))})
    if source.geometry.field is POLY:
        return records.with_columns(_oriented(numbers, records, source.is_truth, point_size))
    if not source.is_truth:
        numbers = _without_track_ids(numbers, records)
        records = records.with_columns({"score": from_numpy(numbers.last)})
        unscored, numbers = numbers, numbers.without_last()
        if _pose_fit(unscored)[0] > max(_pose_fit(numbers)[0], _MOSTLY_INSIDE):
            raise records.error(0, "this is a pose without a score.", _SAVE_CONF, code="no-scores")
    if point_size := point_size or _point_size(numbers, records, source):
        return records.with_columns(_poses(numbers, point_size, records))
    if (numbers.counts == 8).all() and not (source.is_truth and MASK in source.fields):
        problem = "the lines are oriented boxes (four corners each)."
        raise records.error(0, problem, USE_OBB, code="oriented-boxes")
    return records.with_columns(_boxes_and_polygons(numbers, records, source))


def _parsed(written: pa.Array) -> pa.Array:
    """Parse cells if all are numbers, in any notation: `savetxt` writes class 1 as 1.000000e+00."""
    with suppress(pa.ArrowInvalid):  # classes may be names
        return written if is_numeric(written.type) else from_numpy(parsed_floats(written))
    return written


def _oriented(
    numbers: _Numbers, records: Records, is_truth: bool, point_size: int | None
) -> dict[str, pa.Array]:
    if point_size:
        raise records.error(0, "the data set declares poses.", "Pass {--iou-type:keypoints}.")
    counts, first = numbers.counts, numbers.offsets[:-1]
    problem = "expected a class, then x and y of four corners"
    if is_truth:
        records.refuse(counts != 8, f"{problem}.", _OTHER_TYPE, code="malformed-line")
    else:
        is_tracked = (counts == 10) & _is_id(numbers.last)
        fix = _SAVE_CONF if (counts == 8).any() else _OTHER_TYPE
        records.refuse(
            (counts != 9) & ~is_tracked, f"{problem}, then a score.", fix, code="malformed-line"
        )
    corners = numbers.values[first[:, None] + np.arange(8)]
    if is_truth:
        # DOTA's lines end in their class, which may be a number.
        is_large = (corners > SURELY_PIXELS).any(axis=1)
        fix = "For DOTA's labels, end each line with its difficult flag."
        records.refuse(is_large, "YOLO's corners are fractions of the image, not pixels.", fix)
        return {"poly": rows_as_lists(corners)}
    score = numbers.values[first + 8]
    if _are_track_ids(score):
        raise records.error(0, _TRACK_IDS, _WRITE_SCORES, code="track-ids")
    return {"poly": rows_as_lists(corners), "score": from_numpy(score)}


def _is_id(values: Array) -> Array:
    is_id: Array = (values >= 1) & (values == np.floor(values))
    return is_id


def _are_track_ids(values: Array) -> bool:
    return bool(_is_id(values).all() and values.max() > 1)


def _without_track_ids(numbers: _Numbers, records: Records) -> _Numbers:
    """Drop the id that ultralytics' tracker appends. Without save_conf, it looks like a score."""
    if not _are_track_ids(numbers.last):
        return numbers.without_last(_is_id(numbers.last) & (numbers.counts == 6))
    records.refuse(numbers.counts <= 5, _TRACK_IDS, _WRITE_SCORES, "track-ids")
    return numbers.without_last()


def _pose_fit(numbers: _Numbers) -> tuple[float, int]:
    """Read lines as poses; give the share of visible keypoints near their box, and their size."""
    table, fits = numbers.matrix, [(0.0, 0)]
    for size in (2, 3):
        if table is not None and table.shape[1] > 4 and (table.shape[1] - 4) % size == 0:
            points = table[:, 4:].reshape(len(table), -1, size)
            is_near = np.abs(points[..., :2] - table[:, None, :2]) <= 0.7 * table[:, None, 2:4]
            is_seen = points[..., :2].any(axis=2) & (points[..., 2:] >= 0.5).all(axis=2)
            is_seen &= (points[..., :2] != _UNLABELLED).any(axis=2)
            fits.append((is_near.all(axis=2)[is_seen].sum() / max(is_seen.sum(), 1), size))
    return max(fits)


def _point_size(numbers: _Numbers, records: Records, source: Source) -> int:
    """Guess the count of numbers in a keypoint; 0 unless the lines look like poses."""
    (fit, size), table = _pose_fit(numbers), numbers.matrix
    if source.geometry.is_pose or not size or table is None:
        return size
    if (table[:, 4:] == _UNLABELLED).sum(axis=1).max() >= 2:  # no outline goes there
        return size
    may_be_polygons = table.shape[1] % 2 == 0 and _are_outlines(table.reshape(len(table), -1, 2))
    if may_be_polygons and (fit < _MOSTLY_INSIDE or MASK in source.fields):
        return 0
    if fit >= _MOSTLY_INSIDE and (not may_be_polygons or len(table) >= _ENOUGH_LINES):
        return size
    if table.shape[1] % 2 or table.shape[1] == 8:
        return 0  # they are refused for what they lack
    raise records.error(
        0,
        "cannot tell whether the lines are polygons or poses.",
        "Give a truth's kpt_shape in its data.yaml. Save detections as JSON, or with save_conf.",
        code="ambiguous-lines",
    )


def _are_outlines(points: Array) -> bool:
    """Tell polygons from poses: an outline is about as long as its box's; a pose jumps about."""
    length = np.abs(points - np.roll(points, 1, axis=1)).sum(axis=(1, 2))
    return bool((length <= 3 * np.ptp(points, axis=1).sum(axis=1)).mean() >= 0.5)


def _poses(numbers: _Numbers, size: int, records: Records) -> dict[str, pa.Array]:
    counts = numbers.counts
    records.refuse(
        (counts != counts[0]) | (counts <= 4) | ((counts - 4) % size != 0),
        f"a pose is a class, a box and {size} numbers for each keypoint, on every line alike.",
    )
    table = numbers.values.reshape(len(counts), -1)
    points = table[:, 4:].reshape(len(table), -1, size)
    if size == 2:
        is_labelled = points.any(axis=2) & (points >= 0).all(axis=2)
        points = np.dstack([points, 2.0 * is_labelled])
    return {"bbox": rows_as_lists(table[:, :4]), "keypoints": rows_as_lists(points)}


def _boxes_and_polygons(numbers: _Numbers, records: Records, source: Source) -> dict[str, pa.Array]:
    counts, offsets = numbers.counts, numbers.offsets
    is_polygon = (counts >= 6) & (counts % 2 == 0)
    if not source.is_truth:  # a model writes one kind, and a tiny mask has few points
        is_polygon = (counts % 2 == 0) & (is_polygon.mean() >= 0.5)
    if source.is_truth:
        rest, fix = "", "If it ends in a score, check that truth and detections are not swapped."
    else:
        rest, fix = ", then a score", "If the score is missing, predict with save_conf=True."
    problem = f"expected a class, then `cx cy w h`, a polygon or a pose{rest}."
    records.refuse(~is_polygon & (counts != 4), problem, fix, code="malformed-line")
    if not is_polygon.any():
        return {"bbox": rows_as_lists(numbers.values.reshape(-1, 4))}
    points, boxes = numbers.values.reshape(-1, 2), np.zeros((len(counts), 4))
    boxes[~is_polygon] = numbers.values[offsets[:-1][~is_polygon, None] + np.arange(4)]
    if source.geometry.field is MASK:
        records.refuse(~is_polygon, "this object has only a box.", "Give every object a polygon.")
        outlines = lists_from_numpy(numbers.values, offsets)
        return {"segmentation": pa.LargeListArray.from_arrays(np.arange(len(counts) + 1), outlines)}
    low, high = (reduce_lists(end, points.T, offsets // 2, 0).T for end in (np.minimum, np.maximum))
    boxes[is_polygon] = np.hstack([(low + high) / 2, high - low])[is_polygon]
    # These names fix the format: no option applies to boxes that we have made.
    return dict(zip(_BOX, map(from_numpy, boxes.T), strict=True))
