from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.aggregate import result_paths
from vernier_arrow.cli.output import Output
from vernier_arrow.core.errors import UsageError


@click.command(
    epilog=shared.example(
        "robustness study --by corruption --emit markdown", "robustness study --intervals"
    )
)
@click.argument("source", nargs=-1, required=True)
@click.option("--manifest", metavar="FILE", help="With result documents: a key and axes for each.")
@shared.metric
@click.option("--by", multiple=True, metavar="corruption|group|severity|slice", help="Break down.")
@shared.grid
@shared.slices
@click.option("--intervals", is_flag=True, help="Add bootstrap intervals. Needs a study.")
@shared.sampling()
@shared.output
def robustness(source: tuple[str, ...], emit: list[str], quiet: bool, **options: Any) -> None:
    """P, mPC and rPC for each model.

    SOURCE is a study, a table with a row per run, or result documents with --manifest.
    """
    import vernier_arrow as va

    inputs = [options["manifest"], options["slices"], *(() if options["manifest"] else source)]
    output = Output(emit, quiet, inputs)
    opened: Any = source[0]
    if slicing := shared.take(options, ("slices", "cross")):
        opened = va.Study(source[0], **slicing)
    elif options["manifest"]:
        opened = result_paths(list(source), output)
    if len(source) > 1 and not options["manifest"]:
        raise UsageError("several results need a --manifest with their corruption and severity.")
    output.write(va.robustness(opened, progress=not quiet, **shared.given(options)))
