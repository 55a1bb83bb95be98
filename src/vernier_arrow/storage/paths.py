"""Paths on this machine, and URLs in object stores, behind the same few methods."""

import glob
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from io import FileIO
from pathlib import Path, PurePosixPath
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, TypeAlias, TypeGuard

from vernier_arrow.core.errors import InputError, UsageError
from vernier_arrow.core.inputs import PathLike
from vernier_arrow.core.text import brief, listed

if TYPE_CHECKING:
    import pyarrow as pa

SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss")
# One slash counts too, because `pathlib.Path` makes that of two.
_URL = re.compile(r"([A-Za-z][A-Za-z0-9+.-]+)://?([^/?]*)([^?]*)(\?.*)?", re.DOTALL)
FOLDER_NAME = re.compile(r"\w[\w.+-]{0,99}")  # one that any file system or store takes


@dataclass(frozen=True, order=True)
class RemotePath:
    """An object or a prefix in a store, with the methods of `Path` that this package uses."""

    root: str  # such as s3://bucket
    key: PurePosixPath
    query: str = field(default="", repr=False)  # pyarrow's options, which may hold a token
    listed_as: str = field(default="", compare=False, repr=False)  # its kind, from a listing

    def __str__(self) -> str:
        return f"{self.root}{self.key}"

    def __truediv__(self, name: str) -> "RemotePath":
        return RemotePath(self.root, self.key / name, self.query)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def stem(self) -> str:
        return self.key.stem

    @property
    def suffix(self) -> str:
        return self.key.suffix

    @property
    def parent(self) -> "RemotePath":
        return RemotePath(self.root, self.key.parent, self.query)

    def call(self, method: str, ask: Callable[[str], Any] = str, **options: Any) -> Any:
        """Call a method of the `pyarrow.fs` file system, on this path."""
        store, base = _file_system(self.root + self.query)
        with _store_errors():
            return getattr(store, method)(ask(self._within(base)), **options)

    def _within(self, base: str) -> str:
        return f"{base.rstrip('/')}{self.key}".strip("/")

    def copy_to(self, target: "RemotePath") -> None:
        """Have the store copy this object to another under the same root."""
        self.call("copy_file", dest=target._within(_file_system(self.root + self.query)[1]))

    def _info(self, ask: Callable[[str], Any] = str) -> Any:
        try:
            return self.call("get_file_info", ask)
        except OSError as error:
            raise unreadable(self, error) from None

    def _kind(self) -> str:
        return self.listed_as or str(self._info().type.name)

    def exists(self) -> bool:
        return self._kind() != "NotFound"

    def is_file(self) -> bool:
        return self._kind() == "File"

    def is_dir(self) -> bool:
        return self._kind() == "Directory"

    def stat(self) -> SimpleNamespace:
        if (info := self._info()).type.name == "NotFound":
            raise FileNotFoundError(2, "No such object")
        return SimpleNamespace(st_size=info.size or 0, st_mtime=(info.mtime_ns or 0) / 1e9)

    def iterdir(self) -> Iterator["RemotePath"]:
        from pyarrow.fs import FileSelector

        return (
            replace(self / i.base_name, listed_as=i.type.name) for i in self._info(FileSelector)
        )

    def read_bytes(self) -> bytes:
        with _store_errors(), self.call("open_input_file") as stream:
            return bytes(stream.read())

    def write_bytes(self, content: bytes) -> None:
        """Upload the object. Except on Azure, it appears whole or not at all."""

        def upload() -> None:
            with _store_errors(), self.call("open_output_stream", compression=None) as stream:
                stream.write(content)

        # Out of Ctrl-C's reach, since pyarrow publishes a stream that is abandoned, even empty.
        with ThreadPoolExecutor(1) as thread:
            thread.submit(upload).result()

    def unlink(self, missing_ok: bool) -> None:
        with suppress(*[FileNotFoundError] * missing_ok):
            self.call("delete_file")


AnyPath: TypeAlias = Path | RemotePath


@contextmanager
def _store_errors() -> Iterator[None]:
    """Raise a store's refusal as an OSError, without the token that Azure's messages quote."""
    try:
        yield
    except (OSError, ValueError) as error:
        reason = re.sub(r"\?[^\s')]*=[^\s')]*", "", getattr(error, "strerror", None) or str(error))
        raise OSError(getattr(error, "errno", None), reason) from None


