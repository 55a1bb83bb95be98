"""COCO documents and pycocotools' objects."""

import numpy as np
import pytest
from pycocotools import mask
from support.helpers import detections, truth, write_json
from support.oracle import published_stats, run_pycocotools
from support.people import random_people
from support.records import (
    stats,
    with_annotations,
    with_masks,
    without,
)

OBJECTS = truth()["annotations"]


@pytest.mark.parametrize("box", ["bbox", "box", None])
def test_a_long_file_of_masks_equals_its_records(box, tmp_path):
    gt, rows = with_annotations(with_masks(OBJECTS)), with_masks(detections()) * 4
    rows = [row | {box: [*row["bbox"][:2], 9, 9]} for row in rows] if box else rows
    rows = rows if box == "bbox" else without(rows, "bbox")
    path = write_json(tmp_path / "a.json", rows)
    assert path.stat().st_size > 1 << 17
    options = {"iou_type": "segm", "repeats": "keep"}
    assert stats(gt, path, **options) == stats(gt, rows, **options)


@pytest.mark.parametrize("kind", ["bbox", "segm", "masks alone", "keypoints"])
def test_coco_objects_that_have_been_evaluated(kind):
    gt, rows = with_annotations(with_masks(OBJECTS)), with_masks(detections())
    if kind == "masks alone":
        for row in rows:  # with a hole, so that a mask's area is not its box's
            pixels = np.zeros((480, 640), np.uint8, "F")
            x, y, width, height = map(int, row.pop("bbox"))
            pixels[y : y + height, x : x + width] = 1
            pixels[y + 1 : y + height // 2, x + 1 : x + width - 1] = 0
            row["segmentation"] = mask.encode(pixels)
        kind = "segm"
    elif kind == "keypoints":
        gt, rows = random_people(2)
    done = run_pycocotools(gt, rows, kind)
    assert stats(done.cocoGt, done.cocoDt, iou_type=kind) == published_stats(gt, rows, kind)[0]


def test_flags_left_by_a_keypoint_evaluation_do_not_hide_boxes():
    gt, people = random_people(2)
    rows = [own | {"score": own["id"] / 20} for own in gt["annotations"][::2]]
    assert stats(run_pycocotools(gt, people, "keypoints").cocoGt, rows) == stats(gt, rows)
