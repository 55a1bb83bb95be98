from functools import cache
from typing import Any

import click

import vernier_arrow as va
from vernier_arrow.cli import options as shared
from vernier_arrow.cli import resampling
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
@shared.option("--gt FILE", "The ground truth: COCO, YOLO, VOC or a table.", required=True)
@shared.option("--dt FILE", "The detections: a file, or a folder of one run.", required=True)
@shared.option("--manifest FILE", "Image manifest: a key, then a column per axis.")
@shared.cross
@shared.option("--label TEXT", "The name by which `aggregate` knows this run.")
@shared.settings
@shared.reading
@shared.accept("contradicted")
@click.option("--table", type=click.Choice(_TABLES), help="What to emit. Default: slices.")
@shared.option("--min-score S", "For per_image: count only scores of at least S.", type=float)
@shared.repeatable("--save TABLE=PATH", "Write another table too, in its extension's format.")
@shared.option("--intervals", "Short for --table intervals.")
@shared.repeatable("--metric NAME", "A metric for --intervals; by default, the first.")
@resampling.options()
@shared.output
def evaluate(gt: str, dt: str, table: str | None, intervals: bool, **options: Any) -> None:
    """AP and AR of one run, overall and by image slice."""
    from vernier_arrow.evaluation.loading import load_together

    output = Output(options)
    main = table or ("intervals" if intervals else "slices")
    wanted = {main, *(target.table for target in output.targets if target.table)}
    if unknown := wanted - set(_TABLES):
        raise UsageError(f"there is no table {listed(unknown)}. Choose from {listed(_TABLES)}.")
    sampling = shared.take(options, ("metric", *resampling.NAMES))
    # To vernier, --metric chooses the kind of summary: ap, which is ours, or olrp.
    if "olrp" in sampling.get("metric", ()):
        raise UsageError("--metric olrp is not supported: there is no LRP error, only AP and AR.")
    if (intervals or sampling not in ({}, {"metric": ("ap",)})) and "intervals" not in wanted:
        raise UsageError(
            "--metric and the options of resampling apply only to the intervals table."
        )
    min_score = options.pop("min_score")
    if min_score is not None and "per_image" not in wanted:
        raise UsageError("a score threshold applies only to one table.", "Add {--table:per_image}.")

    evaluator, detections = load_together(gt, dt, **shared.evaluator_options(options))
    result = evaluator.evaluate(detections, **shared.given(options))

    @cache
    def named(name: str) -> Any:
        if name == "intervals":
            return va.intervals(result, progress=output.progress, **sampling)
        if name == "per_image" and min_score is not None:
            return result.per_image_at(min_score)
        return getattr(result, name)

    def summary(width: int | None) -> bytes:
        from vernier_arrow.writers.text import summary_text

        return summary_text(result.slices, result.settings, width).encode()

    output.write(named(main), {"text": summary} if main == "slices" else None, named)
