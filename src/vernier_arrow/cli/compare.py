from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output
from vernier_arrow.core.errors import GateError, UsageError


@click.command(
    epilog=shared.example(
        "compare study --base baseline --candidate augmented --by corruption",
        "compare study --base baseline --candidate augmented --max-drop 0.01",
        "compare clean.json fog.json --gt gt.json",
    )
)
@click.argument("source", required=False)
@click.argument("other", required=False)
@click.option("--base", metavar="MODEL", help="By name, or as AXIS=VALUE,AXIS=VALUE.")
@click.option("--candidate", metavar="MODEL")
@click.option("--gt", metavar="FILE", help="The ground truth, if two detection files are compared.")
@shared.metric
@click.option("--by", multiple=True, metavar="corruption|slice", help="Add rows for each.")
@click.option("--max-drop", type=float, metavar="X", help="Exit 3 on a clear drop of more than X.")
@click.option(
    "--gate",
    multiple=True,
    metavar="rpc|corruption[=NAME]|AXIS[=VALUE]",
    help="More for the gate to cover than P and mPC. Repeatable.",
)
@shared.sampling()
@shared.grid
@shared.slices
@shared.settings
@shared.reading
@shared.output
def compare(emit: list[str], quiet: bool, **options: Any) -> None:
    """Whether a candidate really differs from a base, by a paired bootstrap over images.

    Give a study with --base and --candidate, two studies, or two detection files with --gt.
    """
    import vernier_arrow as va

    named = ("source", "other", "base", "candidate", "gt", "slices")
    output = Output(emit, quiet, [options[name] for name in named])
    settings, reading = shared.evaluator_options(options), shared.take(options, shared.READING)
    if options["gt"]:
        evaluator = va.Evaluator(options.pop("gt"), **settings)
        slicing = {"manifest": options.pop("slices"), "cross": options.pop("cross")}
        for side in filter(options.get, named[:4]):
            options[side] = evaluator.evaluate(options[side], **slicing, **reading)
    elif settings or any(reading.values()):
        raise UsageError("a study has its settings already. These options need --gt.")
    try:
        output.write(va.compare(progress=not quiet, **shared.given(options)))
    except GateError as error:
        output.write(error.table)
        raise
