"""Box evaluation equals pycocotools bit for bit."""

import csv
import json
import pickle

import numpy as np
import pytest
from support.helpers import detections, evaluate, image_axes, rows_by, truth
from support.oracle import (
    AS_GIVEN,
    awkward_boxes,
    expected_stats,
    published_stats,
    run_pycocotools,
    stat,
)

import vernier_arrow as va
from benches.population import Sample
from vernier_arrow.kernel.ranking import descending_order

SETTINGS = [
    {},
    {"use_cats": False},
    {"max_dets": [1, 2, 5]},
    {"max_dets": [3], "use_cats": False},
    {"iou_thresholds": [0.25]},
    {"iou_thresholds": [0.0, 0.1, 1.0]},
    {"iou_thresholds": np.linspace(0.05, 0.95, 37).tolist()},
]


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda settings: str(settings)[:40])
def test_awkward_data_sets(settings):
    for seed in range(60 if settings else 200):
        gt, found = awkward_boxes(seed + 1000 * SETTINGS.index(settings))
        result = evaluate(gt, found, **settings, **AS_GIVEN)
        assert result.stats == expected_stats(gt, found, result.settings), seed


@pytest.mark.parametrize("use_cats", [True, False])
@pytest.mark.parametrize("keys", [("category_id", "image_id"), ("category_id",)])
def test_rows_that_come_class_by_class(keys, use_cats):
    for seed in range(40):
        gt, found = awkward_boxes(seed)
        found.sort(key=lambda row: [row[key] for key in keys])
        result = evaluate(gt, found, use_cats=use_cats, max_dets=[1, 2, 5], **AS_GIVEN)
        assert result.stats == expected_stats(gt, found, result.settings), seed


