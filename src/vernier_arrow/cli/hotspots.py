from typing import Any

import click

import vernier_arrow as va
from vernier_arrow.cli import options as shared
from vernier_arrow.cli import resampling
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
@shared.option(
    "--model MODEL", "The model to examine. Default: each in turn, but --lost needs one."
)
@shared.option("--metric NAME", "The metric to rank by. Default: ap.")
@shared.option("--top N", "Rows to keep. Default: 10 in text, else all.", type=click.IntRange(1))
@shared.option("--min-objects N", "Rank no cell with fewer objects. Default: 10.", type=int)
@shared.option("--lost CORRUPTION", "List the objects that it makes the model lose.")
@shared.option("--category CLASS", "With --lost: only this class.")
@shared.option("--slice AXIS=VALUE", "With --lost: only this image slice.")
@shared.option("--severity N", "With --lost: only this severity.")
@shared.option("--min-score S|best-f1", "The threshold of --lost and of a rate. Default: best-f1.")
@shared.over
@shared.slices
@resampling.options()
@shared.output
def hotspots(study: str, lost: str | None, top: int | None, **options: Any) -> None:
    """The classes and image slices that each corruption hurts most, ranked by evidence.

    STUDY is the folder that `sweep` wrote.
    """
    from vernier_arrow.analysis.hotspots import best_ranked
    from vernier_arrow.writers.formats import render

    output = Output(options)
    opened = va.Study(study, **shared.take(options, ("slices", "cross")))
    cell = shared.take(options, ("category", "slice", "severity"))
    if lost:
        table = va.lost_objects(
            opened, lost, **shared.take(options, ("model", "over", "min_score")), **cell
        )
        return output.write(table.slice(0, top))
    if cell:
        raise UsageError("--category, --slice and --severity choose a cell for --lost.")
    table = va.hotspots(opened, progress=output.progress, **shared.given(options))
    text = {"text": lambda width: render(best_ranked(table, top or _SHOWN), "text", width)}
    return output.write(best_ranked(table, top) if top else table, text)
