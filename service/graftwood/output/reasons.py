"""The reasons for predictions (the features that counted most), as columns of a table."""

from collections.abc import Sequence

import orjson
import polars as pl

from graftwood.trees.inspection.reasons import BatchReasons

_REASONS = pl.List(pl.Struct({"feature": pl.String, "text": pl.String, "contribution": pl.Float64}))
_SUFFIXES = {"text": "", "feature": "_feature", "contribution": "_contribution"}


def reasons_as_json(reasons: BatchReasons, failed: Sequence[int] = ()) -> pl.Series:
    """Each row's reasons as JSON text; null in the rows that failed."""
    return _by_row(_texts(reasons), reasons, failed)


def reasons_as_lists(reasons: BatchReasons, failed: Sequence[int] = ()) -> pl.Series:
    """Each row's reasons as a list of structs; null in the rows that failed."""
    return _by_row(distinct_lists(reasons), reasons, failed)


def distinct_lists(reasons: BatchReasons) -> pl.Series:
    """Each distinct list of reasons once, as structs. `reasons.index_of_row` indexes them."""
    return _texts(reasons).str.json_decode(_REASONS)


def ranked_columns(lists: pl.Series, count: int) -> dict[str, pl.Series]:
    """Lists of reasons as flat columns for each rank, which are null where a list has run out."""
    ranks = (lists.list.get(rank, null_on_oob=True) for rank in range(count))
    return {
        f"reason_{rank}{suffix}": reasons.struct.field(field)
        for rank, reasons in enumerate(ranks, 1)
        for field, suffix in _SUFFIXES.items()
    }


def _texts(reasons: BatchReasons) -> pl.Series:
    return pl.Series("reasons", [orjson.dumps(each).decode() for each in reasons.lists], pl.String)


def _by_row(distinct: pl.Series, reasons: BatchReasons, failed: Sequence[int]) -> pl.Series:
    index = pl.Series(reasons.index_of_row)
    return distinct.gather(index.scatter(failed, None) if failed else index)
