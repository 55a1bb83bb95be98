"""A run's match table as Parquet, and back."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vernier_arrow.evaluation.reductions import partner_columns
from vernier_arrow.kernel.lanes import Lanes
from vernier_arrow.kernel.matches import Matches, Tally
from vernier_arrow.kernel.matching import Outcomes
from vernier_arrow.kernel.segments import Array
from vernier_arrow.readers.truth import Truth
from vernier_arrow.readers.values import is_null
from vernier_arrow.study.layout import Header, read_table
from vernier_arrow.study.truth_tables import column
from vernier_arrow.tables import from_numpy, make_table, metadata_of
from vernier_arrow.writers.atomic import replacing


def write_matches(
    path: Path, header: Header, run: str, matches: Matches, notes: Sequence[str]
) -> None:
    outcomes, n_rows = matches.tally.outcomes, len(matches.row)
    matched = np.zeros(n_rows, bool)
    matched[outcomes.position] = True
    lanes = {}
    for word in range(len(outcomes.found)):
        for name, words in (("found", outcomes.found), ("excused", outcomes.excused)):
            spread = np.zeros(n_rows, np.uint64)
            spread[outcomes.position] = words[word]
            lanes[f"{name}_{word}"] = from_numpy(spread, matched)
    partner, iou = partner_columns(matches)
    columns = {
        "run": pa.DictionaryArray.from_arrays(from_numpy(np.zeros(n_rows, np.int8)), [run]),
        "detection": matches.row,
        "image_index": matches.image,
        "class_index": matches.category,
        "score": from_numpy(matches.score),
        "rank": matches.rank,
        "areas": matches.tally.areas,
        "object_index": partner,
        "iou": iou,
        "lanes": lanes,
    }
    described = {"key": path.stem, "warnings": json.dumps(list(notes)), **header.stamp}
    table = make_table("study.matches", columns, **described)
    with replacing(path) as (file,):
        # Dictionaries and statistics cost more time here than evaluating does.
        pq.write_table(
            table,
            file,
            use_dictionary=["run"],
            write_statistics=["run"],
            compression={"class_index": "lz4", "rank": "lz4"},
            write_batch_size=1 << 14,
        )


def read_matches(path: Path, header: Header, truth: Truth) -> tuple[Matches, list[str]]:
    """The match table, and the warnings that reading its detections gave."""
    table = read_table(path, header)
    position = np.flatnonzero(~is_null(table["found_0"].combine_chunks()))

    def of_matched(name: str, blank: int = 0) -> Array:
        values = table[name].combine_chunks()
        dtype = np.dtype(values.type.to_pandas_dtype())
        if not len(position):
            return np.zeros(0, dtype)
        stored = np.frombuffer(values.buffers()[1], dtype, len(values)).take(position)
        return np.where(is_null(values).take(position), dtype.type(blank), stored)

    words = range(Lanes(header.settings.iou_thresholds).n_words)
    found, excused = (
        np.stack([of_matched(f"{n}_{w}") for w in words]) for n in ("found", "excused")
    )
    outcomes = Outcomes(position, found, excused, of_matched("object_index", -1), of_matched("iou"))
    names = ("detection", "image_index", "class_index", "score", "rank", "areas")
    row, image, category, score, rank, areas = (column(table, name) for name in names)
    group = category if header.settings.use_cats else np.zeros_like(category)
    offsets = np.searchsorted(group, np.arange(truth.objects.n_groups + 1, dtype=group.dtype))
    tally = Tally(offsets, areas, outcomes, rank.take(position))
    notes = json.loads(metadata_of(table)["warnings"])
    return Matches(row, image, category, score, rank, tally), notes
