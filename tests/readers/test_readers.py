"""Every way of storing the same data gives the same number."""

import gzip
import json

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.helpers import CLASS_IDS, detections, evaluate, image_axes, truth, write_json
from support.oracle import published_stats
from support.records import (
    centres,
    changed,
    corners,
    flat,
    stats,
    with_annotations,
    without,
    write_yolo,
)

import vernier_arrow as va


def save(rows, path):
    name = path.name
    if name.endswith(".gz"):
        path.write_bytes(gzip.compress(json.dumps(rows).encode()))
    elif name.endswith(".jsonl"):
        path.write_text("\n".join(map(json.dumps, rows)) + "\n\n")
    elif name.endswith(".parquet"):
        pq.write_table(pa.Table.from_pylist(rows), path)
    elif name.endswith(".arrow"):
        pl.DataFrame(pa.Table.from_pylist(rows)).write_ipc(path)
    elif name == "listed.csv":
        pd.DataFrame(rows).to_csv(path)
    elif name == "german.csv":
        pd.DataFrame(flat(rows)).to_csv(
            path, sep=";", decimal=",", index=False, encoding="utf-8-sig"
        )
    elif name.endswith(".xlsx"):
        pd.DataFrame(flat(rows)).rename(columns=str.upper).to_excel(path, index=False, startrow=2)
    else:
        path.write_text("\ufeff" + json.dumps(rows, indent=2), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "name",
    [
        "a.json",
        "a.json.gz",
        "a.jsonl",
        "a.parquet",
        "a.arrow",
        "listed.csv",
        "german.csv",
        "a.xlsx",
    ],
)
def test_file_kinds(name, tmp_path, right):
    assert stats(truth(), save(detections(), tmp_path / name)) == right
    assert stats(save(truth()["annotations"], tmp_path / name), detections()) == right


@pytest.mark.parametrize(
    "make",
    [
        pd.DataFrame,
        pa.Table.from_pylist,
        pa.RecordBatch.from_pylist,
        lambda rows: pl.DataFrame(pa.Table.from_pylist(rows)),
    ],
)
def test_frames(make, right):
    assert stats(make(truth()["annotations"]), make(detections())) == right


def test_a_long_json_list_with_braces_in_its_text(tmp_path):
    rows = [row | {"note": '"},{"' * 40} for row in detections() * 8]
    assert stats(truth(), write_json(tmp_path / "a.json", rows)) == stats(truth(), rows)


@pytest.mark.parametrize(
    "changes",
    [
        {"image_id": str, "category_id": str},
        {"image_id": float, "category_id": float},
        {"image_id": "street_{:03}".format},
        {"image_id": "val/street_{:03}.jpg".format},
        {"category_id": "Class {}".format},
        {"score": str, "bbox": lambda box: [str(side) for side in box]},
    ],
    ids=lambda changes: "+".join(changes),
)
def test_other_spellings_of_values(changes, tmp_path, right):
    assert (
        stats(truth(), write_json(tmp_path / "a.json", changed(detections(), **changes))) == right
    )


@pytest.mark.parametrize("new_id", [lambda n: n - 1, "img-{:02}".format, lambda n: n + 2**60])
def test_image_ids_of_any_kind(new_id, right):
    gt = with_annotations(changed(truth()["annotations"], image_id=new_id))
    gt["images"] = changed(gt["images"], id=new_id)
    assert stats(gt, changed(detections(), image_id=new_id)) == right


@pytest.mark.parametrize(
    "change",
    [
        lambda rows: changed(rows, id=lambda n: n - 1),
        lambda rows: changed(rows, id=lambda n: n % 4),
        lambda rows: changed(rows, iscrowd=lambda _: None),
        lambda rows: without(rows, "iscrowd", "id"),
    ],
)
def test_optional_fields_of_the_truth(change, right):
    assert stats(with_annotations(change(truth()["annotations"])), detections()) == right


@pytest.mark.parametrize("area", [None, 0, 1, -1, 100])
def test_a_missing_or_placeholder_area_is_derived(area, right):
    gt = with_annotations(changed(truth()["annotations"], area=lambda _: area))
    with pytest.warns(va.InputWarning, match="area"):
        evaluator = va.Evaluator(gt)
    assert list(evaluator.evaluate(detections()).stats.values()) == right


