"""Evaluation inside a training loop: batches in, one result out."""

import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import groupby, islice, repeat
from math import nan
from numbers import Real
from operator import attrgetter
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import from_numpy, is_numeric, to_numpy
from vernier_arrow.core.canonical import Dataset, Rows
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import (
    AreaRanges,
    ArrayLike,
    BoxFormat,
    ClassMapSource,
    ClassNames,
    Cross,
    IouType,
    ProtocolName,
    TableSource,
)
from vernier_arrow.core.memory import keep_freed_memory
from vernier_arrow.core.settings import Reading, refuse_unused
from vernier_arrow.core.slices import image_manifest
from vernier_arrow.core.text import cell_text, counted, listed
from vernier_arrow.core.threads import using_threads
from vernier_arrow.evaluation.canonical import evaluate_canonical
from vernier_arrow.evaluation.map_batches import MapCounter
from vernier_arrow.evaluation.result import Result
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.geometry.box import BOX, as_xywh
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.protocols import PROTOCOLS
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.class_map import read_class_map
from vernier_arrow.readers.formats.batches import Batch, Output, copy_batch, field_of, read_batches
from vernier_arrow.readers.label_maps.sources import Entry, for_each
from vernier_arrow.readers.label_maps.truth import class_choices
from vernier_arrow.readers.tabular.tensors import plain

_NO_SIZE = (nan, nan)


class _Image(NamedTuple):
    id: str | None
    key: object  # the id or, without one, a token that every copy of this image keeps
    predictions: Any  # of its batch: a `Batch`, or a list of what `MapCounter` keeps of label maps
    targets: Any
    place: int  # in its batch
    size: tuple[float, float]  # height and width

    @property
    def prediction(self) -> Any:
        return self.predictions[self.place]

    @property
    def target(self) -> Any:
        return self.targets[self.place]


