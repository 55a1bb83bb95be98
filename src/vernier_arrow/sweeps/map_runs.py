"""Find the runs of label maps under a folder: folders of PNG files, or panoptic JSON files."""

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from vernier_arrow.core.settings import Settings
from vernier_arrow.readers.label_maps.sources import folder_beside, is_png
from vernier_arrow.storage.files import split_extension
from vernier_arrow.storage.paths import (
    AnyPath,
    children,
    is_hidden,
    is_path,
    locate,
    open_seekable,
    resolved,
)
from vernier_arrow.study.names import HEADER

_FRAME = r"_(frame_)?\d{6}_"  # in Cityscapes and ACDC, it follows the name of the file's folder
_SNIFFED_BYTES = 1 << 26


def find_map_runs(
    root: AnyPath, settings: Settings, inputs: Iterable[Any]
) -> tuple[dict[str, AnyPath], dict[str, str]]:
    """Give all that lies under a folder but the `inputs`, and the name of each that is a run."""
    others = {resolved(locate(path)) for path in inputs if is_path(path)}
    others |= {folder_beside(path) for path in others if path.suffix == ".json"}
    paths, names = {}, {}
    for file, path, is_run in _entries(root, settings.has_segments, frozenset(others)):
        paths[file] = path
        if is_run:
            names[file] = split_extension(file)[0] if settings.has_segments else file
    return paths, names


def _entries(
    folder: AnyPath, has_segments: bool, skipped: frozenset[AnyPath]
) -> Iterator[tuple[str, AnyPath, bool]]:
    """Yield each file and each folder of maps, with its name and whether it is a run."""
    listing = _visible(folder)
    documents = [path for path in listing if has_segments and _is_panoptic(path)]
    skipped |= {resolved(folder), *(resolved(folder_beside(path)) for path in documents)}
    for path in (path for path in listing if resolved(path) not in skipped):
        name = os.fsencode(path.name).decode(errors="backslashreplace")
        if not path.is_dir():
            yield name, path, path in documents
        elif _holds_maps(path):
            yield name, path, not has_segments
        elif not (path / HEADER).exists():
            for inner_name, inner, is_run in _entries(path, has_segments, skipped):
                yield f"{name}/{inner_name}", inner, is_run


def _visible(folder: AnyPath) -> list[AnyPath]:
    return [p for p in children(folder) if not is_hidden(p.name)]


def _is_panoptic(path: AnyPath) -> bool:
    if split_extension(path.name)[1] != ".json" or not path.is_file():
        return False
    with suppress(OSError), open_seekable(path) as source:
        return b"segments_info" in source.read(_SNIFFED_BYTES) or _holds_maps(folder_beside(path))
    return True  # reading it will say what is wrong


def _holds_maps(folder: AnyPath) -> bool:
    """Tell a folder of maps, or of cities. A plot beside folders must not hide the runs in them."""
    listing = _visible(folder)
    if folders := [path for path in listing if not is_png(path.name) and path.is_dir()]:
        return all(map(_holds_frames, folders))
    return any(is_png(path.name) for path in listing)


def _holds_frames(folder: AnyPath) -> bool:
    frame = re.compile(re.escape(folder.name) + _FRAME)
    return any(frame.match(path.name) and is_png(path.name) for path in children(folder))
