"""Results that were made in different ways are never mixed."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import xxhash

from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.text import listed
from vernier_arrow.evaluation.evaluator import match_run
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.formats import read_dataset
from vernier_arrow.readers.formats.columns import Request
from vernier_arrow.study.layout import Recipe, checksum
from vernier_arrow.sweeps.models.corrupting import SMALLEST_SIDE, Variant, package_version
from vernier_arrow.sweeps.models.images import ImageFile
from vernier_arrow.sweeps.models.pieces import Predictions
from vernier_arrow.sweeps.models.predictions import are_alike

_TRIAL_IMAGES = 8


def describe_recipe(files: Sequence[ImageFile], variants: Sequence[Variant], seed: int) -> Recipe:
    """Also tries each of the user's own corruptions, whose output then stands for it."""
    standard = any(variant.is_standard for variant in variants)
    if small := [file.path for file in files if standard and min(file.size) < SMALLEST_SIDE]:
        problem = f"the corruptions need {SMALLEST_SIDE} pixels a side, unlike {listed(small)}."
        raise InputError(problem, "Choose the others with {--images}.", "bad-image")
    images = xxhash.xxh3_64()
    for file in files:
        images.update(f"{checksum(file.path.read_bytes())} {file.is_turned}".encode())
    own = {v.name: checksum(v.of(files[0], seed).tobytes()) for v in variants if v.function}
    return Recipe(seed, images.hexdigest(), package_version() if standard else None, own)


def merged_recipe(stored: Recipe | None, new: Recipe) -> Recipe:
    if stored is None:
        return new
    if changes := stored.changes(new):
        problem = f"the study was made with {listed(changes)}."
        raise InputError(problem, "They are never mixed: choose a new {--out}.", "other-recipe")
    return replace(
        new, package_version=stored.package_version or new.package_version, own=stored.own | new.own
    )


def try_model(
    name: str,
    stored: Mapping[Variant, Predictions],
    trial: Callable[[list[int]], pa.Table],
    truth: PreparedTruth,
    reading: Reading,
    accept: Collection[str],
) -> Iterator[Finding]:
    """Run it on a few clean images, before hours are spent on it.

    A new model gets the checks that its finished runs will get. A known one must do what it did
    before: its code and weights may be anywhere, so that is how it is told from another.
    """
    clean = stored[Variant()].stored() if stored else []
    n_images = sum(map(len, clean)) or truth.images.n_evaluated
    chosen = sorted({*np.linspace(0, n_images - 1, _TRIAL_IMAGES).astype(int).tolist()})
    found, is_confirmed = trial(chosen), False
    if not clean:
        dataset = read_dataset(Request(found, truth.geometry, is_truth=False))
        named = replace(dataset, objects=replace(dataset.objects, name=f"the model {name}"))
        match_run(named, truth, reading, [], accept)
    elif are_alike(pa.concat_tables(clean).take(chosen), found):
        is_confirmed = any(found["scores"].to_pylist())
    elif "changed-model" not in accept:
        raise InputError(
            f"the model {name} no longer gives its stored detections on clean images.",
            "Give it a new name, or start it afresh with {--redo:{name}}. If it is the same model "
            "and only random, pass {--accept:changed-model}.",
            "changed-model",
            name=name,
        )
    if not is_confirmed and any(each.n_done for each in stored.values()):
        problem = f"the stored detections of {name} are reused, though no trial confirms them."
        yield Finding(
            "changed-model", problem, "If it has changed, pass {--redo:{name}}.", {"name": name}
        )
