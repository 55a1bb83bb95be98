"""From models and their images to a study."""

import time
import warnings
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any, Unpack, get_args

import pyarrow as pa

from vernier_arrow.core.detections import Reading
from vernier_arrow.core.errors import SweepError, UsageError, accepted, check_choice, warn
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.inputs import Accept, Cross, Names, PathLike, SweepOptions, TableSource
from vernier_arrow.core.progress import tracked
from vernier_arrow.core.slices import make_partitions
from vernier_arrow.core.text import as_list
from vernier_arrow.evaluation.evaluator import Evaluator
from vernier_arrow.readers.slices import read_image_axes
from vernier_arrow.storage.paths import AnyPath, locate, resolved
from vernier_arrow.study.names import DETECTIONS
from vernier_arrow.study.reader import Study
from vernier_arrow.study.writer import StudyWriter
from vernier_arrow.sweeps.executors import Workers
from vernier_arrow.sweeps.models.corrupting import Variant, check_name, make_variants
from vernier_arrow.sweeps.models.detecting import Batch, Detect, Detectors, detecting
from vernier_arrow.sweeps.models.guards import describe_recipe, merged_recipe, try_model
from vernier_arrow.sweeps.models.images import Exif, ImageFile, find_images
from vernier_arrow.sweeps.models.inputs import Corruptions, Detector
from vernier_arrow.sweeps.models.pieces import Predictions, stored_variants
from vernier_arrow.sweeps.sweep import evaluator_for, header_for, split_options, sweep

if TYPE_CHECKING:
    from distributed import Client

_SAVE_SECONDS = 20
_Runs = dict[tuple[str, Variant], Predictions]


