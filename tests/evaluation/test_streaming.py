import pickle

import numpy as np
import pytest
from support.helpers import detections, evaluate, truth

import vernier_arrow as va


class Tensor:
    """Like a tensor that needs gradients: it has values, but will not become an array."""

    def __init__(self, values):
        self.tolist = np.asarray(values).tolist

    def __array__(self, *_, **__):
        raise RuntimeError("detach it first")


def batch(image_ids, wrap=np.asarray, with_ids=True):
    def fields(rows, image_id):
        own = [row for row in rows if row["image_id"] == image_id]
        boxes = np.array([row["bbox"] for row in own], float).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        found = {"boxes": boxes, "labels": [row["category_id"] for row in own]}
        found |= {"scores": [row["score"] for row in own]} if "score" in rows[0] else {}
        return {name: wrap(values) for name, values in found.items()}

    found, objects = detections(), truth()["annotations"]
    targets = [
        fields(objects, n) | ({"image_id": np.array([n])} if with_ids else {}) for n in image_ids
    ]
    return [fields(found, n) for n in image_ids], targets


@pytest.fixture(scope="module")
def one_shot():
    return evaluate(truth(), detections())


@pytest.mark.parametrize(("wrap", "with_ids"), [(np.asarray, True), (Tensor, False)])
def test_batches_equal_the_one_shot_result(wrap, with_ids, one_shot):
    stream = va.StreamingEvaluator()
    for start in range(1, 41, 8):
        stream.update(*batch(range(start, start + 8), wrap, with_ids))
    assert stream.compute().stats == one_shot.stats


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
    for own in predictions:
        own["boxes"][:] = own["scores"][:] = 0
    assert stream.compute().stats == one_shot.stats


def test_a_model_that_finds_nothing_yet():
    stream, (_, targets) = va.StreamingEvaluator(), batch([1])
    stream.update([{"boxes": [], "labels": [], "scores": []}], targets)
    with pytest.warns(va.InputWarning, match="no detections"):
        assert stream.compute().stats["ap"] == 0


def test_a_refused_batch_changes_nothing():
    stream, (predictions, targets) = va.StreamingEvaluator(), batch([1, 2])
    for bad, words in [
        ((predictions[:1], targets), "1 prediction"),
        (([predictions[0], predictions[1] | {"scores": [0.5]}], targets), "but 1 scores"),
        ((predictions, targets, [7, 7]), "other targets"),
    ]:
        with pytest.raises(va.InputError, match=words):
            stream.update(*bad)
    with pytest.raises(va.InputError, match="no images"):
        stream.compute()
    with pytest.raises(va.UsageError, match="different settings"):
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
    stream.update([own | {"scores": own["scores"] / 2} for own in predictions], targets)
    with pytest.raises(va.InputError, match="reset"):
        stream.compute()


def test_labels_that_would_mislead():
    with pytest.raises(va.UsageError, match="list of all labels"):
        va.StreamingEvaluator(class_map="index")
    stream, (predictions, targets) = va.StreamingEvaluator(), batch(range(1, 41))
    with pytest.raises(va.InputError, match="padding"):
        stream.update(predictions[:1], [targets[0] | {"labels": [1, 1, -1, -1]}])
    predictions[0]["labels"][0] = 999
    stream.update(predictions, targets)
    with pytest.warns(va.InputWarning, match="999"):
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
