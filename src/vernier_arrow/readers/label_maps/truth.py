"""A ground truth of label maps."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from vernier_arrow.core.arrays import Array, owners
from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.memory import keep_freed_memory
from vernier_arrow.core.settings import Settings, refuse_unused
from vernier_arrow.core.text import listed
from vernier_arrow.core.truth import Annotations
from vernier_arrow.core.vocabulary import Vocabulary
from vernier_arrow.geometry.label_maps import MapStore
from vernier_arrow.protocols.segmentation import MapTruth
from vernier_arrow.readers.label_maps.classes import (
    USUAL_VOID,
    Classes,
    fitting_classes,
    read_classes,
)
from vernier_arrow.readers.label_maps.sources import Entry, for_each, open_maps


class TrueImage(NamedTuple):
    """What is kept of one true map."""

    entry: Entry
    shape: tuple[int, int]
    labels: Array  # those that occur, in ascending order
    areas: Array


def read_map_truth(
    source: Any, settings: Settings, class_names: Any, ignore_label: int | None
) -> MapTruth:
    maps = open_maps(source, settings.has_segments, is_truth=True)
    if not maps.entries:
        raise InputError(f"{maps.name} has no images.", "Check its labels.", "no-images")
    given = maps.categories if class_names is None else class_names
    choices = class_choices(settings, given, ignore_label, maps.numbering)
    images: list[TrueImage] = []
    # In the order of their ids, so that the same maps have one fingerprint however they are listed.
    order = np.argsort(_image_ids(maps.entries), kind="stable").tolist()

    def decoded(number: int) -> tuple[TrueImage, bytes]:
        runs = (entry := maps.entries[order[number]]).runs()
        return TrueImage(entry, runs.shape, *runs.areas()), runs.to_bytes()

    def contents() -> Iterator[bytes]:
        for image, content in for_each(decoded, len(maps.entries)):
            check_true_image(image, choices)
            images.append(image)
            yield content

    keep_freed_memory()
    (store := MapStore(contents)).load()
    return map_truth(settings, images, choices, ignore_label, store)


def class_choices(
    settings: Settings, class_names: Any, ignore_label: int | None, numbering: str | None = None
) -> list[Classes]:
    """Read the classes, as `read_classes` does, and check that they suit the kind of map."""
    if not settings.has_segments:
        return read_classes(class_names, ignore_label, numbering)
    refuse_unused(settings.iou_type, ignore_label=ignore_label)
    choices = [] if class_names is None else read_classes(class_names, None, None)
    if not choices or choices[0].things is None:
        raise UsageError(
            "panoptic quality needs to know which classes are things.",
            "Give the truth, or {--class-names}, COCO's categories, each with `isthing`.",
            "no-classes",
        )
    return choices


def check_true_image(image: TrueImage, choices: Sequence[Classes]) -> None:
    """Refuse labels that are no class, and segments that are not as they are listed."""
    entry, labels = image.entry, image.labels.tolist()
    if entry.segments is None:
        fitting_classes(choices, labels, entry)
        return
    areas = dict(zip(labels, image.areas.tolist(), strict=True))
    areas.pop(0, None)
    check_listed(entry, areas.keys(), [segment.id for segment in entry.segments])
    for segment in entry.segments:
        if segment.area not in (None, areas[segment.id]):
            actual = f"{areas[segment.id]:,} pixels, but its listed area is {segment.area:,.10g}"
            raise disagreement(entry, f"segment {segment.id} has {actual}")
    if not any(classes.names.keys() >= {s.label for s in entry.segments} for classes in choices):
        unknown = {segment.label for segment in entry.segments} - choices[-1].names.keys()
        problem = f"{entry} has a segment of the category {listed(sorted(unknown))}."
        raise InputError(problem, "List it among the categories.", "unlisted-reference")


def check_listed(entry: Entry, in_map: Any, ids: Sequence[int]) -> None:
    """Refuse unless the segments of a map are listed, each once, and no others."""
    if len(set(ids)) < len(ids):
        repeated = listed(sorted({number for number in ids if ids.count(number) > 1}))
        raise InputError(
            f"{entry}: segment {repeated} is listed twice.",
            "Give each its own id. With transformers, leave label_ids_to_fuse empty, since it "
            "reuses ids: stuff is fused here.",
            "segments-disagree",
        )
    if unlisted := sorted(set(in_map).difference(ids)):
        raise disagreement(entry, f"segment {listed(unlisted)} is not in its segments_info")
    if absent := sorted(set(ids).difference(in_map)):
        raise disagreement(entry, f"segment {listed(absent)} is listed, but has no pixels")


def disagreement(entry: Entry, fault: str) -> InputError:
    fix = "Write the map and its list together, and change neither afterwards."
    return InputError(f"{entry}: {fault}.", fix, "segments-disagree")


def map_truth(
    settings: Settings,
    images: Sequence[TrueImage],
    choices: Sequence[Classes],
    ignore_label: int | None,
    maps: MapStore | None = None,
) -> MapTruth:
    """Put together images that `check_true_image` has passed. They get the order of their ids."""
    ids = _image_ids([image.entry for image in images])
    position = np.argsort(ids, kind="stable")
    images = [images[number] for number in position.tolist()]
    image = owners(np.array([len(one.labels) for one in images]))
    labels = np.concatenate([one.labels for one in images])
    area = np.concatenate([one.areas for one in images])
    class_ids, crowd = labels, np.zeros(len(labels), bool)
    if settings.has_segments:
        # In the order of the lists, since only a class's last crowd counts.
        rows = [(n, s) for n, one in enumerate(images) for s in one.entry.segments or ()]
        areas = dict(zip(zip(image.tolist(), labels.tolist(), strict=True), area, strict=True))
        columns = [(n, s.id, s.label, bool(s.iscrowd), areas[n, s.id]) for n, s in rows]
        image, labels, class_ids, crowd, area = np.array(columns, np.int64).reshape(-1, 5).T
        choices = [classes._replace(void=frozenset()) for classes in choices]
    occurring = set(np.unique(class_ids).tolist())
    classes = fitting_classes(choices, occurring, "the truth")
    if ignore_label is None and len(classes.names) == 2 and occurring == {0, USUAL_VOID}:
        _refuse_binary_masks(classes)
    known = sorted(classes.names)
    vocabulary = Vocabulary(np.array(known), [*map(classes.names.get, known)], len(known), False)
    category = vocabulary.by_id(class_ids)
    annotations = Annotations(
        labels,
        image.astype(np.int32),
        category,
        area.astype(np.float64),
        crowd.astype(bool),
        np.zeros(len(labels), bool),
        {},
    )
    names = [
        one.entry.name or (None if ids.dtype != object else str(one.entry.id)) for one in images
    ]
    return MapTruth(
        settings,
        Vocabulary(ids[position], names, len(ids), of_files=True),
        vocabulary,
        np.array([one.shape[::-1] for one in images], np.float64),
        annotations[np.flatnonzero(category >= 0)].in_cell_order(len(known)),
        None,
        position,
        maps=maps,
        things=(classes.things or frozenset()) if settings.has_segments else frozenset(),
    )


def _image_ids(entries: Sequence[Entry]) -> Array:
    ids: list[Any] = [entry.id for entry in entries]
    if not all(isinstance(image_id, int) and abs(image_id) < 2**63 for image_id in ids):
        ids = [*map(str, ids)]
    first: dict[object, Entry] = {}
    for image_id, entry in zip(ids, entries, strict=True):
        if first.setdefault(image_id, entry) is not entry:
            problem = f"{first[image_id]} and {entry} are both of image {image_id}."
            raise InputError(problem, "Keep one map for each image.", "repeated-image")
    return np.array(ids, object if isinstance(ids[0], str) else np.int64)


def _refuse_binary_masks(classes: Classes) -> None:
    if USUAL_VOID in classes.void:
        raise InputError(
            "the truth holds only 0 and 255, and 255 is left out, so its other class is absent.",
            'If 255 is that class, give {--class-names} the JSON {{"0": "background", "255": '
            '"object"}}. Otherwise pass {--ignore-label:255}.',
            "binary-masks",
        )
