"""How often intervals cover the truth, and hotspots find what was planted.

Every trial goes through the public functions, on a fresh sample from `population`.
"""

import numpy as np
from loky import get_reusable_executor
from support.trials import hotspot_trial, interval_trial, large_sample_values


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
