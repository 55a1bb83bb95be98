"""Precision, recall and F1 as columns of the run table. A study does not store them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace

import polars as pl
import pyarrow as pa

from vernier_arrow.analysis.frames import slice_frame
from vernier_arrow.analysis.grid import Grid, make_grid
from vernier_arrow.analysis.run_table import RunTable, metric_column, of_study
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.diagnosis.inputs import MinScore
from vernier_arrow.diagnosis.thresholds import BEST_F1, Deployed
from vernier_arrow.stats.cells import Layout
from vernier_arrow.stats.rates import RATES, rates_in_cells
from vernier_arrow.study.reader import Study


def needs_threshold(metrics: Sequence[str], min_score: MinScore | None) -> bool:
    """A threshold that no metric uses is refused, lest AP be taken for AP at that threshold."""
    if min_score is not None and stored_among(metrics) == list(metrics):
        raise UsageError(
            "a score threshold applies only to precision, recall and f1 from detections.",
            "Add {--metric:f1}, or drop {--min-score}.",
        )
    return stored_among(metrics) != list(metrics)


def deployed_for(
    study: Study, metrics: Sequence[str], min_score: MinScore | None
) -> Deployed | None:
    if not needs_threshold(metrics, min_score):
        return None
    return Deployed(study, BEST_F1 if min_score is None else min_score)


def stored_among(metrics: Sequence[str]) -> list[str]:
    return [name for name in metrics if name not in RATES]


def with_rates(
    runs: RunTable,
    metrics: list[str],
    deployed: Deployed | None,
    by: Collection[str] = (),
    among: Collection[str] | None = None,
) -> RunTable:
    """With `metrics`, in the cells of `by`. Only the runs `among` get values; by default, all."""
    if deployed is None:
        return runs
    study, schema = deployed.study, dict.fromkeys(map(metric_column, RATES), pl.Float64)
    layout = Layout(study.truth, study.partitions, by)
    cells = slice_frame(layout.cells)
    frames = [pl.DataFrame(schema={**cells.schema, "run": pl.String, **schema})]
    for run in (run for run in study.finished if among is None or run in among):
        rates = rates_in_cells(study.matches(run), study.truth, deployed(run), layout)
        values = {metric_column(name): own[0] for name, own in rates.items()}
        frames.append(cells.with_columns(run=pl.lit(run), **values).fill_nan(None))
    keys = ["run", "axis", "value"]
    frame = runs.frame.join(pl.concat(frames), keys, "left", maintain_order="left")
    return replace(runs, frame=frame, metrics=metrics)


def study_grid(
    study: Study,
    metric: str,
    deployed: Deployed | None,
    over: Sequence[str],
    choose: Callable[[Grid], Grid],
    findings: list[Finding],
) -> Grid:
    """The grid of the models that `choose` keeps. No other model is asked for a threshold."""
    runs = of_study(study, stored_among([metric]))
    grid = choose(make_grid(runs, runs.metrics[0], over, findings))
    if metric not in RATES:
        return grid
    runs = with_rates(runs, [metric], deployed, among=set(grid.run_names))
    return choose(make_grid(runs, metric, over, []))


def with_threshold(table: pa.Table, threshold: object | None) -> pa.Table:
    """Records in the metadata which scores were kept."""
    stated = {} if threshold is None else {b"vernier.min_score": str(threshold).encode()}
    return table.replace_schema_metadata(table.schema.metadata | stated)
