"""The classes of label maps: which labels they have, and which labels are void."""

import re
from collections.abc import Collection, Mapping, Sequence
from numbers import Integral
from typing import Any, NamedTuple

import msgspec

from vernier_arrow.core import benchmarks, limits
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.text import brief, listed, whole_number
from vernier_arrow.geometry.label_maps import LARGEST_LABEL
from vernier_arrow.readers.tabular.sources import as_file
from vernier_arrow.readers.tabular.tensors import plain
from vernier_arrow.storage.inputs import reading_inputs

USUAL_VOID = 255
_VOID_NAME = re.compile(r"\W*_*(background|bg|void|un(label+ed|known)|ignored?|other|none).*", re.I)
_FIX = "Give {--class-names} a number, a file of names, cityscapes, ade20k or voc."


class Classes(NamedTuple):
    names: Mapping[int, str | None]  # by label
    void: frozenset[int]
    things: frozenset[int] | None = None  # None if that is not known


class _Category(msgspec.Struct):
    id: int
    name: str | None = None
    isthing: int | bool | None = None


@reading_inputs()
def read_classes(source: Any, ignore_label: int | None, numbering: str | None) -> list[Classes]:
    """List the numberings that a truth may have, the likelier first. Only Cityscapes has two."""
    if ignore_label is not None and not isinstance(ignore_label, Integral):
        problem = f"the label to ignore is {brief(ignore_label)}."
        raise UsageError(problem, "Give {--ignore-label} one whole number.", "not-a-number")
    if source is None and numbering is None:
        raise UsageError("label maps do not say which classes there are.", _FIX, "no-classes")
    if source is None or (isinstance(source, str) and source.lower() == "cityscapes"):
        choices = _cityscapes(numbering)
    else:
        choices = [_listed_classes(source, ignore_label)]
    return [_ignoring(classes, ignore_label) for classes in choices]


def fitting_classes(choices: Sequence[Classes], labels: Collection[int], where: object) -> Classes:
    """Choose the numbering that has all of a semantic truth's labels."""
    strays = [[n for n in labels if n not in c.names and n not in c.void] for c in choices]
    if unknown := min(strays, key=len):
        known = choices[strays.index(unknown)].names
        raise InputError(
            f"{where} has the label {listed(sorted(unknown))}, but the classes go from "
            f"{min(known)} to {max(known)}.",
            "If it marks pixels to leave out, pass {--ignore-label:{label}}. Otherwise check "
            "{--class-names}: cityscapes, ade20k and voc know their benchmarks' labels.",
            "unknown-label",
            label=max(unknown),
        )
    return choices[strays.index([])]


def _cityscapes(numbering: str | None) -> list[Classes]:
    def numbered(labels: Sequence[int], void: Collection[int]) -> Classes:
        names = dict(zip(labels, benchmarks.CITYSCAPES, strict=True))
        things = frozenset(labels[benchmarks.CITYSCAPES_FIRST_THING :])
        return Classes(names, frozenset(void).difference(labels), things)

    both = {
        "labelTrainIds": numbered(range(len(benchmarks.CITYSCAPES)), (-1, USUAL_VOID)),
        "labelIds": numbered(benchmarks.CITYSCAPES_LABEL_IDS, range(-1, 34)),
    }
    return [both[numbering]] if numbering else [*both.values()]


def _listed_classes(source: Any, ignore_label: int | None) -> Classes:
    if isinstance(source, str):
        if source.lower() == "ade20k":
            return Classes(dict(enumerate(benchmarks.ADE20K, 1)), frozenset({0, USUAL_VOID}))
        number = whole_number(source)
        source = benchmarks.VOC if source.lower() == "voc" else source if number is None else number
    if file := as_file(source):
        if not file.path.is_file():
            raise UsageError(f"there are no classes called {brief(str(file))}.", _FIX, "no-classes")
        is_json = file.path.suffix.lower() == ".json"
        source = file.json() if is_json else [*map(str.strip, file.text.strip().splitlines())]
    source = plain(source)
    if isinstance(source, Mapping):  # COCO's document, or a transformers configuration
        source = source.get("categories", source.get("id2label", source))
    if isinstance(source, int) and 0 < source <= limits.UNNAMED_CLASSES:
        source = [None] * source
    things = None
    try:
        if isinstance(source, Sequence) and not any(isinstance(item, Mapping) for item in source):
            # Where 0 is void, as in ADE20K, a list of the classes may or may not name it.
            skips_void = ignore_label == 0 and source and not _VOID_NAME.fullmatch(str(source[0]))
            source = dict(enumerate(source, int(bool(skips_void))))
        elif not isinstance(source, Mapping):
            categories = msgspec.convert(source, list[_Category])
            source = {category.id: category.name for category in categories}
            if all(category.isthing is not None for category in categories):
                things = frozenset(category.id for category in categories if category.isthing)
        names = {int(label): None if name is None else str(name) for label, name in source.items()}
    except (msgspec.ValidationError, TypeError, ValueError):
        names = {}
    if not names or max(map(abs, names)) > LARGEST_LABEL:
        raise UsageError(f"{file or brief(source)} does not list classes.", _FIX, "no-classes")
    is_usual = ignore_label is None and USUAL_VOID not in names
    return Classes(names, frozenset({USUAL_VOID} if is_usual else ()), things)


def _ignoring(classes: Classes, label: int | None) -> Classes:
    if label is None:
        return classes
    names = {other: name for other, name in classes.names.items() if other != label}
    if not names:
        raise UsageError("the only class is the one to ignore.", _FIX, "no-classes")
    return Classes(names, classes.void | {int(label)}, classes.things)
