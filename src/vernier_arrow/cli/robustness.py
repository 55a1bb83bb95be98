from typing import Any

import click

import vernier_arrow as va
from vernier_arrow.cli import options as shared
from vernier_arrow.cli import resampling
from vernier_arrow.cli.aggregate import result_paths
from vernier_arrow.cli.output import Output, refuse_inputs
from vernier_arrow.core.errors import UsageError


@click.command(
    epilog=shared.example(
        "robustness study --by corruption --emit markdown", "robustness study --intervals"
    )
)
@click.argument("source", nargs=-1, required=True)
@shared.option("--manifest FILE", "With result documents: a key and axes for each.")
@shared.metric
@resampling.min_score
@shared.repeatable("--by corruption|group|severity|slice|class", "Break the table down by this.")
@shared.grid
@shared.slices
@shared.option("--intervals", "Add intervals. Needs a study.")
@resampling.options()
@shared.output
def robustness(source: tuple[str, ...], **options: Any) -> None:
    """P, mPC and rPC for each model.

    SOURCE is a study, a table with a row per run, or result documents with --manifest.
    """
    output = Output(options)
    if len(source) > 1 and not options["manifest"]:
        raise UsageError("results need a corruption and a severity.", "Pass a {--manifest}.")
    refuse_inputs(output.paths, () if options["manifest"] else source)
    opened: Any = source[0]
    if slicing := shared.take(options, ("slices", "cross")):
        opened = va.Study(source[0], **slicing)
    elif options["manifest"]:
        opened = result_paths(list(source), output)
    output.write(va.robustness(opened, progress=output.progress, **shared.given(options)))
