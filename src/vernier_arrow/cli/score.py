import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output


@click.command(epilog=shared.example("score dataset.parquet --config config.json --emit json"))
@click.argument("dataset")
@click.option("--config", metavar="FILE", help="JSON with average, iou_range, label_map and so on.")
@click.option("--box-format", type=shared.BOX_FORMAT, help="Of both sides. Default: xywh.")
@shared.output
def score(
    dataset: str, config: str | None, box_format: str | None, emit: list[str], quiet: bool
) -> None:
    """Mean average precision of a data set with image_id, label and predictions."""
    import vernier_arrow as va
    from vernier_arrow.evaluation.scorer_config import read_config
    from vernier_arrow.writers.documents import to_json
    from vernier_arrow.writers.text import terminal_text

    output = Output(emit, quiet, [dataset, config])
    settings = read_config(config) if config else {}
    result = va.average_precision(dataset, box_format=box_format, **settings)

    def text(width: int | None) -> bytes:
        return "\n".join(terminal_text(shown, width) for shown in result.displays()).encode()

    output.write(result.table, {"text": text, "json": lambda _: to_json(result.to_dict())})
