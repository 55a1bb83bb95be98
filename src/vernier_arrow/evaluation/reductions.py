"""A match table reduced to the tables that users read."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, blocks, stable_order
from vernier_arrow.core.arrow import from_numpy, id_array
from vernier_arrow.core.metrics import COCO_POINTS, REFERENCE_IOU, rounded
from vernier_arrow.core.slices import Partition
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.kernel.curves import area_curves
from vernier_arrow.kernel.lanes import PER_WORD, Lanes
from vernier_arrow.kernel.matches import Matches
from vernier_arrow.kernel.summary import Summary, summarise, summarise_parts
from vernier_arrow.protocols.prepared import PreparedTruth

Columns = dict[str, Any]
OUTCOMES = ("false_positive", "true_positive", "ignored")
FALSE_POSITIVE, TRUE_POSITIVE, IGNORED = range(len(OUTCOMES))
_POINTS_PER_BLOCK = 1 << 18


def summarise_slices(
    matches: Matches, truth: PreparedTruth, partitions: Sequence[Partition], per_class: bool
) -> list[Summary]:
    """Summarise all images, then every slice."""
    objects, settings = truth.objects, truth.settings

    def of(partition: Partition | None) -> list[Summary]:
        if partition is None:
            return [summarise(matches.flags, objects, settings, per_class)]
        return summarise_parts(
            matches, objects, settings, per_class, partition.part, len(partition.values)
        )

    if not partitions:
        return of(None)
    # The crossings come last and take longest, so they are started first.
    by_partition = list(in_parallel(of, [*partitions[::-1], None], size=len(matches.row)))
    return [summary for summaries in by_partition[::-1] for summary in summaries]


def with_overall(truth: PreparedTruth, partitions: Sequence[Partition]) -> list[Partition]:
    return [Partition.whole(truth.images.n_evaluated), *partitions]


def tabulate(
    summaries: Sequence[Summary],
    truth: PreparedTruth,
    partitions: Sequence[Partition],
    per_class: bool,
) -> dict[str, Columns]:
    """Make the columns of `slices` and, if the summaries are `per_class`, of that table."""
    slices = _slice_columns(summaries, truth, partitions)
    of_classes = {"per_class": _per_class_columns(summaries, truth, slices)} if per_class else {}
    return {"slices": slices, **of_classes}


def _slice_columns(
    summaries: Sequence[Summary], truth: PreparedTruth, partitions: Sequence[Partition]
) -> Columns:
    every = with_overall(truth, partitions)
    stats = np.array([summary.stats for summary in summaries])
    return {
        "axis": [partition.axis for partition in every for _ in partition.values],
        "value": [value for partition in every for value in partition.values],
        "n_images": np.concatenate([partition.n_images for partition in every]),
        "n_detections": np.array([summary.n_detections.sum() for summary in summaries]),
        "metrics": dict(zip(truth.settings.names, stats.T, strict=True)),
    }


def group_names(truth: PreparedTruth) -> list[str]:
    """Name each group by its class's name, else its id; `all` when classes are merged."""
    classes = truth.classes
    if not truth.settings.use_cats or not classes.n_evaluated:
        return ["all"]
    return [classes.names[n] or str(classes.ids[n]) for n in range(classes.n_evaluated)]


def class_columns(truth: PreparedTruth, group: Array) -> Columns:
    classes, rows = truth.classes, from_numpy(group)
    merged = not truth.settings.use_cats or not classes.n_evaluated
    ids = pa.nulls(1, classes.id_array.type) if merged else classes.id_array
    return {"category_id": ids.take(rows), "category": pa.array(group_names(truth)).take(rows)}


def _per_class_columns(
    summaries: Sequence[Summary], truth: PreparedTruth, slices: Columns
) -> Columns:
    n_groups = truth.objects.n_groups
    which = from_numpy(np.repeat(np.arange(len(summaries)), n_groups))
    values = np.hstack([summary.per_group for summary in summaries])
    return {
        **{name: pa.array(slices[name]).take(which) for name in ("axis", "value")},
        **class_columns(truth, np.tile(np.arange(n_groups), len(summaries))),
        "n_objects": np.concatenate([summary.n_objects for summary in summaries]),
        "n_detections": np.concatenate([summary.n_detections for summary in summaries]),
        "metrics": dict(zip(truth.settings.names, values, strict=True)),
    }


