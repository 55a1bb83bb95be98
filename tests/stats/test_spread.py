"""Intervals from halves and seeds, against the textbook's for plain means."""

import numpy as np
import pytest
from scipy import stats

from vernier_arrow.kernel.resampling import draw_splits
from vernier_arrow.stats.spread import (
    Draws,
    difference,
    ratio_of,
    simultaneous_tail,
    spread_of,
    t_quantile,
)


def means(*seeds, n_splits=5000):
    """Of each seed's scores on the same images."""
    first = draw_splits(len(seeds[0]), n_splits, 0)
    weights = np.vstack([np.ones_like(first[:1]), first, ~first])
    return Draws.mean_of([(weights @ own / weights.sum(axis=1))[:, None] for own in seeds])


def bounds(spread):
    return np.concatenate(spread.bounds(0.025))


@pytest.mark.parametrize(
    ("tail", "freedom", "tabulated"),
    [(0.025, 1, 12.706), (0.025, 9, 2.262), (0.005, 30, 2.750), (0.025, 1000, 1.962)],
)
def test_t_quantiles(tail, freedom, tabulated):
    assert t_quantile(tail, freedom) == pytest.approx(tabulated, abs=1e-3)


@pytest.mark.parametrize("n", [6, 25])
def test_the_interval_of_a_plain_mean_is_students(n):
    scores = np.random.default_rng(0).normal(0.5, 0.1, n)
    expected = stats.ttest_1samp(scores, 0).confidence_interval()
    assert bounds(spread_of(means(scores), np.array([n]))) == pytest.approx(expected, abs=0.0015)


def test_few_splits_cost_degrees_of_freedom():
    scores = np.random.default_rng(0).random(1001)
    assert spread_of(means(scores, n_splits=10), np.array([1001])).freedom == pytest.approx(
        9.9, 0.01
    )


def test_a_shift_of_all_halves_is_no_error():
    draws, n = means(np.random.default_rng(0).random(30)), np.array([30])
    shifted = Draws.mean_of([np.vstack([draws.values[:1], draws.values[1:] + 0.05])])
    assert bounds(spread_of(shifted, n)) == pytest.approx(bounds(spread_of(draws, n)))


def test_four_units_give_no_interval():
    draws = means(np.linspace(0.4, 0.6, 8))
    assert np.isnan(bounds(spread_of(draws, np.array([4])))).all()
    assert np.isfinite(bounds(spread_of(draws, np.array([5])))).all()


def test_intervals_end_at_what_is_possible():
    scores, n = np.array([1.0, 1, 1, 1, 1, 0]), np.array([6])
    good, bad = means(scores), means(1 - scores)
    assert (bounds(spread_of(good, n))[1], bounds(spread_of(bad, n))[0]) == (1, 0)
    assert (bounds(difference(bad, good, n))[1], bounds(difference(good, bad, n))[0]) == (1, -1)
    ratio = ratio_of(good, means(np.full(6, 0.5)), n, 0.025)
    assert bounds(spread_of(ratio, n))[1] == 2


def test_a_ratio_to_about_zero_has_no_interval():
    n = np.array([6])
    ratio = ratio_of(means(np.full(6, 0.3)), means(np.array([1, 0.01, 0.01, 0, 0, 0.01])), n, 0.025)
    assert ratio.estimate > 1
    assert np.isnan(bounds(spread_of(ratio, n))).all()


def test_seeds_alone_give_welchs_interval():
    a, b = [0.302, 0.267, 0.250], [0.288, 0.191, 0.167, 0.2]
    base, candidate = (means(*(np.full(10, score) for score in own)) for own in (a, b))
    expected = stats.ttest_ind(b, a, equal_var=False).confidence_interval()
    assert bounds(difference(base, candidate, np.array([10]))) == pytest.approx(expected)
    assert base.seed_deviation == pytest.approx(np.std(a, ddof=1))


def test_luck_with_the_images_is_not_counted_twice():
    seeds = np.random.default_rng(0).random((200, 400))
    spread = spread_of(means(*seeds, n_splits=500), np.array([400]))
    assert spread.error == pytest.approx(seeds.std() / np.sqrt(seeds.size), rel=0.15)


def test_simultaneous_intervals_hold_together():
    largest = np.abs(np.random.default_rng(0).normal(size=(20_000, 10))).max(axis=1)
    held = np.mean(largest < t_quantile(simultaneous_tail(10, 0.95), 1e9))
    assert held == pytest.approx(0.95, abs=0.005)
    assert simultaneous_tail(1, 0.95) == pytest.approx(0.025)
