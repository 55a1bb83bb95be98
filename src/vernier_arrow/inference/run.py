"""From models and their images to a study."""

import time
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from math import prod
from numbers import Integral, Real
from operator import attrgetter
from typing import TYPE_CHECKING, Unpack, get_args

import numpy as np

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError, SweepError, UsageError, check_choice, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Accept, Cross, Names, PathLike, SweepOptions, TableSource
from vernier_arrow.core.progress import tracked
from vernier_arrow.core.samples import FEWEST_IMAGES, sample_size, shuffled
from vernier_arrow.core.slices import make_partitions
from vernier_arrow.core.text import as_list, brief, listed
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.images.corruptions import Corruptions, Variant, check_seed, make_variants
from vernier_arrow.images.files import Exif, ImageFile, find_images
from vernier_arrow.inference.detecting import Batch, Detect, Detector, Detectors, Proof, detecting
from vernier_arrow.inference.guards import (
    changed_classes,
    check_labels,
    check_predictions,
    describe_recipe,
    merged_recipe,
    trial_images,
)
from vernier_arrow.inference.runs import RunKey, RunStore
from vernier_arrow.inference.stored import joined
from vernier_arrow.readers.slices import read_image_axes_of
from vernier_arrow.storage.paths import check_folder_name, locate, resolved
from vernier_arrow.study.reader import Study
from vernier_arrow.study.writer import StudyWriter
from vernier_arrow.sweeps.executors import Workers
from vernier_arrow.sweeps.planning import check_origin
from vernier_arrow.sweeps.sweep import (
    Datasets,
    Update,
    make_choice,
    prepare_truths,
    split_options,
    update_study,
)

if TYPE_CHECKING:
    from distributed import Client


_SAVE_SECONDS = 20
_PIXELS_PER_BATCH = 1 << 22  # at five severities, 60 MB


