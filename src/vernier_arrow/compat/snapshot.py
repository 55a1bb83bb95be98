"""What `evaluate` saw, as columns that later edits cannot reach. Matching waits until it is needed.

Only values that pycocotools treats exactly as it would their float64 are taken. Anything else is
`Unsupported`, and is left to the inherited code.
"""

import copy
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from operator import itemgetter
from types import SimpleNamespace
from typing import Any, Self

import numpy as np

from vernier_arrow.compat.coco import Unindexed, Unopened, deferred
from vernier_arrow.compat.files import PLACING, Columns, joined, taken
from vernier_arrow.compat.inherited import BaseCOCOeval, Params, overrides
from vernier_arrow.core.arrays import Array, owners, ranges
from vernier_arrow.readers.tabular.tensors import float_array

Cells = dict[tuple[Any, Any], list[dict[str, Any]]]  # annotations by image id and category id

_WHOLE = {int, bool, np.int64, np.int32}
_DOUBLE = _WHOLE | {float, np.float64}
_NUMBER = _DOUBLE | {np.float32}
_PIECE = 4096  # dicts that stay in cache
_NOTHING = SimpleNamespace(getAnnIds=lambda **_: [], loadAnns=lambda _: [])


class Unsupported(Exception):
    """The kernel might not give pycocotools' number for this."""


def require(condition: object) -> None:
    if not condition:
        raise Unsupported


def _are(values: Iterable[object], types: set[Any]) -> bool:
    return types.issuperset(map(type, values))


@dataclass(frozen=True)
class Rules:
    """The `params` that decide a match. Batches can be merged if theirs are equal."""

    iou_type: str
    categories: tuple[Any, ...]
    use_cats: bool
    thresholds: tuple[float, ...]
    area_ranges: tuple[tuple[float, float], ...]
    caps: tuple[int, ...]
    sigmas: tuple[float, ...] = ()

    @classmethod
    def of(cls, params: Any) -> Self:
        require(params.iouType in ("bbox", "segm", "keypoints") and params.useCats in (0, 1))
        require(0 < len(params.catIds) == len(set(params.catIds)))
        require(params.maxDets and _are(params.maxDets, _WHOLE) and params.maxDets[0] > 0)
        require(len(params.areaRng) and _are(chain.from_iterable(params.areaRng), _DOUBLE))
        require(len(params.iouThrs) and _are(params.iouThrs, _DOUBLE))
        thresholds = tuple(map(float, params.iouThrs))
        require(all(0 <= threshold <= 1 for threshold in thresholds))
        area_ranges = tuple((float(ends[0]), float(ends[1])) for ends in params.areaRng)
        require(all(low <= high for low, high in area_ranges))
        sigmas = np.zeros(0)
        if params.iouType == "keypoints":
            sigmas = params.kpt_oks_sigmas
            require(params.useCats)  # without, pycocotools compares nothing
            require(type(sigmas) is np.ndarray and sigmas.dtype == np.float64)
            require(sigmas.ndim == 1 and len(sigmas) and (sigmas > 1e-100).all())
        chosen = thresholds, area_ranges, tuple(map(int, params.maxDets)), tuple(sigmas.tolist())
        return cls(params.iouType, tuple(params.catIds), bool(params.useCats), *chosen)

    @property
    def groups(self) -> tuple[Any, ...]:
        """The category axis of `evalImgs` and `eval`."""
        return self.categories if self.use_cats else (-1,)

    @property
    def shape(self) -> str:
        return "segmentation" if self.iou_type == "segm" else self.iou_type

    def params(self) -> Any:
        params = Params(self.iou_type)
        params.catIds, params.useCats = list(self.categories), int(self.use_cats)
        params.iouThrs, params.maxDets = np.array(self.thresholds), list(self.caps)
        params.areaRng = list(map(list, self.area_ranges))
        params.kpt_oks_sigmas = np.array(self.sigmas)
        return params


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The columns `image` and `category` are positions in `images` and `rules.categories`.

    The rows of each such cell are in pycocotools' order.
    """

    rules: Rules
    images: Sequence[Any]
    objects: Columns
    detections: Columns


def prepare(truth: Any, results: Any, params: Any) -> tuple[Cells, Cells]:
    """Make pycocotools' `_gts` and `_dts`, with all its edits to the annotations."""
    quick = copy.copy(params)
    if not any(overrides(coco, "getAnnIds") for coco in (truth, results) if coco is not _NOTHING):
        quick.catIds = set(params.catIds)  # it is searched once for each annotation
    state = SimpleNamespace(cocoGt=truth, cocoDt=results, params=quick)
    BaseCOCOeval._prepare(state)
    return state._gts, state._dts


