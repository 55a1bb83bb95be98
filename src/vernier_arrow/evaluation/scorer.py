"""The full-dataset average-precision scorer, on the same kernel as COCO evaluation."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import id_array, is_text
from vernier_arrow.core.errors import ClassDoubtError, InputError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import make_table
from vernier_arrow.core.text import counted, folded, listed, whole_number
from vernier_arrow.core.vocabulary import Vocabulary, distinct
from vernier_arrow.evaluation.evaluator import match_run
from vernier_arrow.evaluation.scorer_config import ScorerConfig, make_config
from vernier_arrow.kernel.curves import area_curves
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.kernel.threads import using_threads
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.boxes import BoxStyle
from vernier_arrow.readers.catalogue import Catalogue, list_images, refuse_case_variants
from vernier_arrow.readers.class_map import class_names
from vernier_arrow.readers.detections import Reading
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.nested import explode
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import open_records
from vernier_arrow.readers.tabular.values import identifiers, texts
from vernier_arrow.readers.truth import truth_of
from vernier_arrow.writers.display import Column, Display, plain_display
from vernier_arrow.writers.text import html_table

_REQUIRED = ("image_id", "label", "predictions")
_CARRIED = ("metric_name", "weight", "min", "max", "inverted", "average")


@dataclass(frozen=True, repr=False)
class Score:
    """The scorer's result. `value` is None if there is no truth to find."""

    value: float | None
    metric_name: str
    weight: float
    min: float
    max: float
    inverted: bool
    average: str
    per_class: dict[str, float | None]
    per_threshold: dict[float, float | None]
    class_map: dict[str, int]
    table: pa.Table  # a row for each class: its id, name, object count and AP

    def to_dict(self) -> dict[str, Any]:
        plain = {name: value for name, value in vars(self).items() if name != "table"}
        return plain | {"per_threshold": {f"{t:g}": ap for t, ap in self.per_threshold.items()}}

    def displays(self) -> list[Display]:
        value = "undefined" if self.value is None else f"{self.value:.4f}"
        headline = [Column("metric", [self.metric_name], False), Column("value", [value], True)]
        return [Display(headline), plain_display(self.table)]

    def __repr__(self) -> str:
        return f"<Score {self.metric_name}: {self.value} over {counted(len(self.table), 'class')}>"

    def _repr_html_(self) -> str:
        return "".join(map(html_table, self.displays()))


def average_precision(dataset: Any, *, box_format: str | None = None, **config: Any) -> Score:
    """Mean average precision over a data set with a row for each image.

    Args:
        dataset: A table, frame, list of dicts or file with `image_id`, `label` and `predictions`.
        box_format: Of `bbox` on both sides: "xywh" (the default), "xyxy" or "cxcywh".
        **config: `average`, `iou_range`, `max_dets` and `label_map`; and `metric_name`, `weight`,
            `min`, `max` and `inverted`, which are only carried on the result.
    """
    options, style, findings = make_config(config), BoxStyle(box_format), list[Finding]()
    rows = open_records(dataset, "the dataset", _REQUIRED, skip=fields.MASK)
    if not rows.length:
        return _score(options, {}, None)
    key, label, predictions = (rows.require(f"{name} column", (name,)) for name in _REQUIRED)
    images, sizes, image = list_images(rows, key, repeats=False)
    (objects, object_row), (found, found_row) = explode(rows, label), explode(rows, predictions)
    given, predicted = _labels(objects, found, options)
    class_map = _vocabulary(objects, given) if options.label_map is None else options.label_map
    category_id = _mapped(given, class_map, objects)
    ids, category = np.unique(category_id, return_inverse=True)
    classes = Vocabulary(ids, [_name(class_map, each) for each in ids], len(ids), of_files=False)

    # The contract has no object sizes, so `area` and what is said about it do not apply.
    catalogue = Catalogue(
        images, sizes, classes, objects.without(["area"]), image[object_row], category.astype("i4")
    )
    settings = make_settings("bbox", options.thresholds, max(options.max_dets))
    columns = {
        "image_id": id_array(images.ids[image[found_row]]),
        "category_id": _predicted(predicted, given, class_map, options, found),
    }
    detections = found.without(map(found.find, (*fields.IMAGE, *fields.CLASS))).with_columns(
        columns
    )
    settled = options.label_map is not None or given.dtype == object
    reading = Reading(style, 0 if settled else None, image_key="id")
    try:
        truth = truth_of(catalogue, settings, style, None, [])
        with using_threads(None):
            matches = match_run(detections, truth, reading, findings)
    except ClassDoubtError as error:
        raise InputError(
            f"{error.problem} Renumber them, or confirm them with label_map."
        ) from None
    except InputError as error:
        raise InputError(_in_scorer_terms(str(error))) from None
    warn(findings if len(ids) else [])
    return _score(options, class_map, (truth, matches) if len(ids) else None)


def _in_scorer_terms(message: str) -> str:
    """The scorer has fewer options than `eval`, and one box format for both sides."""
    problem = message.partition(" Pass --box-units")[0].partition(" Pass --gt-box-units")[0]
    if problem != message:
        return f"{problem} Give both sides in the same units."
    if "the boxes look like" in message:  # the predictions' alone
        problem = message.partition(" Pass --box-format")[0]
        return f"{problem} Give both sides in one format, and name it with --box-format."
    message = message.replace(" If the run covered a subset, pass --images.", "")
    return message.replace("--gt-box-format", "--box-format").replace("--max-dets", "max_dets")


