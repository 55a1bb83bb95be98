"""5,000 images with 100 masks each, from files."""

import msgspec
import numpy as np

from benches.boxes import whole_process
from benches.workloads import Workload, written


def _detections(workload):
    """An ellipse in each box, compressed by pycocotools. vernier needs the box too."""
    from pycocotools import mask

    angle = np.linspace(0, 2 * np.pi, 16, endpoint=False)
    circle = 0.5 + 0.45 * np.column_stack([np.cos(angle), np.sin(angle)])
    rows = workload.run().to_pylist()
    for row in rows:
        box = np.array(row["bbox"])
        (rle,) = mask.frPyObjects([(box[:2] + circle * box[2:]).ravel().tolist()], 480, 640)
        row["segmentation"] = {"size": rle["size"], "counts": rle["counts"].decode()}
    return msgspec.json.encode(rows)


def masks(rivals):
    workload = Workload("coco")
    dt = written(workload.folder / "masks.json", lambda: _detections(workload))
    repeats = 1 if "pycocotools" in rivals else 3
    whole_process("masks from JSON", workload.truth_file(), dt, "segm", rivals, repeats)


BENCHMARKS = {"masks": masks}
