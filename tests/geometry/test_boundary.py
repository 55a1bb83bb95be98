"""Boundary IoU gives vernier's stats, and works wherever masks do."""

import json

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from scipy import ndimage
from support.helpers import evaluate, quietly, write_json
from support.oracle import AS_GIVEN
from support.protocols import federated, lvis_stats
from vernier import instance

import vernier_arrow as va

SIZES = [(60, 80), (75, 100), (120, 50), (3, 90)]  # the second's diagonal is 125: 2% of it is 2.5
pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")


def blocks(random, size, count):
    """Rectangles on a coarse grid, so that overlaps tie. Many touch an edge, or span the image."""
    dense = np.zeros(size, np.uint8)
    for _ in range(count):
        (top, bottom), (left, right) = (
            np.sort(random.choice(7, 2, replace=False)) * side // 6 for side in size
        )
        dense[top:bottom, left:right] = 1
    return dense


def guess(random, dense):
    moved = np.roll(dense, random.choice([0, 0, 0, 1, -2], 2), (0, 1))
    if random.random() < 0.3:
        moved ^= blocks(random, dense.shape, 1)
    return moved & (random.random(dense.shape) > random.choice([0, 0, 0.002]))


def shape(dense):
    rle = coco_mask.encode(np.asfortranarray(dense))
    own = {"size": rle["size"], "counts": rle["counts"].decode()}
    return {"segmentation": own, "bbox": coco_mask.toBbox(rle).tolist()}


def random_data(seed):
    random, annotations, found = np.random.default_rng(seed), [], []
    for number in range(1, 16):
        image = int(random.integers(len(SIZES)))
        place = {"image_id": image, "category_id": int(random.integers(1, 3))}
        dense = blocks(random, SIZES[image], random.integers(1, 4))
        own = {"id": number, "iscrowd": int(random.random() < 0.15), "area": int(dense.sum())}
        annotations.append(place | own | shape(dense))
        found += [
            place | shape(guess(random, dense)) | {"score": round(random.random(), 1)}
            for _ in range(random.integers(4))
        ]
    images = [{"id": n, "height": h, "width": w} for n, (h, w) in enumerate(SIZES)]
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    return {"images": images, "categories": categories, "annotations": annotations}, found


def verniers(gt, found, ratio=0.02, use_cats=True):
    evaluator = instance.Evaluator(
        iou=instance.Boundary(ratio), parity_mode="strict", use_cats=use_cats
    )
    # Across classes, pycocotools breaks ties by class, as we do, and vernier by the order given.
    gt = gt | {"annotations": sorted(gt["annotations"], key=lambda own: own["category_id"])}
    found = sorted(found, key=lambda own: own["category_id"])
    stats = evaluator.evaluate(*(json.dumps(side).encode() for side in (gt, found))).stats
    return pytest.approx([None if value == -1 else value for value in stats], abs=1e-12)


def ours(gt, found, **options):
    with quietly():
        evaluator = va.Evaluator(gt, iou_type="boundary", **options)
        return evaluator.evaluate(found, repeats="keep", box_format="xywh")


@pytest.mark.parametrize(
    ("ratio", "use_cats"), [(0.02, True), (0.02, False), (0.001, True), (0.07, True), (0.9, True)]
)
def test_stats_are_verniers(ratio, use_cats):
    for seed in range(12):
        gt, found = random_data(seed)
        stats = ours(gt, found, dilation_ratio=ratio, use_cats=use_cats).stats
        assert list(stats.values()) == verniers(gt, found, ratio, use_cats), seed


def band(dense, depth):
    return dense - ndimage.minimum_filter(dense, 2 * depth + 1, mode="constant")


def with_empty_runs(dense):
    """Uncompressed, and with each run cut in two by a gap of no pixels."""
    edges = np.flatnonzero(np.diff(dense.T.ravel(), prepend=0, append=0)).reshape(-1, 2)
    middle = edges.sum(axis=1) // 2
    cuts = np.column_stack([edges[:, 0], middle, middle, edges[:, 1]]).ravel()
    return {"size": list(dense.shape), "counts": np.diff([0, *cuts, dense.size]).tolist()}


