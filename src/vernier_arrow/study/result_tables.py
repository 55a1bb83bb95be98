"""A study's runs, image axes and per-run results as tables, and back."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from vernier_arrow.core.schemas import UNASSIGNED, axes_of, make_table, metadata_of
from vernier_arrow.core.slices import ImageAxes
from vernier_arrow.study.findings import decode_findings, encode_findings
from vernier_arrow.study.layout import Header, StoredRun


def runs_table(runs: Sequence[StoredRun], axes: Sequence[str], header: Header) -> pa.Table:
    columns = {
        "run": [run.name for run in runs],
        "axes": {axis: [run.axes.get(axis, UNASSIGNED) for run in runs] for axis in axes},
        "status": [run.status for run in runs],
        "matches": [run.matches for run in runs],
        "messages": [[each.words("shell") for each in run.findings] for run in runs],
        "findings": [encode_findings(run.findings) for run in runs],
    }
    return make_table("study.runs", columns, **header.stamp)


def runs_from(table: pa.Table) -> list[StoredRun]:
    axes = axes_of(table)
    return [
        StoredRun(
            r["run"],
            {a: r[a] for a in axes},
            r["status"],
            r["matches"],
            decode_findings(r.get("findings"), r["messages"]),
        )
        for r in table.to_pylist()
    ]


def image_axes_table(axes: ImageAxes, n_images: int, header: Header) -> pa.Table:
    columns = {"image_index": np.arange(n_images), "axes": axes}
    return make_table("study.image_axes", columns, **header.stamp)


def image_axes_from(table: pa.Table) -> ImageAxes:
    return {axis: table[axis].to_pylist() for axis in axes_of(table)}


def run_table(table: pa.Table, run: StoredRun, axes: Sequence[str], header: Header) -> pa.Table:
    """One run's `slices` or `per_class`, with its name and axes in front."""
    columns = {
        **dict(zip(table.schema.names, table.columns, strict=True)),
        "run": [run.name] * len(table),
        "axes": {axis: [run.axes.get(axis, UNASSIGNED)] * len(table) for axis in axes},
        "metrics": {name: table[name] for name in header.settings.names},
    }
    return make_table(f"study.{metadata_of(table)['table']}", columns, **header.stamp)
