import json

import numpy as np
import pytest
from support.helpers import evaluate, quietly, write_json
from support.oracle import expected_stats, published_stats
from support.people import random_people

import vernier_arrow as va


def test_whole_evaluations():
    for seed in range(60):
        gt, found = random_people(seed)
        stats, text = published_stats(gt, found, "keypoints")
        result = evaluate(gt, found, iou_type="keypoints")
        assert (list(result.stats.values()), result.summary()) == (stats, text), seed


@pytest.mark.parametrize("n_points", [1, 5, 133])
def test_other_skeletons(n_points):
    for seed in range(10):
        gt, found = random_people(seed, n_points)
        sigmas = np.linspace(0.03, 0.1, n_points)
        result = evaluate(gt, found, iou_type="keypoints", sigmas={1: sigmas})
        assert result.stats == expected_stats(gt, found, result.settings, kpt_oks_sigmas=sigmas)


def test_each_stat_has_its_own_name():
    result = evaluate(*random_people(0), iou_type="keypoints")
    assert result.slices.schema.names[4:] == [
        *("ap", "ap50", "ap75", "ap_medium", "ap_large"),
        *("AR_0.50:0.95_all_20", "AR_0.50_all_20", "AR_0.75_all_20", "ar_medium", "ar_large"),
    ]


def test_sigmas_on_the_command_line_and_in_a_study(cli, tmp_path):
    gt, found = random_people(0, 5)
    files = "--gt", write_json(tmp_path / "gt.json", gt), "--iou-type", "keypoints"
    run = write_json(tmp_path / "runs/clean.json", found)
    refused = cli("eval", *files, "--dt", run)
    assert refused.status == 1
    assert "15 numbers" in refused.err and "--sigmas" in refused.err
    sigmas = write_json(tmp_path / "sigmas.json", {"1": [0.05] * 5})
    stats = cli("eval", *files, "--dt", run, "--sigmas", sigmas, "--emit", "json").json["stats"]
    with quietly():
        study = va.sweep(gt, "runs", "study", iou_type="keypoints", sigmas=sigmas)
    assert list(study.result("clean").stats.values()) == stats


def test_coco_keypoints(coco100):
    paths = coco100 / "keypoints-gt.json", coco100 / "keypoints.json"
    expected, _ = published_stats(*(json.loads(path.read_text()) for path in paths), "keypoints")
    assert list(evaluate(*paths, iou_type="keypoints").stats.values()) == expected
