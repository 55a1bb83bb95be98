"""Models that give label maps: their stored form, and telling one from another."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from vernier_arrow.core.settings import Settings
from vernier_arrow.geometry.label_maps import overlap_of_runs
from vernier_arrow.images.files import ImageFile
from vernier_arrow.readers.label_maps.runs import check_shape
from vernier_arrow.readers.label_maps.segments import predicted_segments
from vernier_arrow.readers.label_maps.sources import (
    Entry,
    compressed,
    entry_of,
    maps_table,
    open_maps,
)

# Between batch sizes or machines, a few pixels on the borders change their class.
_ODD_SHARE, _ODD_PIXELS = 0.005, 16


def predicted_maps(
    returned: Sequence[Any], files: Sequence[ImageFile], settings: Settings
) -> pa.Table:
    """Check the maps that a model returned for these images, and give them the stored form."""
    entries = []
    for given, file in zip(returned, files, strict=True):
        runs = (entry := entry_of(file.id, given, settings.has_segments)).runs()
        check_shape(entry, runs.shape, file.size[::-1])
        if settings.has_segments:
            predicted_segments([(0, entry, runs.labels)])
        entries.append(compressed(entry, runs))
    return maps_table(entries)


def changed_labels(old: pa.Table, new: pa.Table) -> list[str]:
    """Name the classes in which two tables of the same images cannot have come from one model."""
    has_segments = not old["segments_info"].null_count
    n_pixels, n_odd = Counter[int | None](), Counter[int | None]()
    sides = (open_maps(table, has_segments, is_truth=False).entries for table in (old, new))
    for before, now in zip(*sides, strict=True):
        first, second, pixels = overlap_of_runs(before.runs(), now.pixels())
        pairs = _classes(before, first.tolist()), _classes(now, second.tolist())
        for was, becomes, count in zip(*pairs, pixels.tolist(), strict=True):
            for label in {was, becomes}:
                n_pixels[label] += count
                n_odd[label] += count * (was != becomes)
    changed = (
        label for label, n in n_odd.items() if n > _ODD_PIXELS + _ODD_SHARE * n_pixels[label]
    )
    return sorted("void" if label is None else str(label) for label in changed)


def _classes(entry: Entry, labels: list[int]) -> Sequence[int | None]:
    if entry.segments is None:
        return labels
    class_of = {segment.id: segment.label for segment in entry.segments}
    return [*map(class_of.get, labels)]
