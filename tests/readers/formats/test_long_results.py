"""Long results lists, which are parsed by their first record, give what their records give."""

import json
import sys

import pytest
from support.helpers import detections, quietly, truth, write_json
from support.people import random_people
from support.records import with_annotations, with_masks, without

import vernier_arrow as va
from vernier_arrow.core.memory import without_collection
from vernier_arrow.readers.tabular import json_routes, like_records
from vernier_arrow.storage.files import File

GT, ROWS = with_annotations(with_masks(truth()["annotations"])), with_masks(detections())


@pytest.fixture(autouse=True)
def short_is_long(monkeypatch):
    monkeypatch.setattr(json_routes, "_LONG_BYTES", 0)
    monkeypatch.setattr(like_records, "_BLOCK_BYTES", 4000)
    monkeypatch.setattr(json_routes, "_THREAD_PIECE_BYTES", 2000)
    monkeypatch.setattr(json_routes, "_PIECES_PER_TASK", 4)


def outcome(gt, found, iou_type="segm"):
    try:
        with quietly():
            result = va.Evaluator(gt, iou_type=iou_type, threads=2).evaluate(found)
    except va.InputError as error:
        return str(error)
    return result.stats, result.per_detection.to_pylist()


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("kind", ["segm", "masks alone", "keypoints"])
def test_a_file_equals_its_records(kind, indent, tmp_path, monkeypatch):
    gt, rows = random_people(2) if kind == "keypoints" else (GT, ROWS)
    if kind == "masks alone":
        kind, rows = "segm", without(rows, "bbox")
    path = tmp_path / "a.json"
    path.write_text(json.dumps(rows, indent=indent))
    expected = outcome(gt, rows, kind)
    monkeypatch.delattr(json_routes, "_structs")  # the other route must not be needed
    assert expected[0]["ap"] > 0
    assert outcome(gt, path, kind) == expected


@pytest.mark.parametrize(
    "change",
    [
        {"score": None},
        {"score": "0.5"},
        {"score": float("nan")},
        {"image_id": 1.5},
        {"image_id": 2**70},
        {"bbox": [1, 2, 3]},
        {"bbox": [1, 2, 3, None]},
        {"segmentation": None},
        {"segmentation": [[1, 1, 90, 1, 90, 90]]},
        {"segmentation": {"size": [480, 640], "counts": [480 * 640]}},
        {"segmentation": {"size": [480, 640]}},
        {"segmentation": {"size": [480], "counts": "0"}},
        {"segmentation": {"size": [480, 640], "counts": "é}, {"}},
        {"note": [{"a": 1}, {"a": 2}]},
    ],
    ids=str,
)
def test_an_odd_record_is_treated_as_in_a_short_list(change, tmp_path, monkeypatch):
    path = write_json(tmp_path / "a.json", [*ROWS[:-1], ROWS[-1] | change])
    of_long = outcome(GT, path)
    monkeypatch.setattr(json_routes, "_LONG_BYTES", 1 << 30)
    assert of_long == outcome(GT, path)


@pytest.mark.parametrize(
    "odd",
    [
        [[1, 1, 90, 1, 90, 90], [100, 100, 150, 100, 150, 150]],
        [1, 1, 90, 1, 90, 90],
        [[[1, 1], [90, 1], [90, 90]]],
        [["1", 1, 90, 1, 90, 90]],
        [[1, 1, 90, 1, 90, None]],
        [[1, 1, 90, 1, 90, 90], None],
        "[[1, 1, 90, 1, 90, 90]]",
        {"size": [480, 640], "counts": [9, 480 * 640 - 9]},
        GT["annotations"][0]["segmentation"],
        [],
        None,
    ],
    ids=range(11),
)
def test_a_truths_polygons_equal_its_records(odd, tmp_path):
    def outlined(own):
        x, y, width, height = own["bbox"]
        return own | {"segmentation": [[x, y, x + width, y, x + width, y + height, x, y + height]]}

    objects = [outlined(own) for own in GT["annotations"]]
    objects[7]["segmentation"] = odd
    gt = with_annotations(objects)
    path, expected = write_json(tmp_path / "gt.json", gt), outcome(gt, ROWS)
    if isinstance(expected, str):
        expected = expected.replace("the ground truth", str(path))
    assert outcome(path, ROWS) == expected


@pytest.mark.parametrize(
    "rows", [ROWS, [*ROWS, ROWS[0] | {"score": "0.5"}]], ids=["like", "unlike"]
)
def test_no_cycle_keeps_a_files_bytes(rows, tmp_path):
    """A sweep's workers seldom search for cycles, so one would keep every run in memory."""
    file = File(write_json(tmp_path / "a.json", rows))
    data, evaluator = file.data, va.Evaluator(GT, iou_type="segm")
    with without_collection(), quietly():
        evaluator.evaluate(file)
        del file
        n_references = sys.getrefcount(data)
    assert n_references == 2  # the name and the argument


def test_a_refusal_lists_the_fields_that_were_not_loaded(tmp_path):
    path = write_json(tmp_path / "a.json", without(ROWS, "bbox"))
    assert "'segmentation'" in outcome(GT, path, "bbox")


def test_text_that_is_not_needed_may_be_in_any_encoding(tmp_path):
    def signed(rows):
        return [row | {"author": "José"} for row in rows]

    gt = GT | {key: signed(GT[key]) for key in ("images", "annotations")}
    for name, document in (("gt.json", gt), ("dt.json", signed(ROWS))):
        (tmp_path / name).write_text(json.dumps(document, ensure_ascii=False), "cp1252")
    assert outcome(tmp_path / "gt.json", tmp_path / "dt.json") == outcome(GT, ROWS)
