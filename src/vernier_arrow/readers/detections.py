"""A run's detections, from their canonical tables, in the truth's terms."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.canonical import Dataset, Rows
from vernier_arrow.core.detections import Detections, Reading
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import brief, counted, listed
from vernier_arrow.core.truth import Truth
from vernier_arrow.core.vocabulary import AMBIGUOUS, Vocabulary, distinct
from vernier_arrow.geometry.base import Instances
from vernier_arrow.geometry.box import box_area
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.boxes import in_pixels, read_boxes
from vernier_arrow.readers.checks.classes import check_classes
from vernier_arrow.readers.checks.options import check_options
from vernier_arrow.readers.checks.sample import Sample, check_boxes_beside
from vernier_arrow.readers.class_map import as_mapped, read_classes


def read_detections(
    dataset: Dataset,
    truth: PreparedTruth,
    reading: Reading,
    findings: list[Finding],
    is_trusted: bool,
) -> Detections:
    rows, geometry, defaults = in_truth_terms(dataset, truth), truth.geometry, dataset.defaults
    if not len(rows):
        nobody = np.zeros(0, np.int32)
        none = Instances(rows, nobody, nobody, np.zeros((0, 4)), truth.sizes, truth.sigmas)
        shapes, area, _ = geometry.read_detections(none, truth)
        return Detections(nobody, nobody, np.zeros(0), area, shapes)
    image, as_stems = _images(rows, truth.images, reading, findings)
    class_map = defaults.class_map if reading.class_map is None else reading.class_map
    given_class, category = read_classes(rows, truth, class_map)
    units, boxes, is_assumed = reading.box_units or defaults.box_units, None, False
    if "bbox" in rows:
        boxes, is_assumed = read_boxes(
            rows, reading.box_format, "Correct it, or set {--box-format}."
        )
        if units == "fractions" and not truth.in_fractions:
            boxes = in_pixels(boxes, np.vstack([truth.sizes, [1, 1]])[np.maximum(image, -1)], rows)
    found = Instances(rows, image, category, boxes, truth.sizes, truth.sigmas)
    shapes, area, outline = geometry.read_detections(found, truth)
    if boxes is not None and geometry.sized_by:
        check_boxes_beside(rows.name, boxes, outline, is_assumed, units is None)
        area = box_area(boxes)
    detections = Detections(image, category, rows["score"], area, shapes)
    sample = Sample(rows.name, detections, truth)
    if shapes is boxes:
        sample.check_boxes(is_assumed, units is None)
    if as_stems is not None:
        sample.check_images(as_stems)
    if not is_trusted:
        check_options(sample, rows, reading, given_class, has_boxes=shapes is boxes)
    if reading.class_map is None:
        check_classes(sample, given_class, by_position=class_map is not None)
    if (unknown := category < 0).any():
        problem = (
            f"left out {counted(int(unknown.sum()), 'detection')} whose category is not in the "
            f"truth: {listed(as_mapped(given_class[unknown], class_map))}."
        )
        findings.append(Finding("unknown-classes", problem, source=rows.name))
    return _evaluated(detections, truth)


def in_truth_terms(dataset: Dataset, truth: Truth) -> Rows:
    """Exporters such as FiftyOne renumber images and classes, so their names win over ids."""
    rows = dataset.objects
    if dataset.images and (names := _own_names(rows, "image_id", dataset.images, truth.images)):
        rows = rows.replacing(image_id=None, file_name=names)
    if dataset.classes and (
        names := _own_names(rows, "category_id", dataset.classes, truth.classes)
    ):
        rows = rows.replacing(category_id=names)
    return rows


def _own_names(rows: Rows, column: str, listing: Rows, known: Vocabulary) -> pa.Array | None:
    """The name of each row's image or class; None if the listing agrees with the truth's ids."""
    ids, names = listing["id"], [name or "" for name in listing["name"]]
    by_name, by_id = known.by_name(np.array(names, object)), known.by_id(ids)
    is_anothers = (by_id >= 0) & np.isin(by_id, by_name[by_name >= 0])
    if column not in rows or not np.where(by_name >= 0, by_name != by_id, is_anothers).any():
        return None
    name_by_id, (values, which) = (
        dict(zip(map(str, ids), names, strict=True)),
        distinct(rows[column]),
    )
    if missing := [value for value in values if not name_by_id.get(str(value))]:
        raise InputError(
            f"{rows.name} numbers differently from the truth, and gives no name for "
            f"{column} {missing[0]}. List it, or use the truth's ids."
        )
    return pa.array([name_by_id[str(value)] for value in values], pa.string()).take(which)


def _images(
    rows: Rows, known: Vocabulary, reading: Reading, findings: list[Finding]
) -> tuple[Array, Array | None]:
    """Each detection's image and, if ids could be file stems as well, what they would then mean."""
    key, has_ids = reading.image_key, "image_id" in rows
    if has_ids and "file_name" in rows and key != "id":
        image = known.by_name(rows["file_name"])
        if image.min() >= 0:
            return image, None
    references = rows["image_id" if has_ids else "file_name"]
    if key is None:
        image = known.resolve(references, prefer_names=not has_ids)
    else:
        image = (known.by_id if key == "id" else known.by_name)(references)
    if image.min() < 0:
        findings.append(_unknown_images(rows, references, image, reading.skip_unknown_images))
    return image, known.ids_as_stems if has_ids and key is None else None


def _unknown_images(rows: Rows, references: Array, image: Array, may_skip: bool) -> Finding:
    def problem(row: int) -> str:
        fault = "fits several images of" if image[row] == AMBIGUOUS else "is not in"
        return f"image {brief(references[row : row + 1].item())} {fault} the ground truth."

    unknown = image < 0
    fix = "Check that both are of the same split, or leave it out: {--skip-unknown-images:True}."
    rows.refuse(
        image == AMBIGUOUS if may_skip and not unknown.all() else unknown,
        problem,
        fix,
        "unknown-images",
    )
    left_out = (
        f"left out {counted(int(unknown.sum()), 'detection')} on images that are not in the "
        f"truth: {listed(distinct(references[unknown])[0])}."
    )
    return Finding("unknown-images", left_out, source=rows.name)


def _evaluated(detections: Detections, truth: Truth) -> Detections:
    """Without those on images or of classes that are unknown or outside the chosen subset."""
    bounds = (
        (detections.image, truth.images.n_evaluated),
        (detections.category, truth.classes.n_evaluated),
    )
    if all(index.min() >= 0 and index.max() < count for index, count in bounds):
        return detections
    rows = np.flatnonzero(np.all([(index >= 0) & (index < n) for index, n in bounds], axis=0))
    columns = {name: values[rows] for name, values in vars(detections).items() if name != "row"}
    return Detections(**columns, row=rows)
