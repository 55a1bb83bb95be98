"""The small data set, written in other ways."""

import numpy as np

from support.helpers import CLASS_IDS, evaluate, truth


def stats(gt, found, **options):
    return list(evaluate(gt, found, **options).stats.values())


def changed(rows, **changes):
    return [row | {key: change(row[key]) for key, change in changes.items()} for row in rows]


def without(rows, *keys):
    return [{key: value for key, value in row.items() if key not in keys} for row in rows]


def with_annotations(annotations):
    return truth() | {"annotations": annotations}


def flat(rows):
    return without([row | dict(zip("xywh", row["bbox"], strict=True)) for row in rows], "bbox")


def centres(box):
    return [box[0] + box[2] / 2, box[1] + box[3] / 2, *box[2:]]


def corners(box):
    return [box[0], box[1], box[0] + box[2], box[1] + box[3]]


def write_yolo(folder, rows):
    folder.mkdir(parents=True)
    for row in rows:
        x, y, w, h = np.divide(row["bbox"], [640, 480, 640, 480]).tolist()
        cells = CLASS_IDS.index(row["category_id"]), x + w / 2, y + h / 2, w, h, row["score"]
        with (folder / f"street_{row['image_id']:03}.txt").open("a") as file:
            print(*cells, file=file)
    return folder