def test_the_ignore_flag_is_honoured():
    first, second = truth()["annotations"][:2]
    gt = with_annotations([first, second | {"ignore": 1, "category_id": first["category_id"]}])
    with pytest.warns(va.InputWarning, match="pycocotools"):
        assert va.Evaluator(gt).evaluate([first | {"score": 1}]).stats["ar_100"] == 1


def test_no_detections_score_zero(tmp_path):
    assert set(stats(truth(), write_json(tmp_path / "none.json", []))) == {0}


@pytest.mark.parametrize("as_lists", [True, False])
def test_hugging_face_parquet(as_lists, tmp_path, right):
    rows = []
    for image in truth()["images"]:
        own = [a for a in truth()["annotations"] if a["image_id"] == image["id"]]
        objects = [{"bbox": corners(a["bbox"]), "category": a["category_id"]} for a in own]
        lists = {key: [each[key] for each in objects] for key in objects[0]}
        picture = {"bytes": b"\xff\xd8", "path": image["file_name"]}
        size = {"width": 640, "height": 480}
        rows.append(
            {
                "image_id": image["id"],
                "image": picture,
                **size,
                "objects": lists if as_lists else objects,
            }
        )
    path = save(rows, tmp_path / "train.parquet")
    with pytest.raises(va.InputError, match='gt_box_format="xyxy"'):
        stats(path, detections())
    assert stats(path, detections(), gt_box_format="xyxy") == right


def test_ultralytics_predictions(tmp_path, right):
    gt, stem = truth(), lambda n: 5000 - n if n % 2 else f"frame_{n}"
    gt["images"] = [
        own
        | {
            "file_name": f"{stem(own['id']):0>12}.jpg"
            if own["id"] % 2
            else f"{stem(own['id'])}.png"
        }
        for own in gt["images"]
    ]
    rows = changed(detections(), image_id=stem, category_id=lambda c: CLASS_IDS.index(c) + 1)
    assert stats(gt, write_json(tmp_path / "predictions.json", rows), class_map="index1") == right


def test_a_coco_document_with_its_own_numbering(tmp_path, right):
    gt = truth()
    document = {
        "images": changed(gt["images"], id=lambda n: 41 - n),
        "categories": changed(gt["categories"], id=CLASS_IDS.index),
        "annotations": changed(
            detections(), image_id=lambda n: 41 - n, category_id=CLASS_IDS.index
        ),
    }
    assert stats(gt, write_json(tmp_path / "fiftyone.json", document)) == right


