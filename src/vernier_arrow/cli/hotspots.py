from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output
from vernier_arrow.core.errors import UsageError

_SHOWN = 10


@click.command(
    epilog=shared.example(
        "hotspots study --model baseline",
        "hotspots study --model baseline --lost fog --slice time=night",
    )
)
@click.argument("study")
@click.option("--model", metavar="MODEL", help="Default: each in turn.")
@click.option("--metric", metavar="NAME", help="Default: ap.")
@click.option("--top", type=click.IntRange(1), metavar="N", help="Default: 10 in text, else all.")
@click.option("--min-objects", type=int, metavar="N", help="Fewer leave a cell unranked: 10.")
@click.option("--lost", metavar="CORRUPTION", help="List the objects that it makes the model lose.")
@click.option("--category", metavar="CLASS", help="With --lost: only this class.")
@click.option("--slice", metavar="AXIS=VALUE", help="With --lost: only this image slice.")
@click.option("--severity", metavar="N", help="With --lost: only this severity.")
@shared.over
@shared.slices
@shared.sampling(resamples=200)
@shared.output
def hotspots(
    study: str, lost: str | None, top: int | None, emit: list[str], quiet: bool, **options: Any
) -> None:
    """The classes and image slices that each corruption hurts most, ranked by evidence."""
    import vernier_arrow as va
    from vernier_arrow.analysis.hotspots import best_ranked
    from vernier_arrow.writers.formats import render

    output = Output(emit, quiet, [options["slices"]])
    opened = va.Study(study, **shared.take(options, ("slices", "cross")))
    cell = shared.take(options, ("category", "slice", "severity"))
    if lost:
        table = va.lost_objects(opened, lost, **shared.take(options, ("model", "over")), **cell)
        return output.write(table.slice(0, top))
    if cell:
        raise UsageError("--category, --slice and --severity choose a cell for --lost.")
    table = va.hotspots(opened, progress=not quiet, **shared.given(options))
    text = {"text": lambda width: render(best_ranked(table, top or _SHOWN), "text", width)}
    return output.write(best_ranked(table, top) if top else table, text)
