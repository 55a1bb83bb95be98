"""Real detectors on Pascal VOC 2007. docs/method/benchmarks.md says where the data come from."""

import json
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.parquet as pq

import vernier_arrow as va
from benches import peers
from benches.boxes import whole_process
from benches.measuring import FORM, OURS, in_turn, report
from benches.workloads import VOC07


def voc07(rivals):
    if not VOC07:
        print("\nvoc07: skipped, because VOC07_DIR is not set")
        return
    gt, rounds = VOC07 / "gt.json", 1 if "pycocotools" in rivals else 21
    evaluator, prepared = va.Evaluator(gt), {peer: peers.prepare(peer, gt) for peer in rivals}

    def ours(detections):
        return evaluator.evaluate(detections).stats["ap"]

    def compare(title, run_ours, theirs):
        contenders = {OURS: partial(ours, run_ours)}
        contenders |= {peer: partial(evaluate, theirs) for peer, evaluate in prepared.items()}
        report(title, in_turn(contenders, rounds))

    for name in "a" if FORM.is_quick else "ab":
        table = pq.read_table(VOC07 / f"{name}.parquet")
        compare(f"voc07 `{name}` from Arrow", table, peers.as_rows(table))
        with TemporaryDirectory() as folder:
            path = Path(folder, "dt.json")
            path.write_text(json.dumps(table.to_pylist()))
            compare(f"voc07 `{name}` from JSON, with the truth loaded", path, str(path))
            whole_process(
                f"voc07 `{name}`, one `eval` from JSON", gt, path, "bbox", rivals, rounds // 3 + 1
            )


BENCHMARKS = {"voc07": voc07}
