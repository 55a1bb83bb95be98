from collections.abc import Iterable
from functools import partial
from inspect import signature
from typing import Any

import click

import vernier_arrow as va
from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output, refuse_inputs
from vernier_arrow.core.errors import UsageError, accepted, check_choice
from vernier_arrow.core.text import listed

_OWN = ("model", "by", "min_score", "per_class", "iou", "rank", "top")


@click.command(
    epilog=shared.example(
        "diagnose study --model baseline",
        "diagnose study --table operating --by severity",
        "diagnose fog.json --gt gt.json --table confusion --min-score 0.5",
    )
)
@click.argument("source")
@shared.option("--gt FILE", "The ground truth, if SOURCE is one run's detections.")
@shared.option(
    "--table errors|confusion|operating|calibration|reliability|images",
    "What to emit. Default: errors.",
    default="errors",
)
@shared.option("--model MODEL", "The model to examine. Default: each in turn.")
@shared.repeatable(
    "--by run|corruption|severity|class|slice", "Give this rows of its own. Default: corruption."
)
@shared.option(
    "--min-score S|best-f1|precision=P|recall=R",
    "The lowest score to keep, or how to choose it on the clean run. "
    "Default: best-f1; for errors, calibration and reliability, every score.",
)
@shared.option("--per-class", "Choose a score threshold for each class.")
@shared.option("--iou T", "The overlap at which a detection is right. Default: 0.5.", type=float)
@shared.option("--rank change|errors", "What makes an image the worst. Default: change.")
@shared.option("--top N", "Rows to keep of each ranking of images or confusions.", type=int)
@shared.slices
@shared.settings
@shared.reading
@shared.accept("contradicted", "copied", "stale")
@shared.output
def diagnose(source: str, gt: str | None, table: str, **options: Any) -> None:
    """Why a model fails, and what happens at the score threshold that it ships with.

    SOURCE is the folder that `sweep` wrote or, with --gt, one run's detections.
    """
    from vernier_arrow.diagnosis import DIAGNOSES
    from vernier_arrow.writers.diagnoses import FORMATS, render_diagnosis

    output = Output(options)
    refuse_inputs(output.paths, [source])
    check_choice("table", table.lower(), DIAGNOSES)
    function, own = DIAGNOSES[table.lower()], shared.take(options, _OWN)
    if foreign := own.keys() - signature(function).parameters.keys():
        raise UsageError(f"--table {table} does not take {_flags(foreign)}.")
    opened = _study(source, options) if gt is None else _result(source, gt, options)
    found = function(opened, progress=output.progress, **own)
    output.write(found, {name: partial(render_diagnosis, found, name) for name in FORMATS})


def _result(detections: str, gt: str, options: shared.Options) -> Any:
    from vernier_arrow.study.names import is_study

    if is_study(detections):
        raise UsageError(f"{detections} is a study, which holds its own truth. Drop --gt.")
    evaluator = va.Evaluator(gt, **shared.evaluator_options(options))
    return evaluator.evaluate(detections, manifest=options.pop("slices"), **shared.given(options))


def _study(path: str, options: shared.Options) -> Any:
    from vernier_arrow.study.names import is_study

    if not is_study(path):
        raise UsageError(f"{path} is not a study. For one run's detections, pass --gt.")
    slicing, codes = shared.take(options, ("slices", "cross")), accepted(options.pop("accept"))
    if fixed := [name for name, value in shared.given(options).items() if value is not False]:
        raise UsageError(f"a study keeps the settings of its sweep. Drop {_flags(fixed)}.")
    return va.Study(path, **slicing).accepting(codes)


def _flags(names: Iterable[str]) -> str:
    return listed(f"--{name.replace('_', '-')}" for name in sorted(names))
