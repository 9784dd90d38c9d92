"""Converting pandas and Polars frames and NumPy arrays to a tree's features and cells.

A column's dtype decides its type; nothing is guessed from its text.
"""

from collections.abc import Callable, Collection, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import partial
from importlib.util import find_spec
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.types.convert import widened
from graftwood.ingest.types.rules import bad_cell, in_order, rule_for
from graftwood.trees.reading.categories import format_number
from graftwood.trees.reading.record import MISSING_TEXT, SPACES
from graftwood.trees.resources import thread_count, thread_pool
from graftwood.trees.table import Feature, FeatureType, Floats, Ints
from graftwood.trees.wording import shown

# Finding a column's distinct values, so that a rule parses each only once.

KERNEL_ROWS = 20_000
"""A shorter column is not worth loading a kernel for."""
_SAMPLE_ROWS = 1000
_TEXT_TYPES = ("str", "string", "string[pyarrow]", "large_string[pyarrow]")


class Distinct(NamedTuple):
    """A column as its distinct `values` and, for each row, an index into them.

    A missing cell has the code -1, or the value None.
    """

    values: list[Any]
    codes: Ints

    def take(self, rows: Ints) -> "Distinct":
        if np.array_equal(self.codes, np.arange(len(self.codes))):  # no value repeats
            return Distinct(self.values, rows)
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
    if len(text) >= KERNEL_ROWS and find_spec("pyarrow"):
        # Polars' own layout needs no copy, but serves only for short texts.
        for layout in (pl.CompatLevel.newest(), pl.CompatLevel.oldest()):
            if found := _by_kernel(text.to_arrow(compat_level=layout)):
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
    """A pandas column's objects, distinct by identity, in order of first appearance.

    Some may be equal. Rows mostly share a few objects, and addresses are far quicker to compare
    than values. pandas' own comparison would not do, since it ends a text at a NUL.
    """
    import pandas as pd  # type: ignore[import-untyped]  # optional, but this is its column

    objects, coded = np.asarray(column if column.dtype == object else column.astype(object)), None
    if len(objects) >= KERNEL_ROWS:
        from graftwood.ingest.types.text_codes import code_addresses  # Numba is slow to import

        coded = code_addresses(objects)
    if coded:
        rows, codes = coded
    else:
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
    return Distinct([text[row].as_py() for row in firsts.tolist()], codes)


def _codes(column: pl.Series) -> Ints:
    return column.to_physical().cast(pl.Int32).fill_null(-1).to_numpy()


# From a frame's columns to features and cells.


class Ordered(NamedTuple):
    """A column of numbers or dates. `cells` may be the caller's own array."""

    type: FeatureType
    cells: Floats

    @property
    def rows(self) -> int:
        return len(self.cells)


class Categories:
    """A categorical column. Its distinct values are found only when they are needed."""

    type: FeatureType = "categorical"

    def __init__(
        self,
        rows: int,
        find: Callable[[], Distinct],
        declared: Sequence[Any] = (),
        ordered: bool = False,
    ) -> None:
        self.rows, self.declared, self._find, self.ordered = rows, declared, find, ordered
        self._found: Distinct | None = None

    def distinct(self) -> Distinct:
        # Not a cached_property, whose one lock in Python 3.11 would make the threads take turns.
        self._found = self._found or self._find()
        return self._found


FrameColumn = Ordered | Categories


def frame_columns(frame: Any) -> list[FrameColumn]:
    if isinstance(frame, pl.DataFrame):
        with thread_pool(thread_count(frame.height * frame.width)) as pool:  # nulls cost a copy
            return list(pool.map(_from_polars, frame.iter_columns()))
    if isinstance(frame, np.ndarray):
        return [_from_array(column) for column in frame.T]
    columns = [column for _, column in frame.items()]
    objects = sum(len(column) for column in columns if column.dtype == object)
    with thread_pool(thread_count(objects)) as pool:  # any other type takes no time here
        return list(pool.map(_from_pandas, columns))


def frame_features(columns: Sequence[FrameColumn], names: Sequence[str]) -> tuple[Feature, ...]:
    with thread_pool(thread_count(len(columns) * columns[0].rows)) as pool:
        return tuple(pool.map(_feature, names, columns))


