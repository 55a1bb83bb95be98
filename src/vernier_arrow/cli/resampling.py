"""The options of every verb that gives intervals, and the threshold of their rates."""

from vernier_arrow.cli.options import Decorator, option, together

NAMES = ("resamples", "confidence", "seed", "cluster")


def options() -> Decorator:
    return together(
        option("--resamples N", "Random halves of the images to take. Default: 100.", type=int),
        option("--confidence C", "The level of the intervals. Default: 0.95.", type=float),
        option("--seed N", "The seed of the halves. Default: 0.", type=int),
        option("--cluster AXIS", "Keep groups of images, such as videos, together."),
    )


min_score = option(
    "--min-score S|best-f1|precision=P|recall=R",
    "The threshold of precision, recall and f1, or how the clean run chooses it. Default: best-f1.",
)
