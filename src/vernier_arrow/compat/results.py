"""From a `COCOeval`'s snapshot to our `Result`."""

from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

import numpy as np

from vernier_arrow.compat.accumulation import accumulated
from vernier_arrow.compat.snapshot import Snapshot, Unsupported
from vernier_arrow.compat.tables import as_tables
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import UsageError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Cross, IouType, TableSource
from vernier_arrow.core.metrics import AREA_RANGES
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.evaluation.result import Result
from vernier_arrow.kernel.lanes import COCO_RANGES, area_bits


def result_of(
    snapshot: Snapshot, truth: Any, label: str | None, manifest: TableSource | None, cross: Cross
) -> Result:
    rules = snapshot.rules
    if not set(rules.area_ranges) <= set(COCO_RANGES):
        raise UsageError(
            "a result has COCO's area ranges, and these params have others.",
            "Evaluate again with the default areaRng.",
        )
    document, detections = as_tables(snapshot, truth)
    evaluator = Evaluator(
        document,
        iou_type=cast(IouType, rules.iou_type),
        iou_thresholds=rules.thresholds,
        max_dets=rules.caps,
        use_cats=rules.use_cats,
        sigmas=rules.sigmas or None,
        gt_box_format="xywh",
        gt_box_units="pixels",
    )
    result = evaluator.evaluate(
        detections,
        label=label,
        manifest=manifest,
        cross=cross,
        box_format="xywh",
        box_units="pixels",
        class_map=0,
        image_key="id",
        accept="contradicted",
    )
    # A detection's area is whatever its dict said, which need not be that of its shape.
    matches = result.matches
    areas = area_bits(snapshot.detections["area"]).take(matches.row)
    if np.array_equal(areas, matches.tally.areas):
        return result
    matches = replace(matches, tally=replace(matches.tally, areas=areas))
    return Result(result.truth, matches, result.shapes, result.partitions, label, result.findings)


def differences(result: Result, snapshot: Snapshot, recall_points: Array) -> list[Finding]:
    """A `Result` keeps none of pycocotools' quirks. Where that shows in an AP, say so."""
    with suppress(Unsupported):
        snapshot = replace(snapshot, rules=replace(snapshot.rules, area_ranges=(*COCO_RANGES,)))
        precision = accumulated(snapshot, recall_points)["precision"]
        for metric in result.settings.metrics:
            if metric.kind != "AP" or metric.threshold is not None:
                continue
            values = precision[..., list(AREA_RANGES).index(metric.area), -1]
            theirs = float(values[values > -1].mean()) if (values > -1).any() else -1.0
            ours = -1.0 if (value := result.stats[metric.name]) is None else value
            if abs(ours - theirs) > 1e-12:
                problem = f"{metric.name} is {ours:.6f} here, and {theirs:.6f} by pycocotools."
                fix = "Look for an annotation with the id 0, placeholder areas, or other recThrs."
                return [Finding("differs-from-pycocotools", problem, fix)]
    return []
