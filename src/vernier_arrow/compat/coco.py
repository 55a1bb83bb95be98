"""pycocotools' `COCO`, which makes dicts of its annotations only when they are asked for."""

import copy
import pickle
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from vernier_arrow.compat.files import (
    PLACING,
    Columns,
    boxes_of_array,
    parse,
    read_boxes,
    read_truth,
)
from vernier_arrow.compat.inherited import BaseCOCO, overrides, silence
from vernier_arrow.core.arrays import Array
from vernier_arrow.core.inputs import PathLike
from vernier_arrow.core.memory import without_collection

_ON_DEMAND = ("dataset", "anns", "imgToAnns", "catToImgs")


@dataclass
class Deferred(ABC):
    """Annotations whose index is made only when it is asked for."""

    document: dict[str, Any]
    opened: dict[str, Any] | None = field(default=None, init=False)  # shallow copies share it

    @abstractmethod
    def _indexed(self) -> Any:
        """Make an object that has the annotations in its `dataset`, and their index."""

    def open(self) -> dict[str, Any]:
        if self.opened is None:
            with silence():
                index = self._indexed()
            self.document["annotations"] = index.dataset["annotations"]
            self.opened = {name: getattr(index, name) for name in _ON_DEMAND}
            self.opened["dataset"] = self.document
        return self.opened


@dataclass
class Unopened(Deferred):
    """A file's or an array's annotations. No dicts exist yet, so nobody can have edited them."""

    source: bytes | Array
    columns: Columns

    @cached_property
    def by_image(self) -> tuple[Array, Array]:
        """The rows in order of image id, and those ids."""
        rows = np.argsort(self.columns["image_id"], kind="stable")
        return rows, self.columns["image_id"].take(rows)

    def _indexed(self) -> Any:
        with without_collection():
            if isinstance(self.source, bytes):
                parsed = parse(self.source)
            else:
                parsed = BaseCOCO.loadNumpyAnnotations(None, self.source)
            if "score" in self.columns:
                index = _completed(parsed, set(self.columns["image_id"].tolist()))
            else:
                index = SimpleNamespace(
                    dataset=self.document | {"annotations": parsed["annotations"]}
                )
                BaseCOCO.createIndex(index)
        self.source, self.columns = b"", {}
        return index


@dataclass
class Unindexed(Deferred):
    """The caller's own dicts of boxes, completed. They may be edited, so their ids are noted."""

    given: list[dict[str, Any]]
    results: list[dict[str, Any]]  # a copy of that list, as it was loaded
    image_ids: list[Any]
    category_ids: list[Any]

    def _indexed(self) -> Any:
        last_place = {id(result): place for place, result in enumerate(self.results, 1)}
        index = SimpleNamespace(dataset={"annotations": self.given}, anns={})
        index.imgToAnns, index.catToImgs = defaultdict(list), defaultdict(list)
        for result, image, category in zip(
            self.results, self.image_ids, self.category_ids, strict=True
        ):
            index.anns[last_place[id(result)]] = result  # a dict may be listed twice
            index.imgToAnns[image].append(result)
            index.catToImgs[category].append(image)
        return index


