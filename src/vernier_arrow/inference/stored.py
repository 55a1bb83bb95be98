"""The predictions of one model on one variant: a row per image, stored piece by piece."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array, offsets_of
from vernier_arrow.core.arrow import flat_values, from_numpy
from vernier_arrow.core.canonical import Dataset, Rows
from vernier_arrow.core.corruptions import CLEAN, SEVERITIES
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.settings import Settings
from vernier_arrow.core.text import counted
from vernier_arrow.geometry import GEOMETRIES
from vernier_arrow.geometry.base import Instances
from vernier_arrow.geometry.box import BOX, as_xywh
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.geometry.pixels.reading import read_masks
from vernier_arrow.images.corruptions import Variant
from vernier_arrow.images.files import ImageFile
from vernier_arrow.inference.label_maps import predicted_maps
from vernier_arrow.readers.formats.batches import copy_batch, read_batches
from vernier_arrow.readers.tabular.sources import read_arrow
from vernier_arrow.storage.atomic import TEMPORARY_SUFFIX, write_files
from vernier_arrow.storage.encoding import parquet_bytes
from vernier_arrow.storage.files import File
from vernier_arrow.storage.paths import AnyPath, children
from vernier_arrow.study.format import checksum

_PIECE = re.compile(r"(\d+)-(\d+)-([0-9a-f]{16})\.parquet")
_NUMBERS, _WHOLE = pa.list_(pa.float64()), pa.list_(pa.int64())
_RUN_LENGTHS = pa.struct({"size": _WHOLE, "counts": _WHOLE})


def prediction_table(returned: object, files: Sequence[ImageFile], settings: Settings) -> pa.Table:
    """Read what a model returned for these images, and give it the stored form.

    That is a file of per-image predictions like any other. Its types are fixed, so that pieces
    join and their bytes depend on nothing but the detections. A field that the model lacks is null.
    """
    if not isinstance(returned, list | tuple) or len(returned) != len(files):
        raise InputError(
            f"it must return a list with one dict for each of {counted(len(files), 'image')}."
        )
    if not settings.has_detections:
        return predicted_maps(returned, files, settings)
    ids, geometry = [file.id for file in files], GEOMETRIES[settings.iou_type]
    batch = copy_batch(returned, geometry, is_truth=False)
    dataset = read_batches([batch], geometry, is_truth=False, image_id=ids)
    rows = dataset.objects
    counts = np.bincount(rows["entry"], minlength=len(files))
    offsets = from_numpy(offsets_of(counts).astype(np.int32))

    def per_image(name: str, kind: pa.DataType) -> pa.Array:
        if name in rows and len(rows):
            values = _masks(rows, files) if name == MASK.column else rows.table[name]
            return pa.ListArray.from_arrays(offsets, values.cast(kind)).cast(pa.list_(kind))
        return pa.array([None if count else [] for count in counts.tolist()], pa.list_(kind))

    columns = {
        "image_id": ids,
        "scores": per_image("score", pa.float64()),
        "labels": per_image("category_id", pa.string()),
        "category_name": per_image("category", pa.string()),
    }
    for field in geometry.fields(is_truth=False):
        if field is BOX:
            _require_corners(dataset)
        is_beside = field is MASK and field is not geometry.field  # `masks` would not be read
        key = field.column if is_beside else field.tensor_key
        columns[key] = per_image(field.column, _RUN_LENGTHS if field is MASK else _NUMBERS)
    return pa.table(columns)


def _require_corners(dataset: Dataset) -> None:
    rows = dataset.objects
    if len(rows) and BOX.column in rows and (rows.box_format or not dataset.defaults.box_format):
        raise InputError("it must give its boxes as an (n, 4) array named 'boxes'.")


def _masks(rows: Rows, files: Sequence[ImageFile]) -> pa.Array:
    """Turn masks of any form into run lengths. One that is not of its image's size is refused."""
    sizes, image = np.array([file.size for file in files], np.float64), rows["entry"]
    boxes = None
    if BOX.column in rows:
        boxes = as_xywh(flat_values(rows.table[BOX.column])[0].reshape(-1, 4), "xyxy")
    masks = read_masks(Instances(rows, image, image, boxes, sizes, None))
    encoded = []
    for n, runs in enumerate(np.split(masks.runs, masks.offsets[1:-1])):
        width, height = files[image[n]].size
        counts: Array = np.diff(runs.ravel(), prepend=0, append=width * height)
        encoded.append({"size": [height, width], "counts": np.trim_zeros(counts, "b")})
    return pa.array(encoded, _RUN_LENGTHS)