def run(
    gt: TableSource | Evaluator | None = None,
    *,
    datasets: Datasets | None = None,
    image_dir: PathLike,
    models: Mapping[str, Detector | str],
    out: PathLike,
    corruptions: Corruptions | None = None,
    severities: Iterable[int] | int | None = None,
    sample: float | None = None,
    seed: int = 0,
    batch_size: int = 8,
    device: str = "cpu",
    exif: Exif | None = None,
    redo: Names | None = None,
    only: Names | None = None,
    accept: Accept | None = None,
    add: bool = False,
    prune: bool = False,
    slices: TableSource | None = None,
    cross: Cross = None,
    jobs: int | None = None,
    threads: int | None = None,
    scheduler: "str | Client | None" = None,
    progress: bool = False,
    **options: Unpack[SweepOptions],
) -> Study:
    """Run models on clean and corrupted images, and store a study. Running it again resumes.

    Args:
        gt: The ground truth, or an `Evaluator`. Its images need a `file_name`.
        datasets: In place of `gt`, one ground truth by name, in a study of several.
        image_dir: The folder of those images.
        models: By name: a callable, "module:callable", or "hf:ID" for a transformers detector. It
            takes a list of (height, width, 3) uint8 RGB arrays, and returns for each a dict of
            `boxes` (xyxy, in pixels), `scores` and `labels` (ids or names), with `masks`,
            `keypoints` or `poly` if `iou_type` asks for them. `Evaluator` reads the same dicts.
            For "semantic" or "panoptic", it returns a label map for each.
        out: The study's folder.
        corruptions: Standard names, or your own functions of an image and a severity. By default,
            COCO-C's fifteen. Clean images are always run, and "none" runs only those.
        severities: By default, 1 to 5.
        sample: A share of the images, such as 0.1. The models see every clean image, but each
            corruption and severity only on its own share, from which its score is estimated. A
            larger share, or none, later computes only the rest.
        seed: With the image, the corruption and the severity, it decides each corrupted image. It
            also decides the samples.
        batch_size: Images for each call of a model.
        device: For "hf:" models, such as "cuda".
        exif: Whether the truth was drawn after EXIF rotation, where sizes cannot tell.
        redo: Models whose stored detections are thrown away and made again.
        only: Models to which the reading options apply. By default, all.
        accept: Codes of findings to let pass: "changed-model", "unknown-classes", and those of
            `sweep`.
        add: Leave the runs of other models as they are, and say nothing of them.
        prune: Forget the runs of every model and corruption that this call does not name.
        slices: A table of image attributes. Each value of each axis is a slice.
        cross: Axes to combine into joint slices, such as `[("weather", "time")]`.
        threads: For evaluating each run.
        scheduler: A Dask scheduler's address or a `Client`, whose workers run the models.
        progress: Show progress on standard error.
        jobs: Processes that corrupt images. By default, one per core.
        **options: The settings of `Evaluator`, such as `iou_type`, and the reading options of its
            `evaluate`, such as `class_map`. `images` runs a subset.

    Returns:
        The study.

    Examples:
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 64)).save("dark.png")
        >>> gt = [{"file_name": "dark.png", "label": "cat", "bbox": [8, 8, 40, 40], "area": 1600}]
        >>> def detect(images):
        ...     cat = {"boxes": [[8, 8, 48, 48]], "labels": ["cat"]}
        ...     return [cat | {"scores": [image.mean() / 255]} for image in images]
        >>> va.run(gt, image_dir=".", models={"mine": detect}, out="mine", corruptions=["snow"])
        <Study mine: 6 runs (1 × model, 2 × corruption, 6 × severity)>
    """
    variants = make_variants(() if corruptions == "none" else corruptions, severities)
    workers = Workers(jobs, threads, None, scheduler)
    path, findings = resolved(locate(out)), list[Finding]()
    choice = make_choice([f"{name}/*" for name in as_list(only)], prune, add, accept)
    if (gt is None) == (not datasets) or len(datasets or ()) > 1:
        fix = "Pass {--gt}, or one {--dataset}."
        raise UsageError("models are run on one ground truth at a time.", fix, "one-dataset")
    (dataset,), codes = datasets or [""], choice.accept
    _check_arguments(models, [*as_list(redo), *as_list(only)], seed, batch_size, exif)
    with StudyWriter(path, repr([dataset, *sorted(models)])) as writer:
        writer.announce()
        reading, settings = split_options(options)
        header, truths, _ = prepare_truths(writer, gt, datasets, settings, threads)
        truth, of_study = truths[dataset], list[Finding]()
        image_axes = read_image_axes_of(slices, {dataset: truth.images}, of_study)
        for axes in image_axes.values():
            make_partitions(axes, cross)
        size = _sample_size(sample, truth.images.n_evaluated)
        files = find_images(truth, locate(image_dir), exif, range(truth.images.n_evaluated))
        recipe = replace(describe_recipe(files, variants, int(seed)), exif=exif)
        writer.open(header, truths)
        check_origin(writer.earlier, models, codes)
        store = RunStore(writer, dataset, files, models, variants)
        stored_recipe = writer.folder.header.entry(dataset).recipe
        recipe = merged_recipe(stored_recipe, recipe, store.has_frost())
        readings = {
            name: replace(
                store.reading_of(name), **(reading if not only or name in as_list(only) else {})
            )
            for name in models
        }
        batches = _Batches(files, shuffled(truth.images.ids[: len(files)], seed), batch_size, seed)
        clean = [(name, Variant()) for name in models]
        detectors = Detectors(models, device, truth.settings)
        on_change = partial(_changed, store, codes)
        of_each_class = trial_images(truth, every_class=True)
        proof = Proof(batches.trial(of_each_class, clean), variants, on_change)
        with detecting(detectors, workers, proof) as detect:
            known = [name for name in models if store.knows(name) and name not in as_list(redo)]
            for key in (key for key in clean if key[0] not in known):
                trial = joined(t for (t,) in detect(batches.trial(trial_images(truth), [key])))
                check_predictions(key[0], trial, truth, readings[key[0]], codes)
            for name, problem in _changes(store, known, batches, detect, progress):
                on_change(name, problem)
            writer.record(dataset, recipe)
            store.begin(as_list(redo))
            everything = np.ones(len(files), bool)
            _fill(store, batches.of(store.missing(clean)), detect, "Clean", progress)
            corrupted = [(name, variant) for variant in variants[1:] for name in models]
            store.cover(corrupted, size, int(seed), as_list(redo))
            if work := batches.of(store.missing(corrupted)):
                for key in clean:  # a trial is too small to show every misreading
                    name, table = key[0], store.runs[key].rows(everything)
                    detections = check_predictions(name, table, truth, readings[name], codes)
                    if detections and "unknown-classes" not in codes:
                        labels = detectors.labels.get(name, ())
                        check_labels(detections, labels, truth, readings[name].class_map)
                warn(findings := store.silent_models())
                _fill(store, work, detect, "Corrupted", progress)
        if prune:
            store.keep_only(variants)
        update = Update(choice, Workers(threads=threads), reading, image_axes, cross)
        study, error = update_study(writer, store.listing(), update, out, of_study, progress)
    expected = ("empty-grid",) if variants == [Variant()] else ()
    warn(f for f in of_study if f not in findings and f.code not in expected)
    if error:
        raise SweepError(error).carrying(study=study)
    return study