def outcomes_at(matches: Matches, truth: PreparedTruth, iou: float = REFERENCE_IOU) -> Array:
    """Return each row's outcome over all areas at a threshold, as an index into OUTCOMES."""
    outcomes, matched = matches.flags.outcomes, Lanes(truth.settings.iou_thresholds).thresholds
    word, place = divmod(rounded(matched).index(rounded([iou])[0]), PER_WORD)
    bit = np.uint64(1 << place)
    outcome = np.where(matches.flags.areas & 1, np.int8(FALSE_POSITIVE), np.int8(IGNORED))
    outcome[outcomes.position[(outcomes.tp[word] & bit) != 0]] = TRUE_POSITIVE
    outcome[outcomes.position[(outcomes.ignored[word] & bit) != 0]] = IGNORED
    return outcome


def per_image_columns(
    matches: Matches, truth: PreparedTruth, min_score: float = -np.inf
) -> Columns:
    # Better scores are matched first, so leaving out the worse ones changes no other outcome.
    objects, is_kept = truth.objects, matches.score >= min_score
    image, outcome = matches.image[is_kept], outcomes_at(matches, truth)[is_kept]

    def count(image: Array) -> Array:
        return np.bincount(image, minlength=objects.n_images)

    n_objects = count(objects.image[objects.non_ignored(0)])
    tp = count(image[outcome == TRUE_POSITIVE])
    return {
        "image_id": truth.images.id_array.slice(0, objects.n_images),
        "file_name": truth.images.names[: objects.n_images],
        "n_objects": n_objects,
        "n_detections": count(image),
        "tp": tp,
        "fp": count(image[outcome == FALSE_POSITIVE]),
        "fn": n_objects - tp,
    }


def partner_columns(
    matches: Matches, order: Array | slice = slice(None)
) -> tuple[pa.Array, pa.Array]:
    """Return the object that each row matched at IoU 0.5, and their overlap; else null."""
    outcomes = matches.flags.outcomes
    partner, iou = np.full(len(matches.row), -1, np.int32), np.zeros(len(matches.row))
    partner[outcomes.position], iou[outcomes.position] = outcomes.object, outcomes.iou
    partner, iou = partner[order], iou[order]
    return from_numpy(partner, partner >= 0), from_numpy(iou, partner >= 0)


def per_detection_columns(matches: Matches, truth: PreparedTruth) -> Columns:
    input_order = stable_order(matches.row)

    def ordered(values: Array) -> pa.Array:
        return from_numpy(values.take(input_order))

    partner, iou = partner_columns(matches, input_order)
    return {
        "detection": ordered(matches.row),
        "image_id": truth.images.id_array.take(ordered(matches.image)),
        "category_id": truth.classes.id_array.take(ordered(matches.category)),
        "score": ordered(matches.score),
        "rank": ordered(matches.rank),
        "outcome": pa.array(OUTCOMES).take(ordered(outcomes_at(matches, truth))),
        "object_id": id_array(truth.annotations.ids).take(partner),
        "iou": iou,
    }


def curve_columns(matches: Matches, truth: PreparedTruth) -> Columns:
    """Tabulate the curves. Labels have a chunk per class and area; equal chunks share memory."""
    settings, flags = truth.settings, matches.flags
    thresholds = np.array(settings.iou_thresholds)
    points = settings.recall_points or COCO_POINTS
    n_points = len(thresholds) * len(points)
    classes = class_columns(truth, np.arange(truth.objects.n_groups))
    grid = {
        "iou_threshold": from_numpy(np.repeat(thresholds, len(points))),
        "recall": from_numpy(np.tile(points, len(thresholds))),
    }

    @cache
    def of_class(group: int) -> Columns:
        return {name: pa.repeat(values[group], n_points) for name, values in classes.items()}

    types = {name: values.type for name, values in classes.items()} | {"area": pa.string()}
    types |= dict.fromkeys((*grid, "precision", "score"), pa.float64())
    chunks: dict[str, list[pa.Array]] = {name: [] for name in types}
    for area in sorted(set(map(settings.area_of, settings.metrics))):
        n_objects = truth.objects.counts(area)
        curves = area_curves(
            flags, n_objects, area, len(thresholds), settings.max_dets[-1:], points
        )
        of_area_range = grid | {"area": pa.repeat(settings.areas[area], n_points)}
        for group in curves.groups.tolist():
            for name, values in (of_class(group) | of_area_range).items():
                chunks[name].append(values)
        for block in blocks(np.full(len(curves.groups), n_points), _POINTS_PER_BLOCK):
            scores = curves.scores(matches.score, flags.group_offsets, block)
            for name, values in (("precision", curves.precision(block)), ("score", scores)):
                chunks[name].append(from_numpy(values.transpose(2, 0, 1).ravel()))
    return {name: pa.chunked_array(chunks[name], kind) for name, kind in types.items()}