def take_snapshot(truth: Any, results: Any, params: Any) -> tuple[Snapshot, dict[str, Cells]]:
    """Return the snapshot, and whichever of `_gts` and `_dts` had to be made for it."""
    rules, images = Rules.of(params), list(params.imgIds)
    require(images)
    gt = dt = None
    if rules.iou_type == "bbox" and _are((*images, *rules.categories), _WHOLE):
        gt = _from_file(truth, "iscrowd", rules, images)
        dt = _from_file(results, "score", rules, images) or _from_results(results, rules, images)
    cells = prepare(_NOTHING if gt else truth, _NOTHING if dt else results, params)
    sides, made = [], {}
    for name, columns, dicts in zip(("_gts", "_dts"), (gt, dt), cells, strict=True):
        if columns:
            sides.append(columns)
        else:
            sides.append(_from_dicts(dicts, rules, images, is_truth=name == "_gts"))
            made[name] = dicts
    return Snapshot(rules, images, *sides), made


def _from_file(coco: Any, needed: str, rules: Rules, images: list[Any]) -> Columns | None:
    file = deferred(coco)
    if not isinstance(file, Unopened) or needed not in file.columns:
        return None
    if overrides(coco, "getAnnIds", "loadAnns"):
        return None
    listing, listed_ids = file.by_image
    first = np.searchsorted(listed_ids, images)
    counts = np.searchsorted(listed_ids, images, side="right") - first
    return _selected(file.columns, listing.take(ranges(first, counts)), owners(counts), rules)


def _from_results(results: Any, rules: Rules, images: list[Any]) -> Columns | None:
    """Read plain boxes from their dicts as they are now, without sorting those into cells."""
    if overrides(results, "getAnnIds", "loadAnns"):
        return None
    if not (columns := _from_unindexed(results, rules)):
        categories = set(rules.categories) if rules.use_cats else []
        columns = _boxes_of(results.loadAnns(results.getAnnIds(images, categories)), rules)
    if columns is None:
        return None
    image = positions(columns["image_id"], np.array(images))
    rows = np.flatnonzero(image >= 0)
    return _selected(columns, rows, image[rows], rules)


def _from_unindexed(results: Any, rules: Rules) -> Columns | None:
    """Read every dict, as the index would list them unless an id has been edited since loading."""
    loaded = deferred(results)
    if not isinstance(loaded, Unindexed) or not (columns := _boxes_of(loaded.results, rules)):
        return None
    is_numbered = (columns["id"] == np.arange(1, len(loaded.results) + 1)).all()
    return columns if is_numbered and columns["image_id"].tolist() == loaded.image_ids else None


def _boxes_of(results: list[dict[str, Any]], rules: Rules) -> Columns | None:
    def read(piece: list[dict[str, Any]]) -> Columns:
        ids = {key: _numbers(_field(piece, key), _WHOLE, np.int64) for key in PLACING}
        return ids | _measured(piece, rules, is_truth=False)

    try:
        return joined([read(results[n : n + _PIECE]) for n in range(0, len(results) + 1, _PIECE)])
    except (Unsupported, LookupError, OverflowError, TypeError):
        return None