class COCO(BaseCOCO):  # type: ignore[misc]
    """pycocotools' `COCO`, with faster loading.

    Args:
        annotation_file: A COCO JSON file. Without one, assign `dataset` and call `createIndex`.
    """

    def __init__(self, annotation_file: PathLike | None = None) -> None:
        super().__init__()
        if annotation_file is None:
            return
        print("loading annotations into memory...")
        start, data = time.time(), Path(annotation_file).read_bytes()
        read = None if overrides(self, "createIndex") else read_truth(data)
        document = read[0] if read else parse(data)
        assert type(document) is dict, f"annotation file format {type(document)} not supported"
        print(f"Done (t={time.time() - start:0.2f}s)")
        self.dataset = document
        self.createIndex()
        if read:
            self._defer(Unopened(document, data, read[1]))

    def _defer(self, annotations: Deferred) -> None:
        for name in _ON_DEMAND:
            delattr(self, name)
        self._deferred = annotations

    def __getattr__(self, name: str) -> Any:
        state = self.__dict__
        if name not in _ON_DEMAND or "_deferred" not in state:
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        state |= state["_deferred"].open() | state  # what has been assigned meanwhile stays
        state.pop("_deferred", None)
        return state[name]

    def getCatIds(self, catNms: Any = (), supNms: Any = (), catIds: Any = ()) -> Any:
        return BaseCOCO.getCatIds(SimpleNamespace(dataset=_header(self)), catNms, supNms, catIds)

    def loadRes(self, resFile: Any) -> "COCO":
        """Load detections from a JSON file, a list of dicts or an (n, 7) array, as a `COCO`."""
        # Frameworks call this unbound, so `self` may be of pycocotools' own class.
        header, known = _header(self), self.imgs
        if overrides(self, "getImgIds"):
            known = set(self.getImgIds())
        start, results = time.time(), COCO()
        annotations: Deferred | None = None
        if isinstance(resFile, str | Path):
            data = Path(resFile).read_bytes()
            if (columns := read_boxes(data)) and _are_known(columns["image_id"], known):
                annotations = Unopened(results.dataset, data, columns)
            else:
                with without_collection():
                    resFile = parse(data)
        elif type(resFile) is np.ndarray:
            is_plain = not overrides(self, "loadNumpyAnnotations")
            columns = boxes_of_array(resFile) if is_plain else None
            if columns and _are_known(columns["image_id"], known):
                annotations = Unopened(results.dataset, resFile.copy(), columns)
            else:
                resFile = self.loadNumpyAnnotations(resFile)
        if annotations := annotations or _completed_boxes(results.dataset, resFile, known):
            print(f"Loading and preparing results...\nDONE (t={time.time() - start:0.2f}s)")
            print("creating index...\nindex created!")
            _share_header(results, header, self.imgs)
            results._defer(annotations)
        elif type(resFile) is list and resFile and "caption" not in resFile[0]:
            results.__dict__.update(vars(_completed(resFile, known)))
            _share_header(results, header, self.imgs)
        else:
            results.__dict__.update(vars(BaseCOCO.loadRes(self, resFile)))
        return results


def deferred(coco: Any) -> Deferred | None:
    """Get the annotations of a `COCO`, if its index has been neither handed out nor assigned."""
    state = getattr(coco, "__dict__", {})
    annotations: Deferred | None = state.get("_deferred")
    if annotations is None or annotations.opened or any(name in state for name in _ON_DEMAND):
        return None
    return annotations


def _header(coco: Any) -> dict[str, Any]:
    """Get `dataset`, for reading anything but the annotations."""
    annotations = deferred(coco)
    header: dict[str, Any] = annotations.document if annotations else coco.dataset
    return header


def _are_known(image_ids: Array, known: Any) -> bool:
    changes = np.flatnonzero(image_ids[1:] != image_ids[:-1])
    return all(image in known for image in {*image_ids[changes].tolist(), int(image_ids[-1])})


def _completed_boxes(document: dict[str, Any], results: Any, known: Any) -> Unindexed | None:
    """Add to each dict of a box what pycocotools adds. None leaves all else, and faults, to it."""
    first = results[0] if type(results) is list and results else None
    if type(first) is not dict or "caption" in first or type(first.get("bbox")) is not list:
        return None
    try:
        image_ids, category_ids = ([*map(itemgetter(key), results)] for key in PLACING)
        if not all(image in known for image in set(image_ids)):
            return None
        with without_collection():
            for number, result in enumerate(results, 1):
                left, top, width, height = result["bbox"]
                if "segmentation" not in result:
                    right, bottom = left + width, top + height
                    result["segmentation"] = [[left, top, left, bottom, right, bottom, right, top]]
                result["area"] = width * height
                result["id"] = number
                result["iscrowd"] = 0
    except (LookupError, TypeError, ValueError):
        return None
    return Unindexed(document, results, results.copy(), image_ids, category_ids)


def _completed(results: list[dict[str, Any]], known: Any) -> Any:
    """Call pycocotools' `loadRes` without its copying of the truth's images and classes.

    A training loop loads each batch on its own, and would spend most of its time on those.
    """
    images = [image for image in {result["image_id"] for result in results} if image in known]
    truth = SimpleNamespace(dataset={"images": [], "categories": []}, getImgIds=images.copy)
    return BaseCOCO.loadRes(truth, results)


def _share_header(results: COCO, header: dict[str, Any], index: dict[Any, Any]) -> None:
    images = list(header["images"])
    categories = pickle.loads(pickle.dumps(header["categories"]))  # a quick deep copy
    results.dataset |= {
        "info": copy.deepcopy(header.get("info", {})),
        "images": images,
        "categories": categories,
    }
    is_current = list(index.values()) == images
    results.imgs = index.copy() if is_current else {image["id"]: image for image in images}
    results.cats = {category["id"]: category for category in categories}
