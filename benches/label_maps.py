"""Semantic and panoptic segmentation. Also a program, which is a peer's whole sweep.

python -m benches.label_maps PEER IOU_TYPE GT RUN...
"""

import contextlib
import io
import json
import os
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

N_CLASSES, N_THINGS, VOID = 133, 80, 255
_SIZE, _N_SEGMENTS, _N_SCENES, _N_IMAGES = (640, 480), 22, 20, 500


def scene(number, noise=None):
    """A map of segments, from 1, and their classes. Like COCO's, it has about 6,000 runs.

    With `noise`, it is a prediction: the borders move, and a tenth of the classes are wrong.
    """
    import numpy as np
    from PIL import Image

    random = np.random.default_rng(number)
    fields = random.normal(size=(_N_SEGMENTS + 1, 6, 8))
    classes = np.append(VOID, random.choice(N_CLASSES, _N_SEGMENTS, replace=False))
    if noise is not None:
        random = np.random.default_rng([number, noise + 1])
        fields += 0.3 * random.normal(size=fields.shape)
        fields[0] = -99
        is_wrong = random.random(len(classes)) < 0.1
        classes = np.where(is_wrong, random.integers(N_CLASSES, size=len(classes)), classes)
    best, segments = np.full(_SIZE[::-1], -np.inf, "f4"), np.zeros(_SIZE[::-1], np.uint8)
    for segment, field in enumerate(fields.astype("f4")):
        smooth = np.asarray(Image.fromarray(field).resize(_SIZE, Image.Resampling.BILINEAR))
        segments[smooth > best] = segment
        np.maximum(best, smooth, out=best)
    return segments, classes.astype(np.uint8)


def _png(pixels):
    from PIL import Image

    Image.fromarray(pixels).save(content := io.BytesIO(), "PNG")
    return content.getvalue()


def _write(folder, name, noise, n_images):
    """Write one side as `semantic/NAME/` and as `panoptic/NAME.json`. The scenes repeat."""
    import numpy as np

    ids = np.append(0, np.random.default_rng(0).choice(2**24 - 1, _N_SEGMENTS, replace=False) + 1)
    colours = ((ids[:, None] >> np.array([0, 8, 16])) & 255).astype(np.uint8)
    annotations = []
    for number in range(_N_SCENES):
        segments, classes = scene(number, noise)
        info = [
            {"id": int(ids[n]), "category_id": int(classes[n]) + 1, "iscrowd": 0, "area": int(area)}
            for n, area in enumerate(np.bincount(segments.ravel()))
            if n and area
        ]
        files = {"semantic": _png(classes[segments]), "panoptic": _png(colours[segments])}
        for image in range(number, n_images, _N_SCENES):
            annotation = {"image_id": image, "file_name": f"{image}.png", "segments_info": info}
            annotations.append(annotation)
            for kind, content in files.items():
                (folder / kind / name).mkdir(parents=True, exist_ok=True)
                (folder / kind / name / f"{image}.png").write_bytes(content)
    document = {
        "images": [{"id": n, "width": _SIZE[0], "height": _SIZE[1]} for n in range(n_images)],
        "annotations": annotations,
        "categories": [
            {"id": n + 1, "name": str(n), "isthing": int(n < N_THINGS)} for n in range(N_CLASSES)
        ],
    }
    (folder / "panoptic" / f"{name}.json").write_text(json.dumps(document))


def _files(iou_type, runs, n_images=_N_IMAGES):
    """The truth and the folder of runs, written on first use."""
    from benches.workloads import DATA

    folder = DATA / f"label-maps-{n_images}x{len(runs)}"
    sides = {"gt": None} | {f"runs/{run}": n for n, run in enumerate(runs)}
    missing = [name for name in sides if not (folder / "panoptic" / f"{name}.json").exists()]
    with ThreadPoolExecutor() as threads:
        list(threads.map(lambda name: _write(folder, name, sides[name], n_images), missing))
    return folder / iou_type / (
        "gt" if iou_type == "semantic" else "gt.json"
    ), folder / iou_type / "runs"