def _selected(columns: Columns, rows: Array, image: Array, rules: Rules) -> Columns:
    """Take those of the rows whose category is evaluated. `image` has a position for each row."""
    category = positions(columns["category_id"].take(rows), np.array(rules.categories))
    if (category < 0).any():
        kept = np.flatnonzero(category >= 0)
        rows, image, category = rows[kept], image[kept], category[kept]
    columns = {k: v for k, v in columns.items() if not k.endswith("_id")}
    is_whole = len(rows) == len(columns["id"]) and (rows[1:] > rows[:-1]).all()
    return (columns if is_whole else taken(columns, rows)) | {"image": image, "category": category}


def positions(values: Array, among: Array) -> Array:
    """Find each value's position, or -1."""
    is_table_small = len(values) > among.max(initial=0)
    if is_table_small and among.min() >= 0 and values.min() >= 0:
        table = np.full(int(among.max()) + 2, -1)
        table[among] = np.arange(len(among))
        return table.take(values, mode="clip")
    order = np.argsort(among)
    nearest = order.take(np.searchsorted(among.take(order), values), mode="clip")
    return np.where(among.take(nearest) == values, nearest, -1)


def _from_dicts(cells: Cells, rules: Rules, images: list[Any], is_truth: bool) -> Columns:
    image_of = {image: n for n, image in enumerate(images)}
    category_of = {category: n for n, category in enumerate(rules.categories)}
    keys = [key for key in cells if key[0] in image_of and key[1] in category_of]
    lists = [cells[key] for key in keys]
    records, counts = list(chain.from_iterable(lists)), np.array([*map(len, lists)], np.int64)
    return _measured(records, rules, is_truth) | {
        "image": np.array([image_of[key[0]] for key in keys], np.int64).repeat(counts),
        "category": np.array([category_of[key[1]] for key in keys], np.int64).repeat(counts),
    }


def _field(records: list[dict[str, Any]], name: str) -> list[Any]:
    return list(map(itemgetter(name), records))


def _measured(records: list[dict[str, Any]], rules: Rules, is_truth: bool) -> Columns:
    """Copy what pycocotools reads of each annotation, once it is in its cell."""
    field = partial(_field, records)
    columns = {"id": _numbers(field("id"), _WHOLE, np.int64), "area": _areas(field("area"), rules)}
    if is_truth:
        columns["iscrowd"] = _numbers(field("iscrowd"), _WHOLE, np.int64)
        columns["ignore"] = np.array(list(map(bool, field("ignore"))), bool)
    else:
        columns["score"] = _numbers(field("score"), _NUMBER)
    if rules.iou_type == "segm":
        columns["segmentation"] = np.array(list(map(dict, field("segmentation"))), object)
    elif rules.iou_type == "bbox":
        require(_are(boxes := field("bbox"), {list, np.ndarray}))
        columns["bbox"] = _matrix(boxes, 4, _NUMBER)
    else:
        columns["keypoints"] = _matrix(field("keypoints"), 3 * len(rules.sigmas), _DOUBLE)
        columns |= {"bbox": _matrix(field("bbox"), 4, _DOUBLE)} if is_truth else {}
    return columns


def _numbers(values: list[Any], types: set[Any], kind: type = np.float64) -> Array:
    if float in types and (floats := float_array(values)) is not None and floats.ndim == 1:
        return floats
    require(_are(values, types))
    return np.fromiter(values, kind, len(values))


def _matrix(rows: list[Any], width: int, types: set[Any]) -> Array:
    if (floats := float_array(rows)) is not None and floats.shape[1:] == (width,):
        return floats
    require({width}.issuperset(map(len, rows)))
    return _numbers(list(chain.from_iterable(rows)), types).reshape(-1, width)


def _areas(values: list[Any], rules: Rules) -> Array:
    # numpy compares a float32 with a rounded bound.
    are_exact = (np.array(rules.area_ranges, np.float32) == np.array(rules.area_ranges)).all()
    return _numbers(values, (_NUMBER if are_exact else _DOUBLE) | {np.uint32})  # as a mask's is