def _labels(objects: Records, found: Records, options: ScorerConfig) -> tuple[Array, Array]:
    """The classes of both sides, as integers or as text."""
    truth, predicted = map(_written_labels, (objects, found))
    if object in (truth.dtype, predicted.dtype) or options.label_map is not None:
        truth, predicted = _as_written(objects, truth), _as_written(found, predicted)
    if truth.dtype == object != predicted.dtype and options.label_map is None:
        names = class_names(found)
        predicted = predicted if names is None else names
    return truth, predicted


def _written_labels(objects: Records) -> Array:
    if not objects.length:
        return np.zeros(0, np.int64)
    return identifiers(objects, objects.require("class", fields.CLASS), may_be_names=True)


def _as_written(objects: Records, labels: Array) -> Array:
    """Beside names, digits in quotes are names too."""
    column = objects.find(*fields.CLASS)
    if column is None or not len(labels) or not is_text(objects.array(column).type):
        return labels
    return np.array(texts(objects, column), object)


def _vocabulary(objects: Records, labels: Array) -> dict[str, int]:
    """Names count from 0 in sorted order; integers are their own ids."""
    if labels.dtype != object:
        return {str(label): label for label in np.unique(labels).tolist()}
    refuse_case_variants(objects, labels)
    return {name: number for number, name in enumerate(sorted(set(labels.tolist())))}


def _name(class_map: dict[str, int], number: int) -> str:
    return "/".join(sorted(name for name, own in class_map.items() if own == number))


def _lookup(label: object, class_map: dict[str, int]) -> int | None:
    """An integer that the map does not name may be one of its ids, and so may its digits."""
    number = whole_number(str(label))
    return class_map.get(str(label), number if number in class_map.values() else None)


def _mapped(labels: Array, class_map: dict[str, int], objects: Records) -> Array:
    values, which = distinct(labels)
    ids = [_lookup(value, class_map) for value in values]
    missing = [value for value, number in zip(values, ids, strict=True) if number is None]
    objects.refuse(
        np.array([number is None for number in ids], bool)[which],
        f"label_map lacks the truth's label {listed(map(repr, missing))}. Add every one.",
    )
    return np.array(ids, np.int64)[which]


def _predicted(
    labels: Array, truth: Array, class_map: dict[str, int], options: ScorerConfig, found: Records
) -> pa.Array:
    """Each prediction's class id. One that the map lacks keeps its label, and is left out later."""
    if options.label_map is None and len(labels) and len(truth) and labels.dtype != truth.dtype:
        kinds = ("integers", "names") if truth.dtype == object else ("names", "integers")
        if truth.dtype != object or not set(map(str, labels.tolist())) <= set(class_map):
            raise InputError(
                f"{found.name}: predicted classes are {kinds[0]} but the truth's are {kinds[1]}. "
                "Pass a label_map from name to integer."
            )
    values, which = distinct(labels)
    alike = {folded(name): number for name, number in class_map.items()}

    # Against text, integers are the map's ids, unless it has more of them as names.
    n_ids = sum(value in class_map.values() for value in values)
    n_names = sum(str(value) in class_map for value in values)
    is_mapped = options.label_map is not None and truth.dtype == object != labels.dtype
    are_ids = is_mapped and n_ids >= n_names

    def class_id(label: object) -> str:
        if are_ids:
            return str(label)
        number = _lookup(label, class_map) if options.label_map else class_map.get(str(label))
        if number is None and len(str(label)) > 1 and len(alike) == len(class_map):
            number = alike.get(folded(str(label)))
        return str(
            number if number is not None else label if isinstance(label, int) else repr(label)
        )

    return pa.array([class_id(value) for value in values], pa.string()).take(which)


def _score(
    options: ScorerConfig, class_map: dict[str, int], matched: tuple[PreparedTruth, Matches] | None
) -> Score:
    thresholds = sorted(set(options.thresholds))
    value, per_threshold = None, [None] * len(thresholds)
    columns: dict[str, Any] = {"class_id": [], "category": [], "n_objects": [], "ap": []}
    if matched:
        truth, matches = matched
        support = truth.objects.counts(0)
        curves = area_curves(matches.tally, support, 0, len(thresholds), truth.settings.max_dets)
        ap = np.full(len(support), np.nan)
        if len(curves.groups):
            precision = curves.precision()
            table = precision.mean(axis=1)  # (thresholds, classes)
            weights = support[curves.groups] if options.average == "weighted" else None
            ap[curves.groups] = table.mean(axis=0)
            by_threshold = np.average(table, axis=1, weights=weights)
            per_threshold = by_threshold.tolist()
            value = float((precision.ravel() if weights is None else by_threshold).mean())
        classes = truth.classes
        columns = {
            "class_id": classes.ids,
            "category": classes.names,
            "n_objects": support,
            "ap": ap,
        }
    per_class = make_table("score", columns)
    return Score(
        value=value,
        **{name: getattr(options, name) for name in _CARRIED},
        per_class=dict(zip(columns["category"], per_class["ap"].to_pylist(), strict=True)),
        per_threshold=dict(zip((round(t, 9) for t in thresholds), per_threshold, strict=True)),
        class_map=class_map,
        table=per_class,
    )
