"""A sweep finds runs in every format of detections."""

import pyarrow as pa
import pytest
from support.helpers import detections, truth, write_json
from support.records import (
    as_rows,
    off_the_thresholds,
    per_image,
    save,
    stats,
    write_shards,
    write_voc_results,
    write_yolo,
)

import vernier_arrow as va

GRID = ("clean", "fog/1", "fog/2")


def write_run(kind, path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    if kind == "keyed":
        write_json(path.with_suffix(".json"), per_image(rows))
    elif kind in ("json", "parquet"):
        save(as_rows(per_image(rows)), path.with_suffix(f".{kind}"))
    elif kind == "tracked":
        for file in write_yolo(path / "labels", rows).iterdir():
            file.write_text(file.read_text().replace("\n", " 7\n"))
    else:
        {"shards": write_shards, "voc": write_voc_results}[kind](path, rows)


@pytest.mark.parametrize("kind", ["keyed", "json", "parquet", "tracked", "shards", "voc"])
def test_each_format(kind, tmp_path):
    runs = {name: off_the_thresholds(detections(seed)) for seed, name in enumerate(GRID)}
    for name, rows in runs.items():
        write_run(kind, tmp_path / "runs" / name, rows)
    study = va.sweep(truth(), tmp_path / "runs", tmp_path / "study", jobs=1)
    found = {row["run"]: row["ap"] for row in pa.table(study.slices).to_pylist()}
    assert found == {name: stats(truth(), rows)[0] for name, rows in runs.items()}


def test_shards_do_not_hide_other_runs(tmp_path):
    write_shards(tmp_path / "m", detections(), ["clean-00000-of-00001.parquet"])
    write_shards(tmp_path / "m/fog", detections(), ["0.parquet", "1.parquet"])
    assert len(va.find_runs(tmp_path, pattern="m/fog/{severity}")) == 3


def test_a_real_detr_needs_no_option(shared, cli):
    folder = shared / "data" / "detr-c"
    done = cli(
        "sweep", "--gt", folder / "gt.json", "--runs", folder / "runs", "--out=s", "--jobs=1"
    )
    assert done.status == 0, done.err
    assert len(va.Study("s").runs) == 20