def _peer_run(peer, iou_type, gt, run):
    if peer == "vernier":
        from vernier import semantic

        paths = ({int(p.stem): p for p in Path(folder).iterdir()} for folder in (gt, run))
        options = {"n_classes": N_CLASSES, "ignore_label": VOID, "num_threads": os.cpu_count()}
        return semantic.Evaluator().evaluate_from_pngs(*paths, **options).miou
    from hotcoco import panoptic, semantic

    if iou_type == "semantic":
        (evaluation := semantic.SemanticEval(N_CLASSES)).update_folders(gt, run)
        return evaluation.results()["mIoU"]
    with contextlib.redirect_stdout(io.StringIO()):
        (evaluation := panoptic.PanopticEval(gt, run)).evaluate()
    return evaluation.results()["All"]["pq"]


def _our_sweep(iou_type, gt, runs):
    import pyarrow.parquet as pq

    from benches.measuring import process

    classes = [f"--class-names={N_CLASSES}"] * (iou_type == "semantic")
    with TemporaryDirectory(dir=runs.parent) as out:
        given = f"--gt={gt}", f"--runs={runs}", f"--out={out}", f"--iou-type={iou_type}"
        measured = process("vernier_arrow", "sweep", *given, *classes, "--quiet")
        slices = pq.read_table(Path(out, "slices.parquet"))
    measured.value = slices["miou" if classes else "pq"].to_pylist()
    return measured


def sweep(iou_type, peers, _):
    """Whole processes, each on every core. The peers decode the truth again for each run."""
    from benches.measuring import FORM, OURS, in_turn, process, report
    from benches.workloads import RUNS

    names = [re.sub(r"_(?=\d)", "/", run) for run in RUNS[: 6 if FORM.is_quick else None]]
    gt, runs = _files(iou_type, names)
    paths = [runs / (run + gt.suffix) for run in sorted(names)]
    contenders = {OURS: partial(_our_sweep, iou_type, gt, runs)}
    for peer in peers:
        contenders[peer] = partial(process, __name__, peer, iou_type, gt, *paths, read=json.loads)
    report(f"{len(paths)}-run {iou_type} sweep from PNG", in_turn(contenders, 1))


def arrays(_):
    """Against hotcoco; vernier takes nearly three times as long."""
    import numpy as np
    from hotcoco import semantic

    import vernier_arrow as va
    from benches.measuring import OURS, in_turn, report

    def maps(noise):
        scenes = [
            classes[segments]
            for segments, classes in map(partial(scene, noise=noise), range(_N_SCENES))
        ]
        return np.stack(scenes * (_N_IMAGES // _N_SCENES))

    gt, dt, options = maps(None), maps(0), {"iou_type": "semantic", "class_names": N_CLASSES}

    def ours(size):
        stream = va.StreamingEvaluator(**options)
        for start in range(0, len(gt), size):
            stream.update(dt[start : start + size], gt[start : start + size])
        return stream.compute().stats["miou"]

    def theirs(size):
        evaluation = semantic.SemanticEval(N_CLASSES)
        for start in range(0, len(gt), size):
            evaluation.update(gt[start : start + size], dt[start : start + size])
        return evaluation.results()["mIoU"]

    for size in (8, len(gt)):
        contenders = {OURS: partial(ours, size), "hotcoco": partial(theirs, size)}
        report(f"semantic maps from arrays, {size} at a time", in_turn(contenders, 5))


def memory(_):
    print("\na semantic sweep of one run")
    for n_images in (_N_IMAGES, 10 * _N_IMAGES):
        gt, runs = _files("semantic", ["clean"], n_images)
        print(f"  {n_images:,} images: {_our_sweep('semantic', gt, runs)}")


BENCHMARKS = {
    "semantic-arrays": arrays,
    "semantic-sweep": partial(sweep, "semantic", ("hotcoco", "vernier")),
    "panoptic-sweep": partial(sweep, "panoptic", ("hotcoco",)),
}
EXTRAS = {"maps-memory": memory}

if __name__ == "__main__":
    print(json.dumps([_peer_run(*sys.argv[1:4], run) for run in sys.argv[4:]]))
