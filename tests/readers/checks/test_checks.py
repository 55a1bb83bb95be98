"""Input that evidently means something else than it says, and input that only seems to."""

import numpy as np
import pytest
from pycocotools import mask
from support.helpers import CLASS_IDS, detections, evaluate, truth, write_json
from support.people import random_people
from support.records import centres, changed, corners, stats, with_annotations, without, write_yolo

import vernier_arrow as va

OBJECTS = truth()["annotations"]


@pytest.mark.parametrize("odd", [[], [[100, 100, 99, 120]], [[5, 5, 900, 700]]])
@pytest.mark.parametrize("has_sizes", [True, False])
def test_corners_on_both_sides(has_sizes, odd):
    objects = changed(OBJECTS, bbox=corners) + [OBJECTS[0] | {"bbox": box} for box in odd]
    objects.reverse()
    with pytest.raises(va.InputError, match='gt_box_format="xyxy"'):
        stats(
            with_annotations(objects) if has_sizes else objects, changed(detections(), bbox=corners)
        )


@pytest.mark.parametrize("has_sizes", [True, False])
def test_centres_in_the_truth(has_sizes):
    objects = [o | {"bbox": [0, *o["bbox"][1:]]} if o["id"] % 9 == 0 else o for o in OBJECTS]
    gt = changed(objects, bbox=centres)
    gt = with_annotations(gt) if has_sizes else gt
    with pytest.raises(va.InputError, match='gt_box_format="cxcywh"'):
        stats(gt, detections())
    assert stats(gt, detections(), gt_box_format="cxcywh") == stats(objects, detections())


