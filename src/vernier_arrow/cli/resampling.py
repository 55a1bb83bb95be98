"""The options of every verb that gives intervals."""

from vernier_arrow.cli.options import Decorator, option, together

NAMES = ("resamples", "confidence", "seed", "cluster")


def options(resamples: int = 1000) -> Decorator:
    return together(
        option("--resamples N", f"Bootstrap resamples to draw. Default: {resamples}.", type=int),
        option("--confidence C", "The level of the intervals. Default: 0.95.", type=float),
        option("--seed N", "The seed of the resamples. Default: 0.", type=int),
        option("--cluster AXIS", "Resample whole groups of images, such as videos."),
    )
