"""Image manifests."""

import openpyxl
import polars as pl
import pytest
from support.helpers import detections, evaluate, image_axes, truth, write_json
from support.records import (
    changed,
    stats,
)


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


def test_labels_that_no_reader_could_tell_apart_are_one(right):
    spellings = ("caf\u00e9 A", "cafe\u0301 A", "caf\u00e9\xa0A")
    manifest = {n: {"place": spellings[n % 3]} for n in range(1, 41)}
    assert evaluate(truth(), detections(), manifest=manifest).slices["n_images"][1].as_py() == 40
    assert stats(truth(), changed(detections(), category_id="class\xa0{}".format)) == right