def frame_cells(columns: Sequence[FrameColumn], features: Sequence[Feature]) -> Floats:
    """float64 (features, rows), by the features' types and not the frame's own."""
    cells = np.empty((len(features), columns[0].rows))
    with thread_pool(thread_count(cells.size)) as pool:
        list(pool.map(lambda row, *each: _read(*each).fill(row), cells, columns, features))
    return cells


BLOCK_ROWS = 12_000
"""This many rows' cells stay in the processor's cache between being written and being read."""

Answer = TypeVar("Answer")


def answer_blocks(
    answer: Callable[[Floats], Answer],
    columns: Sequence[FrameColumn],
    features: Sequence[Feature],
    tested: Collection[Feature],
) -> list[Answer]:
    """Call `answer` with the `frame_cells` of each block of rows.

    A feature that is not among the `tested` is not read, and its cells are left unset.
    """
    names, rows = {feature.name for feature in tested}, columns[0].rows
    needed = [index for index, feature in enumerate(features) if feature.name in names]

    def answer_block(start: int) -> Answer:
        cells = np.empty((len(features), min(BLOCK_ROWS, rows - start)))
        for index, column in zip(needed, read, strict=True):
            column.fill(cells[index], start)
        return answer(cells)

    with thread_pool(thread_count(rows * len(features))) as pool:
        read = list(pool.map(lambda index: _read(columns[index], features[index]), needed))
        return list(pool.map(answer_block, range(0, rows, BLOCK_ROWS)))


def spell(value: Any) -> str:
    """A class or a category as text, as a file would have it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return (
        format_number(float(str(value))) if isinstance(value, float | np.floating) else str(value)
    )


def _feature(name: str, column: FrameColumn) -> Feature:
    if isinstance(column, Ordered):
        return Feature(name, column.type)
    values = tuple(dict.fromkeys(map(spell, column.declared)))
    if not values:
        found = {spell(value) for value in column.distinct().values if value is not None}
        values = in_order(text for text in found if text.strip(SPACES) not in MISSING_TEXT)
    return Feature(name, column.type, values, ordered=column.ordered)


class _ReadColumn(NamedTuple):
    """A column's cells: one for each row or, with `codes`, one for each distinct value."""

    cells: Floats
    codes: Ints | None = None

    def fill(self, out: Floats, start: int = 0) -> None:
        rows = slice(start, start + len(out))
        if self.codes is None:
            out[:] = self.cells[rows]
        else:
            self.cells.take(self.codes[rows], out=out, mode="wrap")  # -1 takes the last cell, NaN


def _read(column: FrameColumn, feature: Feature) -> _ReadColumn:
    if feature.type == "categorical" and column.type in ("categorical", "numeric"):
        return _by_rule(_distinct(column), feature)
    if isinstance(column, Categories):
        cells, codes = _by_rule(column.distinct(), feature)
        column = Ordered(feature.type, cells[codes])
    if column.type != feature.type and not np.isnan(column.cells).all():
        detail = f"Column {shown(feature.name)} is {column.type}, but was {feature.type}."
        raise InputError("invalid_cell", detail)
    _check_finite(column.cells, feature)
    return _ReadColumn(column.cells)


def _check_finite(cells: Floats, feature: Feature) -> None:
    if (infinite := np.isinf(cells)).any():
        place = f"Row {infinite.argmax() + 1}"
        raise bad_cell(place, feature.name, "inf", "is not a finite number")


def _distinct(column: FrameColumn) -> Distinct:
    if isinstance(column, Categories):
        return column.distinct()
    numbers, codes = np.unique(column.cells, return_inverse=True)
    return Distinct(numbers.tolist(), codes)


def _by_rule(column: Distinct, feature: Feature) -> _ReadColumn:
    """Read each distinct value once. The first row with a fault is refused."""
    rule, cells, faults = rule_for(feature), np.full(len(column.values) + 1, np.nan), {}
    for code, value in enumerate(column.values):
        try:
            cells[code] = rule(None if value is None or value != value else spell(value))
        except ValueError as reason:
            faults[code] = reason
    if faults and (faulty := np.isin(column.codes, list(faults))).any():
        index = int(faulty.argmax())
        code = int(column.codes[index])
        raise bad_cell(f"Row {index + 1}", feature.name, column.values[code], faults[code])
    return _ReadColumn(cells, column.codes)


