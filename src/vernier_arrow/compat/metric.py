"""torchmetrics' `MeanAveragePrecision`, computed by the kernel."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import chain, zip_longest
from typing import Any, Literal, NamedTuple

import numpy as np

from vernier_arrow.core.extras import install_advice

try:
    import torch
    from torchmetrics import Metric
except ModuleNotFoundError as error:
    error.add_note(install_advice("torchmetrics"))
    raise

from vernier_arrow.compat.inherited import mask
from vernier_arrow.compat.metric_state import Images, Instances, Options, measured
from vernier_arrow.core.errors import InputError, UsageError, check_choice, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import BoxFormat
from vernier_arrow.core.text import counted
from vernier_arrow.readers.tabular.tensors import as_array

Shape = Literal["bbox", "segm"]
_FIELDS = {"bbox": "boxes", "segm": "masks"}


class _Numbers(NamedTuple):
    """The tensors with a number for each object."""

    needed: tuple[str, ...]
    optional: tuple[str, ...] = ()

    def among(self, given: Mapping[str, Any]) -> list[str]:
        return [*self.needed, *(name for name in self.optional if name in given)]


_OF_PREDICTIONS, _OF_TARGETS = (
    _Numbers(("labels", "scores")),
    _Numbers(("labels",), ("iscrowd", "area")),
)


class MeanAveragePrecision(Metric):  # type: ignore[misc]
    """A torchmetrics `Metric` with the arguments and result keys of the class of this name.

    Args:
        box_format: Of predictions and targets alike.
        iou_type: Boxes, masks, or both. With both, each result key starts with its type.
        iou_thresholds, rec_thresholds: By default COCO's, in torchmetrics' single precision.
        max_detection_thresholds: Three caps on the detections per image and class.
        class_metrics: Also give each class's AP and AR.
        extended_summary: Also give `ious`, `precision`, `recall` and `scores`.
        average: "micro" treats all classes as one.
        backend: Accepted, so that calls need no change. It has no effect.
        **kwargs: For `torchmetrics.Metric`.
    """

    is_differentiable, higher_is_better, full_state_update = False, True, False
    plot_lower_bound, plot_upper_bound = 0.0, 1.0
    warn_on_many_detections = True
    images: list[Any]  # a tensor of bytes for each batch or image, on the CPU

    def __init__(
        self,
        box_format: BoxFormat = "xyxy",
        iou_type: Shape | Sequence[Shape] = "bbox",
        iou_thresholds: Sequence[float] | None = None,
        rec_thresholds: Sequence[float] | None = None,
        max_detection_thresholds: Sequence[int] | None = None,
        class_metrics: bool = False,
        extended_summary: bool = False,
        average: Literal["macro", "micro"] = "macro",
        backend: Literal["pycocotools", "faster_coco_eval"] = "pycocotools",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.iou_type = (iou_type,) if isinstance(iou_type, str) else tuple(iou_type)
        for shape in self.iou_type or ("",):
            check_choice("iou_type", shape, _FIELDS)
        check_choice("box_format", box_format, ("xyxy", "xywh", "cxcywh"))
        check_choice("average", average, ("macro", "micro"))
        check_choice("backend", backend, ("pycocotools", "faster_coco_eval"))
        self.box_format, self.average = box_format, average
        self.class_metrics, self.extended_summary = class_metrics, extended_summary
        self.iou_thresholds = _shares("iou_thresholds", iou_thresholds, (0.5, 0.95, 10))
        self.rec_thresholds = _shares("rec_thresholds", rec_thresholds, (0.0, 1.0, 101))
        caps = (1, 10, 100) if max_detection_thresholds is None else max_detection_thresholds
        self.max_detection_thresholds = sorted(map(int, caps))
        if len(caps) != 3 or min(caps) < 1:
            raise UsageError(
                f"max_detection_thresholds is {caps}.", "Give three, from 1 up.", "max-dets"
            )
        self.add_state("images", default=[], dist_reduce_fx=None)

    def update(
        self, preds: Sequence[Mapping[str, Any]], target: Sequence[Mapping[str, Any]]
    ) -> None:
        """Add a batch: a dict of tensors for each image on either side.

        Predictions hold `boxes` or `masks`, `scores` and `labels`. Targets hold `boxes` or
        `masks`, `labels`, and optionally `iscrowd` and `area`. A refused batch changes nothing.
        """
        if isinstance(preds, Mapping) or isinstance(target, Mapping) or len(preds) != len(target):
            raise InputError("preds and target must be lists with one dict each for every image.")
        images: list[Images] = []
        with suppress(InputError):  # it is raised again below, where it names its image
            if (dt := self._joined(preds, _OF_PREDICTIONS)) and (
                gt := self._joined(target, _OF_TARGETS)
            ):
                images = [Images(dt, gt)]
        images = images or [
            Images(
                self._instances(prediction, f"preds[{n}]", _OF_PREDICTIONS),
                self._instances(objects, f"target[{n}]", _OF_TARGETS),
            )
            for n, (prediction, objects) in enumerate(zip(preds, target, strict=True))
        ]
        cap = self.max_detection_thresholds[-1]
        if self.warn_on_many_detections and any(_is_capped(dt, cap) for dt in preds):
            problem = f"an image has more than {cap} detections of a class; the rest are cut."
            warn([Finding("capped", problem, "Raise max_detection_thresholds to count them.")])
        self.images.extend(_tensor(image.packed()) for image in images)

    def _joined(self, images: Sequence[Any], of_side: _Numbers) -> Instances | None:
        """Take a batch of boxes as one image, which spares a GPU most copies. None if unlike."""
        if self.iou_type != ("bbox",) or len(set(map(tuple, images))) != 1:
            return None
        joined, counts = {}, None
        try:
            for name in ("boxes", *of_side.among(images[0])):
                tensors = [image[name] for image in images]
                lengths = [tensor.shape[0] for tensor in tensors]
                if counts not in (None, lengths) or len({tensor.dtype for tensor in tensors}) > 1:
                    return None
                joined[name], counts = torch.cat(tensors), lengths
        except (AttributeError, LookupError, RuntimeError, TypeError):
            return None
        return self._instances(joined, "the batch", of_side, counts)

    def _instances(
        self,
        given: Mapping[str, Any],
        where: str,
        of_side: _Numbers,
        counts: list[int] | None = None,
    ) -> Instances:
        shapes, numbers = [_FIELDS[shape] for shape in self.iou_type], of_side.among(given)
        for name in (*numbers, *shapes):
            tensor: Any = given.get(name)
            if not isinstance(tensor, torch.Tensor) or not tensor.ndim:
                raise InputError(
                    f"{where} needs {name!r}, as a tensor with a row per object.",
                    code="not-a-tensor",
                )
            if tensor.shape[0] != given["labels"].shape[0]:
                sizes = counted(len(given["labels"]), "label"), len(given[name])
                raise InputError(
                    f"{where} has {sizes[0]} but {sizes[1]} {name}.", code="unequal-lengths"
                )
            if name in numbers and tensor.numel() != tensor.shape[0]:
                raise InputError(f"{where}: {name} must have one number for each object.")
        tensors = {name: given[name] for name in numbers}
        if "boxes" in shapes:
            tensors["boxes"] = self._as_xywh(given["boxes"], where)
        arrays = {name: as_array(t).astype(np.float64, copy=False) for name, t in tensors.items()}
        if given["labels"].is_floating_point() and (arrays["labels"] % 1).any():
            raise InputError(f"{where}: labels must be whole numbers.", code="fractional-label")
        masks = _encoded(given["masks"], where) if "masks" in shapes else []
        packed = {name: array.tobytes() for name, array in arrays.items()}
        return Instances(counts or [len(arrays["labels"])], packed, masks)

    def _as_xywh(self, boxes: Any, where: str) -> Any:
        """Convert boxes in the tensor's precision, and in torchvision's order of operations."""
        if boxes.numel() and boxes.shape[1:] != (4,):
            raise InputError(f"{where}: boxes has the shape {tuple(boxes.shape)}. Give (n, 4).")
        if self.box_format == "xywh" or not boxes.numel():
            return boxes
        first, second = boxes.chunk(2, dim=1)
        if self.box_format == "cxcywh":
            first, second = first - 0.5 * second, first + 0.5 * second
        return torch.cat([first, second - first], dim=1)

    def compute(self) -> dict[str, Any]:
        """Compute the metrics of every image so far, on all ranks. -1 marks an undefined one."""
        images = [Images.unpacked(_bytes(packed)) for packed in self.images]
        options = Options(
            self.iou_type,
            tuple(self.iou_thresholds),
            tuple(self.rec_thresholds),
            tuple(self.max_detection_thresholds),
            self.average == "micro",
            self.class_metrics,
            self.extended_summary,
        )
        return {name: _tensors(value) for name, value in measured(images, options).items()}

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Draw one or several results of `compute`, as every torchmetrics metric can."""
        return self._plot(val, ax)

    def _apply(self, fn: Any, exclude_state: Sequence[str] = ()) -> Any:
        """Leave the bytes alone when the module changes its dtype or device."""
        return super()._apply(fn, exclude_state=(*exclude_state, "images"))

    def _sync_dist(self, *arguments: Any, **keywords: Any) -> None:
        """Exchange once, so that ranks may hold different numbers of images, or none."""
        batches = (Images.unpacked(_bytes(packed)) for packed in self.images)
        apart = [image.packed() for batch in batches for image in batch.apart()]
        self.images = [_tensor(Images.bundled(apart)).to(self.device)]
        super()._sync_dist(*arguments, **keywords)
        ranks = [Images.unbundled(_bytes(packed)) for packed in self.images]
        # Dealt back as a distributed sampler deals them out, since order settles tied scores.
        self.images = [*map(_tensor, filter(None, chain.from_iterable(zip_longest(*ranks))))]


