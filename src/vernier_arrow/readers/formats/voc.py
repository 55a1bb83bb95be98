"""Pascal VOC's truth: a folder with an XML file for each image."""

from typing import Any

import numpy as np

from vernier_arrow.core.canonical import Dataset
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import brief
from vernier_arrow.core.vocabulary import IMAGE_EXTENSIONS
from vernier_arrow.readers.formats.columns import Request, object_rows
from vernier_arrow.readers.formats.per_image import one_row_each
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File, unknown_format
from vernier_arrow.storage.paths import AnyPath, children

_CORNERS = ("xmin", "ymin", "xmax", "ymax")


def read_voc(request: Request) -> Dataset | None:
    if not request.is_truth or not request.file or not (paths := _xml_files(request.file.path)):
        return None
    images, objects, places = [], [], []
    for number, path in enumerate(paths):
        root = _parsed(File(path))
        images.append(_image(root, path))
        for place, element in enumerate(_objects_in(root, path), 1):
            objects.append(_object(element, f"{path}, object {place}"))
            places.append((number, place))

    def locate(row: int) -> str:
        return f"{paths[places[row][0]].name} object {places[row][1]}"

    listed = one_row_each(Records.from_rows(images, request.name, lambda n: paths[n].name), "id")
    image = listed.table["id"].take(np.array([number for number, _ in places], np.int64))
    rows = object_rows(Records.from_rows(objects, request.name, locate), request, image_id=image)
    return Dataset(rows.replacing(area=None), listed)


def _xml_files(path: AnyPath) -> list[AnyPath]:
    listing = children(path) if path.is_dir() else [path]
    files = [own for own in listing if own.suffix.lower() == ".xml" and own.name[0] != "."]
    inner = [own for own in listing if own.name.lower() == "annotations" and own != path]
    return files or (_xml_files(inner[0]) if inner else [])


def _parsed(file: File) -> Any:
    from defusedxml import DefusedXmlException, ElementTree

    data = file.data
    try:
        root = ElementTree.fromstring(data)
    except DefusedXmlException:
        problem = f"{file} declares XML entities, which can read other files or exhaust memory."
        raise InputError(problem, "Remove its DOCTYPE.") from None
    except (SyntaxError, ValueError, LookupError) as error:
        is_cut_short = "</annotation>" not in file.text and "<annotation" in file.text
        raise file.damaged("XML", error, is_cut_short) from None
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()
    if root.tag != "annotation":
        raise unknown_format(file, f"it is XML with the root {brief(root.tag)}")
    return root


def _objects_in(root: Any, path: AnyPath) -> list[Any]:
    objects: list[Any] = root.findall("object") + root.findall("objects/object")
    if len(root.findall(".//bndbox")) > sum(len(own.findall(".//bndbox")) for own in objects):
        fix = "Put each in an <object>, directly under <annotation> or <objects>."
        raise InputError(f"{path} has a <bndbox> outside its objects.", fix)
    return objects


def _text(element: Any, path: str) -> str | None:
    return (element.findtext(path) or "").strip() or None


def _image(root: Any, path: AnyPath) -> dict[str, str | None]:
    """The XML file's name decides, as in VOC's own tools: `filename` is stale after a renaming."""
    stated = _text(root, "filename") or ""
    extension = stated[stated.rfind(".") :] if stated.lower().endswith(IMAGE_EXTENSIONS) else ""
    name = path.stem if path.stem.lower().endswith(IMAGE_EXTENSIONS) else path.stem + extension
    sides = {side: _text(root, f"size/{side}") for side in ("width", "height")}
    return {"id": path.stem, "file_name": name, **sides}


def _object(element: Any, where: str) -> dict[str, str | None]:
    rotation = _text(element, "attributes/attribute[name='rotation']/value") or "0"  # CVAT's
    if element.find("robndbox") is not None or rotation.strip("0.-"):
        raise InputError(f"{where}: the box is oriented, which is not supported.")
    if len(element.findall("bndbox")) != 1:
        raise InputError(f"{where}: expected one <bndbox>.", "Give each object one.")
    corners = {corner: _text(element, f"bndbox/{corner}") for corner in _CORNERS}
    difficult = _text(element, "difficult")
    ignore = None if difficult == "Unspecified" else difficult  # as some tools write for any flag
    return {"name": _text(element, "name"), "ignore": ignore, **corners}
