"""A run of label maps, counted against its truth one image at a time."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from vernier_arrow.core.arrays import Array, share
from vernier_arrow.core.benchmarks import CITYSCAPES, CITYSCAPES_TRAIN_IDS
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.settings import ClassMap, Reading, refuse_unused
from vernier_arrow.core.text import counted, listed
from vernier_arrow.core.vocabulary import UNKNOWN
from vernier_arrow.geometry.label_maps import Overlap, overlap_of_runs, ranked
from vernier_arrow.protocols.segmentation import NO_CLASS, Confusions, MapTruth
from vernier_arrow.readers.class_map import map_classes
from vernier_arrow.readers.label_maps.segments import Pairs, match_segments, predicted_segments
from vernier_arrow.readers.label_maps.sources import Entry, Maps, for_each, open_maps

_READ_BY = ("class_map", "image_key", "skip_unknown_images")
_SUFFIX = re.compile(r"_[A-Za-z][A-Za-z0-9]*$")  # such as _leftImg8bit or _pred
_OTHER_NUMBERINGS: dict[str, ClassMap] = {"0": 0, "index": "index", "-1": -1, "1": 1}
_OTHER_NUMBERINGS |= {"index1": "index1", "cityscapes": CITYSCAPES_TRAIN_IDS}
_EVIDENT_IOU, _EVIDENT_CLASSES, _EVIDENT_GAIN = 0.3, 2, 2.0


class PredictedImage(NamedTuple):
    """What is kept of one predicted map."""

    image: int  # the truth's index
    entry: Entry
    overlap: Overlap


def count_run(
    source: Any,
    truth: MapTruth,
    reading: Reading,
    findings: list[Finding],
    accept: Collection[str] = (),
    is_sample: bool = False,
) -> Confusions:
    """Read a run and count it. Only if it `is_sample` may it lack the maps of some images."""
    unused = {k: v or None for k, v in vars(reading).items() if k not in _READ_BY}
    refuse_unused(truth.settings.iou_type, **unused)
    maps = open_maps(source, truth.settings.has_segments, is_truth=False)
    entries = _by_image(maps, truth, reading, findings, is_sample)
    store, position = truth.maps, truth.position
    assert store is not None and position is not None

    def compared(number: int) -> PredictedImage:
        image, entry = entries[number]
        gt, dt = store[position[image]], entry.pixels()
        check_shape(entry, dt.shape, gt.shape)
        return PredictedImage(image, entry, overlap_of_runs(gt, dt))

    images = list(for_each(compared, len(entries)))
    return confusions_of(images, truth, reading.class_map, maps.name, findings, accept)


def check_shape(entry: Entry, shape: Sequence[int], expected: Sequence[int]) -> None:
    if tuple(shape) != tuple(expected):
        raise InputError(
            f"{entry} is {shape[1]} × {shape[0]}, but its truth is {expected[1]} × {expected[0]}.",
            "Resize the logits to the image's size before the argmax, as target_sizes does in "
            "transformers. Resizing labels would change the score.",
            "map-size",
        )


def _by_image(
    maps: Maps, truth: MapTruth, reading: Reading, findings: list[Finding], is_sample: bool
) -> list[tuple[int, Entry]]:
    """Give each evaluated image its map, in the truth's order."""
    images, index = truth.images, _image_indices(maps.entries, truth, reading).tolist()
    if unknown := [entry.id for entry, n in zip(maps.entries, index, strict=True) if n < 0]:
        strays = (
            f"{counted(len(unknown), 'map')} of no single image of the truth: {listed(unknown)}"
        )
        if not reading.skip_unknown_images or len(unknown) == len(index):
            raise InputError(
                f"it has {strays}. The truth has {listed(images.ids[:3], 2)}.",
                "Name each as its truth is named, or leave them out: {--skip-unknown-images:True}.",
                "unknown-images",
                maps.name,
            )
        findings.append(Finding("unknown-images", f"left out {strays}.", source=maps.name))
    entries: dict[int, Entry] = {}
    for image, entry in zip(index, maps.entries, strict=True):
        if 0 <= image < images.n_evaluated and entries.setdefault(image, entry) is not entry:
            problem = f"{entries[image]} and {entry} are both of image {images.ids[image]}."
            raise InputError(problem, "Keep one map for each image.", "repeated-image")
    missing = [images.ids[n] for n in range(images.n_evaluated) if n not in entries]
    if missing and not (is_sample and entries):
        raise InputError(
            f"it has no map for {counted(len(missing), 'image')}: {listed(missing)}.",
            "Add them or, if it covers a subset, pass {--images}.",
            "missing-map",
            maps.name,
        )
    return sorted(entries.items())


def _image_indices(entries: Sequence[Entry], truth: MapTruth, reading: Reading) -> Array:
    """Find images by their ids, or else by their files' names, without any suffix if need be."""
    images, ids = truth.images, np.array([str(entry.id) for entry in entries], object)
    names = np.array([entry.name or str(entry.id) for entry in entries], object)
    if reading.image_key is not None:
        return images.by_id(ids) if reading.image_key == "id" else images.by_name(names)
    index = images.by_id(ids)
    if (index < 0).any() and ((by_name := images.by_name(names)) >= 0).sum() > (index >= 0).sum():
        index = by_name
    for number in np.flatnonzero(index == UNKNOWN).tolist():
        stem = ids[number]
        while index[number] == UNKNOWN and _SUFFIX.search(stem):
            stem = _SUFFIX.sub("", stem)
            index[number] = images.by_id(np.array([stem], object))[0]
    return index