class StreamingEvaluator:
    """Collects torchmetrics-style batches. `compute` equals evaluating them at once.

    Args:
        iou_type: Whether the batches' `boxes`, `masks`, `keypoints` or `poly` are evaluated, or
            "semantic" or "panoptic" label maps.
        box_format: Of predictions and targets alike. By default, `boxes` are xyxy.
        class_names: The name of each of the targets' labels: a list, counted from 0, or a mapping.
            Label maps need them, in any form that `Evaluator` takes.
        ignore_label: For "semantic": the true label of the pixels to leave out. By default, 255.
        class_map: An offset, or a list or mapping of the targets' label for each predicted one.
            0 says that the labels are right as they are.
        iou_thresholds: By default COCO's ten, from 0.5 to 0.95; under VOC, 0.5.
        max_dets: Limits on the detections per image and class. AP is reported at the largest.
        use_cats: False matches regardless of class.
        protocol: The benchmark whose rules apply: COCO's by default. Batches lack what LVIS needs.
        area_ranges: In place of small, medium and large: `{"tiny": (0, 256)}`, in square pixels.
        dilation_ratio: The width of a boundary, as a share of the image's diagonal: 0.02.
        sigmas: One for each keypoint, for a skeleton other than COCO's.

    Examples:
        >>> stream, box = va.StreamingEvaluator(), {"boxes": [[0, 0, 40, 40]], "labels": [1]}
        >>> stream.update([box | {"scores": [0.9]}], [box])
        >>> stream.compute().stats["ar_100"]
        1.0
    """

    def __init__(
        self,
        *,
        iou_type: IouType = "bbox",
        box_format: BoxFormat | None = None,
        iou_thresholds: Iterable[float] | float | None = None,
        max_dets: Iterable[int] | int | None = None,
        use_cats: bool = True,
        protocol: ProtocolName | None = None,
        area_ranges: AreaRanges | None = None,
        dilation_ratio: float | None = None,
        class_map: ClassMapSource | None = None,
        class_names: ClassNames | None = None,
        ignore_label: int | None = None,
        sigmas: Sequence[float] | ArrayLike | None = None,
    ) -> None:
        self.settings = make_settings(
            iou_type, iou_thresholds, max_dets, use_cats, protocol, area_ranges, dilation_ratio
        )
        if PROTOCOLS[self.settings.protocol].is_federated:
            raise UsageError(
                f"{protocol} needs the classes that were checked on each image; batches lack them.",
                "Collect the predictions, and give them to an Evaluator of the annotation file.",
                "needs-image-labels",
            )
        self._counter: MapCounter | None = None
        if self.settings.has_detections:
            refuse_unused(iou_type, ignore_label=ignore_label)
        else:
            refuse_unused(iou_type, box_format=box_format, sigmas=sigmas)
            keep_freed_memory()
            choices = class_choices(self.settings, class_names, ignore_label)
            self._counter = MapCounter(self.settings, choices, ignore_label)
        self.class_names = _names_by_label(None if self._counter else class_names)
        self.sigmas = None if sigmas is None else _listed_sigmas(sigmas)
        if sigmas is not None and not GEOMETRIES[iou_type].is_pose:
            raise UsageError("sigmas apply only to keypoints.", "Add {--iou-type:keypoints}.")
        self.box_format = Reading(box_format).box_format
        self.class_map = read_class_map(class_map)
        if isinstance(self.class_map, str) and not self._counter:
            raise UsageError(
                "positions need every class, and the targets may lack some. "
                "Pass the list of all labels, in the detector's order, as class_map.",
                code="class-map",
            )
        self._images: dict[object, _Image] = {}
        self._predicted_anew: set[object] = set()

    def update(
        self,
        predictions: Iterable[Mapping[str, object] | ArrayLike],
        targets: Iterable[Mapping[str, object] | ArrayLike],
        image_ids: Iterable[object] | None = None,
    ) -> None:
        """Add a batch: a dict for each image on either side, paired by position.

        The dicts are read as `Evaluator` reads `{image_id: prediction}`. An image whose id was
        seen before counts once. A batch that is refused changes nothing.

        Args:
            predictions: Each holds `scores`, `labels`, and `boxes`, `masks`, `keypoints` or `poly`.
                A label map is an array, or a dict with `segmentation` and any `segments_info`.
            targets: Each holds `labels` and the same kind of shape, and optionally `iscrowd`,
                `ignore`, `area` and `image_id`.
            image_ids: The images' ids, if the dicts do not hold them.
        """
        predictions, targets = list(predictions), list(targets)
        are_dicts = all(issubclass(kind, Mapping) for kind in set(map(type, predictions + targets)))
        if not (are_dicts or self._counter):
            problem = "predictions and targets must be lists, with a dict for each image."
            raise InputError(problem, code="not-a-prediction")
        ids = [None] * len(targets) if image_ids is None else list(image_ids)
        if not len(predictions) == len(targets) == len(ids):
            raise InputError(
                f"the batch has {counted(len(predictions), 'prediction')}, "
                f"{counted(len(targets), 'target')} and {counted(len(ids), 'id')}.",
                "Give one of each per image.",
                "unequal-batch",
            )
        places, sizes = range(len(ids)), [_NO_SIZE] * len(ids)
        texts = list(map(_image_id, ids, targets, predictions, places))
        token = secrets.token_bytes(16) if None in texts else None
        keys = [(token, place) if text is None else text for place, text in enumerate(texts)]
        dt: Sequence[Any] | Batch
        gt: Sequence[Any] | Batch
        if counter := self._counter:
            with using_threads(None):
                kept = [*for_each(lambda n: counter.keep(predictions[n], targets[n], n), len(ids))]
            dt, gt = [pair[0] for pair in kept], [pair[1] for pair in kept]
        else:
            geometry = GEOMETRIES[self.settings.iou_type]
            dt, gt = copy_batch(predictions, geometry, False), copy_batch(targets, geometry, True)
            _check_images(dt, self._check_prediction)
            _check_images(gt, self._check_target)
            sizes = list(map(_stated_size, targets))
            if geometry.field is MASK:
                sizes = [_mask_size(dt[n], gt[n], _where(n)) or sizes[n] for n in places]
        self._add(list(map(_Image, texts, keys, repeat(dt), repeat(gt), places, sizes)))

    def merge(self, others: "StreamingEvaluator | Iterable[StreamingEvaluator]") -> Self:
        """Add the images of another rank's evaluator, or of a list of them.

        An image that this one holds already counts once, so the list may hold its own copy.
        """
        for other in [others] if isinstance(others, StreamingEvaluator) else others:
            if other._options != self._options:
                raise UsageError(
                    "evaluators with different settings cannot be merged.", code="other-settings"
                )
            self._add(list(other._images.values()))
        return self

    @property
    def _options(self) -> tuple[object, ...]:
        return (
            self.settings,
            self.class_map,
            self.class_names,
            self._counter,
            self.sigmas,
            self.box_format or "xyxy",
        )

    def reset(self) -> None:
        """Forget every image, for the next epoch."""
        self._images.clear()
        self._predicted_anew.clear()

    def compute(
        self,
        *,
        label: str | None = None,
        slices: TableSource | None = None,
        manifest: TableSource | None = None,
        cross: Cross = None,
    ) -> Result:
        """Evaluate every image so far.

        Args:
            label: The name by which `aggregate` joins this run to its manifest.
            slices: A table of image attributes. Each value of each axis is a slice.
            manifest: vernier's name for `slices`.
            cross: Axes to combine into joint slices, such as `[("weather", "time")]`.
        """
        images = list(self._images.values())
        if not images:
            raise InputError(
                "there are no images to evaluate. Call update() first.", code="no-images"
            )
        # A sampler repeats a few images. When most come again, the first results are stale.
        if len(self._predicted_anew) >= max(len(images) / 2, 10):
            raise InputError(
                f"{counted(len(self._predicted_anew), 'image')} came again with other predictions. "
                "Call reset() between epochs.",
                code="not-reset",
            )
        ids = [n if image.id is None else image.id for n, image in enumerate(images)]
        slices = image_manifest(slices, manifest)
        if self._counter:
            counts = [(str(n), i.prediction, i.target) for n, i in zip(ids, images, strict=True)]
            result = self._counter.result(counts, self.class_map, label, slices, cross)
            warn(result.findings)
            return result
        geometry = GEOMETRIES[self.settings.iou_type]
        height, width = map(from_numpy, np.array([image.size for image in images], float).T)
        targets, predictions = _batches(images, "targets"), _batches(images, "predictions")
        truth = read_batches(targets, geometry, True, image_id=ids, height=height, width=width)
        detections = read_batches(predictions, geometry, False, image_id=ids)
        classes, unseen = self._classes(truth, detections)
        result = evaluate_canonical(
            replace(truth, classes=classes),
            detections,
            self.settings,
            checks=("box_units", "class_map"),
            box_format=self.box_format,
            class_map=self.class_map,
            sigmas=self.sigmas,
            label=label,
            slices=slices,
            cross=cross,
        )
        if self.settings.use_cats and len(unseen):
            note = f"no target has the predicted label {listed(unseen)}, so it has no AP."
            result.findings.append(Finding("unknown-classes", note))
        warn(result.findings)
        return result

    def _classes(self, truth: Dataset, detections: Dataset) -> tuple[Rows | None, Array]:
        """List the classes, and the predicted labels that no target has.

        Targets that are labelled by name list their own classes, unless there are `class_names`.
        """
        gt_labels, dt_labels = _label_numbers(truth), _label_numbers(detections)
        unseen = np.setdiff1d(dt_labels[:0] if self.class_map else dt_labels, gt_labels)
        is_named = len(truth.objects) and not len(gt_labels)
        if is_named or "category" in truth.objects:
            unseen = unseen[:0]
            if not self.class_names:
                return None, unseen
        ids = sorted({*gt_labels.tolist(), *unseen.tolist(), *self.class_names})
        names = pa.array([self.class_names.get(label) for label in ids], pa.string())
        table = pa.record_batch({"id": pa.array(ids, pa.int64()), "name": names})
        return Rows("the classes", table, str), unseen

    def _field(self, output: Output, name: str, is_truth: bool = False) -> Any:
        return field_of(output, name, GEOMETRIES[self.settings.iou_type], is_truth)

    def _check_prediction(self, prediction: Output, where: str) -> None:
        is_unlabelled = self.settings.use_cats and self._field(prediction, "class") is None
        if is_unlabelled and len(self._field(prediction, "score")):
            problem = f"the prediction for {where} has no labels."
            raise InputError(problem, "Add them, or pass {--use-cats:False}.", "no-labels")

    def _check_target(self, target: Output, where: str) -> None:
        """Refuse now what would otherwise spoil the whole epoch."""
        labels = set(np.array(self._field(target, "class", True), object).ravel().tolist())
        numbers = {label for label in labels if not isinstance(label, str)}
        if min(numbers, default=0) < 0:
            problem = f"the target for {where} has a negative label."
            raise InputError(problem, "Remove any padding.", "negative-label")
        unnamed = labels.difference(self.class_names) if self.class_names else set()
        if unnamed and (unnamed := unnamed.difference(self.class_names.values())):
            shown = listed(sorted(unnamed, key=str))
            problem = f"the target for {where} has a label with no name: {shown}."
            fix = "Add it to class_names. A list counts from 0."
            raise InputError(problem, fix, "unnamed-label")
        boxes, box_format = target.get(BOX.tensor_key), self.box_format or "xyxy"
        if not isinstance(boxes, np.ndarray) or boxes.shape[1:] != (4,):
            return
        if (as_xywh(boxes.astype(np.float64), box_format)[:, 2:] < 0).any():
            problem = f"the target for {where} has a box of negative size as {box_format}."
            raise InputError(problem, "Correct it, or set {--box-format}.", "negative-box")

    def _add(self, batch: list[_Image]) -> None:
        if len({image.id is None for image in (*batch, *islice(self._images.values(), 1))}) > 1:
            raise InputError(
                "some images have an image_id and some do not. Give all or none.", code="image-ids"
            )
        new: dict[object, _Image] = {}
        anew = set()
        for image in batch:
            earlier = self._images.get(image.key) or new.setdefault(image.key, image)
            if earlier is image:
                continue
            if not _are_equal(earlier.target, image.target):
                raise InputError(
                    f"image {image.id} came before with other targets. Give each image its own id.",
                    code="repeated-image",
                )
            if not _are_equal(*(self._outcome(one.prediction) for one in (earlier, image))):
                anew.add(image.key)
        self._images.update(new)
        self._predicted_anew |= anew

    def _outcome(self, prediction: Any) -> Any:
        """Give what would differ if another model had made the prediction."""
        return prediction.overlap if self._counter else self._field(prediction, "score")

    def __len__(self) -> int:
        return len(self._images)

    def __repr__(self) -> str:
        return f"<StreamingEvaluator: {counted(len(self), 'image')}>"


