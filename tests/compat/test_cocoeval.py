import copy
import json
import pickle

import numpy as np
import pytest
from support.dropin import OURS, THEIRS, arrays, assert_same, awkward, both, evaluated, loaded
from support.helpers import detections, quietly, refused, truth, warned

import vernier_arrow as va
from vernier_arrow.compat import COCOeval
from vernier_arrow.compat.coco import deferred
from vernier_arrow.compat.inherited import BaseCOCOeval


@pytest.fixture
def by_kernel(monkeypatch):
    """Equality proves little if the inherited code did the work."""
    for name in ("evaluate", "accumulate"):
        inherited = getattr(BaseCOCOeval, name)

        def only_theirs(self, *arguments, inherited=inherited):
            assert not isinstance(self, COCOeval)
            return inherited(self, *arguments)

        monkeypatch.setattr(BaseCOCOeval, name, only_theirs)


def random_params(random, gt, iou_type):
    def some(values, most):
        return random.choice(values, random.integers(1, most + 1)).tolist()

    bounds = [0, 64, 500.5, 32**2, 96**2, 1e10]
    categories = [category["id"] for category in gt["categories"]]
    options = {
        "iouThrs": np.array(some([0, 0.1, 0.25, 1 / 3, 0.5, 0.75, 1], random.choice([3, 20]))),
        "recThrs": np.array(some([-1, 0, 0.1, 1 / 3, 0.5, 0.7, 1, 2], 6)),
        "maxDets": some([1, 2, 3, 10, 1000], 4),
        "areaRng": [
            sorted(random.choice(bounds, 2).tolist()) for _ in range(random.integers(1, 10))
        ],
        "imgIds": some([999, *(image["id"] for image in gt["images"])], 8),
        "catIds": random.permutation([77, *categories])[: random.integers(1, 6)].tolist(),
        "useCats": int(iou_type == "keypoints"),
        "kpt_oks_sigmas": random.uniform(0.02, 0.2, 17),
    }
    return {name: value for name, value in options.items() if random.random() < 0.5}


