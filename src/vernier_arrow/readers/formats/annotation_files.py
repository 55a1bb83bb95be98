"""What labelling tools save: a folder with a file for each image, and XML."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

from vernier_arrow.core.canonical import Rows
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.text import listed
from vernier_arrow.core.vocabulary import IMAGE_EXTENSIONS
from vernier_arrow.readers.formats.columns import one_row_each
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.storage.files import File
from vernier_arrow.storage.paths import AnyPath, children, is_hidden, resolved

_LATIN_1 = re.compile(rb"(?i)\A(<\?xml[^>]*latin)[-_](?=1)")  # Python's spelling of XML's latin1
_ODD_TAG = re.compile(rb"<[a-z0-9_]*+[^\s/>?!]")  # such as a capital, a prefix or UTF-16
_SPLITS = ("train", "training", "val", "valid", "validation", "test", "testing")


class AnnotationFile(NamedTuple):
    name: str  # its path under the data set's folder
    path: AnyPath


def files_under(
    path: AnyPath, suffix: str, inside: frozenset[AnyPath] = frozenset()
) -> Iterator[AnnotationFile]:
    """Yield a file, or those of a folder and its subfolders. Hidden ones are skipped."""
    if not path.is_dir():
        if path.suffix.lower() == suffix:
            yield AnnotationFile(path.name, path)
        return
    if (target := resolved(path)) in inside:  # a loop of links
        return
    for child in children(path):
        if is_hidden(name := child.name):
            continue
        if name.lower().endswith(suffix):
            yield AnnotationFile(name, child)
        elif child.suffix.lower() not in IMAGE_EXTENSIONS and child.is_dir():
            for inner in files_under(child, suffix, inside | {target}):
                yield AnnotationFile(f"{child.name}/{inner.name}", inner.path)


def images_of(
    files: Sequence[AnnotationFile], stated: Sequence[dict[str, Any]], source: str
) -> Rows:
    """List an image for each file, given the `file_name` and whatever else each states.

    A file's own name decides, since the stated one goes stale when files are renamed. The id is
    the stem or, if stems repeat in several subfolders, the path.
    """
    check_one_set(files, source)
    names = [file.name.rpartition(".")[0] for file in files]
    stems = [name.rpartition("/")[2] for name in names]
    keys, rows = stems if len(set(stems)) == len(stems) else names, []
    for name, key, image in zip(names, keys, stated, strict=True):
        written = str(image["file_name"] or "")
        extension = written[written.rfind(".") :]
        has_extension = name.lower().endswith(IMAGE_EXTENSIONS)
        if has_extension or extension.lower() not in IMAGE_EXTENSIONS:
            extension = ""
        rows.append(image | {"id": key, "file_name": name + extension})
    return one_row_each(Records.from_rows(rows, source, lambda row: files[row].name), "id")


def check_one_set(files: Sequence[AnnotationFile], source: str) -> None:
    """Refuse subfolders that hold other splits, or copies of the files above them."""
    folders = {folder for file in files for folder in file.name.split("/")[:-1]}
    if len(splits := sorted(name for name in folders if name.lower() in _SPLITS)) > 1:
        problem = f"{source} holds the splits {listed(splits)}."
        raise InputError(problem, "Pass the folder of one.", "unknown-split")
    counts = Counter(file.path.name for file in files)
    if copied := [file.name for file in files if counts[file.name] > 1]:
        problem = f"{source} has {listed(copied, 3)} both at its top and in a subfolder."
        raise InputError(problem, "Move the copies out of it.", "repeated-files")


def read_xml(file: File) -> Any:
    """Parse XML in the encoding that it declares. Tags lose their namespace and their capitals."""
    from lxml import etree

    data = _LATIN_1.sub(rb"\1", file.data, count=1) if file.data.startswith(b"<?") else file.data
    try:
        root = etree.fromstring(data, _parser())
    except etree.XMLSyntaxError as error:
        if b"<!ENTITY" in data:
            raise _has_entities(file) from None
        is_cut_short = b"<annotation" in data and b"</annotation" not in data
        raise file.damaged("XML", error.msg, is_cut_short) from None
    declarations = root.getroottree().docinfo.internalDTD
    if declarations is not None and declarations.entities():
        raise _has_entities(file)
    if b"xmlns" in data or _ODD_TAG.search(data):
        for element in root.iter(etree.Element):
            element.tag = element.tag.rpartition("}")[2].lower()
    return root


@cache
def _parser() -> Any:
    from lxml import etree

    dropped = dict.fromkeys(("remove_comments", "remove_pis", "remove_blank_text"), True)
    return etree.XMLParser(resolve_entities=False, no_network=True, load_dtd=False, **dropped)


def _has_entities(file: File) -> InputError:
    problem = f"{file} declares XML entities, which can read other files or exhaust memory."
    return InputError(problem, "Remove its DOCTYPE.", "xml-entities")
