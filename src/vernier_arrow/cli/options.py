"""Options that several verbs share. Each is named after the Python argument that it sets."""

import warnings
from collections.abc import Callable
from functools import reduce
from typing import Any, get_args

import click

from vernier_arrow.core import limits
from vernier_arrow.core.errors import InputWarning, UsageError
from vernier_arrow.core.inputs import (
    AreaFrom,
    BoxFormat,
    BoxUnits,
    Crowds,
    ImageKey,
    ProtocolName,
    Repeats,
)

Decorator = Callable[[Any], Any]
Options = dict[str, Any]

FORMATS = ("text", "json", "csv", "parquet", "arrow", "markdown", "latex")
READ = "vernier_arrow.read"
READING = (
    "box_format",
    "box_units",
    "class_map",
    "image_key",
    "skip_unknown_images",
    "resized",
    "repeats",
    "area_from",
)
_MATCHING = ("iou_type", "iou_thresholds", "max_dets", "use_cats", "sigmas", "threads")
_RULES = ("protocol", "area_ranges", "dilation_ratio")
SETTINGS = (*_MATCHING, *_RULES, "images", "categories", "gt_box_format", "gt_box_units", "crowds")


def example(*commands: str) -> str:
    return "\b\nExample:\n" + "\n".join(f"  vernier-arrow {command}" for command in commands)


def take(options: Options, names: tuple[str, ...]) -> Options:
    return given({name: options.pop(name) for name in names})


def given(options: Options) -> Options:
    """Those that the user set. The Python functions hold the defaults."""
    return {name: value for name, value in options.items() if value is not None and value != ()}


def noted(context: click.Context, _: click.Parameter, path: str | None) -> str | None:
    """The callback of whatever may name an input, so that `Output` will not overwrite it."""
    context.meta.setdefault(READ, []).append(path)
    return path


def option(usage: str, description: str, **more: Any) -> Decorator:
    """`usage` is as in the help: `--top N`, or `--quiet` for a switch. A FILE is an input."""
    flag, _, value = usage.partition(" ")
    kind: Options = {"metavar": value} if value else {"is_flag": True}
    if "FILE" in value:
        kind["callback"] = noted
    return click.option(flag, help=description, **kind | more)


def repeatable(usage: str, description: str) -> Decorator:
    return option(usage, f"{description} Repeatable.", multiple=True)


def choice(flag: str, literal: Any, description: str) -> Decorator:
    values = click.Choice(get_args(literal), case_sensitive=False)
    return click.option(flag, type=values, help=description)


def together(*decorators: Decorator) -> Decorator:
    return lambda command: reduce(lambda own, add: add(own), reversed(decorators), command)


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


def _names(context: click.Context, option: click.Parameter, text: str | None) -> list[str] | None:
    if text is None:
        return None
    if text.lower().endswith((".txt", ".csv", ".json")):
        from vernier_arrow.readers.subsets import read_subset

        noted(context, option, text)
        return read_subset(text)
    return [name.strip() for name in text.split(",") if name.strip()]


def _hush(_: click.Context, __: click.Parameter, quiet: bool) -> bool:
    if quiet:
        warnings.simplefilter("ignore", InputWarning)
    return quiet


def _unsupported(flag: str, reason: str, harmless: str | None = None) -> Decorator:
    """One of vernier's options, refused by name."""

    def check(_: click.Context, __: click.Parameter, value: str | None) -> None:
        if value not in (None, harmless):
            raise UsageError(f"{flag} {value} is not supported: {reason}.")

    return click.option(flag, hidden=True, expose_value=False, callback=check)


quiet = option("--quiet", "No warnings or progress.", callback=_hush)
output = together(
    repeatable("--emit FORMAT[=PATH]", f"{', '.join(FORMATS)}. Default: text, on stdout."), quiet
)
cross = repeatable("--cross A,B", "Add a joint cell for each combination of these axes' values.")
metric = repeatable("--metric NAME", "A metric to give, such as ap50.")
over = repeatable("--over AXIS", "Average over an axis, such as seed.")
grid = together(over, option("--allow-incomplete", "Use only the runs that all models have."))
slices = together(option("--slices FILE", "Image manifest: a key, then a column per axis."), cross)
settings = together(
    option("--iou-type bbox|segm|keypoints|boundary|obb", "The shapes to match. Default: bbox."),
    choice("--protocol", ProtocolName, "Whose rules apply. Default: coco, or lvis for its files."),
    option(
        "--iou-thresholds A,B,...|FIRST:LAST:COUNT",
        "The overlaps at which a detection is right. Default: 0.5:0.95:10.",
        callback=_numbers,
    ),
    option(
        "--max-dets A,B,...",
        "Caps per image and class; AP uses the largest. Default: 1,10,100.",
        callback=_numbers,
    ),
    option(
        "--area-ranges NAME=LOW:HIGH,...", "Sizes in square pixels. Default: small, medium, large."
    ),
    option(
        "--dilation-ratio R",
        "For boundary: its width, as a share of the image's diagonal. Default: 0.02.",
        type=float,
    ),
    click.option("--use-cats", type=bool, is_flag=False, flag_value=True, hidden=True),
    option("--no-use-cats", "Match regardless of class."),
    option("--images A,B,...|FILE", "Only these images.", callback=_names),
    option("--categories A,B,...|FILE", "Only these classes.", callback=_names),
    option("--sigmas FILE", "For keypoints: JSON from each category to its list of sigmas."),
    choice("--gt-box-format", BoxFormat, "The layout of the truth's boxes. Default: xywh."),
    choice("--gt-box-units", BoxUnits, "The units of the truth's boxes. Default: pixels."),
    choice("--crowds", Crowds, "What the truth's crowd regions are. Default: ignored."),
    option("--threads N", "Threads to use. Default: every core.", type=click.IntRange(0)),
    _unsupported("--parity-mode", "results always equal pycocotools', as in strict", "strict"),
)
reading = together(
    choice("--box-format", BoxFormat, "The layout of the detections' boxes. Default: xywh."),
    choice("--box-units", BoxUnits, "The units of the detections' boxes. Default: pixels."),
    option(
        "--class-map OFFSET|index|index1|FILE",
        "How the detections' classes become the truth's; 0 if they already are.",
    ),
    choice("--image-key", ImageKey, "Whether the detections give images' ids or file names."),
    option("--skip-unknown-images", "Drop detections on images that the truth does not list."),
    option(
        "--resized METHOD:WxH|none",
        "Coordinates are in the model's input: stretch, letterbox, fit or shortest.",
    ),
    choice("--repeats", Repeats, "What to do if whole images' detections come twice."),
    choice("--area-from", AreaFrom, "What sets the size of a detection with both. Default: box."),
)


def accept(*codes: str) -> Decorator:
    return repeatable("--accept CODE", f"Let a finding pass: {', '.join(codes)}.")


def evaluator_options(options: Options) -> Options:
    """The arguments for `Evaluator`, taken out of `options`."""
    if options.pop("no_use_cats"):
        options["use_cats"] = False
    return take(options, SETTINGS)