def test_a_yolo_folder(tmp_path):
    rows = changed(detections(), bbox=lambda box: [box[0] + 0.013, *box[1:]])  # off the thresholds
    folder = write_yolo(tmp_path / "labels", rows)
    assert stats(truth(), folder) == stats(truth(), tmp_path) == published_stats(truth(), rows)[0]
    (folder / "street_001.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    with pytest.raises(va.InputError, match="save_conf"):
        stats(truth(), folder)


def test_class_map_files(tmp_path, right):
    rows = changed(detections(), category_id=lambda c: 100 - c)
    (tmp_path / "map.csv").write_text("From;To\n" + "".join(f"{100 - c};{c}\n" for c in CLASS_IDS))
    names = write_json(tmp_path / "map.json", {100 - c: f"class {c}" for c in CLASS_IDS})
    for class_map in (tmp_path / "map.csv", names):
        assert stats(truth(), rows, class_map=class_map) == right


@pytest.mark.parametrize(
    ("changes", "words", "option"),
    [
        ({"bbox": corners}, 'box_format="xyxy"', {"box_format": "xyxy"}),
        (
            {"bbox": centres},
            "cxcywh",
            {"box_format": "cxcywh"},
        ),
        ({"category_id": lambda c: c - 1}, "class_map=1", {"class_map": 1}),
        ({"category_id": CLASS_IDS.index}, 'class_map="index"', {"class_map": "index"}),
        ({"category_id": lambda c: CLASS_IDS.index(c) + 1}, "index1", {"class_map": "index1"}),
    ],
)
def test_another_reading_is_refused_until_an_option_settles_it(changes, words, option, right):
    rows = changed(detections(), **changes)
    with pytest.raises(va.InputError, match=words):
        stats(truth(), rows)
    assert stats(truth(), rows, **option) == right


def test_fractions(right):
    rows = changed(detections(), bbox=lambda box: np.divide(box, [640, 480] * 2).tolist())
    with pytest.raises(va.InputError, match='box_units="fractions"'):
        stats(truth(), rows)
    assert stats(truth(), rows, box_units="fractions")[1] == right[1]


def test_unknown_images(right):
    rows = [*detections(), detections()[0] | {"image_id": 999}]
    with pytest.raises(va.InputError, match=r"999.*skip_unknown_images=True"):
        stats(truth(), rows)
    assert stats(truth(), rows, skip_unknown_images=True) == right


@pytest.mark.parametrize("kind", ["random boxes", "random classes", "one class", "sloppy", "few"])
def test_a_merely_bad_model_is_not_refused(kind):
    for seed in range(12):
        random = np.random.default_rng(seed)
        changes = {
            "random boxes": {"bbox": lambda _, r=random: r.uniform(1, 240, 4).tolist()},
            "random classes": {"category_id": lambda _, r=random: int(r.choice(CLASS_IDS))},
            "one class": {"category_id": lambda _, s=seed: CLASS_IDS[s % 6]},
            "sloppy": {"bbox": lambda box, r=random: np.abs(box + r.normal(0, 30, 4)).tolist()},
            "few": {},
        }[kind]
        rows = changed(detections(seed), **changes)[: seed + 1 if kind == "few" else None]
        assert stats(truth(), rows)[0] == published_stats(truth(), rows)[0][0]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"score": float("nan")}, "score is NaN"),
        ({"score": None}, "score is missing"),
        ({"score": "high"}, "plain number"),
        ({"bbox": [0, 0, float("inf"), 1]}, "finite"),
        ({"bbox": [5, 5, -1, 4]}, "negative"),
        ({"bbox": [5, 5, 4]}, "3 numbers"),
        ({"image_id": 1.5}, "whole number"),
        ({"category_id": 1.5}, "whole number"),
    ],
)
def test_a_bad_record_is_named(change, words, tmp_path):
    rows = detections()
    rows[6] |= change
    with pytest.raises(va.InputError, match=f"bad.json, record 7: .*{words}"):
        stats(truth(), write_json(tmp_path / "bad.json", rows))


@pytest.mark.parametrize(
    "name", ["a.json", "a.json.gz", "a.jsonl", "a.parquet", "a.arrow", "listed.csv", "a.xlsx"]
)
def test_a_truncated_file_is_refused(name, tmp_path):
    whole = save(detections(), tmp_path / name).read_bytes()
    cuts = [whole.rindex(b", ") + 1] if name.endswith("csv") else [len(whole) // 2, len(whole) - 9]
    for size in (0, *cuts):
        (tmp_path / name).write_bytes(whole[:size])
        with pytest.raises(va.InputError, match=name):
            stats(truth(), tmp_path / name)


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (detections()[:20], "have no detections"),
        (detections() + detections()[:1] * 120, "cap of 100"),
        (changed(detections(), score=lambda _: 1), "every score"),
        ([*detections(), detections()[0] | {"category_id": 77}], "not in the truth: 77"),
    ],
    ids=["blank images", "cap", "equal scores", "unknown class"],
)
def test_warnings(rows, words):
    with pytest.warns(va.InputWarning, match=words):
        va.Evaluator(truth()).evaluate(rows)