def joined(tables: Iterable[pa.Table]) -> pa.Table:
    """Join pieces. Those that an earlier release stored have fewer columns."""
    return pa.concat_tables(tables, promote_options="default")


class _Piece(NamedTuple):
    path: AnyPath
    n_images: int


class Predictions:
    """The pieces are files, each named for the range of rows that it adds and for its checksum.

    Args:
        index_of: The truth's index of each evaluated image, by its id.

    Attributes:
        done: Flags the images that have a row, saved or not.
    """

    def __init__(self, folder: AnyPath, index_of: Mapping[int | str, int]) -> None:
        self._folder, self._index_of = folder, index_of
        self._pending: list[pa.Table] = []
        self._pieces: list[_Piece] = []
        self.done = np.zeros(len(index_of), bool)
        ranges = [
            (int(m[1]), -int(m[2]), m[3], p)
            for p in children(folder)
            if (m := _PIECE.fullmatch(p.name))
        ]
        for start, negative_stop, expected, path in sorted(ranges):
            if start == self._n_stored and checksum((file := File(path)).data) == expected:
                self._pieces.append(_Piece(path, -negative_stop - start))
                self.done[slice(None) if self.whole else self._indices(read_arrow(file))] = True

    @property
    def _n_stored(self) -> int:
        return sum(piece.n_images for piece in self._pieces)

    @property
    def whole(self) -> AnyPath | None:
        """The file that holds every image, once there is one."""
        is_whole = self._pieces and self._pieces[0].n_images == len(self.done)
        return self._pieces[0].path if is_whole else None

    def _indices(self, table: pa.Table) -> Array:
        return np.array([self._index_of[image] for image in table["image_id"].to_pylist()], int)

    def rows(self, images: Array) -> pa.Table:
        """Read the saved rows of some images, in the truth's order."""
        return self.in_order([read_arrow(File(piece.path)) for piece in self._pieces], images)

    def in_order(self, tables: Sequence[pa.Table], images: Array) -> pa.Table:
        """Join tables, and put the rows of the flagged images in the truth's order."""
        table = joined(tables).select(tables[-1].schema.names).cast(tables[-1].schema)
        index = self._indices(table)
        order = np.argsort(index)
        return table.take(order[images[index[order]]]).combine_chunks()

    def add(self, table: pa.Table) -> None:
        """Take a batch's rows, but for those that are there already."""
        index = self._indices(table)
        self._pending.append(table.filter(~self.done[index]))
        self.done[index] = True
        if self.done.all():
            self.save(as_one=True)

    def save(self, as_one: bool = False) -> None:
        """Write what is new. It takes in the last pieces while they are no larger, so few stay."""
        if not self._pending and not (as_one and self._pieces[1:]):
            return
        tables, kept = list(self._pending), list(self._pieces)
        while kept and (as_one or kept[-1].n_images <= sum(map(len, tables))):
            tables.insert(0, read_arrow(File(kept.pop().path)))
        table, start = self.in_order(tables, self.done), sum(piece.n_images for piece in kept)
        content = parquet_bytes(table, compression="zstd")
        path = self._folder / f"{start}-{start + len(table)}-{checksum(content)}.parquet"
        write_files({path: content})
        merged = self._pieces[len(kept) :]
        self._pending, self._pieces = [], [*kept, _Piece(path, len(table))]
        for piece in merged:
            piece.path.unlink(missing_ok=True)

    def forget(self) -> None:
        self._pending, self._pieces, self.done[:] = [], [], False
        self.tidy()

    def tidy(self) -> None:
        """Remove what a kill left behind, so that no later piece is taken to continue it."""
        for path in set(children(self._folder)) - {piece.path for piece in self._pieces}:
            if _PIECE.fullmatch(path.name) or path.name.endswith(TEMPORARY_SUFFIX):
                path.unlink(missing_ok=True)


def stored_variants(folder: AnyPath) -> Iterator[Variant]:
    """List the variants for which a model's folder has anything."""
    for path in children(folder):
        if path.name == CLEAN:
            yield Variant()
        else:
            yield from (
                Variant(path.name, int(level.name))
                for level in children(path)
                if level.name in SEVERITIES
            )