def add_quirks(random, gt, dt):
    objects = gt["annotations"]
    for row in objects:
        row["id"] -= 1
        row["ignore"] = int(random.random() < 0.3)
        row["area"] = float(random.choice([row["area"], 0, 1], p=[0.8, 0.1, 0.1]))
    if random.random() < 0.3:
        objects[-1]["id"] = objects[len(objects) // 2]["id"]
    for row in (*objects, *dt):
        if "bbox" in row and random.random() < 0.1:
            row["bbox"] = (np.array(row["bbox"]) * random.choice([1, -1], 4)).tolist()


@pytest.mark.usefixtures("by_kernel")
@pytest.mark.parametrize(("iou_type", "n_seeds"), [("bbox", 150), ("segm", 30), ("keypoints", 30)])
def test_random_params(iou_type, n_seeds, tmp_path):
    for seed in range(n_seeds):
        random, (gt, dt) = np.random.default_rng(seed), awkward(iou_type, seed)
        if random.random() < 0.5:
            add_quirks(random, gt, dt)
        params, folder = random_params(random, gt, iou_type), random.choice([tmp_path, None])
        outcomes = []
        for classes in (OURS, THEIRS):
            evaluation = evaluated(classes, gt, dt, iou_type, folder, **params)
            outcomes.append(
                [arrays(evaluation), evaluation.evalImgs, evaluation.ious, vars(evaluation.params)]
            )
        assert_same(*outcomes)


def five_lines(classes, gt, dt, iou_type):
    truth = classes[0](str(gt))
    evaluation = classes[1](truth, truth.loadRes(str(dt)), iou_type)
    evaluation.evaluate()
    accumulated = arrays(evaluation)
    evaluation.summarize()
    return evaluation.stats, accumulated


@pytest.mark.usefixtures("by_kernel")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_real_data(iou_type, coco100):
    gt = coco100 / ("keypoints-gt.json" if iou_type == "keypoints" else "gt.json")
    both(lambda classes: five_lines(classes, gt, coco100 / f"{iou_type}.json", iou_type))


@pytest.mark.usefixtures("by_kernel")
def test_the_usual_script_prints_the_same_and_makes_no_dicts(tmp_path):
    dt = [row for seed in range(20) for row in detections(seed)]  # long enough to be cut up
    evaluation = evaluated(OURS, truth(), dt, folder=tmp_path)
    evaluation.accumulate()
    evaluation.summarize()
    assert deferred(evaluation.cocoGt) and deferred(evaluation.cocoDt)
    assert not {"evalImgs", "ious", "_gts", "_dts"} & set(vars(evaluation))
    both(lambda classes: five_lines(classes, tmp_path / "gt.json", tmp_path / "dt.json", "bbox"))


ODD_VALUES = [
    ("score", float("nan")),
    ("score", float("inf")),
    ("score", np.float32(0.1)),
    ("area", float("nan")),
    ("area", -5),
    ("area", np.float32(0.1)),
    ("id", 0),
    ("id", -3),
    ("id", 2.5),
    ("iscrowd", 2),
    ("iscrowd", True),
    ("bbox", [0, 0, float("nan"), 5]),
    ("bbox", [0, 0, 1e-200, 1e-200]),
    ("bbox", np.array([0, 0, 32, 32], np.float32)),
    ("category_id", 1.0),
    ("image_id", 12345),
]


@pytest.mark.parametrize(("key", "value"), ODD_VALUES, ids=str)
def test_odd_values_edited_in_without_indexing_again(key, value, tmp_path):
    def script(classes):
        pair = loaded(classes, *awkward("bbox", 2), tmp_path)
        for side in pair:
            for row in list(side.anns.values())[::2]:
                side.anns[value if key == "id" else row["id"]] = row
                row[key] = value
        evaluation = classes[1](*pair, "bbox")
        evaluation.params.areaRng = [[0, 1e10], [0, 0.1]]
        evaluation.evaluate()
        return arrays(evaluation), evaluation.evalImgs

    both(script)


@pytest.mark.parametrize(
    ("iou_type", "params"),
    [
        ("keypoints", {"useCats": 0}),
        ("keypoints", {"kpt_oks_sigmas": np.full(17, 0.05, np.float32)}),
        ("segm", {"useSegm": 0}),
        ("bbox", {"useCats": 0, "catIds": [2, 2, 0]}),
        ("bbox", {"catIds": []}),
        ("bbox", {"imgIds": []}),
        ("bbox", {"maxDets": [0, -1, 5]}),
        ("bbox", {"iouThrs": np.array([1, -1, 0.3], np.float32)}),
        ("bbox", {"areaRng": [[50, 10], [float("nan"), 100]]}),
    ],
    ids=str,
)
def test_params_that_only_pycocotools_understands(iou_type, params):
    both(lambda classes: arrays(evaluated(classes, *awkward(iou_type, 2), iou_type, **params)))


@pytest.mark.parametrize(
    "change",
    [
        {"catIds": [2, 5]},
        {"imgIds": [3, 4, 9]},
        {"maxDets": [10]},
        {"recThrs": [0.5]},
        {"useCats": 0},
    ],
    ids=str,
)
def test_params_changed_before_accumulate(change):
    def script(classes):
        evaluation = evaluated(classes, truth(), detections())
        vars(evaluation.params).update(change)
        return arrays(evaluation)

    both(script)


@pytest.mark.usefixtures("by_kernel")
def test_text_ids_and_edits_after_evaluate():
    gt, dt = truth(), detections()
    for image in gt["images"]:
        image["id"] = f"im{image['id']}"
    for row in (*gt["annotations"], *dt):
        row["image_id"] = f"im{row['image_id']}"

    def script(classes):
        evaluation = evaluated(classes, gt, dt)
        for row in evaluation.cocoDt.anns.values():
            row["bbox"][2] = row["score"] = 0
        return arrays(evaluation), evaluation.evalImgs, evaluation.ious

    both(script)


def test_malformed_input_fails_as_in_pycocotools():
    gt = truth()
    del gt["annotations"][3]["iscrowd"]
    with pytest.raises(KeyError, match="iscrowd"):
        evaluated(OURS, gt, detections())


@pytest.mark.parametrize("on_instance", [False, True])
def test_an_overridden_step_is_used(on_instance, right):
    def script(classes):
        class Stricter(classes[1]):
            def computeIoU(self, *cell):
                return np.square(BaseCOCOeval.computeIoU(self, *cell))

        evaluation = (classes[1] if on_instance else Stricter)(
            *loaded(classes, truth(), detections()), "bbox"
        )
        if on_instance:
            evaluation.computeIoU = Stricter.computeIoU.__get__(evaluation)
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return evaluation.stats

    assert both(script)[0] < right[0]


def test_the_steps_can_be_called_after_evaluate(tmp_path):
    def script(classes):
        evaluation = evaluated(classes, truth(), detections(), folder=tmp_path)
        assert evaluation._gts["no", "such"] == []
        return [
            evaluation.evaluateImg(1, category, [0, 5000], 2)
            for category in evaluation.params.catIds
        ]

    assert any(both(script))


@pytest.mark.usefixtures("by_kernel")
@pytest.mark.parametrize(
    "clone", [copy.deepcopy, lambda evaluation: pickle.loads(pickle.dumps(evaluation))]
)
def test_copies(clone, tmp_path):
    def script(classes):
        evaluation = clone(classes[1](*loaded(classes, truth(), detections(), tmp_path), "bbox"))
        evaluation.evaluate()
        first = clone(evaluation)
        assert len(evaluation.evalImgs) == 6 * 4 * 40
        return arrays(first), arrays(clone(evaluation)), clone(evaluation).evalImgs

    both(script)


def in_batches(classes, gt, dt, iou_type, batches):
    """As a training loop does it: each batch's entries travel, and are merged by image."""
    truth, _ = loaded(classes, gt, dt)
    evaluation, ids, parts = classes[1](truth, iouType=iou_type), [], []
    for batch in batches:
        rows = copy.deepcopy([row for row in dt if row["image_id"] in batch])
        evaluation.cocoDt = classes[0].loadRes(truth, rows) if rows else classes[0]()
        evaluation.params.imgIds = list(batch)
        evaluation.evaluate()
        ids += evaluation.params.imgIds
        shape = -1, len(evaluation.params.areaRng), len(batch)
        parts.append(pickle.loads(pickle.dumps(np.asarray(evaluation.evalImgs).reshape(shape))))
    ids, first = np.unique(ids, return_index=True)
    evaluation.evalImgs = list(np.concatenate(parts, 2)[..., first].flatten())
    evaluation.params.imgIds = list(ids)
    evaluation._paramsEval = copy.deepcopy(evaluation.params)
    return evaluation


@pytest.mark.usefixtures("by_kernel")
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_batches_merged_across_ranks(iou_type):
    for seed in range(8):
        gt, dt = awkward(iou_type, seed)
        ids = [image["id"] for image in gt["images"]]
        batches = [batch for batch in (ids[1::2], ids[::2], ids[:1]) if batch]
        ours, theirs = (
            in_batches(classes, gt, dt, iou_type, batches) for classes in (OURS, THEIRS)
        )
        assert_same([arrays(ours), ours.evalImgs], [arrays(theirs), theirs.evalImgs])


def forget_matches(entries, n):
    entries[n]["dtMatches"][:] = 0


def drop(entries, n):
    entries[n] = None


def swap_images(entries, n):
    entries[n], entries[n + 1] = entries[n + 1], entries[n]


def swap_areas(entries, n):
    entries[n], entries[n + 40] = entries[n + 40], entries[n]


@pytest.mark.parametrize("edit", [forget_matches, drop, swap_images, swap_areas])
def test_edited_entries_are_the_truth(edit):
    def script(classes):
        evaluation = evaluated(classes, truth(), [row | {"score": 1} for row in detections()])
        for n in [n for n in range(0, 39, 2) if evaluation.evalImgs[n] is not None]:
            edit(evaluation.evalImgs, n)
        return arrays(evaluation)

    both(script)


@pytest.mark.parametrize(
    "use",
    [
        dict,
        len,
        list,
        copy.deepcopy,
        lambda entry: {**entry},
        lambda entry: {} | entry,
        lambda entry: entry.get("dtIds"),
        lambda entry: "place" in entry,
        lambda entry: json.loads(json.dumps(entry, default=lambda array: array.tolist())),
    ],
)
def test_an_entry_is_a_dict_however_it_is_first_used(use):
    def script(classes):
        entries = evaluated(classes, truth(), detections()).evalImgs
        return use(next(entry for entry in entries if entry is not None))

    both(script)


def test_our_checks_only_warn():
    corners = detections()
    for row in corners:
        row["bbox"][2:] = np.add(row["bbox"][:2], row["bbox"][2:]).tolist()
    evaluation = evaluated(OURS, truth(), corners)
    with warned("box-format", "xyxy"):
        evaluation.accumulate()
    assert_same(evaluation.eval["precision"], arrays(evaluated(THEIRS, truth(), corners))[1])


@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_a_result_has_the_same_numbers(iou_type):
    for seed in range(6):
        evaluation = evaluated(OURS, *awkward(iou_type, seed), iou_type)
        arrays(evaluation)
        evaluation.summarize()
        with quietly():
            stats = evaluation.result().stats.values()
        assert [-1 if value is None else value for value in stats] == evaluation.stats.tolist()


def test_a_result_covers_every_batch_and_has_slices(right):
    batches = [range(1, 21), range(21, 41)]
    manifest = [{"key": image["file_name"], "odd": image["id"] % 2} for image in truth()["images"]]
    evaluation = in_batches(OURS, truth(), detections(), "bbox", batches)
    result = evaluation.result(slices=manifest)
    assert result.slices.equals(evaluation.result(manifest=manifest).slices)
    with refused("unused-option", "slices", kind=va.UsageError):
        evaluation.result(slices=manifest, manifest=manifest)
    assert list(result.stats.values()) == right
    assert result.slices["n_images"].to_pylist()[:3] == [40, 20, 20]


def test_a_result_after_reading_entries_but_not_after_editing_them(right):
    evaluation = evaluated(OURS, truth(), detections())
    read = [n for n, entry in enumerate(evaluation.evalImgs) if entry]
    evaluation.accumulate()
    assert list(evaluation.result().stats.values()) == right
    for n in read:
        forget_matches(evaluation.evalImgs, n)
    evaluation.accumulate()
    with refused("no-evaluation", kind=va.UsageError):
        evaluation.result()


def test_a_result_is_never_silently_different():
    gt = truth()
    gt["annotations"][0]["id"] = 0
    evaluation = evaluated(OURS, gt, detections(loss=0))
    with warned("zero-id"):
        evaluation.accumulate()
    with warned("differs-from-pycocotools"):
        evaluation.result()
    with refused("area-ranges", kind=va.UsageError):
        evaluated(OURS, gt, detections(), areaRng=[[0, 50]]).result()
    with refused("no-evaluation", "evaluate()", kind=va.UsageError):
        COCOeval(iouType="bbox").result()
    merged = in_batches(OURS, truth(), detections(), "bbox", [range(1, 21), range(21, 41)])
    drop(merged.evalImgs, next(n for n, entry in enumerate(merged.evalImgs) if entry is not None))
    with refused("no-evaluation", kind=va.UsageError):
        merged.result()