def test_limits(tmp_path):
    (tmp_path / "deep.json").write_text("[" * 100_000)
    (tmp_path / "bomb.json.gz").write_bytes(gzip.compress(b" " * (70 << 20), 6))
    with (tmp_path / "huge.json").open("wb") as file:
        file.truncate(5 << 30)
    for name in ("deep.json", "bomb.json.gz", "huge.json"):
        with pytest.raises(va.InputError, match="limit"):
            stats(truth(), tmp_path / name)
    with pytest.raises(va.InputError, match="can run code"):
        stats(truth(), tmp_path / "results.pkl")
    axes = {n: dict.fromkeys("abc", str(n)) for n in range(1, 41)}
    with pytest.raises(va.InputError, match="slices; the limit"):
        stats(truth(), detections(), manifest=axes, cross="a,b,c")
    one = truth()["annotations"][0]
    with pytest.raises(va.InputError, match=r"pairs.*limit"):
        stats(with_annotations([one] * 8000), [one | {"score": 1}] * 8000, iou_thresholds=0)


def manifest_lines(key="key", name=str, separator=","):
    rows = [(name(n), axes["time"], axes["weather"]) for n, axes in image_axes().items()]
    return [separator.join(row) for row in [(key, "time", "weather"), *rows]]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + "\r\n".join(manifest_lines(separator=";")),
        "\n".join(manifest_lines("image_id", separator="\t")),
        "\n\n,,\n".join(manifest_lines(separator=" , ")),
        "Images of the test drive,,\n\n" + "\n".join(manifest_lines()),
        "\n".join(["Image ID,Time,WEATHER", *manifest_lines()[1:]]),
        "\n".join(manifest_lines("file_name", "street_{:03}.jpg".format)),
        "\n".join(manifest_lines(name="{}.0".format)),
    ],
    ids=["semicolons", "tabs", "spaces", "title", "case", "file names", "floats"],
)
def test_manifests_as_spreadsheets_save_them(text, tmp_path):
    (tmp_path / "images.csv").write_text(text, encoding="utf-8")
    expected = evaluate(truth(), detections(), manifest=image_axes()).slices
    assert evaluate(truth(), detections(), manifest=tmp_path / "images.csv").slices == expected


def test_manifests_as_workbooks_and_json(tmp_path):
    book = openpyxl.Workbook()
    for row in (["Test drive"], [], *(line.split(",") for line in manifest_lines())):
        book.active.append([int(cell) if cell.isdigit() else cell for cell in row])
    book.save(tmp_path / "images.xlsx")
    rows = [{"key": key, **axes} for key, axes in image_axes().items()]
    document = {"manifest_version": "1", "key_kind": "image_id", "rows": rows}
    expected = evaluate(truth(), detections(), manifest=image_axes()).slices
    for source in (
        tmp_path / "images.xlsx",
        write_json(tmp_path / "m.json", document),
        pl.DataFrame(rows),
    ):
        assert evaluate(truth(), detections(), manifest=source).slices == expected


def test_a_point_that_may_separate_thousands_is_refused(tmp_path):
    path = tmp_path / "gt.csv"
    rows = ["image_id;category_id;x;y;w;h;area", "1;1;0;0;20;20;400", "1;1;50;0;120;110;13.200"]
    path.write_text("\n".join(rows))
    with pytest.raises(va.InputError, match=r"line 3: area is '13\.200', where the point may"):
        va.Evaluator(path)
    path.write_text("\n".join(rows).replace("400", "400.5").replace("13.200", "130.200"))
    assert va.Evaluator(path).truth.annotations.area.tolist() == [400.5, 130.2]


def test_labels_that_no_reader_could_tell_apart_are_one(right):
    spellings = ("caf\u00e9 A", "cafe\u0301 A", "caf\u00e9\xa0A")
    manifest = {n: {"place": spellings[n % 3]} for n in range(1, 41)}
    assert evaluate(truth(), detections(), manifest=manifest).slices["n_images"][1].as_py() == 40
    assert stats(truth(), changed(detections(), category_id="class\xa0{}".format)) == right


def test_old_line_ends_and_a_class_map_of_floats(tmp_path, right):
    (tmp_path / "a.jsonl").write_bytes("\r".join(map(json.dumps, detections())).encode())
    (tmp_path / "map.csv").write_text("from,to\n" + "".join(f"{n}.0,{n}.0\n" for n in range(14)))
    assert stats(truth(), tmp_path / "a.jsonl", class_map=tmp_path / "map.csv") == right
