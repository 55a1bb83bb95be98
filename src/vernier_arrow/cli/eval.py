from functools import cache
from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.text import listed

_TABLES = ("slices", "per_class", "per_image", "per_detection", "curves", "intervals")


@click.command(
    "eval",
    epilog=shared.example(
        "eval --gt gt.json --dt fog.json",
        "eval --gt gt.json --dt fog.json --manifest images.csv --label fog --emit json=out.json",
    ),
)
@click.option("--gt", required=True, metavar="FILE", help="The ground truth.")
@click.option("--dt", required=True, metavar="FILE", help="The detections, or a YOLO folder.")
@click.option("--manifest", metavar="FILE", help="Image manifest: a key, then a column per axis.")
@shared.cross
@click.option("--label", metavar="TEXT", help="The name by which `aggregate` knows this run.")
@shared.settings
@shared.reading
@click.option("--table", type=click.Choice(_TABLES), help="What to emit. Default: slices.")
@click.option("--save", multiple=True, metavar="TABLE=PATH", help="Write another table too.")
@click.option("--intervals", is_flag=True, help="Short for --table intervals: bootstrap intervals.")
@shared.metric
@shared.sampling()
@shared.output
def evaluate(
    gt: str, dt: str, table: str | None, intervals: bool, save: tuple[str, ...], **options: Any
) -> None:
    """COCO AP and AR of one run, overall and by image slice."""
    import vernier_arrow as va
    from vernier_arrow.writers.text import summary_text

    inputs = gt, dt, options["manifest"]
    quiet = options.pop("quiet")
    output = Output(options.pop("emit"), quiet, inputs, save)
    main = table or ("intervals" if intervals else "slices")
    wanted = {main, *(target.table for target in output.targets if target.table)}
    if unknown := wanted - set(_TABLES):
        raise UsageError(f"there is no table {listed(unknown)}. Choose from {listed(_TABLES)}.")
    sampling = shared.take(options, ("metric", *shared.SAMPLING))
    if (sampling or intervals) and "intervals" not in wanted:
        raise UsageError("--metric and the bootstrap's options apply only to the intervals table.")

    evaluator = va.Evaluator(gt, **shared.evaluator_options(options))
    result = evaluator.evaluate(dt, **shared.given(options))

    @cache
    def named(name: str) -> Any:
        if name == "intervals":
            return va.intervals(result, progress=not quiet, **sampling)
        return getattr(result, name)

    def summary(width: int | None) -> bytes:
        return summary_text(result.slices, result.settings, width).encode()

    output.write(named(main), {"text": summary} if main == "slices" else None, named)
