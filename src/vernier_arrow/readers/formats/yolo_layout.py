"""Where a YOLO data set keeps its images, its labels and its class names."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief, whole_number
from vernier_arrow.readers.formats.images import is_image
from vernier_arrow.readers.formats.lines import NAME_LISTS, label_files
from vernier_arrow.storage.files import File, too_deep, unknown_format
from vernier_arrow.storage.paths import AnyPath, children, resolved

YAML = (".yaml", ".yml")
_SPLITS = ("val", "valid", "validation", "test", "train")
_UNSET: tuple[object, ...] = ("", "~", "null", "Null", "NULL", [])
_LEVELS_UP = 3  # from labels/val or valid/labels to the data set's own folder


@dataclass(frozen=True)
class Description:
    """What a data.yaml or darknet's .data file says."""

    names: dict[int, str] = field(default_factory=dict)
    point_size: int | None = None
    parts: list[AnyPath] = field(default_factory=list)  # folders of images, or lists of them


@dataclass(frozen=True)
class Entry:
    name: str
    folder: AnyPath
    image: AnyPath | None
    labels: AnyPath | None


def descriptions_in(folder: AnyPath) -> list[AnyPath]:
    """ultralytics also writes YAML files of other kinds, which name no classes."""
    files = (p for p in children(folder) if p.suffix.lower() in (*YAML, ".data") and p.is_file())
    return [p for p in files if re.search(rb"""\bnames["']?\s*[:=]""", File(p, True).data)]


def describe(path: AnyPath, needs_split: bool) -> Description:
    file, folder = File(path), resolved(path.parent)
    if path.suffix.lower() in YAML:
        settings = _yaml(file)
    else:
        settings = dict(re.findall(r"(?m)^\s*(\w+)\s*=[ \t]*(.*?)\s*$", file.text))
    if not isinstance(settings, dict) or not settings.keys() & {"names", *_SPLITS}:
        raise unknown_format(file, "it names neither classes nor a split")
    settings = {key: value for key, value in settings.items() if value not in _UNSET}
    names = settings.get("names", [])
    if isinstance(names, str):
        names = name_list(_found(folder, names, file))
    shape = settings.get("kpt_shape")
    point_size = {"2": 2, "3": 3}.get(_texts(shape, file, "kpt_shape")[-1]) if shape else None
    parts = []
    if needs_split:
        splits = [split for split in _SPLITS if split in settings]
        if not splits or splits == ["test", "train"]:
            raise InputError(f"{file} has no val split.", "Pass the folder of the split's labels.")
        root = _joined(folder, _texts(settings.get("path", ""), file, "path")[0])
        entries = _texts(settings[splits[0]], file, splits[0])
        parts = [
            own if (own := _joined(root, entry)).exists() else _found(folder, entry, file)
            for entry in entries
        ]
    return Description(_numbered(names, file), point_size, parts)


def description_near(path: AnyPath) -> Description:
    """The class names for a folder of labels or a list of images."""
    folder = resolved(path if path.is_dir() else path.parent)
    for _ in range(_LEVELS_UP):
        lists = [p for p in children(folder) if p.name in NAME_LISTS or p.suffix == ".names"]
        if len(described := descriptions_in(folder)) == 1:
            return describe(described[0], needs_split=False)
        if len(lists) == 1:
            return Description(dict(enumerate(name_list(lists[0]))))
        folder = folder.parent
    return Description()


def name_list(path: AnyPath) -> list[str]:
    return [line.strip() for line in File(path).text.strip().splitlines()]


def _yaml(file: File) -> Any:
    """Every scalar as text, so that a class called `no` or `007` keeps its name."""
    import yaml

    text = file.text
    try:
        for event in yaml.parse(text, yaml.BaseLoader):
            if tag := getattr(event, "tag", None):
                problem = f"{file} has the YAML tag {brief(tag)}, and a tag can run code."
                raise InputError(problem, "Write plain lists and mappings.")
        return yaml.load(text, yaml.BaseLoader)
    except yaml.YAMLError as error:
        raise file.damaged("YAML", " ".join(str(error).split())) from None
    except RecursionError:
        raise too_deep(str(file)) from None