@cache
def _file_system(url: str) -> tuple[Any, str]:
    from pyarrow.fs import FileSystem

    try:
        store, base = FileSystem.from_uri(url)
    except (OSError, ValueError, NotImplementedError) as error:
        problem = f"cannot reach {url.partition('?')[0]}: {str(error).replace(url, 'it')}."
        raise InputError(problem, "Check the URL and the credentials.", "unreadable") from None
    return store, base


def is_path(source: object) -> TypeGuard[PathLike | RemotePath]:
    return isinstance(source, str | os.PathLike | RemotePath)


def locate(given: PathLike | RemotePath) -> AnyPath:
    """Parse a user's path or URL. A scheme that is not supported is refused."""
    if isinstance(given, RemotePath):
        return given
    if not (url := _URL.fullmatch(os.fspath(given))):
        return (given if isinstance(given, Path) else Path(given)).expanduser()
    scheme, host, key, query = url[1].lower(), url[2], url[3], url[4] or ""
    if scheme == "file":
        from urllib.request import url2pathname  # it knows Windows' drives, and is slow to import

        return Path(url2pathname(key if host in ("", "localhost") else f"/{host}{key}"))
    if scheme not in SCHEMES or not host:
        forms = listed(f"{known}://" for known in SCHEMES)
        raise UsageError(
            f"{scheme}:// is not supported like this. Use a path, or {forms}BUCKET/KEY."
        )
    if ":" in host.rpartition("@")[0]:
        raise UsageError("a password in a URL would end up in logs. Set it in the environment.")
    return RemotePath(f"{scheme}://{host}", PurePosixPath(key or "/"), query)


def resolved(path: AnyPath) -> AnyPath:
    """Make a path absolute, through links. Unlike `Path.resolve`, it survives a loop of them."""
    return Path(os.path.realpath(path)) if isinstance(path, Path) else path


def children(folder: AnyPath) -> list[AnyPath]:
    """List a folder by name. One that does not exist is empty."""
    try:
        paths: list[AnyPath] = [*folder.iterdir()] if folder.is_dir() else []
    except OSError as error:
        raise unreadable(folder, error) from None
    return sorted(paths, key=lambda path: path.name)


def is_hidden(name: str) -> bool:
    """Tell the names that a listing skips: dot files, and the folder that macOS adds to a zip."""
    return name.startswith(".") or name == "__MACOSX"


def check_folder_name(what: str, name: object) -> None:
    if not isinstance(name, str) or not FOLDER_NAME.fullmatch(name):
        problem = f"{brief(name)} cannot name a {what}'s folder."
        raise UsageError(problem, "Use letters, digits and _.+-", "bad-name")


def read_whole(path: AnyPath, check_size: Callable[[int], None] = lambda _: None) -> bytes:
    """Read a file, if `check_size` lets it. A buffer would cost a small one as much as reading."""
    if not isinstance(path, Path):
        check_size(path.stat().st_size)
        return path.read_bytes()
    with FileIO(path) as file:
        check_size(os.fstat(file.fileno()).st_size)
        return file.readall()


def open_seekable(path: AnyPath) -> "pa.NativeFile":
    import pyarrow as pa

    # As bytes, because pyarrow cannot encode a name that is not UTF-8.
    return (
        pa.memory_map(os.fsencode(path)) if isinstance(path, Path) else path.call("open_input_file")
    )


def unreadable(path: object, error: OSError) -> InputError:
    return InputError(
        f"cannot read {path}: {error.strerror or error}.", "Check the path.", "unreadable"
    )


def matching(pattern: AnyPath) -> list[AnyPath]:
    """Expand a glob, unless a file has that very name."""
    if not glob.has_magic(str(pattern)) or pattern.exists():
        return [pattern]
    if isinstance(pattern, Path):
        return [Path(path) for path in sorted(glob.glob(str(pattern), recursive=True))]  # noqa: PTH207
    paths: list[AnyPath] = [replace(pattern, key=PurePosixPath("/"))]
    for part in pattern.key.parts[1:]:
        if part == "**":
            for folder in paths:  # grows while it is walked
                paths += (path for path in children(folder) if path.is_dir())
        elif glob.has_magic(part):
            paths = [p for folder in paths for p in children(folder) if fnmatchcase(p.name, part)]
        else:
            paths = [folder / part for folder in paths]
    return [path for path in paths if path.exists()]
