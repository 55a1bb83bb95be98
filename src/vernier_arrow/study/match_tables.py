"""A run's match table as Parquet, and back."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from vernier_arrow.core.arrow import column, from_numpy, to_numpy
from vernier_arrow.core.findings import Finding
from vernier_arrow.core.schemas import make_table, metadata_of
from vernier_arrow.evaluation.reductions import partner_columns
from vernier_arrow.kernel.lanes import Lanes
from vernier_arrow.kernel.matches import Matches, Tally
from vernier_arrow.kernel.matching import Outcomes
from vernier_arrow.protocols.prepared import PreparedTruth
from vernier_arrow.storage.atomic import replacing
from vernier_arrow.study.findings import decode_findings, encode_findings
from vernier_arrow.study.layout import Header, read_table

_ONLY_IF_MATCHED = ("object_index", "iou")
_PAGE_ROWS = 1 << 17
_IGNORED = "excused"  # the documented name of those columns


def write_matches(
    path: Path, header: Header, run: str, matches: Matches, findings: Sequence[Finding]
) -> None:
    outcomes, n_rows = matches.tally.outcomes, len(matches.row)
    lanes = {}
    for word in range(len(outcomes.found)):
        for name, words in (("found", outcomes.found), (_IGNORED, outcomes.ignored)):
            lanes[f"{name}_{word}"] = np.zeros(n_rows, np.uint64)
            lanes[f"{name}_{word}"][outcomes.position] = words[word]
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
    described = {"key": path.stem, "findings": encode_findings(findings), **header.stamp}
    table = make_table("study.matches", columns, **described)
    # Null flags, dictionaries and statistics would cost more time here than matching does.
    fields = [field.with_nullable(field.name in _ONLY_IF_MATCHED) for field in table.schema]
    with replacing(path) as (file,):
        pq.write_table(
            pa.table(table.columns, schema=pa.schema(fields, table.schema.metadata)),
            file,
            use_dictionary=["run"],
            write_statistics=["run"],
            compression=dict.fromkeys(("class_index", *lanes), "lz4"),
            write_batch_size=_PAGE_ROWS,
            max_rows_per_page=_PAGE_ROWS,
        )


def read_matches(path: Path, header: Header, truth: PreparedTruth) -> tuple[Matches, list[Finding]]:
    """The match table, and the warnings that reading its detections gave."""
    table = read_table(path, header)
    words = range(Lanes(header.settings.iou_thresholds).n_words)
    found, ignored = (
        np.stack([column(table, f"{n}_{w}") for w in words]) for n in ("found", _IGNORED)
    )
    position = np.flatnonzero((found | ignored).any(axis=0))
    partner, iou = (
        table[name].take(from_numpy(position)).combine_chunks() for name in _ONLY_IF_MATCHED
    )
    partner, iou = to_numpy(partner.fill_null(-1)), to_numpy(iou.fill_null(0))
    outcomes = Outcomes(position, found[:, position], ignored[:, position], partner, iou)
    names = ("detection", "image_index", "class_index", "score", "rank", "areas")
    row, image, category, score, rank, areas = (column(table, name) for name in names)
    group = category if header.settings.use_cats else np.zeros_like(category)
    offsets = np.searchsorted(group, np.arange(truth.objects.n_groups + 1, dtype=group.dtype))
    tally = Tally(offsets, areas, outcomes, rank.take(position))
    described = metadata_of(table)
    findings = decode_findings(
        described.get("findings"), json.loads(described.get("warnings", "[]"))
    )
    return Matches(row, image, category, score, rank, tally), findings
