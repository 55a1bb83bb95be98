"""The standard parser is the oracle: the template gives what it gives, or nothing."""

import json
import random

import numpy as np
import pytest

from vernier_arrow.core.threads import using_threads
from vernier_arrow.readers.tabular import like_records as module
from vernier_arrow.readers.tabular.like_records import like_records


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(module, "_BLOCK_BYTES", 500)


def records(count, seed=0):
    draw = random.Random(seed)
    return [
        {
            "image_id": draw.randrange(-5, 2**52),
            "done": True,
            "bbox": [draw.uniform(-9, 9), 3, draw.random() ** 40, 1e15 * draw.random()],
            "mask": {"size": [4, 5], "counts": "".join(draw.choices("0a\\\\]:[{}", k=n % 9))},
            "a, b": "é 7",
            "score": draw.choice([1, 0.25]),
            "none": None,
            "empty": [],
        }
        for n in range(count)
    ]


@pytest.mark.parametrize("count", [2, 3, 100])
@pytest.mark.parametrize("style", [{}, {"indent": 1}, {"separators": (",", ":")}], ids=range(3))
def test_any_layout(count, style):
    rows = records(count)
    text = f" {json.dumps(rows, ensure_ascii=False, **style)}\n".encode()
    for data in (text, text.replace(b"\n", b"\r\n")):
        assert like_records(data).to_pylist() == rows
    table = like_records(text, skip=["mask", "bbox"])
    assert table.to_pylist() == [row | {"mask": None, "bbox": None} for row in rows]
    assert table.schema.field("image_id").type == "int64"


@pytest.mark.parametrize(("between", "end"), [("\n", ""), ("\r\n", "\r\n")])
def test_json_lines(between, end):
    lines = [json.dumps(row, ensure_ascii=False) for row in records(50)]
    assert like_records((between.join(lines) + end).encode(), by_line=True).to_pylist() == records(
        50
    )
    lines.insert(20, "")  # the lines would be misnumbered
    assert like_records((between.join(lines) + end).encode(), by_line=True) is None


def test_floats_are_exact_on_threads():
    draw = np.random.default_rng(0)
    values = draw.uniform(-1, 1, (30_000, 3)) * 10.0 ** draw.integers(-320, 15, (30_000, 3))
    text = json.dumps([{"values": row} for row in values.tolist()]).encode()
    with using_threads(2):
        assert np.array(like_records(text)["values"].to_pylist()).tobytes() == values.tobytes()


@pytest.mark.parametrize(
    "change",
    [
        {"image_id": 2**53 + 1},
        {"image_id": "7"},
        {"score": float("nan")},
        {"score": None},
        {"bbox": [1, 2, 3]},
        {"a, b": "x, y"},
        {"a, b": 'a "b"'},
        {"a, b": "a\nb"},
        {"done": False},
        {"new": 1},
    ],
    ids=str,
)
@pytest.mark.parametrize("place", [0, 10, 19])
def test_a_record_unlike_the_others_is_left_to_a_parser(change, place):
    rows = records(20)
    rows[place] |= change
    assert like_records(json.dumps(rows, ensure_ascii=False).encode()) is None


def test_keys_that_swap_or_repeat():
    assert like_records(b'[{"x":1,"y":2},{"y":1,"x":2}]') is None
    assert like_records(b'[{"x":null,"y":1,"x":2},{"x":null,"y":1,"x":2}]') is None


def test_no_cut_extended_or_holed_list_is_parsed():
    text = json.dumps(records(9), ensure_ascii=False).encode()
    cut = (text[:n] for n in range(len(text)))
    extended = (text + end for end in (b"]", b"x", text, b',"x":1', b"}"))
    holed = (
        text[:n] + bytes(size) + text[n + size :] for n in range(len(text)) for size in (1, 200)
    )
    for damaged in (*cut, *extended, *holed):
        assert like_records(damaged, skip=["mask"]) is None


def test_edited_text_is_never_read_otherwise():
    text, draw, n_read = json.dumps(records(6), ensure_ascii=False).encode(), random.Random(0), 0
    for _ in range(4000):
        edited, place = bytearray(text), draw.randrange(len(text))
        edited[place : place + draw.randrange(3)] = draw.choices(
            b'0159-e.,:"\\[]{} a', k=draw.randrange(3)
        )
        if (table := like_records(bytes(edited))) is not None:
            try:
                expected = json.loads(edited)
            except ValueError as error:  # only a number that JSON would write otherwise
                assert set(error.doc[error.pos - 1 : error.pos + 1]) & set("0123456789."), edited
            else:
                assert table.to_pylist() == expected
                n_read += 1
    assert n_read > 200
