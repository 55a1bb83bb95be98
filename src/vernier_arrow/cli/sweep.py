from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output
from vernier_arrow.core.errors import SweepError, UsageError, warn
from vernier_arrow.core.findings import Finding


@click.command(
    epilog=shared.example(
        "sweep --gt gt.json --runs runs --out study --slices images.csv",
        "sweep --runs runs --pattern '{model}/{corruption}/{severity}' --dry-run",
    )
)
@click.option("--gt", metavar="FILE", help="The ground truth. An existing study needs none.")
@click.option("--runs", metavar="DIR", help="The folder of detection files.")
@click.option("--out", metavar="DIR", help="The study to write, or to resume.")
@click.option("--manifest", metavar="FILE", help="A key and axes for each run.")
@click.option("--pattern", metavar="TEXT", help="The axes from each run's name.")
@click.option("--exclude", multiple=True, metavar="GLOB", help="Leave out files. Repeatable.")
@click.option("--dry-run", is_flag=True, help="Show how each file is understood, and stop.")
@click.option("--prune", is_flag=True, help="Forget the runs whose files are gone or excluded.")
@shared.slices
@shared.grid
@click.option("--jobs", type=click.IntRange(1), metavar="N", help="Default: every core.")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler: tcp://HOST:PORT.")
@shared.settings
@shared.reading
@shared.output
def sweep(dry_run: bool, emit: list[str], quiet: bool, **options: Any) -> None:
    """Evaluate a folder of runs into a study, and print its robustness table."""
    import vernier_arrow as va

    output = Output(emit, quiet, [options[name] for name in ("gt", "runs", "manifest", "slices")])
    if dry_run:
        return _show_plan(output, options)
    settings = shared.evaluator_options(options)
    try:
        study = va.sweep(progress=not quiet, **shared.given(options), **settings)
    except SweepError as error:
        output.write(error.study.summary)
        raise
    return output.write(study.summary)


def _show_plan(output: Output, options: dict[str, Any]) -> None:
    from vernier_arrow.sweeps.discovery import make_plan

    if options["runs"] is None:
        raise UsageError("--dry-run shows the files under --runs. Pass that too.")
    findings: list[Finding] = []
    described = (options[name] for name in ("runs", "manifest", "pattern", "exclude"))
    runs, manifest, pattern, exclude = described
    plan = make_plan(runs, manifest, pattern, exclude, (options["gt"], options["slices"]), findings)
    warn(findings)
    output.write(plan.table)
    plan.check()
