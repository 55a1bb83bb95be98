"""What the files of a study are called."""

from vernier_arrow.storage.paths import AnyPath, is_path, locate, resolved

HEADER, UNFINISHED = "study.json", "UNFINISHED.txt"
MATCHES, SHAPES, DETECTIONS = "matches", "shapes", "detections"
TRUTH_TABLES = ("images", "classes", "objects")
RESULT_TABLES = ("runs", "image_axes", "slices", "per_class", "robustness")


def is_study(source: object) -> bool:
    return is_path(source) and (locate(source) / HEADER).is_file()


def table_path(folder: AnyPath, name: str) -> AnyPath:
    return folder / f"{name}.parquet"


def is_study_file(path: AnyPath) -> bool:
    path = resolved(path)
    folder = path.parent
    if folder.name in (MATCHES, SHAPES) and is_study(folder.parent):
        return path.exists()
    own = (HEADER, UNFINISHED, *(f"{name}.parquet" for name in (*TRUTH_TABLES, *RESULT_TABLES)))
    return path.name in own and is_study(folder)
