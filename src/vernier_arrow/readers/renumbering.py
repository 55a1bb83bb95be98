"""A whole COCO document of detections, which numbers its images and classes in its own way."""

import numpy as np

from vernier_arrow.core.errors import InputError
from vernier_arrow.core.vocabulary import Vocabulary, distinct
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.readers.formats import fields
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.sources import Document, as_records, is_coco, section
from vernier_arrow.readers.tabular.values import identifiers, texts


def in_truth_terms(opened: Records | Document, name: str, truth: PreparedTruth) -> Records:
    """The detections. Exporters such as FiftyOne renumber, so names win over ids where they can."""
    records = as_records(opened, name)
    if isinstance(opened, Records) or not is_coco(opened) or not records.length:
        return records
    lists = (
        ("images", fields.FILE_NAME, fields.IMAGE_ID, truth.images),
        ("categories", ("name",), fields.CLASS, truth.classes),
    )
    for key, name_spellings, reference_spellings, known in lists:
        listing, column = section(opened, key, name), records.find(*reference_spellings)
        if listing and column and listing.find("id") and (named := listing.find(*name_spellings)):
            records = _renamed(records, column, listing, texts(listing, named), known)
    return records


def _renamed(
    records: Records, column: str, listing: Records, names: list[str | None], known: Vocabulary
) -> Records:
    own_ids = identifiers(listing, listing.require("ids", ("id",)))
    index = known.by_name(np.array([name or "" for name in names], object))
    by_id = known.by_id(own_ids)
    clash = (by_id >= 0) & np.isin(by_id, index[index >= 0])
    if not ((index >= 0) & (index != by_id)).any() and not (clash & (index < 0)).any():
        return records
    name_of = dict(zip(map(str, own_ids.tolist()), names, strict=True))
    values, which = distinct(identifiers(records, column))
    if missing := [value for value in values if not name_of.get(str(value))]:
        raise InputError(
            f"{records.name} numbers differently from the truth, and gives no name for "
            f"{column} {missing[0]}. List it, or use the truth's ids."
        )
    references = np.array([name_of[str(value)] for value in values], object)[which].tolist()
    renamed = "file_name" if known.of_files else column
    return records.without([column]).with_columns({renamed: references})