def _where(place: int) -> str:
    return f"image {place} of the batch"


def _check_images(batch: Batch, check: Callable[[Output, str], None]) -> None:
    """Check a batch as it is held, and only if that fails each image, to name the one at fault."""
    try:
        for part in batch.parts:
            check(part, "the batch")
    except InputError:
        for place in range(len(batch)):
            check(batch[place], _where(place))
        raise


def _stated_size(target: Any) -> tuple[float, float]:
    if "height" not in target and "width" not in target:
        return _NO_SIZE
    stated = (plain(target.get(side)) for side in ("height", "width"))
    height, width = (float(side) if isinstance(side, Real) else nan for side in stated)
    return height, width


def _mask_size(prediction: Output, target: Output, where: str) -> tuple[float, float] | None:
    sizes = {
        tuple(mask["size"])
        for output in (prediction, target)
        for mask in output.get(MASK.tensor_key) or output.get(MASK.column) or ()
        if isinstance(mask, dict) and "size" in mask
    }
    if len(sizes) > 1:
        problem = f"the masks for {where} have the sizes {listed(sorted(sizes))}."
        raise InputError(problem, "Resize them to one height and width.", "mask-sizes")
    return next(((float(height), float(width)) for height, width in sizes), None)


def _batches(images: Sequence[_Image], side: str) -> list[Batch]:
    """Gather one side of the images, in whole batches but for those with repeats."""
    batches = []
    for batch, members in groupby(images, attrgetter(side)):
        places = [image.place for image in members]
        batches.append(batch if len(places) == len(batch) else batch.take(places))
    return batches


