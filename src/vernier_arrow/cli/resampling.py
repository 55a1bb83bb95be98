"""The options of every verb that gives intervals."""

from vernier_arrow.cli.options import Decorator, option, together

NAMES = ("resamples", "confidence", "seed", "cluster")


def options() -> Decorator:
    return together(
        option("--resamples N", "Random halves of the images to take. Default: 100.", type=int),
        option("--confidence C", "The level of the intervals. Default: 0.95.", type=float),
        option("--seed N", "The seed of the halves. Default: 0.", type=int),
        option("--cluster AXIS", "Keep groups of images, such as videos, together."),
    )
