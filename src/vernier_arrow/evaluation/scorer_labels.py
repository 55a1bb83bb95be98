"""The scorer's classes: both sides' labels as the ids of one class map."""

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import is_text, to_numpy
from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import folded, listed, whole_number
from vernier_arrow.core.vocabulary import distinct
from vernier_arrow.readers.checks.truth import refuse_case_variants
from vernier_arrow.readers.class_map import class_names
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.columns import class_columns
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import identifiers, texts

LabelMap = dict[str, int]


def read_labels(
    objects: Records, found: Records, label_map: LabelMap | None
) -> tuple[LabelMap, Array, pa.Array, bool]:
    """The class map, each object's id, each prediction's, and whether the ids need no check."""
    truth, predicted = (_written(side, as_text=False) for side in (objects, found))
    if object in (truth.dtype, predicted.dtype) or label_map is not None:
        truth, predicted = (_written(side, as_text=True) for side in (objects, found))
    if truth.dtype == object != predicted.dtype and label_map is None:
        rows = Rows(found.name, pa.record_batch(class_columns(found, False)), found.locate)
        predicted = predicted if (names := class_names(rows)) is None else names
    class_map = _vocabulary(objects, truth) if label_map is None else label_map
    return (
        class_map,
        _mapped(truth, class_map, objects),
        _predicted(predicted, truth, class_map, label_map is not None, found),
        label_map is not None or truth.dtype == object,
    )


def _written(objects: Records, as_text: bool) -> Array:
    """Beside names, digits in quotes are names too: that is `as_text`."""
    if not objects.length:
        return np.zeros(0, np.int64)
    column = objects.require("class", fields.CLASS)
    if as_text and is_text(objects.array(column).type):
        return np.array(texts(objects, column), object)
    return to_numpy(identifiers(objects, column, may_be_names=True))


def _vocabulary(objects: Records, labels: Array) -> LabelMap:
    """Names count from 0 in sorted order; integers are their own ids."""
    if labels.dtype != object:
        return {str(label): label for label in np.unique(labels).tolist()}
    refuse_case_variants(objects, labels)
    return {name: number for number, name in enumerate(sorted(set(labels.tolist())))}


def _lookup(label: object, class_map: LabelMap) -> int | None:
    """An integer that the map does not name may be one of its ids, and so may its digits."""
    number = whole_number(str(label))
    return class_map.get(str(label), number if number in class_map.values() else None)


def _mapped(labels: Array, class_map: LabelMap, objects: Records) -> Array:
    values, which = distinct(labels)
    ids = [_lookup(value, class_map) for value in values]
    missing = [value for value, number in zip(values, ids, strict=True) if number is None]
    objects.refuse(
        np.array([number is None for number in ids], bool)[which],
        f"label_map lacks the truth's label {listed(map(repr, missing))}. Add every one.",
    )
    return np.array(ids, np.int64)[which]


def _predicted(
    labels: Array, truth: Array, class_map: LabelMap, is_given: bool, found: Records
) -> pa.Array:
    """Each prediction's class id. One that the map lacks keeps its label, and is left out later."""
    if not is_given and len(labels) and len(truth) and labels.dtype != truth.dtype:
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
    is_mapped = is_given and truth.dtype == object != labels.dtype
    are_ids = is_mapped and n_ids >= n_names

    def class_id(label: object) -> str:
        if are_ids:
            return str(label)
        number = _lookup(label, class_map) if is_given else class_map.get(str(label))
        if number is None and len(str(label)) > 1 and len(alike) == len(class_map):
            number = alike.get(folded(str(label)))
        return str(
            number if number is not None else label if isinstance(label, int) else repr(label)
        )

    return pa.array([class_id(value) for value in values], pa.string()).take(which)
