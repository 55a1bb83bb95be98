from pathlib import Path
from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import hush, refuse_inputs


@click.command(epilog=shared.example("report study --out report.html --figures figures"))
@click.argument("source")
@click.option("--out", required=True, type=Path, metavar="FILE", help="The HTML file to write.")
@click.option("--figures", metavar="DIR", help="Also save each figure there as SVG and PNG.")
@click.option("--title", metavar="TEXT")
@click.option("--metric", metavar="NAME", help="Default: ap.")
@shared.grid
@shared.slices
@shared.sampling(resamples=200)
@click.option("--quiet", is_flag=True, help="No warnings or progress.")
def report(source: str, out: Path, quiet: bool, **options: Any) -> None:
    """One HTML file that works offline.

    SOURCE is a study, a table with a row per run, an aggregate, or one result.
    --resamples 0 leaves out what needs the bootstrap.
    """
    import vernier_arrow as va

    hush(quiet)
    refuse_inputs([out.expanduser()], [source, options["slices"]])
    slicing = shared.take(options, ("slices", "cross"))
    opened = va.Study(source, **slicing) if slicing else source
    va.write_report(opened, out, progress=not quiet, **shared.given(options))
    if not quiet:
        click.echo(f"Wrote {out}.")
