"""These need torch and the frameworks, so only `make test-frameworks` runs them."""

import json

import pytest
from support.dropin import awkward


@pytest.fixture(params=["own", "coco100"])
def data(request):
    """A truth, and detections that have both boxes and masks."""
    if request.param == "own":
        return awkward("segm", 2)
    folder = request.getfixturevalue("coco100")
    gt, boxes, masks = (
        json.loads((folder / f"{name}.json").read_text()) for name in ("gt", "bbox", "segm")
    )
    return gt, [mask | box for box, mask in zip(boxes, masks, strict=True)]


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("MPLBACKEND", "agg")
