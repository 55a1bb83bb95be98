"""polars arithmetic that gives the same bits every time, and frames as our Arrow tables."""

from collections.abc import Mapping, Sequence
from typing import Any

import polars as pl
import pyarrow as pa

from vernier_arrow.core.schemas import make_table
from vernier_arrow.stats.spread import share


def stable_sum(values: pl.Expr) -> pl.Expr:
    """polars' own grouped sum varies in its last bits. A running sum of sorted values does not."""
    return values.drop_nulls().sort().cum_sum().last()


def ratio(top: pl.Series, bottom: pl.Series) -> pl.Series:
    """Null over zero. polars multiplies by the reciprocal of a constant, so x / x may miss 1."""
    return pl.Series(top.name, share(top.to_numpy(), bottom.to_numpy()), nan_to_null=True)


def crossed(left: pl.DataFrame, right: pl.DataFrame) -> pl.DataFrame:
    return left.join(right, how="cross", maintain_order="left_right")


def slice_frame(slices: Sequence[tuple[str, str]], **columns: Any) -> pl.DataFrame:
    return pl.DataFrame(slices, ["axis", "value"], orient="row").with_columns(**columns)


def to_table(
    kind: str, frame: pl.DataFrame, parts: Mapping[str, Mapping[str, str]], **metadata: str | None
) -> pa.Table:
    """`parts` gives, for each variable part of the schema, its names and their columns here."""
    table = frame.fill_nan(None).rechunk().to_arrow()
    columns: dict[str, Any] = {
        name: own.cast(pa.string()) if own.type == pa.large_string() else own
        for name, own in zip(table.column_names, table.columns, strict=True)
    }
    for part, names in parts.items():
        columns[part] = {name: table[column] for name, column in names.items()}
    return make_table(kind, columns, **metadata)
