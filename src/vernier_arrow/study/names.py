"""What the files of a study are called."""

from pathlib import Path
from typing import Any

HEADER, MATCHES = "study.json", "matches"
TRUTH_TABLES = ("images", "classes", "objects")
RESULT_TABLES = ("runs", "image_axes", "slices", "per_class", "robustness")


def is_study(source: Any) -> bool:
    return isinstance(source, str | Path) and (Path(source).expanduser() / HEADER).is_file()


def table_path(folder: Path, name: str) -> Path:
    return folder / f"{name}.parquet"


def is_study_file(path: Path) -> bool:
    path = path.resolve()
    folder = path.parent
    own = [folder / HEADER, *(table_path(folder, n) for n in (*TRUTH_TABLES, *RESULT_TABLES))]
    if folder.name == MATCHES and is_study(folder.parent):
        return path.exists()
    return is_study(folder) and path in own
