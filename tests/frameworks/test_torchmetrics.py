import copy
import json
import os
import pickle
import socket
import subprocess
import sys
from contextlib import contextmanager

import numpy as np
import pytest
import torch
from support.dropin import assert_same
from support.helpers import ROOT, detections, quietly, refused, truth, write_json
from support.oracle import published_stats
from support.tensors import computed, images_of, their_metric
from torchmetrics import Metric, MetricCollection

import vernier_arrow as va
from vernier_arrow import compat
from vernier_arrow.compat import MeanAveragePrecision, install_as_pycocotools


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    return value.numpy() if isinstance(value, torch.Tensor) else value


def ours(**options):
    return MeanAveragePrecision(box_format="xywh", **options)


@contextmanager
def drop_in():
    with quietly(), install_as_pycocotools():
        assert their_metric()._coco_backend.cocoeval is compat.COCOeval
        yield


@pytest.mark.parametrize(
    "options",
    [
        {"extended_summary": True, "class_metrics": True},
        {"iou_type": "segm"},
        {"iou_type": ("bbox", "segm"), "extended_summary": True},
        {"average": "micro", "class_metrics": True, "iou_thresholds": [0.75, 0.3]},
        {"max_detection_thresholds": [100, 2, 5], "rec_thresholds": [0.0, 0.5, 1.0]},
    ],
    ids=str,
)
def test_the_drop_in_and_our_metric_equal_torchmetrics(data, options):
    images = images_of(*data, with_masks="iou_type" in options)
    if options.get("iou_type") == "segm":  # torchmetrics forgets an image without objects
        images = [pair for pair in images if len(pair[1]["labels"])]
    expected = plain(computed(their_metric(**options), images))
    with drop_in():
        assert_same(plain(computed(their_metric(**options), images)), expected)
    assert_same(plain(computed(ours(**options), images)), expected)


def test_two_ranks(data, tmp_path):
    write_json(tmp_path / "data.json", data)
    loopback = next(name for _, name in socket.if_nameindex() if name in ("lo", "lo0"))
    path = os.pathsep.join([str(ROOT / "tests"), *filter(None, [os.environ.get("PYTHONPATH")])])
    environment = os.environ | {"PYTHONPATH": path, "GLOO_SOCKET_IFNAME": loopback}
    command = [sys.executable, "-m", "support.tensors", str(tmp_path)]
    ranks = [subprocess.Popen([*command, rank, "2"], env=environment) for rank in "01"]
    assert [rank.wait() for rank in ranks] == [0, 0]

    images = images_of(*data)
    whole, even = (
        {k: v.tolist() for k, v in computed(their_metric(class_metrics=True), share).items()}
        for share in (images, images[: len(images) // 2 * 2])
    )
    expected = {"even": even, "uneven": whole, "idle": whole, "drop-in": even}
    assert [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in "01"] == [expected] * 2


@pytest.fixture(scope="module")
def images():
    return images_of(truth(), detections())


def test_in_a_collection_and_called_on_batches(images):
    metrics = MetricCollection({"macro": ours(), "micro": ours(average="micro")}, prefix="val_")
    assert isinstance(metrics["macro"], Metric)
    for half in (images[:20], images[20:]):
        of_batch = metrics(*map(list, zip(*half, strict=True)))
        assert of_batch["val_macro_map"] == computed(their_metric(), half)["map"]
    for _ in range(2):
        for average in ("macro", "micro"):
            expected = computed(their_metric(average=average), images)["map"]
            assert metrics.compute()[f"val_{average}_map"] == expected
        metrics.reset()
        computed(metrics, images)


def test_copies_and_casts_lose_nothing(images):
    metric = ours()
    computed(metric, images[:20])
    expected = plain(computed(ours(), images))
    for clone in (copy.deepcopy(metric).set_dtype(torch.half), pickle.loads(pickle.dumps(metric))):
        assert_same(plain(computed(clone.to("cpu"), images[20:])), expected)


@pytest.mark.parametrize(("box_format", "corner", "side"), [("xyxy", 0, 1), ("cxcywh", 0.5, 0)])
def test_box_formats(box_format, corner, side, images):
    def converted(fields):
        start, size = fields["boxes"].split(2, dim=1)
        return fields | {"boxes": torch.cat([start + corner * size, size + side * start], dim=1)}

    given = [tuple(map(converted, pair)) for pair in images]
    expected = plain(computed(ours(), images))
    assert_same(plain(computed(MeanAveragePrecision(box_format), given)), expected)


def test_double_precision_thresholds_give_cocos_own_figure(data):
    data[0]["images"].sort(key=lambda image: image["id"])  # their order settles tied scores
    metric = ours(iou_thresholds=np.linspace(0.5, 0.95, 10), rec_thresholds=np.linspace(0, 1, 101))
    assert computed(metric, images_of(*data))["map"] == np.float32(published_stats(*data)[0][0])


def test_map_is_defined_under_any_caps(images):
    result = computed(ours(max_detection_thresholds=[1, 10, 300]), images)
    assert result["map"] == computed(their_metric(), images)["map"]


def test_a_false_mask_on_an_empty_image_counts():
    full = {"masks": torch.ones(1, 8, 8, dtype=torch.bool), "labels": torch.tensor([1])}
    empty = {key: value[:0] for key, value in full.items()}
    scores = torch.tensor([[0.5], [0.9]])
    images = [(full | {"scores": scores[0]}, full), (full | {"scores": scores[1]}, empty)]
    assert computed(ours(iou_type="segm"), images)["map"] == 0.5


def test_nothing_found_nothing_to_find_and_nan(images):
    def emptied(fields):
        return {key: value[:0] for key, value in fields.items()}

    for pairs in (
        [(emptied(dt), target) for dt, target in images],
        [(dt, emptied(target)) for dt, target in images],
        [(emptied(dt), emptied(target)) for dt, target in images],
        [(dt | {"boxes": dt["boxes"] * torch.nan}, target) for dt, target in images],
    ):
        assert_same(plain(computed(ours(), pairs)), plain(computed(their_metric(), pairs)))
    with pytest.warns(UserWarning, match="before the ``update``"):
        assert ours().compute()["map"] == -1


def test_a_refused_batch_changes_nothing(images):
    metric, (dt, target) = ours(), images[0]
    for bad, code in [
        (dt | {"scores": dt["scores"][:1]}, "unequal-lengths"),
        (dt | {"boxes": dt["boxes"].tolist()}, "not-a-tensor"),
        (dt | {"labels": dt["labels"] + 0.5}, "fractional-label"),
    ]:
        with refused(code, "preds[1]"):
            metric.update([dt, bad], [target, target])
    assert metric.images == []
    with refused("max-dets", "[100]", kind=va.UsageError):
        ours(max_detection_thresholds=[100])


def test_the_streaming_evaluator_takes_tensors_of_masks():
    masks = torch.zeros(1, 1, 8, 8, dtype=torch.bfloat16)
    masks[..., 2:6, :4] = 1
    target = {"masks": masks.requires_grad_(), "labels": torch.tensor([1])}
    stream = va.StreamingEvaluator(iou_type="segm")
    stream.update([target | {"scores": torch.tensor([0.5])}], [target])
    assert stream.compute().stats["ar_100"] == 1


def test_label_maps_in_bfloat16_are_refused():
    evaluator = va.Evaluator({"a": np.full((4, 4), 301)}, iou_type="semantic", class_names=400)
    with refused("bad-map", "bfloat16"):
        evaluator.evaluate({"a": torch.full((4, 4), 301).bfloat16()})
