import copy
import json
import subprocess
import sys
from contextlib import redirect_stdout

import numpy as np
import pytest
from support.dropin import OURS, THEIRS, arrays, awkward, both, loaded
from support.helpers import ROOT, detections, truth, write_json

from vernier_arrow.compat import COCO
from vernier_arrow.compat.coco import deferred

PUBLIC = ("dataset", "anns", "imgs", "cats", "imgToAnns", "catToImgs")


@pytest.mark.parametrize("from_files", [True, False])
@pytest.mark.parametrize("iou_type", ["bbox", "segm", "keypoints"])
def test_every_dict_is_pycocotools(iou_type, from_files, tmp_path):
    def script(classes):
        pair = loaded(classes, *awkward(iou_type, 3), tmp_path if from_files else None)
        for coco in pair:
            assert all(coco.anns[row["id"]] is row for row in coco.dataset["annotations"])
            assert type(coco) is classes[0]
        return [getattr(coco, name) for coco in pair for name in PUBLIC]

    both(script)


def test_images_and_classes_are_known_without_opening_the_annotations(tmp_path):
    gt, _ = loaded(OURS, truth(), detections(), tmp_path)
    assert (gt.getCatIds(catNms=["class 5"]), gt.loadImgs(3)[0]["id"]) == ([5], 3)
    assert deferred(gt) and deferred(copy.deepcopy(gt))
    assert gt.getAnnIds(1) == [1, 2, 3, 4]
    assert not deferred(gt)


def assign_dataset(gt):
    gt.dataset = truth() | {"annotations": truth()["annotations"][:50]}


def index_again(gt):
    assign_dataset(gt)
    gt.createIndex()


def assign_index(gt):
    gt.imgToAnns = {1: truth()["annotations"][:4]}


def edit_a_shallow_copy(gt):
    for annotation in copy.copy(gt).anns.values():
        annotation["iscrowd"] = annotation["id"] % 2


def edit_a_deep_copy(gt):
    copy.deepcopy(gt).anns.clear()


def drop_an_image(gt):
    del gt.imgs[7]


@pytest.mark.parametrize(
    "edit",
    [
        assign_dataset,
        index_again,
        assign_index,
        edit_a_shallow_copy,
        edit_a_deep_copy,
        drop_an_image,
    ],
)
def test_edits_count(edit, tmp_path):
    def script(classes):
        gt, dt = loaded(classes, truth(), detections(), tmp_path)
        edit(gt)
        evaluation = classes[1](gt, dt, "bbox")
        evaluation.evaluate()
        return arrays(evaluation)

    both(script)


@pytest.mark.parametrize("use_cats", [0, 1])
def test_the_callers_dicts_are_completed_and_edits_to_them_count(use_cats):
    def script(classes):
        gt, results = loaded(classes, truth(), detections())[0], detections()
        evaluation = classes[1](gt, gt.loadRes(results), "bbox")
        for result in results[::3]:
            result["bbox"][2] *= 1.5
            result["area"] /= 4
        evaluation.params.useCats, evaluation.params.imgIds = use_cats, [1, 2, 5]
        evaluation.evaluate()
        return arrays(evaluation), results

    both(script)


@pytest.mark.parametrize(
    "edit",
    [
        lambda results: results[0].update(image_id=2),
        lambda results: results[0].update(category_id=2, score=1),
        lambda results: results[0].update(id=9),
        lambda results: results.reverse(),
        lambda results: results.clear(),
    ],
    ids=range(5),
)
@pytest.mark.parametrize("has_repeats", [False, True])
def test_the_index_is_of_the_dicts_as_they_were_loaded(edit, has_repeats):
    def script(classes):
        gt, results = loaded(classes, truth(), detections())[0], detections()
        dt = gt.loadRes(results := results + results[: 5 * has_repeats])
        edit(results)
        evaluation = classes[1](gt, dt, "bbox")
        evaluation.evaluate()
        return arrays(evaluation), dt.dataset, dt.anns, dt.imgToAnns, dt.catToImgs

    both(script)