def _label_numbers(dataset: Dataset) -> Array:
    """List the different labels, or none if they are names."""
    rows = dataset.objects
    if "category_id" not in rows or not is_numeric(rows.table["category_id"].type):
        return np.zeros(0, np.int64)
    return np.sort(to_numpy(rows.table["category_id"].unique()))


def _are_equal(first: Any, second: Any) -> bool:
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(_are_equal(first[k], second[k]) for k in first)
    if isinstance(first, Entry):  # its place in a batch does not matter
        return bool(first.segments == second.segments)
    if isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return len(first) == len(second) and all(map(_are_equal, first, second))
    # An image without objects takes the shape of its batch's arrays.
    return bool(np.array_equal(first, second)) or not (np.size(first) or np.size(second))


def _listed_sigmas(sigmas: Any) -> list[float]:
    try:
        return [float(sigma) for sigma in plain(sigmas)]
    except (TypeError, ValueError):
        raise InputError("sigmas must be an array of numbers.") from None


def _image_id(given: Any, target: Any, prediction: Any, place: int) -> str | None:
    """Read an id, which a loader may wrap in an array or repeat for each box."""
    for side in (target, prediction):
        if given is None and (type(side) is dict or isinstance(side, Mapping)):
            given = side.get("image_id")
    if given is None or not isinstance(given := plain(given), list | tuple):
        return None if given is None else cell_text(given)
    if len(ids := set(map(cell_text, given))) != 1:
        raise InputError(f"{_where(place)} has {counted(len(ids), 'image id')}. Give one.")
    return ids.pop()


def _names_by_label(names: Any) -> dict[int, str]:
    if isinstance(names, str | int):
        raise UsageError(f"the class names are one value, {names!r}.", "Give a list or a mapping.")
    pairs = (
        names.items() if isinstance(names, Mapping) else enumerate([] if names is None else names)
    )
    return {int(label): str(name) for label, name in pairs}
