"""Where label maps come from: folders of PNG files, COCO's panoptic files, arrays and tables."""

import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

import msgspec
import numpy as np
import pyarrow as pa
import xxhash

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief
from vernier_arrow.core.threads import in_parallel
from vernier_arrow.geometry.label_maps import LARGEST_LABEL, LabelMap
from vernier_arrow.readers.label_maps.png import read_png
from vernier_arrow.readers.tabular.sources import as_file, read_arrow
from vernier_arrow.readers.tabular.tensors import as_array, plain
from vernier_arrow.storage.files import File, split_extension
from vernier_arrow.storage.inputs import note_input, reading_inputs
from vernier_arrow.storage.paths import AnyPath, children, is_hidden, is_path, locate, resolved

T = TypeVar("T")

# Cityscapes' and ACDC's files, and how the picture that each describes is called.
_LABEL_FILE = re.compile(r"(.+?)(?:_(gtFine|gtCoarse|gt))?_(labelIds|labelTrainIds)")
_PICTURES = {"gtFine": "_leftImg8bit", "gtCoarse": "_leftImg8bit", "gt": "_rgb_anon"}
_IMAGES_PER_TASK = 16
_PIXELS_PER_IMAGE = 30_000  # at least, for deciding whether threads repay


class Segment(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """An entry of `segments_info`: COCO's has a `category_id`, transformers' a `label_id`."""

    id: int
    category_id: int | None = None
    label_id: int | None = None
    iscrowd: int | bool = 0
    area: float | None = None
    was_fused: bool = False

    def __post_init__(self) -> None:
        if self.category_id is None and self.label_id is None:
            raise ValueError("a segment has no `category_id`")
        if max(abs(self.id), abs(self.label)) > LARGEST_LABEL:
            raise ValueError(f"an id is past {LARGEST_LABEL:,}")

    @property
    def label(self) -> int:
        return self.label_id or 0 if self.category_id is None else self.category_id


class _Annotation(msgspec.Struct):
    image_id: int | str
    file_name: str
    segments_info: list[Segment]


class _Image(msgspec.Struct):
    id: int | str
    file_name: str | None = None


class _Document(msgspec.Struct):
    annotations: list[_Annotation]
    images: list[_Image] = []
    categories: list[dict[str, Any]] | None = None


class Entry(NamedTuple):
    """One image's map, not yet decoded."""

    id: int | str
    name: str | None  # of the picture
    origin: Any  # a path, an array, or the bytes of a `compressed` map
    segments: Sequence[Segment] | None = None  # None if the labels are classes

    def __str__(self) -> str:
        return (
            str(self.origin) if isinstance(self.origin, AnyPath) else f"the map of image {self.id}"
        )

    def pixels(self) -> Array:
        if isinstance(self.origin, AnyPath):
            return read_png(self.origin, self.segments is not None)
        return (
            self.runs().pixels() if isinstance(self.origin, bytes) else as_pixels(self.origin, self)
        )

    def runs(self) -> LabelMap:
        if isinstance(self.origin, bytes):
            return _restored(self.origin, str(self))
        return LabelMap.encode(self.pixels())


class Maps(NamedTuple):
    name: str
    entries: list[Entry]
    categories: list[dict[str, Any]] | None = None  # COCO's
    numbering: str | None = None  # "labelIds" or "labelTrainIds", if the files' names say


def open_maps(source: Any, has_segments: bool, is_truth: bool) -> Maps:
    """List the maps of a truth or a run."""
    if isinstance(source, Maps):
        return source
    name = "the ground truth" if is_truth else "the predictions"
    if file := as_file(source):
        if file.path.is_dir() and not has_segments:
            return _of_folder(file.path)
        if file.kind == "parquet":
            source, name = read_arrow(file), str(file)
        elif has_segments and not file.path.is_dir():
            return _of_document(file)
        elif not has_segments:
            problem = f"cannot read {file}: it is not a folder."
            raise InputError(problem, "Give the folder of the PNG files.", "unreadable")
    if isinstance(source, pa.Table) and {"image_id", "label_map"} <= {*source.column_names}:
        return Maps(name, [_of_row(row, has_segments) for row in source.to_pylist()])
    if isinstance(source, Mapping):
        return Maps(name, [entry_of(plain(k), v, has_segments) for k, v in source.items()])
    files = "COCO's panoptic JSON file" if has_segments else "a folder of PNG files"
    problem = f"{file or name} holds no label maps that are read here."
    raise InputError(problem, f"Give {files}, or a dict of maps by image id.", "unknown-format")


def entry_of(image_id: Any, given: Any, has_segments: bool) -> Entry:
    """Take an array or a path, or a dict that has one as its `segmentation`."""
    info = None
    if isinstance(given, Mapping):
        given, info = given.get("segmentation"), given.get("segments_info")
    if given is None or (has_segments and info is None):
        needed = "`segmentation` and `segments_info`" if has_segments else "`segmentation`"
        problem = f"image {image_id} has no label map{' with segments' * has_segments}."
        raise InputError(problem, f"Give a dict with {needed}.", "not-a-prediction")
    image_id = image_id if isinstance(image_id, int) else str(image_id)
    given = locate(given) if is_path(given) else given
    if not has_segments:
        return Entry(image_id, None, given)
    try:
        segments = msgspec.convert(msgspec.to_builtins(info, enc_hook=plain), list[Segment])
    except (msgspec.ValidationError, TypeError, RecursionError) as error:
        problem = f"the segments_info of image {image_id} is not valid ({error})."
        raise InputError(problem, "Give each an `id` and a `category_id`.", "bad-segment") from None
    return Entry(image_id, None, given, segments)


def compressed(entry: Entry, runs: LabelMap) -> Entry:
    """Give an entry its map as bytes, about as few as its PNG has. `run` holds a whole run's."""
    return entry._replace(origin=zlib.compress(runs.to_bytes(), 1))


def maps_table(entries: Sequence[Entry]) -> pa.Table:
    """Give `compressed` entries the form in which `run` stores them."""
    infos = [None if e.segments is None else msgspec.json.encode(e.segments) for e in entries]
    columns = {
        "image_id": [entry.id for entry in entries],
        "label_map": pa.array([entry.origin for entry in entries], pa.large_binary()),
        "segments_info": pa.array(infos, pa.string()),
    }
    return pa.table(columns)


def _of_row(row: Mapping[str, Any], has_segments: bool) -> Entry:
    info = None
    with suppress(msgspec.DecodeError, TypeError):
        info = msgspec.json.decode(row.get("segments_info") or "")
    given = {"segmentation": row["label_map"], "segments_info": info}
    return entry_of(row["image_id"], given, has_segments)


def _of_folder(folder: AnyPath) -> Maps:
    files = {name[: -len(".png")]: path for name, path in _png_files(folder)}
    if not files:
        problem = f"{folder} holds no PNG files."
        raise InputError(problem, "Save each label map as PNG, which loses nothing.", "no-maps")
    known = {name: match for name in files if (match := _LABEL_FILE.fullmatch(name))}
    numbering = min((match[3] for match in known.values()), default=None)  # labelIds if both
    # Each has a key, without its suffix, and the name of its picture.
    keys = {
        name: (match[1], match[1] + _PICTURES.get(match[2], ""))
        for name, match in known.items()
        if match[3] == numbering
    } or {name: (name, name) for name in files}
    stems = [key.rpartition("/")[2] for key, _ in keys.values()]
    are_unique = len(set(stems)) == len(stems)
    entries = [
        Entry(stem if are_unique else key, picture, files[name])
        for stem, (name, (key, picture)) in zip(stems, keys.items(), strict=True)
    ]
    return Maps(str(folder), entries, numbering=numbering)


def _png_files(
    folder: AnyPath, inside: frozenset[AnyPath] = frozenset()
) -> Iterator[tuple[str, AnyPath]]:
    """Yield the PNG files at any depth, each with its path under `folder`."""
    if (target := resolved(folder)) in inside:  # a loop of links
        return
    for path in children(folder):
        name = os.fsencode(path.name).decode(errors="backslashreplace")
        if is_png(name):
            yield name, path
        elif not is_hidden(name) and path.is_dir():
            yield from ((f"{name}/{n}", p) for n, p in _png_files(path, inside | {target}))


def is_png(name: str) -> bool:
    return name.lower().endswith(".png") and not is_hidden(name)


@reading_inputs()
def _of_document(file: File) -> Maps:
    note_input(file.path)
    document = file.json(msgspec.json.Decoder(_Document))
    try:
        document = msgspec.convert(document, _Document)
    except msgspec.ValidationError as error:
        problem = f"{file} is not COCO's panoptic JSON ({error})."
        fix = "Each of its `annotations` needs an image_id, a file_name and segments_info."
        raise InputError(problem, fix, "unknown-format") from None
    folder = folder_beside(file.path)
    files = dict(_png_files(folder))
    pictures = {image.id: image.file_name for image in document.images}
    entries = []
    for annotation in document.annotations:
        if (path := files.get(annotation.file_name.replace("\\", "/"))) is None:
            problem = f"{file} names {brief(annotation.file_name)}, which is not in {folder}."
            fix = "Put the PNG files in the folder that is called as the JSON file is."
            raise InputError(problem, fix, "missing-map")
        name = pictures.get(annotation.image_id) or annotation.file_name[: -len(".png")]
        entries.append(Entry(annotation.image_id, name, path, annotation.segments_info))
    return Maps(str(file), entries, document.categories)


def folder_beside(document: AnyPath) -> AnyPath:
    return document.parent / split_extension(document.name)[0]


def files_behind(source: AnyPath) -> list[AnyPath]:
    """List every file that a run may be read from."""
    if source.is_dir():
        return [path for _, path in _png_files(source)]
    return [source, *(path for _, path in _png_files(folder_beside(source)))]


def digest_of_maps(maps: Maps) -> str:
    """Digest maps that were given in memory."""
    digest = xxhash.xxh3_128()
    for entry in maps.entries:
        digest.update(msgspec.json.encode([entry.id, entry.segments]) + entry.runs().to_bytes())
    return digest.hexdigest()


def for_each(work: Callable[[int], T], n_images: int) -> Iterator[T]:
    """Map `work` over the numbers of some images, on threads. Decoding releases the lock."""
    tasks = [
        range(n_images)[n : n + _IMAGES_PER_TASK] for n in range(0, n_images, _IMAGES_PER_TASK)
    ]
    size = _PIXELS_PER_IMAGE * (len(tasks) - 1)
    for results in in_parallel(lambda numbers: [*map(work, numbers)], tasks, size):
        yield from results


def _restored(stored: bytes, where: str) -> LabelMap:
    content = b""
    with suppress(zlib.error):
        content = zlib.decompress(stored)
    if len(content) >= 16 and not len(content) % 8:
        runs = LabelMap.from_bytes(content)
        n_pixels = int(runs.lengths.sum(dtype=np.int64))
        if runs.lengths.min() > 0 and n_pixels == runs.shape[0] * runs.shape[1] < 2**31:
            return runs._replace(labels=_as_labels(runs.labels, where))
    raise InputError(f"{where} is damaged.", "Write it again.", "bad-map")


def as_pixels(given: Any, where: object) -> Array:
    """Take an array, a tensor or a picture as (height, width) whole numbers."""
    if type(given) is not np.ndarray:
        if str(getattr(given, "dtype", "")).endswith("bfloat16"):
            problem = f"{where} is in bfloat16, which rounds labels past 256."
            raise InputError(problem, "Give the labels as integers.", "bad-map")
        with suppress(ValueError, TypeError, RuntimeError):
            given = as_array(given, is_large=True)
    shape: tuple[int, ...] = getattr(given, "shape", ())
    if len(shape) == 3 and 1 in (shape[0], shape[2]):
        given = given[0] if shape[0] == 1 else given[:, :, 0]
    if not isinstance(given, np.ndarray) or given.ndim != 2 or not 0 < given.size < 2**31:
        problem = f"{where} has the shape {tuple(shape)}, not (height, width)."
        fix = "Give each pixel's label: the argmax of logits, and no colours."
        raise InputError(problem, fix, "bad-map")
    return _as_labels(given, where)


def _as_labels(values: Array, where: object) -> Array:
    kind = values.dtype.kind
    if kind in "bui" and values.itemsize <= 2:
        return values
    is_in_range = kind in "uif" and -LARGEST_LABEL <= values.min() <= values.max() <= LARGEST_LABEL
    if is_in_range and (kind != "f" or (values == np.rint(values)).all()):
        return values.astype(np.int32) if kind == "f" else values
    problem = f"{where} holds values that are no labels: whole numbers up to {LARGEST_LABEL:,}."
    raise InputError(problem, "Take the argmax of logits or probabilities.", "bad-map")