@pytest.mark.parametrize("depth", [1, 2, 3, 7, 12])
def test_each_overlap_is_that_of_eroded_images(depth):
    def iou(first, second):
        return (first & second).sum() / (first | second).sum()

    random, size = np.random.default_rng(depth), (60, 80)
    objects = [blocks(random, size, 3) for _ in range(60)]
    guesses = [guess(random, dense) for dense in objects]
    gt = {
        "images": [{"id": n, "height": 60, "width": 80} for n in range(60)],
        "annotations": [
            {"image_id": n, "category_id": 1} | shape(dense) for n, dense in enumerate(objects)
        ],
    }
    found = [
        {"image_id": n, "category_id": 1, "score": 1, "segmentation": with_empty_runs(dense)}
        for n, dense in enumerate(guesses)
    ]
    result, rows = ours(gt, found, dilation_ratio=depth / 100), np.arange(60)
    measured = result.truth.overlap.measure(result.shapes.shapes, rows, rows, 0)
    pairs = zip(objects, guesses, strict=True)
    assert measured.tolist() == [
        min(iou(a, b), iou(band(a, depth), band(b, depth))) for a, b in pairs
    ]


def test_a_slice_is_evaluated_as_if_alone():
    gt, found = random_data(3)
    manifest = [{"key": n, "half": "late" if n > 1 else "early"} for n in range(len(SIZES))]
    result = evaluate(gt, found, iou_type="boundary", manifest=manifest)
    row = next(row for row in result.slices.to_pylist() if row["value"] == "early")
    objects, own = ([a for a in side if a["image_id"] < 2] for side in (gt["annotations"], found))
    assert [row[name] for name in result.stats] == verniers(gt | {"annotations": objects}, own)


def test_studies_intervals_diagnosis_and_the_report(tmp_path):
    gt, found = random_data(3)
    runs = {"clean": found, "fog_1": found[::2]}
    for name, rows in runs.items():
        write_json(tmp_path / "runs" / f"{name}.json", rows)
    with quietly():
        va.sweep(
            gt, tmp_path / "runs", tmp_path / "study", iou_type="boundary", dilation_ratio=0.05
        )
        study = va.Study(tmp_path / "study")
        stored, expected = study.result("clean"), ours(gt, found, dilation_ratio=0.05)
        assert list(stored.stats.values()) == verniers(gt, found, 0.05) != verniers(gt, found)
        robustness = va.robustness(study, intervals=True, resamples=50)
        assert robustness["p"][0].as_py() == expected.stats["ap"]
        # 0.87 was not evaluated, so the stored masks are measured again.
        for table in (va.error_breakdown, va.confusion):
            assert table(stored, iou=0.87).to_pylist() == table(expected, iou=0.87).to_pylist()
        of_masks = evaluate(gt, found, iou_type="segm")
        assert va.confusion(stored, iou=0.87) != va.confusion(of_masks, iou=0.87)
        va.write_report(study, tmp_path / "report.html")
    assert "boundary" in (tmp_path / "report.html").read_text().lower()


def test_coco100(coco100):
    stats = evaluate(coco100 / "gt.json", coco100 / "segm.json", iou_type="boundary").stats
    assert (round(stats["ap"], 6), round(stats["ap50"], 6)) == (0.226394, 0.377501)


@pytest.mark.parametrize("seed", range(3))
def test_lvis_rules(seed, tmp_path, monkeypatch):
    """Against the LVIS API, given the overlaps of eroded images."""

    def boundary_iou(found, objects, crowd):
        if not (found and objects):
            return []
        depth = round(0.004 * np.hypot(*found[0]["size"]))
        bands = [
            [
                coco_mask.encode(np.asfortranarray(band(coco_mask.decode(rle), depth)))
                for rle in side
            ]
            for side in (found, objects)
        ]
        return np.minimum(mask_iou(found, objects, crowd), mask_iou(*bands, crowd))

    (gt, found), mask_iou = federated(seed), coco_mask.iou
    for row in (*gt["annotations"], *found):
        x, y, width, height = row["bbox"]
        row["segmentation"] = [[x, y, x + width, y, x, y + height]]
    monkeypatch.setattr(coco_mask, "iou", boundary_iou)
    expected = lvis_stats(tmp_path, gt, found, 300, "segm")
    stats = evaluate(gt, found, iou_type="boundary", dilation_ratio=0.004, **AS_GIVEN).stats
    assert list(stats.values()) == pytest.approx(expected, abs=1e-12)
    assert stats != evaluate(gt, found, iou_type="segm", **AS_GIVEN).stats
