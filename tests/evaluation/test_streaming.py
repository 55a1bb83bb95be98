import pickle

import numpy as np
import pytest
from pycocotools import mask
from support.helpers import detections, evaluate, quietly, refused, truth, warned
from support.oracle import published_stats
from support.people import random_people

import vernier_arrow as va


class Tensor:
    """Like a tensor that needs gradients: it has values, but will not become an array."""

    def __init__(self, values):
        self.tolist = np.asarray(values).tolist

    def __array__(self, *_, **__):
        raise RuntimeError("detach it first")


def batch(image_ids, wrap=np.asarray, with_ids=True):
    def fields(rows, image_id):
        rows_here = [row for row in rows if row["image_id"] == image_id]
        boxes = np.array([row["bbox"] for row in rows_here], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        arrays = {"boxes": boxes, "labels": [row["category_id"] for row in rows_here]}
        arrays |= {"scores": [row["score"] for row in rows_here]} if "score" in rows[0] else {}
        return {name: wrap(values) for name, values in arrays.items()}

    dt, objects = detections(), truth()["annotations"]
    targets = [
        fields(objects, n) | ({"image_id": np.array([n])} if with_ids else {}) for n in image_ids
    ]
    return [fields(dt, n) for n in image_ids], targets


@pytest.fixture(scope="module")
def one_shot():
    return evaluate(truth(), detections())


@pytest.mark.parametrize(("wrap", "with_ids"), [(np.asarray, True), (Tensor, False)])
def test_batches_equal_the_one_shot_result(wrap, with_ids, one_shot):
    stream = va.StreamingEvaluator()
    for start in range(1, 41, 8):
        stream.update(*batch(range(start, start + 8), wrap, with_ids))
    assert stream.compute().stats == one_shot.stats


def test_batches_of_unlike_forms_with_repeats_inside(one_shot):
    """Some batches are held end to end and others image by image, and repeats cut into both."""
    stream, random = va.StreamingEvaluator(), np.random.default_rng(0)
    for start in range(1, 41, 3):
        predictions, targets = batch(range(start, min(start + 5, 41)))
        if random.random() < 0.5:
            predictions[1:2] = [{k: v.tolist() for k, v in p.items()} for p in predictions[1:2]]
        for target in targets:
            target["iscrowd"] = None
            if not len(target["labels"]) and random.random() < 0.5:
                target["boxes"] = np.zeros(0)
        stream.update(predictions, targets)
    assert len(stream) == 40
    assert stream.compute().stats == one_shot.stats


def test_a_fault_in_a_batch_of_like_arrays_names_its_image():
    for side, name, value, code in [
        (0, "scores", np.nan, "not-finite"),
        (1, "labels", -1, "negative-label"),
        (1, "boxes", [9, 9, 1, 1], "negative-box"),
    ]:
        given = batch([1, 2, 3, 4])
        given[side][2][name][-1] = value
        with refused(code, "image 2 of the batch"):
            va.StreamingEvaluator().update(*given)


def test_rows_that_add_up_over_a_batch_must_still_agree_in_each_image():
    predictions, targets = batch([1, 2])
    predictions[0]["scores"], predictions[1]["scores"] = np.split(
        np.concatenate([prediction["scores"] for prediction in predictions]), [1]
    )
    with pytest.raises(va.InputError, match="image 0 of the batch: there are 1 scores but"):
        va.StreamingEvaluator().update(predictions, targets)


def test_slices_under_either_name():
    stream, axes = va.StreamingEvaluator(), {n: {"odd": n % 2} for n in range(1, 41)}
    stream.update(*batch(range(1, 41)))
    expected = evaluate(truth(), detections(), manifest=axes).slices["ap"]
    assert stream.compute(slices=axes).slices["ap"] == expected
    assert stream.compute(manifest=axes).slices["ap"] == expected
    with refused("unused-option", "slices", kind=va.UsageError):
        stream.compute(slices=axes, manifest=axes)


def test_ranks_merge_and_a_repeated_image_counts_once(one_shot):
    ranks = [va.StreamingEvaluator() for _ in range(3)]
    padded = [*range(1, 41), 1, 2]
    for number, rank in enumerate(ranks):
        rank.update(*batch(padded[number::3]))
    merged = ranks[2].merge(pickle.loads(pickle.dumps(ranks[1]))).merge(ranks[0])
    assert (len(merged), merged.compute().stats) == (40, one_shot.stats)


def test_later_changes_to_a_batch_do_not_reach_the_stream(one_shot):
    stream, (predictions, targets) = va.StreamingEvaluator(), batch(range(1, 41))
    stream.update(predictions, targets)
    for prediction in predictions:
        prediction["boxes"][:] = prediction["scores"][:] = 0
    assert stream.compute().stats == one_shot.stats


def test_a_model_that_finds_nothing_yet():
    stream, (_, targets) = va.StreamingEvaluator(), batch([1])
    stream.update([{"boxes": [], "labels": [], "scores": []}], targets)
    with warned("partial"):
        assert stream.compute().stats["ap"] == 0


def test_a_refused_batch_changes_nothing():
    stream, (predictions, targets) = va.StreamingEvaluator(), batch([1, 2])
    for bad, code, named in [
        (([predictions[0], predictions[1] | {"labels": None}], targets), "no-labels", "image 1"),
        ((predictions[:1], targets), "unequal-batch", "1 prediction"),
        (
            ([predictions[0], predictions[1] | {"scores": [0.5]}], targets),
            "invalid-input",
            "1 scores",
        ),
        ((predictions, targets, [7, 7]), "repeated-image", "image 7"),
        (([predictions[0], {"pred_boxes": []}], targets), "not-a-prediction", "image 1"),
        (
            (
                [predictions[0], predictions[1] | {"boxes": predictions[1]["boxes"] * np.nan}],
                targets,
            ),
            "not-finite",
            "NaN",
        ),
        ((predictions, [targets[0], targets[1] | {"labels": [0.5] * 4}]), "fractional-id", "0.5"),
        (
            (predictions, [targets[0], targets[1] | {"boxes": -targets[1]["boxes"]}]),
            "negative-box",
            "image 1",
        ),
    ]:
        with refused(code, named):
            stream.update(*bad)
    with refused("no-images"):
        stream.compute()
    with refused("other-settings", kind=va.UsageError):
        stream.merge(va.StreamingEvaluator(max_dets=[5]))


def test_gathered_ranks_iterators_and_wrapped_ids(one_shot):
    ranks = [va.StreamingEvaluator() for _ in range(2)]
    for rank, ids in zip(ranks, (range(1, 21), range(21, 41)), strict=True):
        predictions, targets = batch(ids, with_ids=False)
        rank.update(iter(predictions), iter(targets), [[n] * 4 for n in ids])
    result = ranks[0].merge(ranks).compute()
    assert result.stats == one_shot.stats
    assert result.per_image["image_id"].to_pylist() == list(range(1, 41))


def test_a_forgotten_reset_is_refused():
    stream, (predictions, targets) = va.StreamingEvaluator(), batch(range(1, 41))
    stream.update(predictions, targets)
    stream.update(
        [prediction | {"scores": prediction["scores"] / 2} for prediction in predictions], targets
    )
    with refused("not-reset", "reset()"):
        stream.compute()


def test_labels_that_would_mislead():
    with refused("class-map", "class_map", kind=va.UsageError):
        va.StreamingEvaluator(class_map="index")
    stream, (predictions, targets) = va.StreamingEvaluator(), batch(range(1, 41))
    with refused("negative-label"):
        stream.update(predictions[:1], [targets[0] | {"labels": [1, 1, -1, -1]}])
    predictions[0]["labels"][0] = 999
    stream.update(predictions, targets)
    with warned("unknown-classes", "999"):
        stream.compute()


@pytest.mark.parametrize("with_ids", [True, False])
def test_a_ranks_own_pickled_copy_counts_once(with_ids, one_shot):
    blank = pickle.dumps(va.StreamingEvaluator())  # as a spawned process receives it
    ranks = [pickle.loads(blank) for _ in range(2)]
    for rank, ids in zip(ranks, (range(1, 21), range(21, 41)), strict=True):
        rank.update(*batch(ids, with_ids=with_ids))
    gathered = pickle.loads(pickle.dumps(ranks))
    for rank in ranks:
        assert (len(rank.merge(gathered)), rank.compute().stats) == (40, one_shot.stats)


def streamed(stream, gt, dt, shapes):
    """`shapes` gives the arrays of an image's records."""
    for image in gt["images"]:
        rows_here, objects = (
            [row for row in rows if row["image_id"] == image["id"]]
            for rows in (dt, gt["annotations"])
        )
        prediction = {"scores": [row["score"] for row in rows_here]}
        target = {key: [row[key] for row in objects] for key in ("iscrowd", "area")}
        for fields, rows in ((prediction, rows_here), (target, objects)):
            fields |= shapes(rows) | {"labels": [row["category_id"] for row in rows]}
        for _ in range(2):
            stream.update([prediction], [target], [image["id"]])
    with quietly():
        return list(pickle.loads(pickle.dumps(stream)).compute().stats.values())


def test_masks_equal_pycocotools():
    def with_mask(row):
        x, y, width, height = (np.array(row.pop("bbox")) - [20, 20, 0, 0]).tolist()
        encoded = mask.frPyObjects([[x, y, x + width, y, x, y + height]], 480, 640)[0]
        return row | {"segmentation": encoded, "area": int(mask.area(encoded))}

    gt = truth() | {"images": truth()["images"][:8]}
    gt["annotations"] = [with_mask(row) for row in gt["annotations"] if row["image_id"] <= 6]
    dt = [with_mask(row) for row in detections() if 2 <= row["image_id"] <= 7]

    def shapes(rows):
        return {"masks": [mask.decode(row["segmentation"])[None] for row in rows]}

    stats = streamed(va.StreamingEvaluator(iou_type="segm"), gt, dt, shapes)
    assert stats == published_stats(gt, dt, "segm")[0]
    assert 0 < stats[0] < 1


@pytest.mark.parametrize("sigmas", [None, np.full(5, 0.07)])
def test_keypoints_equal_pycocotools(sigmas):
    n_points = 17 if sigmas is None else 5
    gt, dt = random_people(1, n_points)

    def shapes(rows):
        points = {"keypoints": np.reshape([row["keypoints"] for row in rows], (-1, n_points, 3))}
        return points | {"boxes": [row["bbox"] for row in rows if "bbox" in row]}

    stream = va.StreamingEvaluator(iou_type="keypoints", box_format="xywh", sigmas=sigmas)
    given = {} if sigmas is None else {"kpt_oks_sigmas": sigmas}
    assert streamed(stream, gt, dt, shapes) == published_stats(gt, dt, "keypoints", **given)[0]


def test_class_names(one_shot):
    stream = va.StreamingEvaluator(class_names={c["id"]: c["name"] for c in truth()["categories"]})
    stream.update(*batch(range(1, 41)))
    assert stream.compute().per_class.equals(one_shot.per_class)
    with refused("unnamed-label", "class_names"):
        va.StreamingEvaluator(class_names=["cat", "dog"]).update(*batch([1, 2]))
    with refused("other-settings", kind=va.UsageError):
        stream.merge(va.StreamingEvaluator())


@pytest.mark.parametrize(
    ("masks", "code"),
    [
        (np.full((1, 4, 4), -3.0), "bad-mask"),
        (np.ones((4, 4)), "bad-mask"),
        (np.ones((1, 8, 8)), "mask-sizes"),
    ],
)
def test_masks_that_would_mislead(masks, code):
    with refused(code, "image 0"):
        va.StreamingEvaluator(iou_type="segm").update(
            [{"masks": masks, "labels": [1], "scores": [0.5]}],
            [{"masks": np.ones((1, 4, 4)), "labels": [1]}],
        )


@pytest.mark.parametrize("shape", [(0,), (0, 0), (0, 1, 1), (0, 20, 20)])
def test_a_batch_without_any_mask(shape):
    stream = va.StreamingEvaluator(iou_type="segm")
    nothing = {"masks": np.zeros(shape), "scores": np.zeros(0), "labels": np.zeros(0)}
    stream.update([nothing], [{"masks": np.ones((1, 20, 20), bool), "labels": np.array([1])}])
    with quietly():
        assert stream.compute().stats["ap"] == 0
