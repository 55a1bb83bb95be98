"""Counts by image and class, of one run at one threshold."""

from dataclasses import dataclass

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.diagnosis.judged import Judged


@dataclass(frozen=True)
class Counts:
    """An element for each (image, group) with an object or a kept detection, in that order."""

    image: Array  # the truth's index
    group: Array  # its class's index, or 0 if classes are merged
    tp: Array
    fp: Array
    n_objects: Array


def counts_of(run: Judged) -> Counts:
    objects = run.truth.objects
    image = np.append(run.image, objects.image.take(run.wanted)).astype(np.int64)
    group = np.append(run.group, objects.group.take(run.wanted))
    keys, which = np.unique(image * objects.n_groups + group, return_inverse=True)
    detected, present = np.split(which, [len(run.image)])
    tp, fp, n_objects = (
        np.bincount(own, minlength=len(keys))
        for own in (detected[run.is_true], detected[~run.is_true], present)
    )
    return Counts(keys // objects.n_groups, keys % objects.n_groups, tp, fp, n_objects)
