import warnings
from typing import Any

import click

import vernier_arrow as va
from vernier_arrow.cli import options as shared
from vernier_arrow.cli import resampling
from vernier_arrow.cli.output import Output
from vernier_arrow.core.errors import GateError, InputWarning, UsageError


@click.command(
    epilog=shared.example(
        "compare study --base baseline --candidate augmented --by corruption",
        "compare study --base baseline --candidate augmented --max-drop 0.01",
        "compare clean.json fog.json --gt gt.json",
    )
)
@click.argument("source", required=False, callback=shared.noted)
@click.argument("other", required=False, callback=shared.noted)
@shared.option("--base MODEL", "By name, or as AXIS=VALUE,AXIS=VALUE.", callback=shared.noted)
@shared.option("--candidate MODEL", "The model to judge, named likewise.", callback=shared.noted)
@shared.option("--gt FILE", "The ground truth, if two detection files are compared.")
@shared.metric
@resampling.min_score
@shared.repeatable("--by corruption|slice|class", "Add rows for each of these.")
@shared.option("--max-drop X", "Exit 3 on a drop of more than X.", type=float)
@shared.repeatable(
    "--gate rpc|corruption[=NAME]|class[=NAME]|AXIS[=VALUE]", "Gate this too, besides P and mPC."
)
@shared.accept(
    "copied",
    "inconclusive",
    "kept",
    "other-recipe",
    "partial",
    "stale",
    "unequal-seeds",
    "unfinished",
    "zero-base",
)
@resampling.options()
@shared.grid
@shared.slices
@shared.settings
@shared.reading
@shared.output
def compare(**options: Any) -> None:
    """Whether a candidate really differs from a base, with paired intervals.

    SOURCE is a study with --base and --candidate. Or it is the base and OTHER the candidate:
    two studies, or two detection files with --gt.
    """
    output = Output(options)
    settings, reading = shared.evaluator_options(options), shared.take(options, shared.READING)
    if options["gt"]:
        reading |= {"manifest": options.pop("slices"), "cross": options.pop("cross")}
        # The results carry their findings, and comparing them warns of those.
        with warnings.catch_warnings(action="ignore", category=InputWarning):
            evaluator = va.Evaluator(options.pop("gt"), **settings)
            for side in filter(options.get, ("source", "other", "base", "candidate")):
                options[side] = evaluator.evaluate(
                    options[side], accept=options["accept"], **reading
                )
    elif settings or any(reading.values()):
        raise UsageError("a study has its settings already.", "These options need {--gt}.")
    try:
        output.write(va.compare(progress=output.progress, **shared.given(options)))
    except GateError as error:
        output.write(error.table)
        raise
