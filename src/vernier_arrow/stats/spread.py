"""From resampled values to intervals.

`draws` is always (1 + resamples, ...): first the data as they are, then each resample.
"""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from vernier_arrow.core.arrays import Array

_NORMAL = NormalDist()
# AP is too high where a class has few objects, and that bias falls only slowly with their number.
# So resampling shows just a part of it. docs/compare.md has the coverage that this factor gives.
_BIAS_FACTOR = 4


@dataclass(frozen=True)
class Spread:
    estimate: Array
    bias: Array  # how far the resamples lie above the estimate
    error: Array  # the standard error; NaN if it cannot be estimated
    scores: Array  # (resamples, ...) deviations in standard errors; 0 where undefined
    n_units: Array

    @property
    def corrected(self) -> Array:
        corrected: Array = self.estimate - _BIAS_FACTOR * self.bias
        return corrected

    def bounds(self, tail: float | Array) -> tuple[Array, Array]:
        """From the estimate to its corrected value, and a margin of `tail` beyond each.

        The correction is itself uncertain, so the interval is stretched by it and not shifted.
        """
        margin = self.error * t_quantile(tail, self.n_units - 1)
        ends = self.estimate, self.corrected
        return np.minimum(*ends) - margin, np.maximum(*ends) + margin


def spread_of(draws: Array, n_units: Array) -> Spread:
    """`n_units` counts, for each value, the independent images or clusters behind it."""
    # In this order numpy sums each value's resamples alike, whatever stands beside them.
    estimate, drawn = draws[0], np.asfortranarray(draws[1:])
    n_units = np.broadcast_to(n_units, estimate.shape)
    defined = ~np.isnan(drawn)
    count = defined.sum(axis=0)
    mean = np.where(defined, drawn, 0).sum(axis=0) / np.maximum(count, 1)
    deviation = np.where(defined, drawn - mean, 0)
    scatter = np.sqrt((deviation**2).sum(axis=0) / np.maximum(count - 1, 1))
    scores = np.divide(deviation, scatter, out=np.zeros_like(deviation), where=scatter > 1e-12)
    # Resampling n units understates their variance by (n - 1) / n.
    error = scatter * np.sqrt(n_units / np.maximum(n_units - 1, 1))
    usable = (n_units >= 2) & (2 * count > len(drawn))
    return Spread(estimate, mean - estimate, np.where(usable, error, np.nan), scores, n_units)


def simultaneous_tail(scores: Array, confidence: float) -> float:
    """The tail for each of (resamples, cells) that keeps all cells covered at once."""
    largest = float(np.quantile(np.abs(scores).max(axis=1), confidence))
    return min(_NORMAL.cdf(-largest), (1 - confidence) / 2)


def t_quantile(tail: float | Array, freedom: int | Array) -> Array:
    """The value that Student's t exceeds with probability `tail`."""
    from scipy.special import stdtrit  # slow to import, and only intervals need it

    return np.asarray(-stdtrit(np.maximum(freedom, 1), np.maximum(tail, 1e-100)))


def share(part: Array, whole: Array) -> Array:
    """A ratio; NaN where the whole is zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.where(whole != 0, part / whole, np.nan)
