"""Evaluation inside a training loop: batches in, one result out."""

import uuid
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import fixed_lists
from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import InputError, UsageError, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import BoxFormat, ClassMapSource, Cross, TableSource
from vernier_arrow.core.text import cell_text, counted, listed
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.evaluation.result import Result
from vernier_arrow.geometry.box import as_xywh
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.class_map import read_class_map
from vernier_arrow.readers.tabular.records import Records

_Fields = dict[str, Array]


@dataclass(frozen=True)
class _Image:
    id: str | None
    key: object  # the id or, without one, a token that every copy of this image keeps
    predictions: _Fields
    targets: _Fields


class StreamingEvaluator:
    """Collects torchmetrics-style batches of boxes. `compute` equals evaluating them at once.

    Args:
        box_format: Of predictions and targets alike.
        class_map: An offset, or a list or mapping of the targets' label for each predicted one.
            0 says that the labels are right as they are.
        iou_thresholds, max_dets, use_cats: As for `Evaluator`.

    Example:
        >>> stream, box = va.StreamingEvaluator(), {"boxes": [[0, 0, 40, 40]], "labels": [1]}
        >>> stream.update([box | {"scores": [0.9]}], [box])
        >>> stream.compute().stats["ar_100"]
        1.0
    """

    def __init__(
        self,
        *,
        box_format: BoxFormat = "xyxy",
        iou_thresholds: Iterable[float] | float | None = None,
        max_dets: Iterable[int] | int | None = None,
        use_cats: bool = True,
        class_map: ClassMapSource | None = None,
    ) -> None:
        self.settings = make_settings("bbox", iou_thresholds, max_dets, use_cats)
        self.box_format = Reading(box_format).box_format or "xyxy"
        self.class_map = read_class_map(class_map)
        if isinstance(self.class_map, str):
            raise UsageError(
                "positions need every class, and the targets may lack some. "
                "Pass the list of all labels, in the detector's order, as class_map."
            )
        self._images: dict[object, _Image] = {}
        self._predicted_anew: set[object] = set()

    def update(
        self,
        predictions: Iterable[Mapping[str, object]],
        targets: Iterable[Mapping[str, object]],
        image_ids: Iterable[object] | None = None,
    ) -> None:
        """Add a batch: a dict for each image on either side, paired by position.

        Predictions hold `boxes`, `scores` and `labels`; targets `boxes`, `labels` and optionally
        `iscrowd`, `ignore`, `area` and `image_id`. An image whose id was seen before counts once.
        A batch that is refused changes nothing.
        """
        predictions, targets = list(predictions), list(targets)
        if not all(isinstance(each, Mapping) for each in (*predictions, *targets)):
            raise InputError("predictions and targets must be lists, with a dict for each image.")
        ids = [None] * len(targets) if image_ids is None else list(image_ids)
        if not len(predictions) == len(targets) == len(ids):
            raise InputError(
                f"the batch has {counted(len(predictions), 'prediction')}, "
                f"{counted(len(targets), 'target')} and {counted(len(ids), 'id')}. "
                "Give one of each per image."
            )
        batch = zip(ids, predictions, targets, strict=True)
        self._add([self._image(number, *parts) for number, parts in enumerate(batch)])

    def merge(self, others: "StreamingEvaluator | Iterable[StreamingEvaluator]") -> Self:
        """Add the images of another rank's evaluator, or of a list of them.

        An image that this one holds already counts once, so the list may hold its own copy.
        """
        for other in [others] if isinstance(others, StreamingEvaluator) else others:
            if (other.settings, other.class_map) != (self.settings, self.class_map):
                raise UsageError("evaluators with different settings cannot be merged.")
            self._add(list(other._images.values()))
        return self

    def reset(self) -> None:
        """Forget every image, for the next epoch."""
        self._images.clear()
        self._predicted_anew.clear()

    def compute(
        self, *, label: str | None = None, manifest: TableSource | None = None, cross: Cross = None
    ) -> Result:
        """The result for every image so far. Arguments as for `Evaluator.evaluate`."""
        images = list(self._images.values())
        if not images:
            raise InputError("there are no images to evaluate. Call update() first.")
        # A sampler repeats a few images. When most come again, the first results are stale.
        if len(self._predicted_anew) >= max(len(images) / 2, 10):
            raise InputError(
                f"{counted(len(self._predicted_anew), 'image')} came again with other predictions. "
                "Call reset() between epochs."
            )
        ids = pa.array([n if image.id is None else image.id for n, image in enumerate(images)])
        targets = _table(ids, [image.targets for image in images])
        predictions = _table(ids, [image.predictions for image in images])
        labels = np.union1d(targets["labels"], predictions["labels"] if not self.class_map else [])
        truth = {
            "images": pa.table({"id": ids}),
            "categories": pa.table({"id": labels.astype(np.int64)}),
            "annotations": Records.from_table(targets, "the targets"),
        }
        evaluator = Evaluator(truth, **self.settings.options, gt_box_format="xywh")
        result = evaluator.evaluate(
            predictions,
            label=label,
            manifest=manifest,
            cross=cross,
            box_format="xywh",
            class_map=self.class_map,
            accept="contradicted",
        )
        if self.settings.use_cats and len(unseen := np.setdiff1d(labels, targets["labels"])):
            note = f"no target has the predicted label {listed(map(int, unseen))}, so it has no AP."
            result.findings.append(Finding("unknown-classes", note))
            warn(result.findings[-1:])
        return result

    def _image(
        self, number: int, given_id: Any, prediction: Mapping[str, Any], target: Mapping[str, Any]
    ) -> _Image:
        where = f"image {number} of the batch"
        found = self._fields(prediction, ("scores",), (), f"the prediction for {where}")
        wanted = self._fields(target, (), ("iscrowd", "ignore", "area"), f"the target for {where}")
        if (wanted["labels"] < 0).any():
            raise InputError(f"the target for {where} has a negative label. Remove any padding.")
        for flag in ("iscrowd", "ignore"):
            wanted.setdefault(flag, np.zeros(len(wanted["boxes"])))
        wanted.setdefault("area", wanted["boxes"][:, 2] * wanted["boxes"][:, 3])
        ids = (given_id, target.get("image_id"), prediction.get("image_id"))
        image_id = next((each for each in ids if each is not None), None)
        own_id = _one_id(image_id, where)
        return _Image(own_id, uuid.uuid4() if own_id is None else own_id, found, wanted)

    def _fields(
        self, given: Mapping[str, Any], needed: Sequence[str], optional: Sequence[str], where: str
    ) -> _Fields:
        fields = {}
        present = (name for name in optional if given.get(name) is not None)
        for name in ("boxes", "labels", *needed, *present):
            if name not in given:
                raise InputError(f"{where} has no {name!r}. Add it, empty if there are no boxes.")
            fields[name] = _copied(given[name], f"{where}: {name}")
        boxes = fields.pop("boxes")
        if boxes.size and boxes.shape[1:] != (4,):
            raise InputError(f"{where}: boxes has the shape {boxes.shape}. Give (n, 4).")
        boxes = as_xywh(boxes.reshape(-1, 4), self.box_format)
        if (boxes[:, 2:] < 0).any():
            raise InputError(
                f"{where}: a box has a negative size when read as {self.box_format}. "
                "Correct it, or set box_format."
            )
        for name, values in fields.items():
            if values.size != len(boxes):
                raise InputError(f"{where} has {len(boxes)} boxes but {values.size} {name}.")
        if (fields["labels"] % 1).any():
            raise InputError(f"{where}: labels must be whole numbers.")
        return {"boxes": boxes, **{name: values.ravel() for name, values in fields.items()}}

    def _add(self, batch: list[_Image]) -> None:
        first = next(iter(self._images.values()), None)
        if len({image.id is None for image in (*batch, *([first] if first else ()))}) > 1:
            raise InputError("some images have an image_id and some do not. Give all or none.")
        new, anew = dict[object, _Image](), set[object]()
        for image in batch:
            earlier = self._images.get(image.key) or new.setdefault(image.key, image)
            if not all(np.array_equal(v, image.targets[k]) for k, v in earlier.targets.items()):
                raise InputError(
                    f"image {image.id} came before with other targets. Give each image its own id."
                )
            if not np.array_equal(earlier.predictions["scores"], image.predictions["scores"]):
                anew.add(image.key)
        self._images.update(new)
        self._predicted_anew |= anew

    def __len__(self) -> int:
        return len(self._images)

    def __repr__(self) -> str:
        return f"<StreamingEvaluator: {counted(len(self), 'image')}>"


def _one_id(given: Any, where: str) -> str | None:
    """A loader may wrap an id in an array, or repeat it for each box."""
    plain = given.tolist() if hasattr(given, "tolist") else given
    ids = set(map(cell_text, plain if isinstance(plain, list | tuple) else [plain]))
    if len(ids) != 1:
        raise InputError(f"{where} has {counted(len(ids), 'image id')}. Give one.")
    return ids.pop()


def _copied(values: Any, where: str) -> Array:
    # `tolist` reads a tensor of any dtype, even one that needs gradients, without importing torch.
    is_tensor = hasattr(values, "tolist") and not isinstance(values, np.ndarray)
    try:
        array = np.array(values.tolist() if is_tensor else values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{where} must be an array of numbers.") from None
    if not np.isfinite(array).all():
        raise InputError(f"{where} holds NaN or infinity. Every number must be finite.")
    return array


def _table(ids: pa.Array, images: list[_Fields]) -> pa.Table:
    columns = {name: np.concatenate([own[name] for own in images]) for name in images[0]}
    image = np.repeat(np.arange(len(images)), [len(own["boxes"]) for own in images])
    boxes = fixed_lists(columns.pop("boxes"))
    return pa.table({"image_id": ids.take(image), "boxes": boxes, **columns})