def _shares(
    name: str, given: Sequence[float] | None, default: tuple[float, float, int]
) -> list[float]:
    if given is None or not len(given):
        return list(torch.linspace(*default).tolist())
    if not all(0 <= share <= 1 for share in given):
        raise UsageError(f"{name} is {list(given)}.", "Give numbers from 0 to 1.")
    return list(map(float, given))


def _is_capped(prediction: Mapping[str, Any], cap: int) -> bool:
    labels = prediction["labels"]
    return bool(labels.numel() > cap and labels.cpu().unique(return_counts=True)[1].max() > cap)


def _encoded(masks: Any, where: str) -> list[dict[str, Any]]:
    if not len(masks):
        return []
    if masks.ndim != 3 or (masks.dtype != torch.bool and ((masks != 0) & (masks != 1)).any()):
        raise InputError(f"{where}: masks must be (n, height, width), and true or false.")
    return [
        mask.encode(np.asfortranarray(pixels)) for pixels in masks.to(torch.uint8).cpu().numpy()
    ]


def _tensor(data: bytes) -> Any:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)


def _bytes(tensor: Any) -> bytes:
    return as_array(tensor).tobytes()


def _tensors(value: Any) -> Any:
    if isinstance(value, dict):  # of IoUs, with an empty list for a cell that has none
        return {k: torch.tensor(v, dtype=torch.float32) if len(v) else v for k, v in value.items()}
    return torch.from_numpy(value)
