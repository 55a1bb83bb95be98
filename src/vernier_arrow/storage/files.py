"""A user's file: its kind, its bytes and its JSON, within the stated limits."""

import codecs
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from vernier_arrow.core import limits
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.inputs import PathLike
from vernier_arrow.core.threads import cached_for_one
from vernier_arrow.storage.inputs import note_input
from vernier_arrow.storage.paths import (
    AnyPath,
    RemotePath,
    locate,
    read_whole,
    resolved,
    unreadable,
)

KINDS = {
    ".json": "json",
    ".xlsx": "xlsx",
    **dict.fromkeys((".jsonl", ".ndjson"), "lines"),
    **dict.fromkeys((".csv", ".tsv", ".txt"), "csv"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
    **dict.fromkeys((".arrow", ".arrows", ".feather", ".ipc"), "arrow"),
}
# What is left of the last value of a JSON text that was cut: a piece of a string, number or word.
_UNFINISHED = re.compile(r"""(?:"(?:[^"\\\n]|\\.)*+\\?|[\w.+\\-]*+)[\s\0]*""")
# pandas' `.parquet.gzip` is plain Parquet, whose pages are compressed.
_COMPRESSED = re.compile(r"(?i)\.(?:gz|(?<=\.parquet\.)gzip)$")
_PICKLES = (".pkl", ".pickle", ".pt", ".pth", ".npy", ".npz")


def split_extension(name: str) -> tuple[str, str]:
    """Split `fog.json.gz` into `fog` and `.json`."""
    base = _COMPRESSED.sub("", name)
    stem, dot, extension = base.rpartition(".")
    return (stem, dot + extension.lower()) if stem and "/" not in extension else (base, "")


def unpacked_limit(packed: bytes) -> int:
    return max(limits.GZIP_FREE_BYTES, limits.GZIP_RATIO * len(packed))


@dataclass(frozen=True)
class File:
    """Read at most once, so that a fingerprint and a parse see the same bytes."""

    path: AnyPath
    may_be_empty: bool = False

    def __post_init__(self) -> None:
        note_input(self.path)

    @classmethod
    def at(cls, path: "PathLike | RemotePath | File") -> "File":
        return path if isinstance(path, File) else cls(locate(path))

    def __str__(self) -> str:
        return str(self.path)

    @property
    def kind(self) -> str:
        extension = split_extension(self.path.name)[1]
        if extension in _PICKLES:
            raise InputError(
                f"{self}: {extension} files are not read, because loading one can run code.",
                "Save the data as JSON or Parquet.",
                "unsafe-format",
            )
        if extension in (".xls", ".ods"):
            raise InputError(
                f"{self}: {extension} files are not read.",
                "Save as .xlsx or CSV.",
                "unknown-format",
            )
        return KINDS.get(extension, "json")

    @property
    def identity(self) -> tuple[int, int] | AnyPath:
        """Equal for two paths to one file. Some file systems give every file the inode 0."""
        try:
            status = self.path.stat()
        except OSError as error:
            raise unreadable(self, error) from None
        return (
            (status.st_dev, status.st_ino) if getattr(status, "st_ino", 0) else resolved(self.path)
        )

    def is_among(self, paths: Iterable[PathLike | RemotePath]) -> bool:
        others = (file for file in map(File.at, paths) if file.path.exists())
        return self.path.is_file() and any(self.identity == other.identity for other in others)

    @property
    def is_gzipped(self) -> bool:
        return self.path.name.lower().endswith(".gz")

    @cached_for_one
    def data(self) -> bytes:
        try:
            data = read_whole(self.path, self._check_size)
            if self.is_gzipped:
                allowed = min(unpacked_limit(data), limits.FILE_BYTES)
                data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(allowed + 1)
                self._check_size(len(data), allowed)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise self.damaged("gzip", error, isinstance(error, EOFError)) from None
        except OSError as error:
            raise unreadable(self, error) from None
        if (not data or data.isspace()) and not self.may_be_empty:
            problem = f"{self} is empty, so it may not have been written completely."
            raise InputError(problem, "Write or copy it again.", "empty-file")
        return data

    @property
    def utf8(self) -> bytes:
        """The text, without a byte order mark and with every kind of line end as a line feed."""
        data = self.data
        if not data.isascii():
            data = data.removeprefix(codecs.BOM_UTF8)
            try:
                data.decode()
            except UnicodeDecodeError as error:
                raise InputError(
                    f"{self} is not UTF-8 text (byte {error.start:,}).",
                    "Save it with UTF-8 encoding.",
                    "encoding",
                ) from None
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data

    @property
    def text(self) -> str:
        return self.utf8.decode()

    def _check_size(self, size: int, allowed: int | None = None) -> None:
        if size > (allowed := allowed or limits.FILE_BYTES):
            raise InputError(
                f"{self} holds more than {allowed:,} bytes, the limit for a file like it.",
                "Store the data as Parquet.",
                "limit",
            )

    def damaged(self, what: str, error: object, is_cut_short: bool = False) -> InputError:
        if is_cut_short:
            problem = f"{self} is not valid {what}; it may be truncated ({error})."
            return InputError(problem, "Write or copy it again.", "truncated")
        problem = f"{self} is not valid {what} ({error})."
        return InputError(problem, "Correct it, or save it anew.", "malformed-file")

    def json(self, decoder: msgspec.json.Decoder[Any] | None = None) -> Any:
        """Decode the document by `decoder` if it is of the usual form, else as plain objects."""
        if decoder is not None:
            with suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
                return decoder.decode(self.data)
        text = self.text
        if split_extension(self.path.name)[1] not in KINDS and text.lstrip()[:1] not in "[{":
            raise unknown_format(self)
        return self.parse(text)

    def parse(self, text: str, first_line: int = 1) -> Any:
        """Parse with the standard parser, which takes NaN, so that its record can be named."""
        try:
            return json.loads(text)
        except RecursionError:
            raise too_deep(str(self)) from None
        except json.JSONDecodeError as error:
            where = f"line {error.lineno + first_line - 1:,}, column {error.colno:,}"
            if error.msg == "Extra data":
                raise InputError(
                    f"{self}: more follows the JSON document at {where}.",
                    "If it has a record on each line, name it .jsonl.",
                    "malformed-file",
                ) from None
            is_cut_short = _UNFINISHED.fullmatch(text, error.pos) and text.lstrip()[:1] in "[{"
            raise self.damaged("JSON", f"{where}: {error.msg}", bool(is_cut_short)) from None
        except ValueError as error:
            raise self.damaged("JSON", error) from None


def unknown_format(source: object, detail: str = "") -> InputError:
    problem = f"{source} is not in a format that is read here{detail and ': '}{detail}."
    return InputError(problem, "Check that this is the right file.", "unknown-format")


def too_deep(where: str) -> InputError:
    return InputError(
        f"{where}: values are nested deeper than the limit of {limits.NESTING} levels.",
        "Check that this is the right file.",
        "limit",
    )
