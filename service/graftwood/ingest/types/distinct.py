"""A frame's column as its distinct values and a code a row, so that a rule reads each once."""

from importlib.util import find_spec
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from graftwood.trees.table import Ints

KERNEL_ROWS = 20_000
"""A shorter column is not worth loading a kernel for."""
_SAMPLE_ROWS = 1000
_TEXT_TYPES = ("str", "string", "string[pyarrow]", "large_string[pyarrow]")


class Distinct(NamedTuple):
    """`codes` index `values`. A missing cell has the code -1, or the value None."""

    values: list[Any]
    codes: Ints

    def take(self, rows: Ints) -> "Distinct":
        return Distinct(self.values, self.codes.take(rows))


def distinct_objects(cells: list[Any]) -> Distinct:
    """Of values that are equal, such as 1 and 1.0, the first stands for all."""
    index = {value: code for code, value in enumerate(dict.fromkeys(cells))}
    return Distinct(list(index), np.fromiter(map(index.__getitem__, cells), np.intp, len(cells)))


def distinct_text(column: pl.Series) -> Distinct:
    """For a Polars column of text, categories or booleans."""
    if column.dtype == pl.Boolean:
        values = column.unique().drop_nulls().sort().to_list()
        return Distinct(values, _codes(column.cast(pl.Int8) - int(values[0])))
    if isinstance(column.dtype, pl.Enum):
        return Distinct(column.dtype.categories.to_list(), _codes(column))
    text = column.cast(pl.String)
    is_long = len(text) >= KERNEL_ROWS and find_spec("pyarrow")
    if is_long and (found := _by_kernel(text.to_arrow(compat_level=pl.CompatLevel.oldest()))):
        return found
    # The first rows mostly hold every value, which saves a pass over the whole column.
    known = text.head(_SAMPLE_ROWS).drop_nulls().unique()
    coded = text.cast(pl.Enum(known), strict=False)
    if coded.null_count() > text.null_count():
        rest = text.filter(coded.is_null()).drop_nulls().unique()
        coded = text.cast(pl.Enum(pl.concat([known, rest])))
    return distinct_text(coded)


def is_arrow_text(column: Any) -> bool:
    """Whether this is a pandas column of text that Arrow holds."""
    dtype = getattr(column, "dtype", None)
    return getattr(dtype, "storage", None) == "pyarrow" and column.dtype.name in _TEXT_TYPES


def distinct_pandas(column: Any) -> Distinct:
    """For a pandas column of booleans, or of text that Arrow holds."""
    is_long = len(column) >= KERNEL_ROWS and is_arrow_text(column)
    if is_long and (found := _by_kernel(_joined(column.array.__arrow_array__()))):
        return found
    codes, values = column.array.factorize()
    return Distinct(values.tolist(), codes)


def distinct_identities(column: Any) -> Distinct:
    """A pandas column's different objects, in the order of their first rows. Some may be equal.

    Rows mostly share a few objects, whose addresses are far quicker to compare than they are.
    pandas' own comparison would not do, for it ends a text at a NUL.
    """
    import pandas as pd  # type: ignore[import-untyped]  # optional, but this is its column

    objects = np.asarray(column.astype(object))
    codes, addresses = pd.factorize(np.frombuffer(objects.tobytes(), np.intp))
    rows = np.empty(len(addresses), np.intp)
    rows[codes] = np.arange(len(codes))
    found = objects[rows]
    found[pd.isna(found)] = None
    return Distinct(found.tolist(), codes)


def _joined(chunks: Any) -> Any:
    chunks = chunks.cast("large_string")
    return chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()


def _by_kernel(text: Any) -> Distinct | None:
    """None if the Arrow array has too many values for the kernel."""
    from graftwood.ingest.types.text_codes import code_text  # Numba is slow to import

    if (coded := code_text(text)) is None:
        return None
    firsts, codes = coded
    return Distinct(text.take(firsts).to_pylist(), codes)


def _codes(column: pl.Series) -> Ints:
    return column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()
