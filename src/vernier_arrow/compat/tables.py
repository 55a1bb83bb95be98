"""A snapshot as the tables that our readers take, and what their checks say about it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.compat.entries import with_images
from vernier_arrow.compat.files import Columns
from vernier_arrow.compat.snapshot import Snapshot
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import fixed_lists, from_numpy
from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import VernierArrowError
from vernier_arrow.core.findings import Finding
from vernier_arrow.evaluation.evaluator import match_run
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.formats import read_dataset
from vernier_arrow.readers.formats.columns import Request
from vernier_arrow.readers.truth import truth_of

_IMAGES_CHECKED = 200
_AS_GIVEN = "The numbers are pycocotools' for the data as given."


def as_tables(snapshot: Snapshot, truth: Any) -> tuple[dict[str, Any], pa.Table]:
    """The truth as a COCO document, and the detections. `truth` has the names and sizes."""
    images = _listing(snapshot.images, truth.imgs, ("file_name", "width", "height"))
    categories = _listing(snapshot.rules.categories, truth.cats, ("name",))
    image_ids, category_ids = (np.array([row["id"] for row in own]) for own in (images, categories))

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
        {"id": own} | {key: known[own][key] for key in keys if key in known.get(own, ())}
        for own in np.asarray(ids).tolist()
    ]


def _arrow(values: Array) -> pa.Array:
    if values.dtype.kind in "OU":
        return pa.array(values.tolist())
    return fixed_lists(values) if values.ndim == 2 else from_numpy(values)


def input_findings(snapshot: Snapshot, truth: Any) -> list[Finding]:
    """What `Evaluator` would have refused in a sample of the images. Here it only warns."""
    rules, n_images = snapshot.rules, len(snapshot.images)
    # Frameworks evaluate class by class as well, where the checks have too little to go on.
    if rules.iou_type != "bbox" or len(rules.categories) != len(getattr(truth, "cats", ())):
        return []
    chosen = np.arange(0, n_images, -(-n_images // _IMAGES_CHECKED))
    sample = with_images(snapshot, chosen, [snapshot.images[n] for n in chosen.tolist()])
    if not len(sample.objects["id"]) or not len(sample.detections["id"]):
        return []
    document, detections = as_tables(sample, truth)
    findings: list[Finding] = []
    try:
        dataset = read_dataset(Request(document, GEOMETRIES["bbox"], is_truth=True))
        prepared = truth_of(dataset, make_settings(use_cats=rules.use_cats), Reading(), None, [])
        match_run(detections, prepared, Reading(), findings)
        findings = [finding for finding in findings if finding.code == "partial"]
    except VernierArrowError as error:
        findings = [error.finding]
    source = "" if len(chosen) == n_images else f"a sample of {len(chosen)} images"
    findings = [replace(own, fix=_AS_GIVEN, source=source or own.source) for own in findings]
    if not snapshot.objects["id"].all():
        problem = "an annotation has the id 0, so a detection that finds it counts as false."
        findings.append(Finding("zero-id", problem, f"{_AS_GIVEN} Number annotations from 1."))
    return findings
