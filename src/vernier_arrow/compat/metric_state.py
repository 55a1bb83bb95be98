"""What `MeanAveragePrecision` keeps of its images, and its results from that. Needs no torch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise
from typing import Any

import msgspec
import numpy as np

from vernier_arrow.compat.cocoeval import COCOeval
from vernier_arrow.compat.entries import all_ious
from vernier_arrow.compat.files import Columns
from vernier_arrow.compat.inherited import mask, silence
from vernier_arrow.compat.snapshot import Rules, Snapshot, positions
from vernier_arrow.core.arrays import Array, owners
from vernier_arrow.core.metrics import UNDEFINED
from vernier_arrow.kernel.lanes import COCO_RANGES

_SIZES = ("small", "medium", "large")


class Instances(msgspec.Struct, array_like=True):
    """One side of some images, end to end."""

    counts: list[int]  # of each image
    numbers: dict[str, bytes]  # float64, by the name of their tensor; boxes are xywh
    masks: list[dict[str, Any]]

    def __len__(self) -> int:
        return len(self.numbers["labels"]) // 8

    def by_image(self) -> Iterator["Instances"]:
        sizes = {name: len(values) // max(len(self), 1) for name, values in self.numbers.items()}
        for start, stop in pairwise(accumulate(self.counts, initial=0)):
            numbers = {k: v[sizes[k] * start : sizes[k] * stop] for k, v in self.numbers.items()}
            yield Instances([stop - start], numbers, self.masks[start:stop])


class Images(msgspec.Struct, array_like=True):
    detections: Instances
    objects: Instances

    def apart(self) -> Iterator["Images"]:
        return map(Images, self.detections.by_image(), self.objects.by_image())

    def packed(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @staticmethod
    def unpacked(data: bytes) -> "Images":
        return msgspec.msgpack.decode(data, type=Images)

    @staticmethod
    def bundled(packed: list[bytes]) -> bytes:
        return msgspec.msgpack.encode(packed)

    @staticmethod
    def unbundled(data: bytes) -> list[bytes]:
        return msgspec.msgpack.decode(data, type=list[bytes])


@dataclass(frozen=True)
class Options:
    iou_types: tuple[str, ...]
    thresholds: tuple[float, ...]
    recall_points: tuple[float, ...]
    caps: tuple[int, ...]
    as_one_class: bool
    per_class: bool
    extended: bool


def measured(batches: list[Images], options: Options) -> dict[str, Any]:
    """Compute torchmetrics' results, as arrays."""
    sides = [batch.objects for batch in batches], [batch.detections for batch in batches]
    images = list(range(sum(len(batch.objects.counts) for batch in batches)))
    labels = np.concatenate([_numbers(side, "labels") for side in sides])
    classes = np.unique(labels.astype(np.int64))
    results: dict[str, Any] = {}
    for iou_type in options.iou_types:
        # With masks at hand, an object's size is its mask's, as in COCO's own annotations.
        objects = _columns(sides[0], classes, iou_type, "segm" in options.iou_types)
        detections = _columns(sides[1], classes, iou_type, iou_type == "segm")
        chosen = options.thresholds, (*COCO_RANGES,), options.caps
        rules = Rules(iou_type, tuple(classes.tolist()), True, *chosen)
        snapshot = Snapshot(rules, images, objects, detections)
        prefix = f"{iou_type}_" if len(options.iou_types) > 1 else ""
        results |= {prefix + k: v for k, v in _of_one_type(snapshot, options).items()}
    return results | {"classes": classes.astype(np.int32)}


def _numbers(side: list[Instances], name: str) -> Array:
    """Join one field of all images, with zeros for an image that lacks it."""
    return np.frombuffer(b"".join(part.numbers.get(name) or bytes(8 * len(part)) for part in side))


def _columns(side: list[Instances], classes: Array, iou_type: str, sized_by_mask: bool) -> Columns:
    image = owners(np.array([count for part in side for count in part.counts], np.int64))
    masks = np.array([encoded for instances in side for encoded in instances.masks], object)
    shapes = {"segmentation": masks}
    if iou_type == "bbox":
        shapes = {"bbox": _numbers(side, "boxes").reshape(-1, 4)}
    if sized_by_mask:
        shape_area = np.array([mask.area(encoded) for encoded in masks], np.float64)
    else:
        shape_area = shapes["bbox"][:, 2] * shapes["bbox"][:, 3]
    stated_area, crowd = _numbers(side, "area"), _numbers(side, "iscrowd") != 0
    return shapes | {
        "image": image,
        "category": positions(_numbers(side, "labels").astype(np.int64), classes),
        "id": np.arange(1, len(image) + 1),
        "area": np.where(stated_area > 0, stated_area, shape_area),
        "score": _numbers(side, "scores"),
        "iscrowd": crowd.astype(np.int64),
        "ignore": crowd,
    }


def _of_one_type(by_class: Snapshot, options: Options) -> dict[str, Any]:
    snapshot = _as_one_class(by_class) if options.as_one_class else by_class
    arrays, caps = _accumulated(snapshot, options), options.caps
    precision, recall = arrays["precision"][..., -1], arrays["recall"]
    thresholds = np.array(options.thresholds)
    results: dict[str, Any] = {
        "map": _mean(precision[..., 0]),
        "map_50": _mean(precision[thresholds == 0.5][..., 0]),
        "map_75": _mean(precision[thresholds == 0.75][..., 0]),
        **{f"map_{size}": _mean(precision[..., a]) for a, size in enumerate(_SIZES, 1)},
        **{f"mar_{cap}": _mean(recall[..., 0, m]) for m, cap in enumerate(caps)},
        **{f"mar_{size}": _mean(recall[..., a, -1]) for a, size in enumerate(_SIZES, 1)},
    }
    if options.extended:
        results["ious"] = all_ious(snapshot)
        results |= {name: arrays[name] for name in ("precision", "recall", "scores")}
    if options.per_class and options.as_one_class:
        arrays = _accumulated(by_class, options)
    for name, key in (("map_per_class", "precision"), (f"mar_{caps[-1]}_per_class", "recall")):
        by_category = np.moveaxis(arrays[key][..., 0, -1], -1, 0)
        values = [_mean(part)[0] for part in by_category] if options.per_class else [UNDEFINED]
        results[name] = np.array(values, np.float32)
    return results


def _as_one_class(snapshot: Snapshot) -> Snapshot:
    objects, detections = (
        side | {"category": np.zeros_like(side["category"])}
        for side in (snapshot.objects, snapshot.detections)
    )
    return Snapshot(replace(snapshot.rules, categories=(0,)), snapshot.images, objects, detections)


def _accumulated(snapshot: Snapshot, options: Options) -> dict[str, Array]:
    """Accumulate by `COCOeval`, so that NaN from a diverged model gets pycocotools' number."""
    evaluation = COCOeval(iouType=snapshot.rules.iou_type)
    evaluation.params = evaluation._paramsEval = params = snapshot.rules.params()
    params.imgIds, params.recThrs = snapshot.images, np.array(options.recall_points)
    evaluation._snapshot = snapshot
    del evaluation.evalImgs
    with silence():
        evaluation.accumulate()
    return evaluation.eval


def _mean(values: Array) -> Array:
    defined = values[values > UNDEFINED]
    return np.array([defined.mean() if len(defined) else UNDEFINED], np.float32)