def test_more_detections_than_the_default_cap():
    gt, found = awkward_boxes(3)
    crowded = [row | {"score": n % 7 / 7} for n, row in enumerate(found * (900 // len(found)))]
    result = evaluate(gt, crowded, **AS_GIVEN)
    assert len(result.per_detection) < len(crowded)
    assert list(result.stats.values()) == published_stats(gt, crowded)[0]


@pytest.mark.parametrize("threshold", [0.1, 0.5, 0.9])
def test_crowded_cells(threshold):
    random = np.random.default_rng(0)
    boxes = np.hstack([random.uniform(0, 600, (300, 2)), random.lognormal(3.5, 0.8, (300, 2))])
    place = [{"image_id": n % 2, "category_id": 1} for n in range(300)]
    gt = {
        "images": [{"id": 0}, {"id": 1}],
        "categories": [{"id": 1}],
        "annotations": [
            own | {"id": n + 1, "bbox": box, "area": box[2] * box[3], "iscrowd": int(n == 7)}
            for n, (own, box) in enumerate(zip(place, boxes.tolist(), strict=True))
        ],
    }
    moved = np.vstack([boxes * random.normal(1, s, boxes.shape).clip(0.1) for s in (0.01, 0.08)])
    found = [
        own | {"bbox": box, "score": random.random()}
        for own, box in zip(place * 2, moved.tolist(), strict=True)
    ]
    result = evaluate(gt, found, iou_thresholds=[threshold], max_dets=[300], **AS_GIVEN)
    assert result.stats == expected_stats(gt, found, result.settings)


def test_slices_and_subsets_equal_evaluating_only_them():
    for seed in range(40):
        gt, found = awkward_boxes(seed)
        manifest = {image["id"]: {"side": str(image["id"] % 2)} for image in gt["images"]}
        result = evaluate(gt, found, manifest=manifest, **AS_GIVEN)
        for row in result.slices.to_pylist()[1:-1]:
            ids = [key for key, axes in manifest.items() if axes["side"] == row["value"]]
            expected = expected_stats(gt, found, result.settings, imgIds=ids)
            assert {name: row[name] for name in expected} == expected, seed
            assert evaluate(gt, found, images=ids, **AS_GIVEN).stats == expected, seed
        ids = sorted(category["id"] for category in gt["categories"][::2])
        for use_cats in (True, False):
            subset = evaluate(gt, found, categories=ids, use_cats=use_cats, **AS_GIVEN)
            assert subset.stats == expected_stats(gt, found, subset.settings, catIds=ids), seed


def test_per_class_and_curves():
    for seed in range(15):
        gt, found = awkward_boxes(seed)
        result, oracle = evaluate(gt, found, **AS_GIVEN), run_pycocotools(gt, found)
        curves = result.curves.to_pandas().query("area == 'all'")
        for number, row in enumerate(result.per_class.to_pylist()):
            assert row["category_id"] == oracle.params.catIds[number]
            for metric in result.settings.metrics:
                assert row[metric.name] == stat(oracle, metric, number)
            expected = oracle.eval["precision"][:, :, number, 0, -1].ravel()
            own = curves[curves.category_id == row["category_id"]].precision
            assert own.tolist() == expected[expected > -1].tolist()


def test_per_detection_and_per_image_follow_the_matches():
    for seed in range(30):
        gt, found = awkward_boxes(seed)
        result, expected = evaluate(gt, found, **AS_GIVEN), {}
        for cell in filter(None, run_pycocotools(gt, found).evalImgs):
            if cell["aRng"] == [0, 1e10]:
                for n, partner, ignored in zip(
                    cell["dtIds"], cell["dtMatches"][0], cell["dtIgnore"][0], strict=True
                ):
                    kind = "true_positive" if partner else "false_positive"
                    expected[n - 1] = ("ignored" if ignored else kind, partner or None)
        rows = result.per_detection.to_pylist()
        assert {r["detection"]: (r["outcome"], r["object_id"]) for r in rows} == expected
        for image in result.per_image.to_pylist():
            own = [row["outcome"] for row in rows if row["image_id"] == image["image_id"]]
            assert image["tp"] == own.count("true_positive") == image["n_objects"] - image["fn"]
            assert image["fp"] == own.count("false_positive")


def test_ranking_equals_a_plain_stable_sort():
    random = np.random.default_rng(0)
    for scale in (1e-17, 1e-12, 1e-6, 1):
        score = random.choice([-2, 0, 0.5, 1e9], 5000) + random.integers(0, 50, 5000) * scale
        group = random.integers(0, 3000, 5000) % random.choice([1, 7, 3000])
        assert descending_order(group, score).tolist() == np.lexsort((-score, group)).tolist()


def test_threads_and_input_order_change_nothing():
    sample = Sample(6000, seed=0)
    evaluator, found = sample.evaluator(), sample.detect()
    shuffled = found.take(np.random.default_rng(0).permutation(len(found)))
    tables = []
    for evaluator.threads, run in ((1, found), (2, found), (5, shuffled)):
        result = evaluator.evaluate(run, manifest=sample.manifest())
        tables.append((result.slices, result.per_class, result.per_image))
    assert tables[0] == tables[1] == tables[2]


def test_joint_slices_and_the_unassigned():
    manifest = {key: axes for key, axes in image_axes().items() if key > 2}
    result = evaluate(truth(), detections(), manifest=manifest, cross=[("weather", "time")])
    cells = rows_by(result.slices, "axis", "value")
    assert list(cells)[:4] == [
        ("overall", "overall"),
        ("time", "day"),
        ("time", "night"),
        ("time", "__unassigned__"),
    ]
    assert cells["weather::time", "__unassigned__"]["n_images"] == 2
    ids = [key for key, axes in manifest.items() if axes == {"time": "day", "weather": "rain"}]
    expected = expected_stats(truth(), detections(), result.settings, imgIds=ids)
    assert cells["weather::time", "rain::day"]["ap"] == expected["ap"]
    classes = rows_by(result.per_class, "axis", "value", "category_id")
    in_slice = [own for own in truth()["annotations"] if own["image_id"] in ids]
    count = sum(own["category_id"] == 5 for own in in_slice)
    assert classes["weather::time", "rain::day", 5]["n_objects"] == count


def test_names_follow_the_settings():
    result = evaluate(truth(), detections(), max_dets=[5, 300], iou_thresholds=[0.5, 0.6])
    assert list(result.stats)[:3] == ["AP_0.50:0.60_all_300", "ap50", "ap75"]
    assert result.stats["ap75"] is None
    assert "ar_100" not in result.stats
    assert result.slices.schema.metadata[b"vernier.max_dets"] == b"[5, 300]"


def test_results_pickle_and_show_themselves():
    result = evaluate(truth(), detections(), label="<b>", manifest=image_axes())
    again = pickle.loads(pickle.dumps(result))
    assert (again.stats, again.per_class, again.label) == (result.stats, result.per_class, "<b>")
    assert len(repr(result)) < 80
    assert result._repr_html_().startswith("<table>")


def test_coco100(coco100):
    gt, found = (json.loads((coco100 / name).read_text()) for name in ("gt.json", "bbox.json"))
    result = evaluate(coco100 / "gt.json", coco100 / "bbox.json", manifest=coco100 / "images.csv")
    stats, text = published_stats(gt, found)
    assert result.stats["ap"] == 0.5045806987249628
    assert list(result.stats.values()) == stats
    assert result.summary().startswith(text)
    manifest = list(csv.DictReader((coco100 / "images.csv").read_text().splitlines()))
    slices = [row for row in result.slices.to_pylist()[1:] if row["n_images"]]
    assert len(slices) > 3
    for row in slices:
        ids = [int(own["key"]) for own in manifest if own[row["axis"]] == row["value"]]
        assert [row[name] for name in result.stats] == published_stats(gt, found, imgIds=ids)[0]


@pytest.mark.parametrize(
    "settings", [{"iou_type": "cuboid"}, {"max_dets": [0]}, {"iou_thresholds": [50]}]
)
def test_bad_settings(settings):
    with pytest.raises(va.UsageError):
        va.Evaluator(truth(), **settings)