@pytest.mark.parametrize("dtype", ["f8", "f4"])
def test_an_array_of_results_is_copied_when_it_is_loaded(dtype):
    def script(classes):
        gt = loaded(classes, truth(), detections())[0]
        rows = [[d["image_id"], *d["bbox"], d["score"], d["category_id"]] for d in detections()]
        with redirect_stdout(None):  # pycocotools counts the rows aloud
            evaluation = classes[1](gt, gt.loadRes(rows := np.array(rows, dtype)), "bbox")
        rows[:, 3] = 0
        evaluation.evaluate()
        return arrays(evaluation), evaluation.cocoDt.anns

    both(script)


def test_a_subclass_indexes_and_selects_for_itself(tmp_path):
    def script(classes):
        class Indexing(classes[0]):
            def createIndex(self):
                self.dataset["annotations"] = self.dataset["annotations"][::2]
                super().createIndex()

        class Selecting(classes[0]):
            def getAnnIds(self, imgIds=(), catIds=()):
                return super().getAnnIds(imgIds, catIds[:2])

        for subclass in (Indexing, Selecting):
            evaluation = classes[1](*loaded([subclass], truth(), detections(), tmp_path), "bbox")
            evaluation.evaluate()
            yield arrays(evaluation)

    both(lambda classes: list(script(classes)))


@pytest.mark.parametrize(
    "extra",
    [{"caption": "a cat"}, {"score": float("nan")}, {"note": "}, {" * 40_000}, {"image_id": 1.0}],
    ids=lambda extra: next(iter(extra)),
)
def test_unusual_results(extra, tmp_path):
    dt = [row | extra for row in detections()[:3]]
    both(lambda classes: loaded(classes, truth(), dt, tmp_path)[1].dataset)


def test_an_array_of_results_and_a_truth_of_pycocotools_own():
    rows = np.array(
        [[d["image_id"], *d["bbox"], d["score"], d["category_id"]] for d in detections()]
    )
    theirs, _ = loaded(THEIRS, truth(), detections())
    assert COCO.loadRes(theirs, rows).dataset == theirs.loadRes(rows).dataset


def test_errors_are_pycocotools(tmp_path):
    for folder in (tmp_path, None):
        with pytest.raises(AssertionError, match="do not correspond"):
            loaded(OURS, truth(), [detections()[0] | {"image_id": 99}], folder)
        with pytest.raises(IndexError):
            loaded(OURS, truth(), [], folder)
    with pytest.raises(AssertionError, match="not supported"):
        COCO(write_json(tmp_path / "list.json", []))
    (tmp_path / "cut.json").write_text('{"images": [')
    with pytest.raises(json.JSONDecodeError):
        COCO(tmp_path / "cut.json")


def run(program):
    command = sys.executable, "-c", program
    return subprocess.run(command, capture_output=True, text=True, check=True)


def test_installing_and_undoing():
    program = """
import sys
from vernier_arrow.compat import *
import pycocotools.coco, pycocotools.cocoeval
with install_as_pycocotools():
    install_as_pycocotools().undo()
    assert pycocotools.coco.COCO is COCO and pycocotools.cocoeval.COCOeval is COCOeval
assert pycocotools.coco.COCO is COCO.__base__
assert pycocotools.cocoeval.COCOeval is COCOeval.__base__
assert not {"torch", "polars"} & set(sys.modules)
"""
    assert run(program).stderr == ""


def test_the_manuals_recipe_for_installing():
    page = (ROOT / "docs/guides/pycocotools.md").read_text()
    recipe = page.split("<!-- needs a new process -->\n```python")[1].split("```")[0]
    assert run(recipe).stderr == ""


def test_installing_too_late_says_where():
    program = """
from pycocotools.cocoeval import COCOeval
from vernier_arrow.compat import install_as_pycocotools
install_as_pycocotools()
"""
    assert "already imported by" in (said := run(program).stderr) and "__main__" in said
