"""Masks have exactly pycocotools' pixels, and give exactly its stats."""

import json

import numpy as np
import pyarrow as pa
import pytest
from pycocotools import mask as coco_mask
from support.helpers import evaluate, write_json
from support.oracle import expected_stats, published_stats

import vernier_arrow as va

HEIGHT, WIDTH = 110, 130
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def pixels(segmentations, height=HEIGHT, width=WIDTH):
    place = {"image_id": 1, "category_id": 1, "area": 5000}
    gt = {
        "images": [{"id": 1, "width": width, "height": height}],
        "annotations": [place | {"segmentation": each} for each in segmentations],
    }
    masks = evaluate(gt, [], iou_type="segm").truth.annotations.shapes["mask"]
    dense = np.zeros((len(segmentations), width * height), np.uint8)
    for number, image in enumerate(dense):
        for start, stop in masks.runs[masks.offsets[number] : masks.offsets[number + 1]]:
            image[start:stop] = 1
    assert masks.area.tolist() == dense.sum(axis=1).tolist()
    return dense.reshape(-1, width, height).transpose(0, 2, 1)


def polygon(random):
    """Self-crossing, partly outside, on whole or half pixels, or without any area."""
    points = random.uniform(-25, 150, 2) + random.normal(
        0, random.choice([1, 12, 60]), (random.integers(3, 9), 2)
    )
    kind = random.integers(6)
    if kind < 2:
        points = np.round(points * (kind + 1)) / (kind + 1)
    elif kind == 2:
        points[:, random.integers(2)] = points[0, 0]
    elif kind == 3:
        points[1] = points[0]
    return points.ravel().tolist()


def encoded(polygons):
    rle = coco_mask.merge(coco_mask.frPyObjects(polygons, HEIGHT, WIDTH))
    return {"size": rle["size"], "counts": rle["counts"].decode()}


def uncompressed(dense):
    flat = np.append(0, dense.T.ravel())
    edges = np.concatenate([[0], np.flatnonzero(np.diff(flat)), [dense.size]])
    return {"size": list(dense.shape), "counts": np.diff(edges).tolist()}


def test_polygons():
    random = np.random.default_rng(0)
    shapes = [[polygon(random) for _ in range(random.integers(1, 4))] for _ in range(1500)]
    for shape, ours in zip(shapes, pixels(shapes), strict=True):
        assert np.array_equal(ours, coco_mask.decode(encoded(shape))), shape


@pytest.mark.parametrize(("height", "width"), [(1, 1), (7, 1), (33, 50), (700, 900)])
def test_run_lengths(height, width):
    random = np.random.default_rng(height)
    shares = (0, 1, 0.5, 0.001, 0.999, 0.00001)
    dense = [(random.random((height, width)) < share).astype(np.uint8) for share in shares]
    compressed = [coco_mask.encode(np.asfortranarray(each)) for each in dense]
    mixed = [
        form
        for each, rle in zip(dense, compressed, strict=True)
        for form in (uncompressed(each), rle)
    ]
    assert np.array_equal(pixels(compressed, height, width), dense)
    assert np.array_equal(pixels(mixed, height, width), np.repeat(dense, 2, axis=0))


def random_masks(seed, with_boxes=False):
    random = np.random.default_rng(seed)
    annotations, found = [], []
    for number in range(1, 20):
        place = {"image_id": int(random.integers(3)), "category_id": int(random.integers(2))}
        shape = [polygon(random) for _ in range(random.integers(1, 3))]
        rle, crowd = encoded(shape), int(random.random() < 0.15)
        form = uncompressed(coco_mask.decode(rle)) if crowd else shape if number % 3 else rle
        own = {"id": number, "segmentation": form, "iscrowd": crowd}
        annotations.append(place | own | {"area": float(coco_mask.area(rle))})
        for _ in range(random.integers(4)):
            moved = [(part + random.normal(0, 1.5, len(part))).tolist() for part in shape]
            guess = {"segmentation": encoded(moved), "score": round(random.random(), 1)}
            box = {"bbox": [0, 0, *random.uniform(5, 130, 2).tolist()]} if with_boxes else {}
            found.append(place | guess | box)
    images = [{"id": n, "width": WIDTH, "height": HEIGHT} for n in range(4)]
    return {
        "images": images,
        "categories": [{"id": 0}, {"id": 1}],
        "annotations": annotations,
    }, found


@pytest.mark.parametrize(
    "settings", [{}, {"use_cats": False}, {"iou_thresholds": [0, 0.3]}], ids=str
)
def test_whole_evaluations(settings):
    for seed in range(30):
        gt, found = random_masks(seed, with_boxes=seed % 2)
        result = evaluate(gt, found, iou_type="segm", class_map=0, **settings)
        assert result.stats == expected_stats(gt, found, result.settings), seed


def test_files_tables_and_studies_agree(tmp_path):
    gt, found = random_masks(1)
    expected = evaluate(gt, found, iou_type="segm")
    paths = write_json(tmp_path / "gt.json", gt), write_json(tmp_path / "runs/clean.json", found)
    write_json(tmp_path / "runs/fog_1.json", found[::2] + found[1::4])
    assert evaluate(*paths, iou_type="segm").stats == expected.stats
    assert evaluate(gt, pa.Table.from_pylist(found), iou_type="segm").stats == expected.stats
    study = va.sweep(gt, tmp_path / "runs", tmp_path / "study", iou_type="segm")
    assert study.result("clean").per_class.to_pylist() == expected.per_class.to_pylist()
    assert (
        va.robustness(study, intervals=True, resamples=50)["p"][0].as_py() == expected.stats["ap"]
    )


@pytest.mark.parametrize(
    ("segmentation", "words"),
    [
        ({"size": [50, 50], "counts": [2500]}, "size is 50 × 50"),
        ({"size": [HEIGHT, WIDTH], "counts": [5, 5]}, "do not add up"),
        ({"size": [HEIGHT, WIDTH], "counts": [-5, HEIGHT * WIDTH + 5]}, "negative"),
        ({"size": [HEIGHT, WIDTH], "counts": "ab~"}, "character"),
        ({"size": [HEIGHT, WIDTH], "counts": "0a"}, "middle of a number"),
        ([[1, 2, 3, 4, 5]], "odd count"),
        (None, "segmentation is missing"),
    ],
)
def test_bad_masks(segmentation, words):
    gt, found = random_masks(0)
    found[2]["segmentation"] = segmentation
    with pytest.raises(va.InputError, match=f"record 3.*{words}"):
        evaluate(gt, found, iou_type="segm")


def test_the_iou_type_needs_its_field():
    gt, found = random_masks(0, with_boxes=True)
    boxes = [{k: v for k, v in row.items() if k != "segmentation"} for row in found]
    with pytest.raises(va.InputError, match="no segmentation"):
        evaluate(gt, boxes, iou_type="segm")
    with pytest.raises(va.InputError, match="no keypoints"):
        evaluate(gt, found, iou_type="keypoints")
    with pytest.raises(va.InputError, match="image's size"):
        evaluate(gt | {"images": [{"id": n} for n in range(4)]}, found, iou_type="segm")


def test_coco100(coco100):
    gt, found = (json.loads((coco100 / name).read_text()) for name in ("gt.json", "segm.json"))
    result = evaluate(coco100 / "gt.json", coco100 / "segm.json", iou_type="segm")
    assert result.stats["ap"] == 0.3195452758576433
    assert list(result.stats.values()) == published_stats(gt, found, "segm")[0]