def _check_arguments(
    models: Mapping[str, object], named: list[str], seed: int, batch_size: int, exif: Exif | None
) -> None:
    if not isinstance(models, Mapping) or not models:
        raise UsageError("there are no models.", "Give each a name and a callable.")
    for name in models:
        check_folder_name("model", name)
    if len({name.casefold() for name in models}) < len(models):  # one folder on Windows and macOS
        raise UsageError("the models' names differ only in case.", "Rename one.", "bad-name")
    for name in named:
        check_choice("the model", name, models)
    check_choice("exif", exif, get_args(Exif))
    check_seed(seed)
    if not isinstance(batch_size, Integral) or batch_size < 1:
        raise UsageError(
            f"the batch size is {brief(batch_size)}.",
            "Give a {--batch-size} from 1.",
            "out-of-range",
        )


def _sample_size(share: float | None, n_images: int) -> int:
    if share is None:
        return n_images
    if not isinstance(share, Real) or not 0 < share <= 1:
        problem = f"the sample is {brief(share)}."
        raise UsageError(problem, "Give {--sample} a share such as 0.1.", "out-of-range")
    if (size := sample_size(share, n_images)) < min(FEWEST_IMAGES, n_images):
        raise UsageError(
            f"a sample of {size} of {n_images:,} images is too small: it takes {FEWEST_IMAGES}.",
            "Give {--sample} a larger share, or drop it.",
            "small-sample",
        )
    return size


@dataclass(frozen=True)
class _Batches:
    """Cuts the images into batches that are the same for every variant, model and command.

    A model that pads a batch to its largest image gives other detections in other company.
    """

    files: Sequence[ImageFile]
    order: Array
    size: int
    seed: int

    def trial(self, images: Array, runs: Sequence[RunKey]) -> list[Batch]:
        groups = np.split(images, range(self.size, len(images), self.size))
        return [Batch(tuple(self.files[n] for n in group), runs, self.seed) for group in groups]

    def of(self, needs: Mapping[RunKey, Array]) -> list[Batch]:
        """List the batches that hold the images which each run needs, image by image."""
        starts, batches = np.arange(0, len(self.order), self.size), list[Batch]()
        is_needed = {key: np.logical_or.reduceat(f[self.order], starts) for key, f in needs.items()}
        for number, start in enumerate(starts):
            files = tuple(self.files[n] for n in self.order[start : start + self.size])
            runs = [key for key in needs if is_needed[key][number]]
            # Severities share work, so they go together if their images fit in memory.
            are_small = sum(prod(file.size) for file in files) <= _PIXELS_PER_BATCH
            shared = attrgetter("corruption" if are_small else "name")
            for _, group in groupby(runs, lambda key: shared(key[1])):  # noqa: B023
                batches.append(Batch(files, [*group], self.seed))
        return batches


def _changed(store: RunStore, accept: Collection[str], name: str, problem: str) -> None:
    if "changed-model" not in accept:
        raise InputError(
            problem,
            "Give it a new name, or start it afresh with {--redo:{name}}. If its output depends on "
            "the batch, use the earlier {--batch-size}. If it is the same model, pass "
            "{--accept:changed-model}.",
            "changed-model",
            name=name,
        )
    store.doubt(name)


def _changes(
    store: RunStore, models: Sequence[str], batches: _Batches, detect: Detect, progress: bool
) -> Iterator[tuple[str, str]]:
    """Run known models on the clean images again, and yield each that is not shown to be the same.

    A model's code and weights may be anywhere, so that is how it is told from another.
    """
    for name in models:
        clean = store.runs[key := (name, Variant())]
        is_begun = any(p.done.any() for (m, v), p in store.runs.items() if m == name and v.severity)
        if store.has_detections(name) and (clean.whole or not is_begun):
            work = batches.of({key: clean.done})
            tables = [t for (t,) in tracked(detect(work), len(work), f"Checking {name}", progress)]
            old, new = clean.rows(clean.done), clean.in_order(tables, clean.done)
            if classes := changed_classes(old, new):
                problem = f"the model {name} no longer gives its stored detections on clean images"
                yield name, f"{problem}, of {listed(classes)}."
        elif is_begun or store.has_results(name):
            problem = f"the study has runs of {name}, but no clean detections to know it by."
            yield name, problem
        else:
            clean.forget()  # a start on which nothing was detected


def _fill(
    store: RunStore, batches: list[Batch], detect: Detect, title: str, progress: bool
) -> None:
    saved = time.monotonic()
    try:
        work = zip(batches, detect(batches), strict=True)
        for batch, tables in tracked(work, len(batches), title, progress):
            store.add(batch.runs, tables)
            if time.monotonic() - saved > _SAVE_SECONDS:
                store.save()
                saved = time.monotonic()
    finally:
        store.save()
