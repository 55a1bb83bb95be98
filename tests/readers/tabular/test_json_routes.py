import json

import pytest

from vernier_arrow.readers.tabular.json_routes import read_json
from vernier_arrow.readers.tabular.sources import as_records, open_records
from vernier_arrow.storage.files import File

ROW = {"id": 2**70, "box": [1, 2.5], "mask": {"counts": "a"}, "class": "é", "a b": None}


@pytest.mark.parametrize(
    "last",
    [ROW, {}, dict(reversed(ROW.items())), ROW | {"new": [[1]]}, ROW | {"mask": 3, "id": {}}],
    ids=range(5),
)
@pytest.mark.parametrize("extra", [{}, {'a "b"': 1}])
def test_a_late_record_may_have_any_keys(last, extra, tmp_path):
    rows = [ROW | extra] * 300 + [last]
    for document in (rows, {"annotations": rows, "images": [], "categories": []}):
        (path := tmp_path / "a.json").write_text(json.dumps(document))
        records = open_records(path, "", ())
        assert {*records.columns} == {*ROW, *extra, *last}
        for key, load in records.columns.items():
            assert load() == [row.get(key) for row in rows]


def test_the_word_annotations_elsewhere_misleads_nothing(tmp_path):
    info = {"annotations": [{"other": 1}]}
    document = {"info": info, "images": [], "categories": [], "annotations": [{"id": 1}]}
    (path := tmp_path / "a.json").write_text(json.dumps(document))
    records = as_records(read_json(File(path)), "")
    assert {key: load() for key, load in records.columns.items()} == {"id": [1]}
