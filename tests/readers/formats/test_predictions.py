"""A model's own output."""

import gzip
import json

import numpy as np
import pyarrow as pa
import pytest
from pycocotools import mask
from support.helpers import detections, refused, truth
from support.oracle import published_stats
from support.people import random_people
from support.records import (
    as_rows,
    changed,
    per_image,
    save,
    stats,
    with_annotations,
    with_masks,
    without,
)

import vernier_arrow as va
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.readers.formats.batches import copy_batch

OBJECTS = truth()["annotations"]


class Tensor:
    def __init__(self, values):
        self.tolist = np.array(values).tolist


@pytest.mark.parametrize("convert", [list, np.array, Tensor])
def test_lists_arrays_and_tensors(convert):
    rows = [row for row in detections() if row["image_id"] > 1]
    predictions, expected = per_image(rows, convert), published_stats(truth(), rows)[0]
    wrapped = changed(as_rows(predictions), image_id=lambda n: convert([n]))
    assert stats(truth(), predictions) == stats(truth(), wrapped) == expected


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "a.parquet", "a.arrow", "keyed.json"])
def test_files(name, tmp_path, right):
    predictions = per_image(changed(detections(), category_id="class {}".format))
    path = save(predictions if name == "keyed.json" else as_rows(predictions), tmp_path / name)
    assert stats(truth(), path) == right


def test_targets_are_a_truth(right):
    targets = without(as_rows(per_image([o | {"score": 1} for o in OBJECTS], np.array)), "scores")
    assert list(va.Evaluator(targets).evaluate(detections()).stats.values()) == right


def test_other_boxes_are_refused_until_an_option_settles_it(right):
    rows = as_rows(per_image(detections()))
    rows = changed(rows, boxes=lambda boxes: [[x, y, r - x, b - y] for x, y, r, b in boxes])
    with refused("negative-box", "box_format"):
        stats(truth(), rows)
    assert stats(truth(), rows, box_format="xywh") == right


@pytest.mark.parametrize(
    ("change", "code", "named"),
    [
        ({"scores": [0.5]}, "invalid-input", ("record 3", "1 scores")),
        ({"boxes": None}, "invalid-input", ("record 3", "0 boxes")),
        ({"labels": 4}, "invalid-input", ("record 3", "labels is 4")),
        ({"image_id": None}, "missing-value", ("record 3", "image_id")),
        ({"image_id": 1}, "repeats", ("repeats=",)),
    ],
)
def test_a_bad_prediction_is_named(change, code, named):
    rows = as_rows(per_image(detections()))
    rows[2] |= change
    with refused(code, *named):
        stats(truth(), rows)


@pytest.mark.parametrize("form", ["flags", "probabilities", "rle", "arrow", "logits"])
def test_masks(form):
    gt, rows = with_annotations(with_masks(OBJECTS[:4])), with_masks(detections()[:4])
    gt["images"] = gt["images"][:1]
    pixels = np.zeros((len(rows), 480, 640), bool)
    for plane, row in zip(pixels, rows, strict=True):
        x, y, width, height = np.floor(np.add(row["bbox"], 0.45)).astype(int)
        plane[y : y + height, x : x + width] = True
        row["segmentation"] = mask.encode(np.asfortranarray(plane, np.uint8))
    rles = [row["segmentation"] for row in rows]
    forms = {"probabilities": pixels[:, None] * 0.8 + 0.1, "rle": rles, "logits": pixels * 8.0 - 4}
    dt = {"image_id": 1, **per_image(rows)[1], "masks": forms.get(form, pixels)}
    dt = pa.Table.from_pylist([dt | {"masks": pixels.tolist()}]) if form == "arrow" else [dt]
    if form == "logits":
        with refused("bad-mask", "record 1, object 1"):
            stats(gt, dt, iou_type="segm")
    else:
        assert stats(gt, dt, iou_type="segm") == published_stats(gt, rows, "segm")[0]


@pytest.mark.parametrize("shape", [(1, 1), (1, 7), (7, 1), (5, 9), (40, 30)])
def test_dense_masks_become_pycocotools_run_lengths(shape):
    densities = np.array([0, 0.05, 0.5, 0.95, 1])[:, None, None]
    masks = np.random.default_rng(0).random((5, *shape)) < densities
    given = {"masks": masks, "labels": [1] * 5, "scores": [0.5] * 5}
    (output,) = copy_batch([given], GEOMETRIES["segm"], is_truth=False).parts
    for pixels, encoded in zip(masks, output["masks"], strict=True):
        compressed = mask.frPyObjects(encoded | {"counts": encoded["counts"].tolist()}, *shape)
        assert compressed == mask.encode(np.asfortranarray(pixels, np.uint8))


@pytest.mark.parametrize("columns", [2, 3])
def test_keypoints(columns):
    gt, rows = random_people(2)
    predictions = {}
    for image in range(4):
        people = [row for row in rows if row["image_id"] == image]
        predictions[image] = {
            "keypoints": np.reshape([row["keypoints"] for row in people], (-1, 17, 3))[
                ..., :columns
            ],
            "scores": np.array([row["score"] for row in people]),
            "labels": np.ones(len(people), int),
        }
    assert stats(gt, predictions, iou_type="keypoints") == published_stats(gt, rows, "keypoints")[0]


def test_a_real_detr(shared):
    folder = shared / "data" / "detr-c"
    path, gt = folder / "runs/layer6/clean.json.gz", json.loads((folder / "gt.json").read_text())
    rows = [
        {"image_id": image["image_id"], "category_id": c, "score": s, "bbox": [x, y, r - x, b - y]}
        for image in json.loads(gzip.decompress(path.read_bytes()))
        for c, s, (x, y, r, b) in zip(image["labels"], image["scores"], image["boxes"], strict=True)
    ]
    assert stats(gt, path) == published_stats(gt, rows)[0]
