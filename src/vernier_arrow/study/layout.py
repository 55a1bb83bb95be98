"""A study's header, and the stamp that ties each of its files to it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import SCHEMAS, metadata_of, settings_metadata
from vernier_arrow.core.settings import Settings
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.storage.files import File
from vernier_arrow.study.findings import decode_findings
from vernier_arrow.study.names import HEADER, is_study

FORMAT, FORMAT_VERSION = "vernier-arrow study", 1
DONE, FAILED, MISSING = "done", "failed", "missing"
_WITH_AXES = ("study.runs", "study.per_class", "study.slices", "plan")
RESERVED_NAMES = {name for kind in _WITH_AXES for name in SCHEMAS[kind]} - {"axes", "metrics"}


class StoredSettings(msgspec.Struct, frozen=True):
    iou_type: str
    iou_thresholds: tuple[float, ...]
    max_dets: tuple[int, ...]
    use_cats: bool


class Header(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    format: str = FORMAT
    format_version: int = FORMAT_VERSION
    options: StoredSettings = msgspec.field(name="settings")
    truth_fingerprint: str
    cross: tuple[tuple[str, ...], ...] = ()
    findings: tuple[Finding, ...] = ()
    complete: bool = False  # false until the result tables are all in place

    @cached_property
    def settings(self) -> Settings:
        return make_settings(**msgspec.structs.asdict(self.options))

    @property
    def stamp(self) -> dict[str, str]:
        """The metadata by which a file is known as this study's own."""
        return {"truth_fingerprint": self.truth_fingerprint, **settings_metadata(self.settings)}

    def to_bytes(self) -> bytes:
        return msgspec.json.format(msgspec.json.encode(self)) + b"\n"


@dataclass(frozen=True)
class StoredRun:
    """A row of runs.parquet."""

    name: str
    axes: Mapping[str, str]
    status: str
    matches: str | None  # a failed run keeps the table of its last good file
    findings: Sequence[Finding] = ()


def read_header(folder: Path) -> Header:
    if not is_study(folder):
        raise InputError(f"{folder} is not a study: it has no {HEADER}. Make one with `sweep`.")
    document = File(folder / HEADER).json()
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise InputError(f"{folder / HEADER} was not written by `sweep`. Use another folder.")
    if document.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {document.get('format_version')}, and this release "
            f"reads version {FORMAT_VERSION}. Upgrade vernier-arrow."
        )
    document.setdefault(
        "findings", msgspec.to_builtins(decode_findings(None, document.get("warnings", ())))
    )
    try:
        return msgspec.convert(document, Header)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / HEADER} is damaged: {error}. Restore it.") from None


def read_table(path: Path, header: Header) -> pa.Table:
    try:
        with pq.ParquetFile(path, memory_map=True) as parquet:
            table = parquet.read(use_threads=False)
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} is missing or damaged ({str(error).splitlines()[0]}). "
            "Remove it and run the sweep again."
        ) from None
    if not _is_stamped(table.schema, header):
        raise InputError(f"{path} is not of this study. Move it away and run the sweep again.")
    return table


def own_metadata(path: Path, header: Header) -> dict[str, str] | None:
    """A file's metadata if this study wrote it, else None."""
    try:
        schema = pq.read_schema(path)
    except (pa.ArrowException, OSError):
        return None
    return metadata_of(schema) if _is_stamped(schema, header) else None


def _is_stamped(schema: pa.Schema, header: Header) -> bool:
    return header.stamp.items() <= metadata_of(schema).items()
