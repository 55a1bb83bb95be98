"""Options that several verbs share. Each is named after the Python argument that it sets."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from vernier_arrow.core import limits
from vernier_arrow.core.errors import UsageError

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]
Options = dict[str, Any]

FORMATS = ("text", "json", "csv", "parquet", "arrow", "markdown", "latex")
READ = "vernier_arrow.read"
READING = ("box_format", "box_units", "class_map", "image_key", "skip_unknown_images")
SAMPLING = ("resamples", "confidence", "seed", "cluster")
BOX_FORMAT = click.Choice(["xywh", "xyxy", "cxcywh"], case_sensitive=False)
SETTINGS = (
    "iou_type",
    "iou_thresholds",
    "max_dets",
    "use_cats",
    "images",
    "categories",
    "sigmas",
    "gt_box_format",
    "gt_box_units",
    "threads",
)
_BOX_UNITS = click.Choice(["pixels", "fractions"], case_sensitive=False)


def example(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  vernier-arrow {command}" for command in commands)


def together(*decorators: Callable[[Any], Any]) -> Decorator[Any]:
    def apply(command: F) -> F:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def take(options: Options, names: tuple[str, ...]) -> Options:
    return given({name: options.pop(name) for name in names})


def given(options: Options) -> Options:
    """Those that the user set. The Python functions hold the defaults."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def _numbers(_: click.Context, option: click.Parameter, text: str | None) -> list[float] | None:
    if text is None:
        return None
    try:
        if ":" not in text:
            return [float(part) for part in text.replace(",", " ").split()]
        first, last, count = map(float, text.split(":"))
    except ValueError:
        raise click.BadParameter(f"{text!r} is not of the form {option.metavar}.") from None
    if not (count.is_integer() and 1 <= count <= limits.THRESHOLDS):
        raise click.BadParameter("in FIRST:LAST:COUNT, the count is whole: 0.5:0.95:10.")
    import numpy as np

    return [float(number) for number in np.linspace(first, last, int(count))]


def _noted(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    """Tells `Output` that this file is read."""
    context.meta.setdefault(READ, []).append(path)
    return path


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    if text.lower().endswith((".txt", ".csv", ".json")):
        from vernier_arrow.readers.subsets import read_subset

        _noted(context, option, text)
        return read_subset(text)
    return [name.strip() for name in text.split(",") if name.strip()]


def _refuse(what: str, allowed: tuple[str | None, ...] = (None,)) -> Callable[..., None]:
    def check(_: click.Context, option: click.Parameter, value: str | None) -> None:
        if value not in allowed:
            raise UsageError(f"{option.opts[0]} {value} is not supported: {what}.")

    return check


output = together(
    click.option(
        "--emit",
        multiple=True,
        metavar="FORMAT[=PATH]",
        help=f"{', '.join(FORMATS)}. Repeatable; text on stdout by default.",
    ),
    click.option("--quiet", is_flag=True, help="No warnings or progress."),
)
cross = click.option("--cross", multiple=True, metavar="A,B", help="Add joint cells. Repeatable.")
metric = click.option("--metric", multiple=True, metavar="NAME", help="Such as ap50. Repeatable.")
over = click.option("--over", multiple=True, metavar="AXIS", help="Average an axis, such as seed.")
grid = together(
    over,
    click.option(
        "--allow-incomplete", is_flag=True, help="Use only the runs that all models have."
    ),
)
slices = together(
    click.option("--slices", metavar="FILE", help="Image manifest: a key, then a column per axis."),
    cross,
)
settings = together(
    click.option("--iou-type", metavar="bbox|segm|keypoints", help="Default: bbox."),
    click.option(
        "--iou-thresholds",
        metavar="A,B,...|FIRST:LAST:COUNT",
        callback=_numbers,
        help="Default: 0.5:0.95:10.",
    ),
    click.option(
        "--max-dets",
        metavar="A,B,...",
        callback=_numbers,
        help="Caps per image and class; AP uses the largest. Default: 1,10,100.",
    ),
    click.option("--no-use-cats", is_flag=True, help="Match regardless of class."),
    click.option("--use-cats", type=bool, is_flag=False, flag_value=True, hidden=True),
    click.option("--images", metavar="A,B,...|FILE", callback=_names, help="Only these images."),
    click.option(
        "--categories", metavar="A,B,...|FILE", callback=_names, help="Only these classes."
    ),
    click.option(
        "--sigmas",
        metavar="FILE",
        callback=_noted,
        help="For keypoints: JSON from category to list.",
    ),
    click.option("--gt-box-format", type=BOX_FORMAT),
    click.option("--gt-box-units", type=_BOX_UNITS),
    click.option("--threads", type=click.IntRange(0), metavar="N", help="Default: every core."),
    click.option(
        "--parity-mode",
        hidden=True,
        expose_value=False,
        callback=_refuse("results always equal pycocotools', as in strict", (None, "strict")),
    ),
    click.option(
        "--dilation-ratio",
        hidden=True,
        expose_value=False,
        callback=_refuse("there is no boundary IoU"),
    ),
)
reading = together(
    click.option("--box-format", type=BOX_FORMAT, help="Of the detections. Default: xywh."),
    click.option("--box-units", type=_BOX_UNITS, help="Of the detections. Default: pixels."),
    click.option(
        "--class-map",
        metavar="OFFSET|index|index1|FILE",
        callback=_noted,
        help="How the detections' classes become the truth's; 0 if they already are.",
    ),
    click.option("--image-key", type=click.Choice(["id", "file_name"]), help="What image ids are."),
    click.option("--skip-unknown-images", is_flag=True, help="Drop detections on unlisted images."),
)


def sampling(resamples: int = 1000) -> Decorator[Any]:
    return together(
        click.option("--resamples", type=int, metavar="N", help=f"Default: {resamples}."),
        click.option("--confidence", type=float, metavar="C", help="Default: 0.95."),
        click.option("--seed", type=int, metavar="N", help="Default: 0."),
        click.option("--cluster", metavar="AXIS", help="Resample whole groups, such as videos."),
    )


def evaluator_options(options: Options) -> Options:
    """The arguments for `Evaluator`, taken out of `options`."""
    if options.pop("no_use_cats"):
        options["use_cats"] = False
    return take(options, SETTINGS)
