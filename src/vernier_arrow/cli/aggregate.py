from typing import Any

import click

from vernier_arrow.cli import options as shared
from vernier_arrow.cli.output import Output, refuse_inputs
from vernier_arrow.core.errors import UsageError


@click.command(
    epilog=shared.example("aggregate --manifest runs.csv --results 'out/*.json' --baseline clean")
)
@click.option("--manifest", required=True, metavar="FILE", help="A key and axes for each run.")
@click.option("--results", multiple=True, metavar="GLOB", help="Results: a quoted glob, or paths.")
@click.argument("more", nargs=-1, metavar="[PATH]...")
@click.option("--baseline", metavar="VALUE", help="Add each mean's ratio to this value's (rPC).")
@shared.metric
@shared.cross
@click.option("--slice", metavar="AXIS=VALUE", help="Aggregate this image slice of every run.")
@shared.output
def aggregate(
    results: tuple[str, ...], more: tuple[str, ...], emit: list[str], quiet: bool, **options: Any
) -> None:
    """Means and baseline ratios over runs, for each value of each axis."""
    import pyarrow as pa

    import vernier_arrow as va

    output = Output(emit, quiet, [options["manifest"]])
    paths = result_paths([*results, *more], output)
    output.write(pa.table(va.aggregate(paths, **shared.given(options))))


def result_paths(patterns: list[str], output: Output) -> list[str]:
    """A glob may match what an earlier call wrote. That is replaced; a run's result is not."""
    from vernier_arrow.readers.results.sources import expand, holds_a_run

    if not patterns:
        raise UsageError("pass the runs' results with --results.")
    paths = [path for pattern in patterns for path in expand(pattern)]
    for target in filter(lambda path: path.exists(), output.paths):
        same = [path for path in paths if path.endswith(target.name) and target.samefile(path)]
        refuse_inputs([target], filter(holds_a_run, same))
        paths = [path for path in paths if path not in same]
    return paths