@pytest.mark.parametrize(
    "box",
    [
        lambda n: [0.2 * (300 + 9 * n), 0.15 * (300 + 9 * n), 0.6 * (300 + 9 * n), 210 + 6.3 * n],
        lambda n: [10 + 30 * (n % 8), 10 + 30 * (n // 8), 20, 20],
        lambda n: [100 + 2 * n, 100 + n, 150, 200],
        lambda n: [n * 7 % 50, n * 11 % 50, 50 + n * 13 % 50, 50 + n * 17 % 50],
        lambda n: [10 + 5 * n, 10 + 5 * n, 20 + 10 * n, 20 + 10 * n],
    ],
    ids=["large and centred", "a grid", "one track", "portraits", "growing"],
)
def test_regular_truths_without_sizes_are_not_refused(box):
    objects = [{"image_id": n, "category_id": 1, "bbox": box(n)} for n in range(40)]
    assert stats(objects, [row | {"score": 1} for row in objects])[0] == 1


@pytest.mark.parametrize(
    ("change", "odd", "words"),
    [
        (corners, [100, 100, 99.5, 120], 'box_format="xyxy"'),
        (lambda box: np.divide(box, [640, 480] * 2).tolist(), [0.1, 0.1, 1.6, 0.2], "fractions"),
    ],
)
def test_one_odd_detection_hides_nothing(change, odd, words):
    rows = [detections()[0] | {"bbox": odd, "score": 1}, *changed(detections(), bbox=change)]
    with pytest.raises(va.InputError, match=words):
        stats(truth(), rows)


def test_a_single_class_behind_an_unused_one():
    gt = with_annotations(changed(OBJECTS, category_id=lambda _: 1))
    gt["categories"] = [{"id": 0, "name": "people"}, {"id": 1, "name": "person"}]
    with pytest.raises(va.InputError, match="class_map=1"):
        stats(gt, changed(detections(), category_id=lambda _: 0))


@pytest.mark.parametrize("predicted", [2, 99])
def test_one_wrong_class_is_no_shift(predicted):
    box = {"image_id": 1, "bbox": [10, 10, 20, 20]}
    assert stats([box | {"category_id": 1}], [box | {"category_id": predicted, "score": 1}])[0] == 0


def test_boxes_that_overshoot_their_image_are_no_centres():
    random, gt = np.random.default_rng(0), truth()
    gt["images"] = changed(gt["images"], width=lambda _: 100, height=lambda _: 100)
    boxes = np.hstack([random.uniform(20, 90, (160, 2)), random.uniform(10, 40, (160, 2))])
    gt["annotations"] = [
        own | {"bbox": box} for own, box in zip(OBJECTS, boxes.tolist(), strict=True)
    ]
    assert stats(gt, [own | {"score": 1} for own in gt["annotations"]])[0] == 1


def test_a_weak_classifier_that_counts_by_position():
    random = np.random.default_rng(0)

    def guess(category):
        return CLASS_IDS.index(category) if random.random() < 0.45 else int(random.integers(20, 80))

    with pytest.raises(va.InputError, match='class_map="index"'):
        stats(truth(), changed(detections(), category_id=guess))


@pytest.mark.parametrize("kept", [(1, 2, 3, 5, 13), (1, 8)])
def test_yolo_positions_when_the_truth_lacks_classes(kept, tmp_path):
    write_yolo(folder := tmp_path / "yolo", detections())
    gt = with_annotations([row for row in OBJECTS if row["category_id"] in kept])
    gt["categories"] = [each for each in gt["categories"] if each["id"] in kept]
    with pytest.raises(va.InputError, match="longer list of classes"):
        stats(gt, folder)
    assert stats(gt, folder, class_map=list(CLASS_IDS))[1] == stats(gt, detections())[1]


def test_a_name_beside_the_detectors_own_class_number(right, tmp_path):
    rows = [
        row | {"class": CLASS_IDS.index(own["category_id"]), "name": f"class_{own['category_id']}"}
        for row, own in zip(without(detections(), "category_id"), detections(), strict=True)
    ]
    assert stats(truth(), rows) == right
    as_coco = [row | {"category_id": row["class"]} for row in rows]
    assert stats(truth(), write_json(tmp_path / "a.json", without(as_coco, "class"))) == right


@pytest.mark.parametrize("category", [None, 0, "object"])
def test_proposals_need_no_class(category):
    rows = changed(detections(), category_id=lambda _: category)
    rows = without(rows, "category_id") if category is None else rows
    assert stats(truth(), rows, use_cats=False) == stats(truth(), detections(), use_cats=False)


def test_a_zero_padded_stem_is_no_id():
    gt = truth()
    gt["images"] = [own | {"file_name": f"{own['id'] + 1:04}.jpg"} for own in gt["images"]]
    chosen = evaluate(gt, detections(), images=["0002", "0003"])
    assert chosen.per_image["image_id"].to_pylist() == [1, 2]
    sliced = evaluate(gt, detections(), manifest={"0002": {"a": "x"}, "0003": {"a": "x"}})
    assert sliced.slices["ap"][1].as_py() == chosen.stats["ap"]


def with_masks(rows):
    def encoded(box):
        (rle,) = mask.frPyObjects(np.array([box], float), 480, 640)
        return {"size": rle["size"], "counts": rle["counts"].decode()}

    return [row | {"segmentation": encoded(row["bbox"])} for row in rows]


@pytest.mark.parametrize("box", ["bbox", "box", None])
def test_a_long_file_of_masks_equals_its_records(box, tmp_path):
    gt, rows = with_annotations(with_masks(OBJECTS)), with_masks(detections()) * 4
    rows = [row | {box: [*row["bbox"][:2], 9, 9]} for row in rows] if box else rows
    rows = rows if box == "bbox" else without(rows, "bbox")
    path = write_json(tmp_path / "a.json", rows)
    assert path.stat().st_size > 1 << 17
    assert stats(gt, path, iou_type="segm") == stats(gt, rows, iou_type="segm")


def test_boxes_beside_masks():
    gt, rows = with_annotations(with_masks(OBJECTS)), with_masks(detections())
    with pytest.raises(va.InputError, match='box_format="xyxy"'):
        stats(gt, changed(rows, bbox=corners), iou_type="segm")
    with pytest.raises(va.InputError, match='box_units="fractions"'):
        stats(gt, changed(rows, bbox=lambda box: np.divide(box, 640).tolist()), iou_type="segm")
    placeholders = changed(rows, bbox=lambda _: [0, 0, 0, 0])
    assert stats(gt, placeholders, iou_type="segm") == stats(
        gt, without(rows, "bbox"), iou_type="segm"
    )


def test_polygons_and_keypoints_that_cannot_be_meant():
    rows = [row | {"segmentation": [[0.1, 0.1, 0.5, 0.1, 0.5, 0.6]]} for row in detections()]
    with pytest.raises(va.InputError, match="polygons look like fractions"):
        stats(with_annotations(with_masks(OBJECTS)), rows, iou_type="segm")
    gt, people = random_people(1)[:2]
    shares = changed(people, keypoints=lambda points: np.divide(points, 1000).tolist())
    with pytest.raises(va.InputError, match="keypoints look like fractions"):
        stats(gt, shares, iou_type="keypoints")
    with pytest.raises(va.InputError, match="class_map="):
        stats(gt, changed(people, category_id=lambda _: 0), iou_type="keypoints")
