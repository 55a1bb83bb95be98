"""The one way to write files: all of them whole, or none of them."""

import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from vernier_arrow.core.errors import OutputError

TEMPORARY_SUFFIX = ".vernier-arrow-tmp"


@contextmanager
def replacing(*paths: Path) -> Iterator[list[BinaryIO]]:
    """Files to fill. They take the place of `paths` only once every one is complete."""
    moves: list[tuple[Path, Path]] = []
    try:
        with ExitStack() as stack:
            files = [stack.enter_context(_beside(path, moves)) for path in paths]
            yield files
        for temporary, target in moves:
            temporary.replace(target)
    except OSError as error:
        problem = f"cannot write {', '.join(map(str, paths))}: {error.strerror or error}."
        raise OutputError(problem, "Check the path and the free space.") from None
    finally:
        for temporary, _ in moves:
            temporary.unlink(missing_ok=True)


@contextmanager
def _beside(path: Path, moves: list[tuple[Path, Path]]) -> Iterator[BinaryIO]:
    if path.exists() and not path.is_file():
        with path.open("wb") as device:  # a pipe or /dev/null must not be replaced
            yield device
        return
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary = target.with_name(f".{secrets.token_hex(8)}{TEMPORARY_SUFFIX}")
    with temporary.open("xb") as file:
        moves.append((temporary, target))
        if target.exists():
            shutil.copymode(target, temporary)
        yield file
        file.flush()
        os.fsync(file.fileno())


def write_files(contents: Mapping[Path, bytes]) -> None:
    with replacing(*contents) as files:
        for file, content in zip(files, contents.values(), strict=True):
            file.write(content)
