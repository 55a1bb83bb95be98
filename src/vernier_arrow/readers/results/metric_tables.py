"""Wide tables of metrics: which columns measure, which describe, and whose rows are whose."""

import json
import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from vernier_arrow.core.arrays import Array
from vernier_arrow.core.arrow import is_text
from vernier_arrow.core.errors import InputError
from vernier_arrow.core.metrics import is_ap_or_ar, is_count, rounded
from vernier_arrow.core.schemas import OVERALL, metadata_of
from vernier_arrow.core.slices import WHOLE, Slice
from vernier_arrow.core.text import plain_name
from vernier_arrow.protocols.settings import make_settings
from vernier_arrow.readers.results.run_results import Conditions, Row, RunResult
from vernier_arrow.readers.results.run_results import implied_conditions as implied_by_names
from vernier_arrow.readers.tabular.records import Records
from vernier_arrow.readers.tabular.values import numbers, texts

_FRACTION = re.compile(r"[+-]?\d*[.,]\d*[1-9]\d*(e[+-]?\d+)?\s*%?|[\d.,]+\s*%", re.IGNORECASE)
_NEVER_METRICS = ("axis", "value", "run", "label", "key", "severity", "seed", "model", "corruption")


def metric_columns(
    records: Records, asked: Sequence[str] = ()
) -> tuple[dict[str, Array], list[str]]:
    """The metrics, and the names of the other columns. Counts are not metrics."""

    def is_metric(column: str) -> bool:
        if _is_never_metric(records, column):
            return False
        if is_ap_or_ar(column) or plain_name(column) in map(plain_name, asked):
            return True
        kind = records.array(column).type
        if not is_text(kind):
            return bool(pa.types.is_floating(kind) or pa.types.is_decimal(kind))
        cells = [cell for cell in texts(records, column) if cell and not cell.isdigit()]
        return 2 * sum(bool(_FRACTION.fullmatch(cell)) for cell in cells) > len(cells)

    found = list(filter(is_metric, records.columns))
    metrics = {_usual_name(column): numbers(records, column) for column in found}
    if len(metrics) < len(found):
        raise InputError(f"{records.name} has two columns for one metric. Remove one.")
    return metrics, [column for column in records.columns if column not in found]


def _is_never_metric(records: Records, column: str) -> bool:
    if b"vernier.table" in records.metadata and is_text(records.array(column).type):
        return True  # an axis, however numeric its values look
    return plain_name(column) in _NEVER_METRICS or is_count(column) or column.startswith("__index_")


def _usual_name(column: str) -> str:
    """`AP50` and `AP Small` as the aliases that they spell."""
    aliases = {plain_name(name): name for name in make_settings().names}
    return aliases.get(plain_name(column), column)


def slices_of(records: Records) -> list[Slice]:
    axis, value = records.find("axis"), records.find("value")
    if not axis or not value:
        return [WHOLE] * records.length
    pairs = zip(texts(records, axis), texts(records, value), strict=True)
    return [WHOLE if axis == OVERALL else (axis or "", value or "") for axis, value in pairs]


def table_results(records: Records, line_names: Sequence[str] = ()) -> list[RunResult]:
    """One run or, if there is a `run` column, several. `line_names` renames by position."""
    metadata = metadata_of(pa.schema([], records.metadata))
    metrics, others = metric_columns(records)
    if records.find("category_id", "image_id"):
        raise InputError(
            f"{records.name} has a row per class, image or detection, so it is not a run's "
            "result. Pass the table of slices that `eval` writes."
        )
    whole = {name: cells for name in others if (cells := _whole_numbers(records, name))}
    in_doubt = frozenset(name for name in whole if not re.search("[.,]", "".join(whole[name])))
    if not (metrics or whole) or not records.length:
        raise InputError(f"{records.name} has no metrics. Give a float column for each.")
    if not line_names and _is_shifted(metadata, metrics):
        line_names = make_settings("keypoints").names
        metadata["iou_type"] = "keypoints"
    if line_names:
        metrics = dict(zip(line_names, metrics.values(), strict=False))

    metrics |= {name: numbers(records, name) for name in whole}

    counted, named = records.find("n_images"), records.find("run", "label", "key")
    sizes = numbers(records, counted).tolist() if counted else [None] * records.length
    labels = texts(records, named) if named else [metadata.get("label")] * records.length
    values = np.column_stack(list(metrics.values())).tolist()
    runs: dict[str | None, list[Row]] = {}
    for label, part, size, own in zip(labels, slices_of(records), sizes, values, strict=True):
        runs.setdefault(label, []).append(Row(part, size, dict(zip(metrics, own, strict=True))))
    conditions = _conditions(metadata, tuple(metrics))
    return [
        RunResult(records.name, (label,) if label else (), conditions, rows, in_doubt)
        for label, rows in runs.items()
    ]


def _whole_numbers(records: Records, column: str) -> list[str]:
    """The filled cells of a column that could be a metric, if all are whole numbers."""
    kind = records.array(column).type
    if _is_never_metric(records, column) or not (is_text(kind) or pa.types.is_integer(kind)):
        return []
    cells = [cell for cell in texts(records, column) if cell]
    return cells if all(re.fullmatch(r"-?\d+([.,]0+)?", cell) for cell in cells) else []


def _is_shifted(metadata: dict[str, str], metrics: dict[str, Array]) -> bool:
    """vernier puts the ten keypoint stats under the first ten box names, and NaN in the rest."""
    is_verniers = metadata.get("table") == "slices" and "iou_type" not in metadata
    if not is_verniers or tuple(metrics) != make_settings().names:
        return False
    blank = [bool(np.isnan(values).all()) for values in metrics.values()]
    return blank == [False] * 10 + [True] * 2


def _conditions(metadata: dict[str, str], names: tuple[str, ...]) -> Conditions:
    implied = implied_by_names(names)
    try:
        thresholds, use_cats, caps = (
            json.loads(metadata.get(key, "null"))
            for key in ("iou_thresholds", "use_cats", "max_dets")
        )
        return Conditions(
            metadata.get("iou_type", implied.iou_type),
            rounded(thresholds) if thresholds else implied.iou_thresholds,
            use_cats if use_cats is None else bool(use_cats),
            tuple(map(int, caps)) if caps else implied.max_dets,
        )
    except (TypeError, ValueError):
        raise InputError("a table's vernier.* metadata is damaged. Write it again.") from None
