"""From a `COCOeval`'s snapshot to our `Result`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.compat.accumulation import accumulated
from vernier_arrow.compat.files import Columns
from vernier_arrow.compat.snapshot import Snapshot, Unsupported
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import fixed_lists, from_numpy
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Cross, TableSource
from vernier_arrow.core.metrics import AREA_RANGES, ROUNDING
from vernier_arrow.evaluation.canonical import evaluate_canonical
from vernier_arrow.evaluation.result import Result
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.kernel.lanes import COCO_RANGES, area_bits
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.formats import read_dataset
from vernier_arrow.readers.formats.source import Source


def result_of(
    snapshot: Snapshot, truth: Any, label: str | None, slices: TableSource | None, cross: Cross
) -> Result:
    rules = snapshot.rules
    if not set(rules.area_ranges) <= set(COCO_RANGES):
        raise UsageError(
            "a result has COCO's area ranges, and these params have others.",
            "Evaluate again with the default areaRng.",
            "area-ranges",
        )
    document, detections = _as_tables(snapshot, truth)
    settings = make_settings(rules.iou_type, rules.thresholds, rules.caps, rules.use_cats, "coco")
    geometry = GEOMETRIES[rules.iou_type]
    result = evaluate_canonical(
        read_dataset(Source(document, geometry, is_truth=True)),
        read_dataset(Source(detections, geometry, is_truth=False)),
        settings,
        sigmas=rules.sigmas or None,
        label=label,
        slices=slices,
        cross=cross,
    )
    # A detection's area is whatever its dict said, which need not be that of its shape.
    matches = result.matches
    areas = area_bits(snapshot.detections["area"]).take(matches.row)
    if np.array_equal(areas, matches.flags.areas):
        return result
    matches = replace(matches, flags=replace(matches.flags, areas=areas))
    return Result(result.truth, matches, result.shapes, result.partitions, label, result.findings)


def _as_tables(snapshot: Snapshot, truth: Any) -> tuple[dict[str, Any], pa.Table]:
    """Make a COCO document and a table of detections. `truth` has the names and sizes."""
    images = _listing(snapshot.images, truth.imgs, ("file_name", "width", "height"))
    categories = _listing(snapshot.rules.categories, truth.cats, ("name",))
    image_ids, category_ids = (
        np.array([row["id"] for row in rows]) for rows in (images, categories)
    )

    def table(columns: Columns, *unwanted: str) -> pa.Table:
        ids = {
            "image_id": image_ids.take(columns["image"]),
            "category_id": category_ids.take(columns["category"]),
        }
        dropped = {"image", "category", *unwanted}
        return pa.table({k: _arrow(v) for k, v in (ids | columns).items() if k not in dropped})

    objects = snapshot.objects
    if snapshot.rules.sigmas:
        objects = objects | {"num_keypoints": (~objects["ignore"]).astype(np.int64)}
    document = {"images": images, "categories": categories, "annotations": table(objects, "ignore")}
    return document, table(snapshot.detections, "id", "area")


def _listing(ids: Any, known: dict[Any, Any], keys: tuple[str, ...]) -> list[dict[str, Any]]:
    return [
        {"id": number} | {key: known[number][key] for key in keys if key in known.get(number, ())}
        for number in np.asarray(ids).tolist()
    ]


def _arrow(values: Array) -> pa.Array:
    if values.dtype.kind in "OU":
        return pa.array(values.tolist())
    return fixed_lists(values) if values.ndim == 2 else from_numpy(values)


def differences(result: Result, snapshot: Snapshot, recall_points: Array) -> list[Finding]:
    """Report an AP that differs because a `Result` keeps none of pycocotools' quirks."""
    with suppress(Unsupported):
        snapshot = replace(snapshot, rules=replace(snapshot.rules, area_ranges=(*COCO_RANGES,)))
        precision = accumulated(snapshot, recall_points)["precision"]
        for metric in result.settings.metrics:
            if metric.kind != "AP" or metric.threshold is not None:
                continue
            values = precision[..., list(AREA_RANGES).index(metric.area), -1]
            theirs = float(values[values > -1].mean()) if (values > -1).any() else -1.0
            ours = -1.0 if (value := result.stats[metric.name]) is None else value
            if abs(ours - theirs) > ROUNDING:
                problem = f"{metric.name} is {ours:.6f} here, and {theirs:.6f} by pycocotools."
                fix = "Look for an annotation with the id 0, placeholder areas, or other recThrs."
                return [Finding("differs-from-pycocotools", problem, fix)]
    return []