def _texts(value: Any, file: File, key: str) -> list[str]:
    values = value if isinstance(value, list) else [value]
    if not values or not all(isinstance(each, str) for each in values):
        raise InputError(f"{file}: {key} must be text, or a list of it.")
    return values


def _numbered(names: Any, file: File) -> dict[int, str]:
    by_key = names if isinstance(names, dict) else dict(enumerate(names))
    numbers = [whole_number(str(key)) for key in by_key]
    if None in numbers or not all(isinstance(name, str) for name in by_key.values()):
        raise InputError(f"{file}: names must be a list, or a mapping from number to name.")
    return {n or 0: name.strip() for n, name in zip(numbers, by_key.values(), strict=True)}


def _joined(folder: AnyPath, text: str) -> AnyPath:
    for part in re.findall(r"^/|[^/]+", text.replace("\\", "/")):
        folder = folder.parent if part == ".." else folder / part
    return folder


def _found(folder: AnyPath, text: str, source: File) -> AnyPath:
    """A path as another machine or working directory wrote it: the longest end that exists."""
    text = text.replace("\\", "/")
    starts = [0, *(slash.end() for slash in re.finditer("/(?=.)", text))]
    for path in (_joined(folder, text[start:]) for start in starts):
        if path.exists():
            return path
        if (labels := _swapped(path, "images", "labels")).exists() and labels != path:
            return path  # the labels were copied without their images
    raise InputError(f"{source} names {brief(text)}, which is not there.", "Correct the path.")


def _swapped(path: AnyPath, old: str, new: str) -> AnyPath:
    """With the last folder that is called `old` renamed, if there is one."""
    if path.name == old:
        return path.parent / new
    return path if path.parent == path else _swapped(path.parent, old, new) / path.name


def _labels_for(images: AnyPath) -> dict[str, AnyPath]:
    folders = (_swapped(images, "images", "labels"), _swapped(images, "JPEGImages", "labels"))
    found = next(filter(None, (label_files(own) for own in (*folders, images))), [])
    return {path.stem: path for path in found}


def listed_entries(listing: AnyPath) -> list[Entry]:
    file, home = File(listing), resolved(listing.parent)

    @cache
    def contents(text: str) -> tuple[AnyPath, dict[str, AnyPath], dict[str, AnyPath]]:
        folder = _found(home, text, file)
        return folder, {path.name: path for path in children(folder)}, _labels_for(folder)

    entries = []
    for line in dict.fromkeys(filter(None, name_list(listing))):
        where, _, name = line.replace("\\", "/").rpartition("/")
        folder, images, labels = contents(where)
        entries.append(Entry(name, folder, images.get(name), labels.get(name.rpartition(".")[0])))
    return entries


def folder_entries(folder: AnyPath) -> Iterator[Entry]:
    """Each image and each file of labels, in or beside a folder of either and those under it."""
    others = (_swapped(folder, "labels", name) for name in ("images", "JPEGImages"))
    homes = (own for own in (folder, *others) if any(is_image(p.name) for p in children(own)))
    home = next(homes, folder)
    labels = {path.stem: path for path in label_files(folder)} or _labels_for(home)
    images = [path for path in children(home) if is_image(path.name)]
    yield from (Entry(path.name, home, path, labels.get(path.stem)) for path in images)
    stems = {path.stem for path in images}
    yield from (Entry(stem, home, None, path) for stem, path in labels.items() if stem not in stems)


def subfolders(folder: AnyPath) -> list[str]:
    """Their names, in a folder of images or of labels and in its counterpart."""
    both = folder, _swapped(folder, "images", "labels"), _swapped(folder, "labels", "images")
    found = (path for own in dict.fromkeys(both) for path in children(own) if path.name[0] != ".")
    return sorted(
        {p.name for p in found if not is_image(p.name) and p.suffix != ".txt" and p.is_dir()}
    )