def _from_polars(column: pl.Series) -> FrameColumn:
    if column.dtype.is_numeric() or column.dtype == pl.Null:
        return Ordered("numeric", widened(column).to_numpy())
    if column.dtype in (pl.Date, pl.Datetime):
        return Ordered("date", column.dt.epoch("ms").cast(pl.Float64).to_numpy())
    if column.dtype == pl.Duration:
        return Ordered("duration", column.dt.total_milliseconds().cast(pl.Float64).to_numpy())
    if column.dtype == pl.Time:
        return Ordered("time", (column.to_physical() // 10**6).cast(pl.Float64).to_numpy())
    if isinstance(column.dtype, pl.Enum):
        declared = column.dtype.categories.to_list()
        return Categories(len(column), partial(distinct_text, column), declared)
    if column.dtype in (pl.String, pl.Categorical, pl.Boolean) and column.count():
        return Categories(len(column), partial(distinct_text, column))
    return _from_objects(column.to_list())


def _from_pandas(column: Any) -> FrameColumn:
    dtype = column.dtype
    if dtype.kind in "iuf":
        own = np.dtype(f"f{dtype.itemsize}") if dtype.kind == "f" else np.float64
        is_plain = isinstance(dtype, np.dtype)  # it has no mask, so it needs no copy
        return _from_array(column.to_numpy() if is_plain else column.to_numpy(own, na_value=np.nan))
    if dtype.kind == "M":
        return _from_array(column.to_numpy("datetime64[ms]"))
    if dtype.kind == "m":
        return _from_array(column.to_numpy("timedelta64[us]"))
    if dtype.name == "category":
        coded = Distinct(dtype.categories.tolist(), column.array.codes)
        return Categories(len(column), lambda: coded, coded.values, bool(dtype.ordered))
    if (is_arrow_text(column) or dtype.kind == "b") and not column.array.isna().all():
        return Categories(len(column), partial(distinct_pandas, column))
    objects, codes = distinct_identities(column)
    found = _from_objects(objects)
    if isinstance(found, Ordered):
        return Ordered(found.type, found.cells[codes])
    return Categories(len(column), lambda: found.distinct().take(codes))


def _from_array(column: Any) -> FrameColumn:
    if column.dtype in (np.float16, np.float32):
        return _from_polars(pl.Series(column))
    if column.dtype.kind in "iuf":
        return Ordered("numeric", column.astype(np.float64, copy=False))
    if column.dtype.kind == "M":
        milliseconds = column.astype("datetime64[ms]").astype(np.int64)
        return Ordered("date", np.where(np.isnat(column), np.nan, milliseconds))
    if column.dtype.kind == "m":
        return _from_polars(pl.Series(column.astype("timedelta64[us]")))
    return _from_objects([None if cell != cell else cell for cell in column.tolist()])


def _number(cell: Any) -> Any:
    return float(str(cell)) if isinstance(cell, np.floating) else cell


def _in_utc(cell: Any) -> Any:
    """A day or a moment as a datetime in UTC, since one column may hold both, and several zones."""
    if isinstance(cell, datetime):
        return cell.astimezone(UTC).replace(tzinfo=None) if cell.tzinfo else cell
    return datetime.combine(cell, time()) if isinstance(cell, date) else cell


def _from_objects(cells: list[Any]) -> FrameColumn:
    kinds = set(map(type, cells)) - {type(None)}
    if bool not in kinds and all(issubclass(kind, Real) for kind in kinds):
        return Ordered("numeric", np.array(list(map(_number, cells)), np.float64))
    if any(all(issubclass(kind, base) for kind in kinds) for base in (date, time, timedelta)):
        return _from_polars(pl.Series(list(map(_in_utc, cells))))
    for kind in kinds:
        if not issubclass(kind, str | Real | np.bool_):
            raise TypeError(f"Each cell of the argument must be a string or a number, not {kind}.")
    return Categories(len(cells), partial(distinct_objects, cells))
