"""Refuse class numbers that evidently count in another way than the truth's."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from vernier_arrow.errors import ClassDoubtError, listed
from vernier_arrow.kernel.segments import Array
from vernier_arrow.readers.class_map import ClassMap, map_classes
from vernier_arrow.readers.doubts import Suspect
from vernier_arrow.readers.vocabulary import Vocabulary


@dataclass(frozen=True)
class _Numbering:
    class_map: ClassMap
    meaning: str
    is_fitted: bool = False  # made from the very hits that judge it, so it needs more of them


def check_classes(suspect: Suspect, given: Array, by_position: bool) -> None:
    """`given` holds each detection's class as written. YOLO's were read `by_position`."""
    truth, category = suspect.truth, suspect.detections.category
    classes, has_unknown = truth.classes, bool(category.min() < 0)
    # Names have no other numbering to try, and keypoints of an unknown class cannot be located.
    is_untestable = object in (given.dtype, classes.ids.dtype) or truth.sigmas is not None
    if len(classes) and category.max() < 0 and is_untestable:
        raise ClassDoubtError(
            f"{suspect.name}: no category of the detections (such as {given[:1].item()!r}) is "
            f"one of the truth's ({listed(classes.ids, 4)}).",
            "Pass a --class-map.",
        )
    rows, objects = suspect.located
    actual = truth.annotations.category[objects]
    as_given, n_located = np.unique(objects[category[rows] == actual]), len(np.unique(objects))
    if given.dtype == object or len(as_given) >= (1 if has_unknown else 0.9) * n_located:
        return

    def is_convincing(other: _Numbering, is_right: Array) -> bool:
        read_so = np.unique(objects[is_right])
        gained, n_lost = np.setdiff1d(read_so, as_given), len(np.setdiff1d(as_given, read_so))
        n_classes = len(np.unique(truth.annotations.category[gained]))
        lead, share = len(gained) - 4 * n_lost, len(read_so) / n_located
        if other.is_fitted:
            return n_classes >= 3 and lead >= 20 and share > 0.5
        if lead >= 8 and n_classes >= 2 and share > (0.5 if n_classes == 2 else 0.1):
            return True
        if lead <= 0 or share <= 0.5:
            return False
        # Less will do if it also explains numbers for which, as given, the truth has no object.
        if lead >= 8 and not np.isin(category[rows[is_right]], truth.annotations.category).any():
            return True
        return has_unknown and _explains_all(other.class_map, given, classes)

    numberings = _by_position(given, rows, actual, classes) if by_position else ()
    convincing = []
    for other in (*numberings, *_numberings(given[rows], actual, classes)):
        is_right = map_classes(given[rows], classes, other.class_map) == actual
        if is_convincing(other, is_right):
            convincing.append((other, len(np.unique(objects[is_right]))))
    if convincing:
        # A fitted table always does a little better than the simple rule behind it.
        best, count = max(convincing, key=lambda own: own[1] * (0.9 if own[0].is_fitted else 1))
        is_table = isinstance(best.class_map, dict)
        fix = "a --class-map file" if is_table else f"--class-map {best.class_map}"
        raise ClassDoubtError(
            f"{suspect.name}: the category ids look {best.meaning}: read so, {count} objects of a "
            f"sample get their own class, against {len(as_given)} as given.",
            f"Pass {fix}, or --class-map {'index' if by_position else 0} if they are right.",
        )


def _explains_all(class_map: ClassMap, given: Array, classes: Vocabulary) -> bool:
    if isinstance(class_map, dict):
        return set(map(str, np.unique(given))) <= set(class_map)
    return bool((map_classes(given, classes, class_map) >= 0).all())


def _numberings(given: Array, actual: Array, classes: Vocabulary) -> Iterator[_Numbering]:
    """`given` and `actual` are the written and the true class of each hit."""
    ids = classes.ids
    if ids.dtype != object:
        shifts, counts = np.unique(ids[actual] - given, return_counts=True)
        for shift in shifts[np.argsort(-counts, kind="stable")][:2].tolist():
            meaning = f"shifted by {-shift:+} from the truth's" if shift else "like the truth's ids"
            yield _Numbering(shift, meaning)
    yield _Numbering("index", "like positions in the truth's category list, counted from 0")
    yield _Numbering("index1", "like positions in the truth's category list, counted from 1")
    pairs, counts = np.unique(np.column_stack([given, actual]), axis=0, return_counts=True)
    usual = dict(pairs[np.argsort(counts, kind="stable")].tolist())
    explained = sum(n for (old, new), n in zip(pairs, counts, strict=True) if usual[old] == new)
    if len(given) >= max(30, 3 * len(usual)) and explained >= 0.8 * len(given):
        table = {str(old): str(ids[new]) for old, new in usual.items()}
        if len(set(table.values())) >= max(3, 0.8 * len(table)):
            meaning = "like another numbering of the truth's classes"
            yield _Numbering(dict(table), meaning, is_fitted=True)


def _by_position(
    given: Array, rows: Array, actual: Array, classes: Vocabulary
) -> Iterator[_Numbering]:
    """Positions past the end of the truth's list: it may lack classes that the detector counts."""
    n_lacking, ids = int(given.max()) + 1 - len(classes), np.sort(classes.ids)
    if not 0 < n_lacking <= len(classes) or given.min() < 0:
        return
    yield _Numbering(0, "like the truth's ids, not positions")
    position = np.searchsorted(ids, classes.ids[actual])
    if len(moved := position[given[rows] - n_lacking == position]):
        # Where the gap does most good: after the hits that are right as they are.
        right = np.sort(position[given[rows] == position])
        gaps = np.sort(moved)
        gap = int(gaps[np.argmax(np.searchsorted(right, gaps) - np.arange(len(gaps)))])
        listing = [*map(str, ids[:gap]), *[None] * n_lacking, *map(str, ids[gap:])]
        table = {str(number): each for number, each in enumerate(listing)}
        yield _Numbering(table, "like positions in a longer list of classes than the truth's")
