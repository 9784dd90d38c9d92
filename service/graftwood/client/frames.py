"""A caller's pandas or Polars frame as the Polars frame that is sent, and the answer as theirs.

Polars' own conversions need pyarrow, and refuse a column that mixes numbers and text.
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.names import folded, names_beside
from graftwood.trees.reading.categories import format_number, typed_classes
from graftwood.trees.wording import shown


def is_pandas(table: object) -> bool:
    return "pandas" in sys.modules and isinstance(table, sys.modules["pandas"].DataFrame)


def to_polars(frame: Any, wanted: Collection[str] = (), *, only: bool = False) -> pl.DataFrame:
    """The frame with text for names, or `only` those of its columns that may be `wanted` ones.

    A pandas index is left out, but for a level that is wanted, such as the log's id.
    """
    keys = set(map(folded, wanted))
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        names = [name for name in frame.collect_schema() if not only or folded(name) in keys]
        whole = frame.lazy().collect()
        columns = [whole[name] for name in names]
        return pl.DataFrame(
            [_objects(c.name, c.to_list()) if c.dtype == pl.Object else c for c in columns]
        )
    if not is_pandas(frame):
        kind = type(frame).__name__
        raise TypeError(f"A table must be a pandas or Polars DataFrame, or a path, not {kind}.")
    given = [(str(name), column) for name, column in frame.items()]
    absent = keys - {folded(name) for name, _ in given}
    levels = [
        (str(name), frame.index.get_level_values(at).to_series())
        for at, name in enumerate(frame.index.names)
        if name is not None and folded(str(name)) in absent
    ]
    given = [each for each in (*levels, *given) if not only or folded(each[0]) in keys]
    for name, count in Counter(name for name, _ in given).items():
        if count > 1:
            detail = f"The frame has {count} columns named {shown(name)}. Rename or drop one."
            raise InputError("duplicate_column", detail)
    return pl.DataFrame([_from_pandas(name, column) for name, column in given])


def declared_types(frame: Any, sent: pl.DataFrame) -> dict[str, Any]:
    """The option `types`, for what would pass for numbers, and for categories with an order."""
    types: dict[str, Any] = {
        column.name: "categorical"
        for column in sent
        if column.dtype in (pl.Categorical, pl.Enum)
        and column.unique().cast(pl.String).cast(pl.Float64, strict=False).count()
    }
    types |= {column.name: "duration" for column in sent if column.dtype == pl.Duration}
    for name, column in frame.items() if is_pandas(frame) else ():
        if getattr(column.dtype, "ordered", False):
            values = (_spelled(value) for value in column.cat.categories)
            types[str(name)] = [value for value in dict.fromkeys(values) if value.strip()]
    return {name.strip(): kind for name, kind in types.items()}


def typed(answers: pl.DataFrame, signatures: Iterable[Mapping[str, Any]]) -> pl.DataFrame:
    """The answers with classes such as 0 and 1 as numbers, to compare with a frame's own."""
    classes = list(dict.fromkeys(name for each in signatures for name in each.get("classes", ())))
    values = typed_classes(classes)
    if "class" not in answers or any(isinstance(each, str) for each in values.values()):
        return answers
    return answers.with_columns(answers["class"].cast(pl.String).replace_strict(values))


def parted(scores: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """A file of scores as its own columns, and the answers without any prefix."""
    last = next(name for name in reversed(scores.columns) if name.endswith("fallback_reason"))
    prefix = last.removesuffix("fallback_reason")
    first = next(
        name for name in reversed(scores.columns) if name in (f"{prefix}class", f"{prefix}value")
    )
    at = scores.get_column_index(first)
    return scores[:, :at], scores[:, at:].rename(lambda name: name.removeprefix(prefix))


def beside(frame: Any, answers: pl.DataFrame) -> Any:
    """The frame with the answers as further columns, which are named as in a file of scores."""
    names = names_beside([str(name) for name in frame.columns], answers.columns)
    answers = answers.rename(dict(zip(answers.columns, names[len(frame.columns) :], strict=True)))
    if is_pandas(frame):
        return sys.modules["pandas"].concat([frame, like(frame, answers)], axis=1)
    return frame.hstack(answers)


def like(frame: Any, answers: pl.DataFrame) -> Any:
    """The answers as a frame of the same kind as `frame`, with its index."""
    if not is_pandas(frame):
        return answers
    pandas = sys.modules["pandas"]

    def converted(column: pl.Series) -> Any:
        if column.dtype == pl.String:  # in pandas' own type for text, even if all are missing
            return pandas.Series(column.to_numpy(), dtype=pandas.Series([""]).dtype)
        if column.name.endswith("class") and not column.has_nulls():  # as scikit-learn gives them
            return pandas.Series(column.to_numpy(writable=True))
        if column.dtype.is_integer() or column.dtype == pl.Boolean:  # nullable, to keep the type
            cells = pandas.array(column.fill_null(strategy="zero").to_numpy(writable=True))
            return pandas.Series(cells).mask(column.is_null().to_numpy())
        if column.dtype.is_nested():
            return pandas.Series(column.to_list(), dtype=object)
        return pandas.Series(column.to_numpy(writable=True))

    columns = {column.name: converted(column) for column in answers}
    return pandas.DataFrame(columns).set_axis(frame.index)


def _from_pandas(name: str, column: Any) -> pl.Series:
    dtype = column.dtype
    if dtype.name == "category":
        values = pl.Series(name, [*map(_spelled, dtype.categories), None], pl.String)
        return values.cast(pl.Categorical).gather(column.cat.codes.to_numpy(np.int64))
    if isinstance(dtype, np.dtype) and dtype.kind in "iufb":
        return pl.Series(name, column.to_numpy(), nan_to_null=True)
    if dtype.kind in "Mm":
        # As moments in UTC. Polars has no unit of seconds, and the server reads milliseconds.
        return pl.Series(
            name, column.to_numpy(f"{dtype.kind}8[ms]", na_value=np.array("NaT", dtype.kind))
        )
    if dtype.kind in "iufb" and hasattr(dtype, "numpy_dtype"):
        cells = pl.Series(
            name, column.to_numpy(dtype.numpy_dtype, na_value=dtype.numpy_dtype.type())
        )
        return cells.scatter(np.flatnonzero(column.isna()), None)
    objects = column.to_numpy(object, copy=True)
    objects[column.isna().to_numpy()] = None
    return _objects(name, objects.tolist())


def _objects(name: str, cells: list[Any]) -> pl.Series:
    """Python objects in their own type if they share one that Arrow has, and otherwise as text."""
    kinds = set(map(type, cells)) - {type(None)}
    if kinds <= {str}:
        return pl.Series(name, cells, pl.String)
    if len(kinds) == 1 and kinds <= {bool, float, date, time, timedelta}:
        return pl.Series(name, cells)
    return pl.Series(name, [cell if cell is None else _spelled(cell) for cell in cells], pl.String)


def _spelled(value: Any) -> str:
    """A value as a file would have it."""
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    if isinstance(value, Decimal):
        return f"{value:f}"
    if isinstance(value, float | np.floating):
        return format_number(float(str(value)))
    return value.isoformat() if isinstance(value, date) else str(value)
