from collections.abc import Callable
from operator import itemgetter
from typing import Any

import click

import vernier_arrow as va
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
@shared.option("--gt FILE", "The ground truth. An existing study needs none.")
@shared.option("--runs DIR", "The folder of detection files.", callback=shared.noted)
@shared.option(
    "--out DIR", "The study to write, or to resume: a folder, or a URL such as s3://bucket/study."
)
@shared.option("--manifest FILE", "A key and axes for each run.")
@shared.option("--pattern TEXT", "The axes from each run's name.")
@shared.repeatable("--exclude GLOB", "Leave out the files that match.")
@shared.repeatable("--only GLOB", "Evaluate just these runs, with the reading options given.")
@shared.accept("contradicted", "copied", "stale", "damaged")
@shared.option("--dry-run", "Show how each file is understood, and stop.")
@shared.option("--prune", "Forget the runs whose files are gone or excluded.")
@shared.slices
@shared.grid
@shared.option("--jobs N", "Worker processes. Default: every core.", type=click.IntRange(1))
@shared.option("--scheduler ADDRESS", "A Dask scheduler: tcp://HOST:PORT.")
@shared.settings
@shared.reading
@shared.output
def sweep(dry_run: bool, **options: Any) -> None:
    """Evaluate a folder of runs into a study, and print its robustness table."""
    output = Output(options)
    if dry_run:
        return _show_plan(output, options)
    return show_study(va.sweep, output, options)


def show_study(make: Callable[..., Any], output: Output, options: dict[str, Any]) -> None:
    """Its summary is written even if some runs failed."""
    settings = shared.evaluator_options(options)
    try:
        output.write(make(progress=output.progress, **shared.given(options), **settings).summary)
    except SweepError as error:
        output.write(error.study.summary)
        raise


def _show_plan(output: Output, options: dict[str, Any]) -> None:
    from vernier_arrow.sweeps.discovery import make_plan

    if options["runs"] is None:
        raise UsageError("a dry run shows how a folder is understood.", "Pass {--runs}.")
    findings: list[Finding] = []
    runs, manifest, pattern, exclude = itemgetter("runs", "manifest", "pattern", "exclude")(options)
    inputs, iou_type = (options["gt"], options["slices"]), options["iou_type"] or "bbox"
    plan = make_plan(runs, manifest, pattern, exclude, inputs, findings, iou_type)
    warn(findings)
    output.write(plan.table)
    plan.check()
