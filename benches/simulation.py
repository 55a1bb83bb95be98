"""How often intervals cover the truth, and hotspots find what was planted.

Every trial goes through the public functions, on a fresh sample from `population`.
"""

import warnings
from contextlib import contextmanager
from tempfile import TemporaryDirectory

import numpy as np
from loky import get_reusable_executor

import vernier_arrow as va
from benches.population import PLANTED_CLASS, Sample

LOSSES = {"clean": 0, "fog_1": 0.1, "fog_2": 0.3, "snow_1": 0.2, "snow_2": 0.4}
SKILLS = {"base": 1.2, "twin": 1.2, "worse": 0.7}
CORRUPTIONS = ("fog", "motion_blur", "snow", "frost", "contrast", "pixelate")
LARGE_SAMPLE = 150_000


@contextmanager
def quietly():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", va.InputWarning)
        yield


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


def shares(trial, n_trials, *arguments):
    pool = get_reusable_executor()
    futures = [pool.submit(trial, seed, *arguments) for seed in range(n_trials)]
    outcomes = [future.result() for future in futures]
    rates = {name: np.mean([own[name] for own in outcomes]) for name in outcomes[0]}
    return ", ".join(f"{name} {100 * rate:.1f}%" for name, rate in rates.items())


def main():
    for n_classes, sizes in (
        (80, {300: 500, 100: 200, 200: 200, 1000: 200}),
        (5, {30: 200, 100: 200}),
    ):
        truth = large_sample_values(n_classes)
        for n_images, n_trials in sizes.items():
            rates = shares(interval_trial, n_trials, n_images, n_classes, truth, 200)
            print(f"{n_classes} classes, {n_images} images, {n_trials} trials: {rates}", flush=True)
    for is_planted in (True, False):
        rates = shares(hotspot_trial, 100, is_planted)
        print(f"hotspots, planted={is_planted}, 100 trials: {rates}", flush=True)


if __name__ == "__main__":
    main()
