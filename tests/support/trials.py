"""Simulated trials of intervals and hotspots, through the public functions."""

from tempfile import TemporaryDirectory

import numpy as np

import vernier_arrow as va
from support.helpers import quietly
from support.population import PLANTED_CLASS, Sample

LOSSES = {"clean": 0, "fog_1": 0.1, "fog_2": 0.3, "snow_1": 0.2, "snow_2": 0.4}
SKILLS = {"base": 1.2, "twin": 1.2, "worse": 0.7}
CORRUPTIONS = ("fog", "motion_blur", "snow", "frost", "contrast", "pixelate")
LARGE_SAMPLE = 150_000


def large_sample_values(n_classes, n_images=LARGE_SAMPLE):
    sample, values = Sample(n_images, 10**6, n_classes), {}
    evaluator = sample.evaluator()
    for model in ("base", "worse"):
        runs = (sample.detect(SKILLS[model], loss) for loss in LOSSES.values())
        with quietly():
            p, *corrupted = (evaluator.evaluate(run).stats["ap"] for run in runs)
        values[model] = {"p": p, "mpc": np.mean(corrupted), "rpc": np.mean(corrupted) / p}
    return values


def interval_trial(seed, n_images, n_classes, truth, resamples):
    sample, found = Sample(n_images, seed, n_classes), {}
    runs = {
        f"{model}/{run}": sample.detect(skill, loss)
        for model, skill in SKILLS.items()
        for run, loss in LOSSES.items()
    }
    options = {"resamples": resamples, "seed": seed}
    with TemporaryDirectory() as folder, quietly():
        study = sample.study(runs, folder)
        own = va.robustness(study, intervals=True, **options).to_pylist()[0]
        equal, unequal = (
            va.compare(study, base="base", candidate=other, **options).to_pylist()
            for other in ("twin", "worse")
        )
    for same, other in zip(equal, unequal, strict=True):
        name = same["quantity"]
        value, delta = truth["base"][name], truth["worse"][name] - truth["base"][name]
        found[f"{name} covered"] = own[f"{name}_low"] <= value <= own[f"{name}_high"]
        found[f"{name} delta covered"] = other["low"] <= delta <= other["high"]
        found[f"{name} false alarm"] = same["verdict"] != "no clear difference"
        found[f"{name} drop found"] = other["verdict"] == "candidate is worse"
    return found


def hotspot_trial(seed, is_planted, n_images=300, n_classes=80, resamples=200):
    sample = Sample(n_images, seed, n_classes)
    runs = {"clean": sample.detect()}
    for corruption in CORRUPTIONS:
        for severity, loss in enumerate((0.15, 0.3, 0.45), 1):
            chance = sample.planted_loss(corruption, loss) if is_planted else loss
            runs[f"{corruption}_{severity}"] = sample.detect(loss=chance)
    with TemporaryDirectory() as folder, quietly():
        study = sample.study(runs, folder, slices=sample.manifest())
        rows = va.hotspots(study, resamples=resamples, seed=seed).to_pylist()
    top = {(row["corruption"], row["value"]) for row in rows[:3]}
    return {
        "both in the top three": {("fog", "night"), ("motion_blur", str(PLANTED_CLASS))} <= top,
        "anything flagged": any(row["flagged"] for row in rows),
    }