def confusions_of(
    images: Sequence[PredictedImage],
    truth: MapTruth,
    class_map: ClassMap | None,
    name: str,
    findings: list[Finding],
    accept: Collection[str] = (),
) -> Confusions:
    """Turn the overlaps of labels into those of classes. The images are in the truth's order."""
    lengths = np.array([len(one.overlap.pixels) for one in images])
    image = np.array([one.image for one in images], np.int32).repeat(lengths)
    columns = zip(*(one.overlap for one in images), strict=True)
    pairs = Pairs(image, *(np.concatenate(parts, dtype=np.int32) for parts in columns))

    def classes_by(class_map: ClassMap | None, labels: Array) -> Array:
        return np.maximum(map_classes(labels, truth.classes, class_map or 0), NO_CLASS)

    def check(true: Array, labels: Array, weight: Array) -> None:
        if "contradicted" not in accept or class_map is None:
            _check_numbering(true, labels, weight, classes_by, class_map, truth)

    try:
        if truth.settings.has_segments:
            segments = predicted_segments([(i.image, i.entry, i.overlap.dt) for i in images])
            labels, category = segments.label, classes_by(class_map, segments.label)
            confusions, matched = match_segments(pairs, segments, category, truth)
            check(matched.truth, matched.predicted, matched.count)
            _refuse_unknown(labels[_is_unknown(labels, category, class_map)], truth)
            return confusions
        true = truth.classes.by_id(pairs.gt)
        image, true, labels, pixels = (v[true >= 0] for v in (image, true, pairs.dt, pairs.pixels))
        category = classes_by(class_map, labels)
        check(true, labels, pixels)
    except InputError as error:
        raise InputError(replace(error.finding, source=name)) from None
    if (is_unknown := _is_unknown(labels, category, class_map)).any():
        problem = (
            f"the label {listed(np.unique(labels[is_unknown]))} is no class, so its "
            f"{counted(int(pixels[is_unknown].sum()), 'pixel')} count as missed."
        )
        fix = "If the model numbers the classes otherwise, pass a {--class-map}."
        findings.append(Finding("unknown-classes", problem, fix, source=name))
    return Confusions(image, true, category.astype(np.int32), pixels.astype(np.int64))


def _is_unknown(labels: Array, category: Array, class_map: ClassMap | None) -> Array:
    """Flag the labels without a class, but for those that the user's table leaves out."""
    table = class_map if isinstance(class_map, dict) else {}
    is_dropped = [
        table.get(str(label), "?") in (None, "") for label in labels[category < 0].tolist()
    ]
    is_unknown: Array = category < 0
    is_unknown[category < 0] = np.logical_not(is_dropped)
    return is_unknown


def _refuse_unknown(labels: Array, truth: MapTruth) -> None:
    if len(labels):
        raise InputError(
            f"the truth has no category {listed(np.unique(labels))}. "
            f"It has {listed(np.sort(truth.classes.ids))}.",
            "If these are positions in its list, as a label_id is, pass {--class-map:index}.",
            "class-map",
        )


def _check_numbering(
    true: Array,
    labels: Array,
    weight: Array,
    classes_by: Callable[[ClassMap | None, Array], Array],
    stated: ClassMap | None,
    truth: MapTruth,
) -> None:
    """Refuse a run that another numbering makes far better, in several classes.

    One class proves nothing: a model that predicts a constant is right wherever that is moved to.
    """
    n_classes, (distinct, which) = len(truth.classes), ranked(labels)
    n_true = np.bincount(true, weight, n_classes)
    n_labelled = np.bincount(which, weight, len(distinct))

    def ious(class_map: ClassMap | None) -> Array:
        category = classes_by(class_map, distinct)
        tp = np.bincount(true, weight * (category.take(which) == true), n_classes)
        n_predicted = np.bincount(category + 1, n_labelled, n_classes + 1)[1:]
        return np.nan_to_num(share(tp, n_true + n_predicted - tp))

    as_stated, n_present, others = ious(stated).sum(), np.count_nonzero(n_true), {}
    if _EVIDENT_GAIN * as_stated >= n_present:
        return
    for option, class_map in _OTHER_NUMBERINGS.items():
        if class_map is not CITYSCAPES_TRAIN_IDS or n_classes == len(CITYSCAPES):
            with suppress(InputError):  # a table lacks one of the labels
                others[option] = ious(class_map)
    option = max(others, key=lambda option: others[option].sum())
    best = others[option]
    if (best > _EVIDENT_IOU).sum() < _EVIDENT_CLASSES or best.sum() <= _EVIDENT_GAIN * as_stated:
        return
    raise InputError(
        f"its labels are numbered otherwise than the truth's: the classes agree by "
        f"{as_stated / n_present:.0%} as they are read, and by {best.sum() / n_present:.0%} when "
        "renumbered.",
        "Pass {--class-map:{option}}. If they are right as they are, pass "
        + "{--class-map:0} and " * (stated is None)
        + "{--accept:contradicted}."
        + " ADE20K's own truth needs {--class-names:ade20k}." * (option == "1"),
        "class-map" if stated is None else "contradicted",
        option=option,
    )