def run(
    gt: TableSource | Evaluator,
    *,
    image_dir: PathLike,
    models: Mapping[str, Detector | str],
    out: PathLike,
    corruptions: Corruptions | None = None,
    severities: Iterable[int] | None = None,
    seed: int = 0,
    batch_size: int = 8,
    device: str = "cpu",
    exif: Exif | None = None,
    redo: Names | None = None,
    only: Names | None = None,
    accept: Accept | None = None,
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
        image_dir: The folder of those images.
        models: By name: a callable, "module:callable", or "hf:ID" for a transformers detector. It
            takes a list of (height, width, 3) uint8 RGB arrays, and returns for each a dict of
            `boxes` (xyxy, in pixels), `scores` and `labels` (ids or names), with `masks` or
            `keypoints` if `iou_type` asks for them.
        out: The study's folder.
        corruptions: Standard names, or your own functions of an image and a severity. By default,
            COCO-C's fifteen. Clean images are always run.
        severities: By default, 1 to 5.
        seed: With the image, the corruption and the severity, it decides each corrupted image.
        batch_size: Images for each call of a model.
        device: For "hf:" models, such as "cuda".
        exif: Whether the truth was drawn after EXIF rotation, where sizes cannot tell.
        redo: Models whose stored detections are thrown away and made again.
        only: Models to which the reading options apply. By default, all.
        accept: Codes of findings to let pass: "changed-model", and those of `sweep`.
        slices, cross, threads, scheduler, progress: As for `sweep`.
        jobs: Processes that corrupt images. By default, one per core.
        **options: As for `sweep`. `images` runs a subset.

    Returns:
        The study.

    Example:
        >>> from PIL import Image
        >>> Image.new("RGB", (64, 64)).save("dark.png")
        >>> gt = [{"file_name": "dark.png", "label": "cat", "bbox": [8, 8, 40, 40], "area": 1600}]
        >>> def detect(images):
        ...     cat = {"boxes": [[8, 8, 48, 48]], "labels": ["cat"]}
        ...     return [cat | {"scores": [image.mean() / 255]} for image in images]
        >>> va.run(gt, image_dir=".", models={"mine": detect}, out="mine", corruptions=["snow"])
        <Study mine: 6 runs (1 × model, 2 × corruption, 6 × severity)>
    """
    variants, workers = (
        make_variants(corruptions, severities),
        Workers(jobs, threads, None, scheduler),
    )
    path, codes, findings = resolved(locate(out)), accepted(accept), list[Finding]()
    _check_arguments(models, [*as_list(redo), *as_list(only)], seed, batch_size, exif)
    with StudyWriter(path, has_files=True) as writer:
        writer.announce()
        reading, settings = split_options(options)
        evaluator = evaluator_for(gt, settings, threads)
        truth = evaluator.truth
        make_partitions(
            read_image_axes(slices, truth.images, []), cross if slices is not None else None
        )
        files = find_images(truth, locate(image_dir), exif, range(truth.images.n_evaluated))
        recipe = replace(describe_recipe(files, variants, int(seed)), exif=exif)
        writer.open(header_for(evaluator), truth)
        recipe = merged_recipe(writer.folder.header.recipe, recipe)
        runs = _stored_runs(path, models, variants, len(files))
        with detecting(Detectors(models, device, truth.geometry), workers) as detect:
            for name in models:
                own = {variant: each for (model, variant), each in runs.items() if model == name}
                read_as = Reading(**reading) if name in as_list(only) or not only else Reading()
                trial = partial(_trial, name, files, batch_size, detect)
                findings += try_model(
                    name, {} if name in as_list(redo) else own, trial, truth, read_as, codes
                )
            warn(findings)
            writer.record(recipe)
            # The clean run goes last: while it is there, it tells the old model from the new.
            for (name, _), predictions in reversed(runs.items()):
                if name in as_list(redo):
                    predictions.forget()
            _fill(
                runs,
                _batches(runs, variants, files, batch_size, int(seed)),
                detect,
                writer,
                progress,
            )
    whole = {
        f"{name}/{v.name}": (name, v, own.whole) for (name, v), own in runs.items() if own.whole
    }
    axes = {
        run: {"model": name, "corruption": v.corruption, "severity": v.severity}
        for run, (name, v, _) in whole.items()
    }
    sources: dict[str, Any] = {run: file for run, (*_, file) in whole.items()}
    evaluate = partial(
        sweep,
        evaluator,
        sources,
        out,
        manifest=axes,
        slices=slices,
        cross=cross,
        accept=accept,
        threads=threads,
        progress=progress,
    )
    if only:
        with suppress(SweepError), warnings.catch_warnings(action="ignore"):  # the next says it all
            evaluate(only=[f"{name}/*" for name in as_list(only)], **reading)
    return evaluate(**({} if only else reading))


def _check_arguments(
    models: Mapping[str, object], named: list[str], seed: int, batch_size: int, exif: Exif | None
) -> None:
    if not isinstance(models, Mapping) or not models:
        raise UsageError("there are no models.", "Give each a name and a callable.")
    for name in models:
        check_name("model", name)
    for name in named:
        check_choice("the model", name, models)
    check_choice("exif", exif, get_args(Exif))
    if not all(isinstance(each, Integral) for each in (seed, batch_size)) or batch_size < 1:
        raise UsageError(
            "a number is out of range.", "Give a whole {--seed}, and a {--batch-size} from 1."
        )


def _stored_runs(
    path: AnyPath, models: Iterable[str], variants: Sequence[Variant], n_images: int
) -> _Runs:
    """Those that are asked for, and those that an earlier call began for the same models."""
    return {
        (name, variant): Predictions(path / DETECTIONS / name / variant.name, n_images)
        for name in models
        for variant in dict.fromkeys([*variants, *stored_variants(path / DETECTIONS / name)])
    }


def _trial(
    name: str, files: Sequence[ImageFile], batch_size: int, detect: Detect, chosen: list[int]
) -> pa.Table:
    groups = (chosen[start : start + batch_size] for start in range(0, len(chosen), batch_size))
    batches = [Batch(Variant(), [files[n] for n in group], {name: 0}, 0) for group in groups]
    return pa.concat_tables(tables[name] for tables in detect(batches))


def _batches(
    runs: _Runs, variants: Sequence[Variant], files: Sequence[ImageFile], size: int, seed: int
) -> list[Batch]:
    batches = []
    for variant in variants:
        done = {name: own.n_done for (name, each), own in runs.items() if each == variant}
        for start in range(min(done.values()), len(files), size):
            own = files[start : start + size]
            skips = {name: max(n - start, 0) for name, n in done.items() if n < start + len(own)}
            batches.append(Batch(variant, own, skips, seed))
    return batches


def _fill(
    runs: _Runs, batches: list[Batch], detect: Detect, writer: StudyWriter, progress: bool
) -> None:
    saved = time.monotonic()
    try:
        work = zip(batches, detect(batches), strict=True)
        for batch, tables in tracked(work, len(batches), "Detecting", progress):
            for name, table in tables.items():
                runs[name, batch.variant].add(table)
            if time.monotonic() - saved > _SAVE_SECONDS:
                saved = _save(runs, writer)
    finally:
        _save(runs, writer)


def _save(runs: _Runs, writer: StudyWriter) -> float:
    writer.check_lease()
    for predictions in runs.values():
        predictions.save()
    return time.monotonic()
