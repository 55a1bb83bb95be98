"""Every way of writing oriented boxes gives the numbers of a COCO document with `poly`."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from PIL import Image
from support.helpers import CLASS_IDS, N_IMAGES, quietly, refused, write_json
from support.oriented import (
    oriented_detections,
    oriented_truth,
    stem,
    write_label_txt,
    write_lines,
    write_task1,
)
from support.records import write_voc_results

import vernier_arrow as va
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.readers.formats import read_dataset
from vernier_arrow.readers.formats.source import Source

TRUTH, FOUND = oriented_truth(), oriented_detections()
EIGHT = [f"{axis}{corner}" for corner in "1234" for axis in "xy"]
SIZE = np.tile([640, 480], 4)


def stats(gt, found, gt_box_units=None, **reading):
    with quietly():
        evaluator = va.Evaluator(gt, iou_type="obb", gt_box_units=gt_box_units)
        return dict(evaluator.evaluate(found, **reading).stats)


@pytest.fixture(scope="module")
def expected():
    own = stats(TRUTH, FOUND)
    assert 0.3 < own["ap"] < 0.8
    return pytest.approx(own, abs=1e-12)


def moved(rows, factor, shift=0):
    return [row | {"poly": (np.array(row["poly"]) * factor + shift).tolist()} for row in rows]


def write_yolo(folder, rows, tail=lambda row: [row["score"]]):
    lines = [
        (stem(r), [CLASS_IDS.index(r["category_id"]), *r["poly"], *tail(r)])
        for r in moved(rows, 1 / SIZE)
    ]
    return write_lines(folder, lines)


def write_images(folder):
    folder.mkdir(parents=True)
    for number in range(1, N_IMAGES + 1):
        Image.new("1", (640, 480)).save(folder / f"street_{number:03}.png")


def write_yolo_set(folder):
    write_yolo(folder / "labels" / "val", TRUTH["annotations"], lambda _: [])
    names = ", ".join(f"class {n}" for n in CLASS_IDS)
    (folder / "data.yaml").write_text(f"val: images/val\nnames: [{names}]")
    return folder / "data.yaml"


@pytest.mark.parametrize("prefix", ["Task1_", "task1_", ""])
def test_dota(prefix, tmp_path, expected):
    labels = write_label_txt(tmp_path / "val" / "labelTxt")
    results = write_task1(tmp_path / "dt", FOUND, prefix)
    if prefix:
        write_lines(results, [("Task2_class-1", ["street_001", 0.5, 1, 1, 9, 9]), ("A", ["P1"])])
    assert stats(labels, results) == stats(labels.parent, results) == expected
    assert stats(TRUTH, results) == expected


def test_dota_as_an_editor_saves_it(tmp_path, expected):
    labels, results = write_label_txt(tmp_path / "gt"), write_task1(tmp_path / "dt", FOUND)
    for path in tmp_path.glob("*/*.txt"):
        text = path.read_text().replace(" 0\n", "\n").replace(" ", " \t").replace("\n", " \r\n\r\n")
        path.write_text(text, "utf-8-sig")
    (labels / "empty.txt").touch()
    assert stats(labels, results) == expected
    assert len(va.Evaluator(labels, iou_type="obb").truth.images) == N_IMAGES + 1


def test_difficult_objects_are_ignored(tmp_path, expected):
    labels = write_label_txt(tmp_path / "gt", lambda row: row["id"] % 3)
    marked = [row | {"ignore": row["id"] % 3 > 0} for row in TRUTH["annotations"]]
    own = stats(labels, write_task1(tmp_path / "dt", FOUND))
    assert own == pytest.approx(stats(TRUTH | {"annotations": marked}, FOUND))
    assert own != expected


def test_dota_takes_sizes_from_its_images(tmp_path, expected):
    labels, found = write_label_txt(tmp_path / "labelTxt"), write_yolo(tmp_path / "dt", FOUND)
    names = [f"class {n}" for n in CLASS_IDS]
    with refused("no-image-size"):
        stats(labels, found, class_map=names)
    write_images(tmp_path / "images")
    assert stats(labels, found, class_map=names) == expected
    with refused("class-map", "class_map"):
        stats(labels, found)  # "class-13" sorts before "class-2"


@pytest.mark.parametrize(
    ("file", "line", "expected"),
    [
        (
            "gt/street_002",
            "1 1 9 1 9 9 1 9",
            ["malformed-line", "street_002.txt line 7", "8 values"],
        ),
        ("gt/street_002", "1 1 9 1 9 9 1 9 small vehicle", ["malformed-line", "'vehicle'"]),
        ("gt/street_002", "1 1 9 1 9 9 1 9 small vehicle 0", ["malformed-line", "11 values"]),
        ("gt/street_002", "1 1 9 1 9 9 1 9 ship 0.93", ["malformed-line", "'0.93'"]),
        ("gt/street_002", "1 1 9 1 1 9 9 9 ship 0", ["self-crossing", "street_002.txt line 7"]),
        ("gt/street_002", "1 1 9 1 9 9 1 x ship 0", ["not-a-number", "line 7", "'x'"]),
        (
            "dt/Task1_class-2",
            "street_001 0.5 1 1 9 1 9",
            ["malformed-line", "Task1_class-2.txt line", "7 values"],
        ),
        (
            "dt/Task1_boat",
            "street_001 nan 1 1 9 1 9 9 1 9",
            ["not-finite", "Task1_boat.txt line 1", "NaN"],
        ),
        ("dt/Task1_boat", "street_001__1__0___824 1 1 1 9 1 9 9 1 9", ["unknown-images"]),
    ],
)
def test_bad_dota_lines(file, line, expected, tmp_path):
    labels, results = write_label_txt(tmp_path / "gt"), write_task1(tmp_path / "dt", FOUND)
    write_lines(tmp_path, [(file, [line])])
    with refused(*expected):
        stats(labels, results)


def test_swapped_dota_folders(tmp_path):
    labels, results = write_label_txt(tmp_path / "gt"), write_task1(tmp_path / "dt", FOUND)
    for sides in ((results, FOUND), (TRUTH, labels)):
        with refused("swapped-inputs"):
            stats(*sides)


def test_ultralytics(tmp_path, expected):
    write_images(tmp_path / "images" / "val")
    gt = write_yolo_set(tmp_path)
    assert stats(gt, write_yolo(tmp_path / "a", FOUND)) == expected
    tracked = write_yolo(tmp_path / "b", FOUND, lambda row: [row["score"], row["image_id"]])
    assert stats(TRUTH, tracked) == expected
    for code, tail in (
        ("track-ids", lambda row: [row["image_id"]]),
        ("malformed-line", lambda _: []),
    ):
        with refused(code, "save_conf"):
            stats(gt, write_yolo(tmp_path / code, FOUND, tail))
    rows = [
        r | {"image_id": stem(r), "category_id": CLASS_IDS.index(r["category_id"]) + 1, "rbox": []}
        for r in FOUND
    ]
    with refused("class-map"):
        stats(gt, saved := write_json(tmp_path / "predictions.json", rows))
    assert stats(gt, saved, class_map="index1") == expected


def test_ultralytics_without_its_images(tmp_path, expected):
    gt = write_yolo_set(tmp_path)
    own = stats(gt, write_yolo(tmp_path / "dt", FOUND))
    assert (own["ap"], own["ap_small"]) == (pytest.approx(expected.expected["ap"]), None)
    with refused("gt-box-units"):
        stats(gt, write_task1(tmp_path / "pixels", FOUND))
    sized = stats(gt, TRUTH | {"annotations": FOUND})
    assert sized == pytest.approx(own)


def as_eight(rows):
    return [
        {k: v for k, v in row.items() if k != "poly"} | dict(zip(EIGHT, row["poly"], strict=True))
        for row in rows
    ]


def in_box(rows):
    return [
        {k: v for k, v in row.items() if k not in EIGHT} | {"box": {k: row[k] for k in EIGHT}}
        for row in as_eight(rows)
    ]


def as_points(rows):
    return [row | {"poly": np.reshape(row["poly"], (4, 2)).tolist()} for row in rows]


def by_image(rows):
    names = {"poly": "polys", "score": "scores", "category_id": "labels"}
    return {
        n: {
            new: [r[old] for r in rows if r["image_id"] == n]
            for old, new in names.items()
            if old in rows[0]
        }
        for n in range(1, N_IMAGES + 1)
    }


def nested(rows):
    images = range(1, N_IMAGES + 1)
    return [{"image_id": n, "objects": [r for r in rows if r["image_id"] == n]} for n in images]


@pytest.mark.parametrize("form", [as_eight, in_box, as_points, by_image, nested])
def test_tables(form, expected):
    assert stats(form(TRUTH["annotations"]), form(FOUND)) == expected
    with refused("oriented-boxes", 'iou_type="obb"'):
        va.Evaluator(form(TRUTH["annotations"]))


@pytest.mark.parametrize("image", [stem, lambda row: row["image_id"]])
def test_json_of_several_pieces(image, tmp_path, expected):
    rows = [row | {"image_id": image(row), "rbox": [5, 5, 9, 9, 0.5]} for row in FOUND]
    (tmp_path / "dt.json").write_text(json.dumps(rows, indent=100))
    assert stats(TRUTH, tmp_path / "dt.json") == expected


@pytest.mark.parametrize("image", ["street_001", 7])
@pytest.mark.parametrize(
    ("iou_type", "shape"),
    [("bbox", {"bbox": [1, 2, 3, 4]}), ("obb", {"rbox": [9] * 5, "poly": [*range(8)]})],
)
def test_ultralytics_json(image, iou_type, shape, tmp_path):
    row = {"image_id": image, "file_name": "a.jpg", "category_id": 3, "score": 1} | shape
    file = write_json(tmp_path / "predictions.json", [row] * 2)
    read = read_dataset(Source(file, GEOMETRIES[iou_type], is_truth=False))
    names = [name for name in row if name != "rbox"]
    assert read.objects.table.select(names).to_pylist() == [{n: row[n] for n in names}] * 2


def test_csv(tmp_path, expected):
    in_one_cell = [row | {"poly": str(row["poly"])} for row in FOUND]
    for rows in (as_eight(FOUND), in_one_cell):
        pyarrow.csv.write_csv(pa.Table.from_pylist(rows), tmp_path / "dt.csv")
        assert stats(TRUTH, tmp_path / "dt.csv") == expected


def test_other_iou_types_point_to_obb(tmp_path):
    upright = [row | {"bbox": [1, 1, 9, 9]} for row in TRUTH["annotations"]]
    evaluator = va.Evaluator(TRUTH | {"annotations": upright})
    for found in (FOUND, write_task1(tmp_path / "a", FOUND), write_yolo(tmp_path / "b", FOUND)):
        with refused("oriented-boxes", 'iou_type="obb"'):
            evaluator.evaluate(found)
    with refused("oriented-boxes", 'iou_type="obb"'):
        va.Evaluator(write_yolo_set(tmp_path))


@pytest.mark.parametrize("has_task1", [False, True])
def test_task2_is_of_the_boxes_around_the_labels(has_task1, tmp_path):
    def upright(row):
        points = np.reshape(row["poly"], (4, 2))
        box = [*points.min(axis=0).tolist(), *np.ptp(points, axis=0).tolist()]
        return {k: v for k, v in row.items() if k not in ("poly", "area")} | {"bbox": box}

    def ap(gt, dt):
        with quietly():
            return va.Evaluator(gt).evaluate(dt).stats["ap"]

    labels, boxes = write_label_txt(tmp_path / "labelTxt"), [*map(upright, FOUND)]
    results = write_voc_results(tmp_path / "dt", boxes, "Task2_")
    for path in write_task1(tmp_path / "rotated", FOUND).iterdir() if has_task1 else ():
        path.rename(results / path.name)
    around = TRUTH | {"annotations": [*map(upright, TRUTH["annotations"])]}
    assert 0.1 < ap(labels, results) == pytest.approx(ap(around, boxes))


@pytest.mark.parametrize(
    ("factor", "shift", "option"),
    [
        (1 / SIZE, 0, {"box_units": "fractions"}),
        (1024 / SIZE, 0, {"resized": "stretch:1024x1024"}),
        (1.6, np.tile([0, 128], 4), {"resized": "letterbox:1024x1024"}),
    ],
)
def test_other_units_are_noticed(factor, shift, option, expected):
    found, ((name, value),) = moved(FOUND, factor, shift), option.items()
    with refused(name.replace("_", "-"), f'{name}="{value[:7]}'):
        stats(TRUTH, found)
    assert stats(TRUTH, found, **option) == expected


def test_a_truth_in_fractions(expected):
    gt = TRUTH | {"annotations": moved(TRUTH["annotations"], 1 / SIZE)}
    with refused("gt-box-units", "gt_box_units"):
        stats(gt, FOUND)
    assert stats(gt, FOUND, "fractions") == expected


@pytest.mark.parametrize("seed", range(5))
def test_a_bad_model_passes_the_checks(seed):
    random = np.random.default_rng(seed)
    found = [moved([row], 1, np.tile(random.normal(0, 25, 2), 4))[0] for row in FOUND]
    assert stats(TRUTH, found)["ap"] < 0.1


def test_no_detections(tmp_path):
    (tmp_path / "Task1_ship.txt").touch()
    assert stats(TRUTH, [])["ap"] == stats(TRUTH, tmp_path)["ap"] == 0


def test_task1_needs_one_file_for_each_class(tmp_path):
    path = min(write_task1(tmp_path / "dt", FOUND).iterdir())
    copy = path.with_name(path.name.replace("class", "CLASS"))
    copy.write_bytes(path.read_bytes())
    with refused("class-files"):
        stats(TRUTH, path.parent)
    copy.unlink()
    path.unlink()
    with quietly():
        findings = va.Evaluator(TRUTH, iou_type="obb").evaluate(path.parent).findings
    assert "missing-class-files" in {finding.code for finding in findings}
