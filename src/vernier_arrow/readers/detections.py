"""A run's detections, from their canonical tables, in the truth's terms."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.canonical import MASK_FORMS, Dataset, Rows
from vernier_arrow.core.detections import Detections
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.resizing import Resizing
from vernier_arrow.core.settings import Reading
from vernier_arrow.core.text import counted, listed
from vernier_arrow.core.threads import side_by_side
from vernier_arrow.core.truth import Truth
from vernier_arrow.core.vocabulary import Vocabulary
from vernier_arrow.geometry.base import Instances, Scaling
from vernier_arrow.geometry.box import box_area, look_like_fractions
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.boxes import in_pixels, read_boxes, scaled
from vernier_arrow.readers.checks.box_layout import check_boxes_beside, check_same_units
from vernier_arrow.readers.checks.class_files import check_class_files
from vernier_arrow.readers.checks.readings import check_readings
from vernier_arrow.readers.checks.repeats import repeated_rows
from vernier_arrow.readers.checks.runs import unseen_images
from vernier_arrow.readers.checks.sample import Sample
from vernier_arrow.readers.class_map import as_mapped, past_empty_parent, read_classes
from vernier_arrow.readers.references import in_truth_terms, read_images, with_a_file_per_image


def read_detections(
    dataset: Dataset,
    truth: PreparedTruth,
    stated: Reading,
    findings: list[Finding],
    accept: Collection[str],
) -> Detections:
    """Bring a run into the truth's terms, and check it.

    `stated` holds the user's options, and `accept` the codes of the refusals that they overrule.
    """
    dataset = with_a_file_per_image(dataset, truth)
    rows, geometry = in_truth_terms(dataset, truth, stated), truth.geometry
    if dataset.classes and "file" in dataset.classes:
        findings += check_class_files(dataset.classes, truth, stated.class_map)
    if not len(rows):
        findings += unseen_images(dataset.seen, truth, stated, accept)
        nobody = np.zeros(0, np.int32)
        none = Instances(rows, nobody, nobody, np.zeros((0, 4)), truth.sizes, truth.sigmas)
        shapes, area, _ = geometry.read_detections(none, truth)
        return Detections(nobody, nobody, np.zeros(0), area, shapes)
    reading = stated.over(dataset.defaults)
    if stated.class_map is None and reading.class_map == "index":
        reading = replace(reading, class_map=past_empty_parent(rows, truth))
    image = read_images(rows, truth.images, reading, findings)
    given_class, category = read_classes(rows, truth, reading.class_map)
    boxes = read_boxes(rows, reading, findings) if "bbox" in rows else None
    needs_area = boxes is None or (reading.area_from == "mask" and "segmentation" in rows)
    instances = Instances(rows, image, category, boxes, truth.sizes, truth.sigmas, needs_area)
    instances = _in_truth_units(instances, dataset, truth, reading)
    shapes, area, outline = geometry.read_detections(instances, truth)
    if instances.boxes is not None and geometry.sized_by:
        findings += _boxes_for_masks(rows)
        if not needs_area:
            check_boxes_beside(rows, instances.boxes, outline, reading)
            area = box_area(instances.boxes)
    detections = Detections(image, category, rows["score"], area, shapes)
    upright = instances.boxes if geometry.field.is_box else None
    sample = Sample(rows, detections, upright, outline, given_class, truth, reading, stated)
    repeated, _ = side_by_side(  # if both refuse, the second is heard
        lambda: repeated_rows(rows, detections, outline, truth, reading),
        lambda: check_readings(sample, "contradicted" in accept),
        size=len(rows) // 8,
    )
    findings += unseen_images(dataset.seen, truth, reading, accept)
    if (unknown := category < 0).any():
        problem = (
            f"left out {counted(int(unknown.sum()), 'detection')} whose category is not in the "
            f"truth: {listed(as_mapped(given_class[unknown], reading.class_map))}."
        )
        findings.append(Finding("unknown-classes", problem, source=rows.name))
    return _evaluated(detections, truth, truth.capped(detections, repeated, findings))


def _in_truth_units(
    instances: Instances, dataset: Dataset, truth: Truth, reading: Reading
) -> Instances:
    rows, boxes = instances.rows, instances.boxes
    if truth.in_fractions and boxes is not None:
        # An IoU is the same in fractions, so the run's own image sizes will do.
        if dataset.images and not look_like_fractions(boxes):
            sizes = _listed_sizes(dataset.images, dataset.objects)
            if (sizes > 0).all():
                boxes = boxes / np.tile(sizes, 2)
                rows = scaled(rows, Scaling(1 / sizes, np.zeros_like(sizes)))
        if reading.box_units is None:
            check_same_units(rows, boxes, truth)
        return replace(instances, rows=rows, boxes=boxes)
    if reading.box_units == "fractions" or Resizing.parse(reading.resized):
        sizes = instances.sizes
        sizes[np.flatnonzero(instances.image < 0)] = 1  # those are left out later
        rows, boxes = in_pixels(rows, boxes, sizes, reading, dataset.defaults)
    return replace(instances, rows=rows, boxes=boxes)


def _listed_sizes(images: Rows, rows: Rows) -> Array:
    """Return the (width, height) that the run lists for each row's image, or else NaN."""
    known = Vocabulary(images["id"], images["name"].tolist(), len(images), of_files=True)
    index = known.resolve(rows["image_id" if "image_id" in rows else "file_name"])
    sizes = np.column_stack([images["width"], images["height"]])
    return np.where(index[:, None] < 0, np.nan, sizes[np.maximum(index, 0)])


def _boxes_for_masks(rows: Rows) -> list[Finding]:
    if "segmentation" not in rows:
        return []
    count = len(rows.table["segmentation"].field([*MASK_FORMS].index("box")))
    problem = f"as in pycocotools, boxes stand in for {counted(count, 'missing mask')}."
    return [Finding("boxes-as-masks", problem, source=rows.name)] if count else []


def _evaluated(detections: Detections, truth: Truth, dropped: Array) -> Detections:
    """Leave out the dropped, and those whose image or class is unknown or not evaluated."""
    bounds = (
        (detections.image, truth.images.n_evaluated),
        (detections.category, truth.classes.n_evaluated),
    )
    if not len(dropped) and all(index.min() >= 0 and index.max() < n for index, n in bounds):
        return detections
    is_kept = np.all([(index >= 0) & (index < n) for index, n in bounds], axis=0)
    is_kept[dropped] = False
    return detections.take(np.flatnonzero(is_kept))
