"""The bootstrap's arithmetic: weighted metrics, the draws, and the statistics made of them."""

import numpy as np
import pytest
from support.helpers import detections, evaluate, truth
from support.oracle import AS_GIVEN, awkward_boxes, run_pycocotools, stat

from vernier_arrow.kernel.resampling import draw_weights, resample_groups
from vernier_arrow.stats.spread import simultaneous_tail, spread_of, t_quantile


def resampled(result, metric, weights, batch_size=None):
    objects, matches = result.truth.objects, result.matches
    everything = np.arange(len(objects.image))
    arguments = matches.tally, matches.image, objects, everything, result.settings
    return resample_groups(*arguments, metric, weights, batch_size)


def physically_repeated(gt, found, weights):
    ids = sorted(image["id"] for image in gt["images"])
    copies = {id_: [1000 * id_ + n for n in range(w)] for id_, w in zip(ids, weights, strict=True)}

    def repeat(rows, key):
        return [row | {key: copy} for row in rows for copy in copies[row[key]]]

    objects = [row | {"id": n} for n, row in enumerate(repeat(gt["annotations"], "image_id"), 1)]
    repeated = gt | {"images": repeat(gt["images"], "id"), "annotations": objects}
    return repeated, repeat(found, "image_id")


@pytest.mark.parametrize("seed", range(40))
def test_a_resample_equals_pycocotools_on_repeated_images(seed):
    gt, found = awkward_boxes(seed, distinct_scores=True) if seed else (truth(), detections())
    result = evaluate(gt, found, **AS_GIVEN)
    weights = draw_weights(len(gt["images"]), 3, seed)
    oracles = [run_pycocotools(*physically_repeated(gt, found, row.tolist())) for row in weights]
    for metric in result.settings.metrics:
        expected = [[stat(own, metric, k) for k in range(len(gt["categories"]))] for own in oracles]
        actual = resampled(result, metric, weights)
        np.testing.assert_allclose(actual, np.array(expected, float), rtol=0, atol=1e-12)


@pytest.mark.parametrize("name", ["ap", "ar_10", "ap_small"])
def test_batching_changes_nothing(name):
    result, weights = evaluate(truth(), detections()), draw_weights(40, 23, 0)
    (metric,) = result.settings.select(name)
    whole = resampled(result, metric, weights, 23)
    for size in (1, 5):
        np.testing.assert_array_equal(resampled(result, metric, weights, size), whole)


def test_draws_are_seeded_and_balanced():
    weights = draw_weights(500, 250, seed=3)
    assert (weights.sum(axis=1) == 500).all()
    assert (weights.sum(axis=0) == 250).all()
    assert (weights == 0).mean() == pytest.approx(1 / np.e, abs=0.01)
    assert np.array_equal(weights, draw_weights(500, 250, seed=3))
    assert not np.array_equal(weights, draw_weights(500, 250, seed=4))


@pytest.mark.parametrize(
    ("tail", "freedom", "tabulated"),
    [(0.025, 1, 12.706), (0.025, 9, 2.262), (0.005, 30, 2.750), (0.025, 1000, 1.962)],
)
def test_t_quantiles(tail, freedom, tabulated):
    assert t_quantile(tail, freedom) == pytest.approx(tabulated, abs=1e-3)


def test_the_interval_of_a_plain_mean_is_students():
    values = np.random.default_rng(0).normal(size=25)
    weights = np.vstack([np.ones(25), draw_weights(25, 5000, 0)])
    low, high = spread_of((weights @ values / 25)[:, None], np.array([25])).bounds(0.025)
    margin = 2.064 * values.std(ddof=1) / 5
    assert [*low, *high] == pytest.approx(values.mean() + np.array([-margin, margin]), abs=0.015)


def test_simultaneous_intervals_pay_only_for_independent_cells():
    scores = np.random.default_rng(0).normal(size=(20_000, 10))
    assert simultaneous_tail(scores, 0.95) == pytest.approx((1 - 0.95**0.1) / 2, rel=0.1)
    assert simultaneous_tail(scores[:, [0] * 10], 0.95) == pytest.approx(0.025, rel=0.1)
