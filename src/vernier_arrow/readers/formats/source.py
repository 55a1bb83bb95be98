"""What a format is, and the source that it is asked to recognise and read."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from itertools import islice
from typing import Any

import pyarrow as pa

from vernier_arrow.core.arrow import is_null
from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.threads import cached_for_one
from vernier_arrow.geometry.base import Field, Geometry
from vernier_arrow.geometry.mask import MASK
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.formats.lines import first_lines, label_files_among
from vernier_arrow.readers.tabular.json_routes import first_keys
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import (
    Document,
    as_file,
    as_records,
    name_of,
    open_source,
    section,
)
from vernier_arrow.storage.files import File
from vernier_arrow.storage.paths import AnyPath, children

_SNIFFED_FILES = 20


class Content(IntEnum):
    """How much a source looks like a run. A sweep must tell runs from whatever lies beside them."""

    NO_DATA = 0  # such as a log or a picture
    OTHER_DATA = 1
    UNCLEAR = 2  # damaged, or empty
    DETECTIONS = 3


@dataclass(frozen=True)
class Source:
    """A truth or a run, with the geometry to read. Formats share it, so it is opened only once."""

    origin: Any  # a path, or data in memory
    geometry: Geometry
    is_truth: bool
    only: AnyPath | None = None  # one file of a folder, to be sniffed without the others
    split: str | None = None  # of a truth that has several

    @property
    def name(self) -> str:
        return name_of(self.origin, "the ground truth" if self.is_truth else "the detections")

    @property
    def fields(self) -> tuple[Field, ...]:
        return self.geometry.fields(self.is_truth)

    @cached_for_one
    def file(self) -> File | None:
        return as_file(self.origin)

    @cached_for_one
    def folder(self) -> AnyPath | None:
        return self.file.path if self.file and self.file.path.is_dir() else None

    @cached_for_one
    def children(self) -> list[AnyPath]:
        if self.only:
            return [self.only]
        return children(self.folder) if self.folder else []

    @cached_for_one
    def label_files(self) -> list[AnyPath]:
        return label_files_among(self.children)

    @cached_for_one
    def first_lines(self) -> list[tuple[str, list[str]]]:
        """The stem and the first line's values of a folder's first few text files."""
        return list(islice(first_lines(self.label_files), _SNIFFED_FILES))

    @cached_for_one
    def first_keys(self) -> list[str]:
        """The keys of the first records, if the source is a JSON file that holds a list."""
        if self.folder or not self.file or self.file.kind != "json":
            return []
        return first_keys(self.file.data)

    @cached_for_one
    def opened(self) -> Records | Document:
        unwanted = () if MASK in self.fields else (*MASK.spellings, MASK.tensor_key)
        return open_source(self.file or self.origin, self.name, fields.IMAGE, unwanted)

    @cached_for_one
    def annotations(self) -> Records | None:
        """A document's list of annotations, if it has one."""
        opened = self.opened
        return None if isinstance(opened, Records) else section(opened, "annotations", self.name)

    @cached_for_one
    def records(self) -> Records:
        return _with_image_path(as_records(self.opened, self.name))


@dataclass(frozen=True)
class Format:
    """One way to write a truth or a run.

    `sniff` gives None for a source of another format, and otherwise says how much it looks like a
    run. It alone decides both which reader a source goes to and which files a sweep takes for
    runs. `read` may still pass a source on to the later formats, by giving None.
    """

    name: str
    sniff: Callable[[Source], Content | None]
    read: Callable[[Source], Dataset | None]
    is_table: bool = False  # it sniffs `Source.opened`, which loads the source


def _with_image_path(images: Records) -> Records:
    """Take the file name out of Hugging Face's `image` column."""
    column = images.find("image")
    cells = images.columns[column]() if column else None
    if not isinstance(cells, pa.StructArray):
        return images
    images = images.without([column])
    if images.find(*fields.FILE_NAME) or cells.type.get_field_index("path") < 0:
        return images
    paths = cells.field("path")
    if is_null(paths).all():
        return images
    return images.with_columns({"file_name": paths})
