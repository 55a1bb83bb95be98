from typing import Any

import click

import vernier_arrow as va
from vernier_arrow.cli import options as shared
from vernier_arrow.cli import resampling
from vernier_arrow.cli.output import refuse_inputs
from vernier_arrow.storage.paths import locate


@click.command(epilog=shared.example("report study --out report.html --figures figures"))
@click.argument("source", callback=shared.noted)
@shared.option("--out PATH", "The HTML file to write.", required=True)
@shared.option("--figures DIR", "Also save each figure there as SVG and PNG.")
@shared.option("--image-dir DIR", "A study's images, for a gallery of the worst ones.")
@shared.option(
    "--min-score S|best-f1|precision=P|recall=R",
    "The deployed score threshold, or how to choose it on the clean run. Default: best-f1.",
)
@shared.option("--title TEXT", "The heading of the page.")
@shared.option("--metric NAME", "The metric to report on. Default: the protocol's first.")
@shared.grid
@shared.slices
@resampling.options()
@shared.quiet
def report(source: str, out: str, quiet: bool, **options: Any) -> None:
    """One HTML file that works offline.

    SOURCE is a study, a table with a row per run, an aggregate, or one result.
    --resamples 0 leaves out the sections that need intervals.
    """
    refuse_inputs([locate(out)])
    slicing = shared.take(options, ("slices", "cross"))
    opened = va.Study(source, **slicing) if slicing else source
    va.write_report(opened, out, progress=not quiet, **shared.given(options))
    if not quiet:
        click.echo(f"Wrote {out}.")
