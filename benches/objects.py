"""Detections as Python objects and arrays, and the loading of a truth."""

from functools import cache, partial
from importlib.util import find_spec

import numpy as np
import pyarrow as pa

import vernier_arrow as va
from benches import peers
from benches.measuring import OURS, in_turn, report, timed
from benches.workloads import Workload

ARROW = "floor: the same from Arrow"
BATCH = 8


@cache
def _inputs():
    workload = Workload("coco")
    return workload, workload.truth_file(), workload.run()


def _ap(evaluator, detections):
    return evaluator.evaluate(detections).stats["ap"]


def _from_arrow():
    _, gt, table = _inputs()
    return partial(_ap, va.Evaluator(gt), table)


def dicts(rivals):
    _, gt, table = _inputs()
    rows, drop_in = table.to_pylist(), "drop-in"

    def on_new_dicts(evaluate):
        """`loadRes` adds to the dicts, and would have less to do a second time."""
        return timed(partial(evaluate, list(map(dict, rows))))

    ways = {
        OURS: partial(_ap, va.Evaluator(gt)),
        drop_in: peers.prepare("vernier_arrow.compat", gt),
        **{peer: peers.prepare(peer, gt) for peer in rivals},
    }
    measured = in_turn({name: partial(on_new_dicts, way) for name, way in ways.items()}, 5)
    of_drop_in = measured.pop(drop_in)
    report("`Evaluator` on a list of dicts", measured)
    report("the drop-in on a list of dicts", measured | {OURS: of_drop_in})


def array(rivals):
    _, gt, table = _inputs()
    packages, rows = {OURS: "vernier_arrow.compat"} | {p: p for p in rivals}, peers.as_rows(table)
    contenders = {name: partial(peers.prepare(p, gt), rows) for name, p in packages.items()}
    report("the drop-in on an (n, 7) array", in_turn(contenders, 7))


def truth(rivals):
    _, gt, _ = _inputs()
    contenders = {peer: partial(peers.prepare, peer, gt) for peer in rivals}
    measured = in_turn({OURS: partial(va.Evaluator, gt), **contenders}, 7)
    report("loading a COCO truth", measured, agree=False)


@cache
def _by_image():
    """Give the images' ids, and each side's table with the offsets of every image's rows."""
    workload, _, detections = _inputs()
    document = workload.truth()
    ids = [image["id"] for image in document["images"]]
    keys = "image_id", "category_id", "bbox", "iscrowd"
    objects = pa.table({key: [row[key] for row in document["annotations"]] for key in keys})
    return ids, [
        (side, np.append(np.searchsorted(side["image_id"], ids), len(side)))
        for side in (detections, objects)
    ]


def _outputs(table, offsets):
    """Make a dict of arrays for each image, as a model or a data loader does."""
    boxes = np.array(table["bbox"].combine_chunks().flatten()).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    names = {"category_id": "labels", "score": "scores", "iscrowd": "iscrowd"}
    arrays = {
        names[name]: table[name].to_numpy().copy() for name in table.column_names if name in names
    }
    parts = {key: np.split(v, offsets[1:-1]) for key, v in (arrays | {"boxes": boxes}).items()}
    return [dict(zip(parts, image, strict=True)) for image in zip(*parts.values(), strict=True)]


def _in_batches(metric, predictions, targets):
    for start in range(0, len(targets), BATCH):
        metric.update(predictions[start : start + BATCH], targets[start : start + BATCH])
    return metric.compute()


def arrays(_):
    ids, sides = _by_image()
    predictions, targets = (_outputs(*side) for side in sides)
    by_id = dict(zip(ids, predictions, strict=True))
    ways = {
        "`{image_id: arrays}`": partial(_ap, va.Evaluator(_inputs()[1]), by_id),
        f"streaming, in batches of {BATCH}": lambda: _in_batches(
            va.StreamingEvaluator(), predictions, targets
        ).stats["ap"],
    }
    floor = _from_arrow()
    for title, ours in ways.items():
        report(title, in_turn({OURS: ours, ARROW: floor}, 7))


def metric(_):
    import torch

    from vernier_arrow.compat import MeanAveragePrecision

    predictions, targets = (
        [{key: torch.from_numpy(v) for key, v in image.items()} for image in _outputs(*side)]
        for side in _by_image()[1]
    )
    contenders = {
        OURS: lambda: _in_batches(MeanAveragePrecision(), predictions, targets)["map"],
        ARROW: _from_arrow(),
    }
    # Its thresholds are in single precision, which moves AP.
    report(f"the torchmetrics metric, in batches of {BATCH}", in_turn(contenders, 5), agree=False)


def scorer(_):
    ids, sides = _by_image()
    predictions, label = (
        pa.ListArray.from_arrays(
            offsets, side.drop_columns("image_id").to_struct_array().combine_chunks()
        )
        for side, offsets in sides
    )
    table = pa.table({"image_id": ids, "label": label, "predictions": predictions})
    contenders = {OURS: lambda: va.average_precision(table).value, ARROW: _from_arrow()}
    report("the scorer on an Arrow table", in_turn(contenders, 7))


BENCHMARKS = {"dicts": dicts, "array": array, "truth": truth, "arrays": arrays, "scorer": scorer}
# torch is too large to be installed for the benchmarks alone.
BENCHMARKS |= {"torchmetrics": metric} if find_spec("torchmetrics") else {}
