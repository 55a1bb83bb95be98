"""Which files have changed since the last sweep, told without reading them, as git does.

What was learnt by reading a file is kept beside its stamp, in a cache that may be lost at no cost
but time. It describes one machine's files, and so is no part of the study.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec
import xxhash

from vernier_arrow.readers.tabular.partitions import DELTA_LOG, delta_table_of
from vernier_arrow.storage.atomic import write_files
from vernier_arrow.storage.files import KINDS, File, split_extension
from vernier_arrow.storage.paths import AnyPath, children, read_whole, unreadable
from vernier_arrow.storage.stamps import stamps
from vernier_arrow.study.format import checksum
from vernier_arrow.study.names import STAMPS

_Members = Callable[[AnyPath], Iterable[AnyPath]]
_Entries = dict[str, tuple[str, dict[str, str]]]  # by a hash of the path: the stamp, and the facts


class FileFacts:
    """Facts about files, each of which holds while its file's stamp stays the same."""

    def __init__(self, study: AnyPath) -> None:
        self._path, self._earlier, self._now = study / STAMPS, _Entries(), _Entries()
        self._keys: dict[AnyPath, str | None] = {}
        with suppress(OSError, msgspec.MsgspecError):
            self._earlier = msgspec.json.decode(self._path.read_bytes(), type=_Entries)

    def look_at(
        self, paths: Iterable[AnyPath], again: bool = False, members: _Members | None = None
    ) -> None:
        """Stamp files or folders. Do so before reading them, so that a later write shows.

        `members` lists the files that each stands for. By default, a folder's are its tables.
        """
        new = [path for path in paths if again or path not in self._keys]
        for path, stamp in zip(new, stamps(new), strict=True):
            if members or (stamp is None and path.is_dir()):
                files = list((members or _data_files)(path))
                inner = stamps(files)
                stamp = None if None in inner else repr([*zip(map(str, files), inner, strict=True)])
            self._keys[path] = key = None if stamp is None else checksum(os.fsencode(str(path)))
            if key is not None and stamp is not None:
                stamp, (earlier, facts) = checksum(stamp.encode()), self._earlier.get(key, ("", {}))
                self._now[key] = stamp, dict(facts) if stamp == earlier else {}

    def about(self, path: AnyPath) -> dict[str, str]:
        """Give what is known of a file as it was when first looked at. Add to it to remember."""
        if path not in self._keys:
            self.look_at([path])
        key = self._keys[path]
        return {} if key is None else self._now[key][1]

    def save(self, keep_others: bool) -> None:
        entries = (self._earlier if keep_others else {}) | self._now
        if entries != self._earlier:
            write_files({self._path: msgspec.json.encode(entries)})


def digest_of(source: File | AnyPath) -> str:
    """Digest a file of detections, or the files of a folder that is one run."""
    file, digest = File.at(source), xxhash.xxh3_128()
    if not file.path.is_dir():
        digest.update(file.data)
    for path in _data_files(file.path):
        digest.update(_named_checksum(path.name, path))
    return digest.hexdigest()


def digest_of_files(source: AnyPath, files: Iterable[AnyPath]) -> str:
    """Digest the files of one run, each with its place beside or under `source`."""
    digest, inside, beside = xxhash.xxh3_128(), str(source), str(source.parent)
    for path in files:
        place = str(path).removeprefix(inside).removeprefix(beside)
        digest.update(_named_checksum(place, path))
    return digest.hexdigest()


def _named_checksum(name: str, path: AnyPath) -> bytes:
    try:
        return os.fsencode(name) + checksum(read_whole(path)).encode()
    except OSError as error:
        raise unreadable(path, error) from None


def _data_files(folder: AnyPath) -> Iterator[AnyPath]:
    if folder.is_dir() and (table := delta_table_of(folder)):  # a deletion changes only its log
        yield from _data_files(table / DELTA_LOG)
    for path in children(folder):
        if path.name == "labels" and path.is_dir():
            yield from _data_files(path)
        elif split_extension(path.name)[1] in KINDS and not path.name.startswith("."):
            yield path
