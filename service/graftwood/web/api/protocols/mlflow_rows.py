"""The rows in a body that MLflow's request builders made."""

from collections.abc import Mapping, Sequence
from typing import Any

from graftwood.errors import InputError
from graftwood.ingest.requests.batches import ListColumns
from graftwood.ingest.requests.bodies.tensors import split_columns
from graftwood.ingest.requests.names import folded
from graftwood.ingest.wording import counted
from graftwood.trees.table import Feature

_NO_TIME = "NaT"  # what MLflow writes for a date that pandas holds as missing


def rows_or_columns(
    forms: Mapping[str, Any], features: Sequence[Feature], of_canary: Sequence[Feature] = ()
) -> ListColumns | list[Any]:
    """`forms` is the body without its `params`. Values with no names are the `features`."""
    if len(forms) != 1:
        detail = "Give one of dataframe_records, dataframe_split, instances and inputs."
        raise InputError("invalid_option", detail)
    [(form, given)] = forms.items()
    table = _read_form(form, given, [feature.name for feature in features])
    read = (*features, *of_canary)
    times = {folded(each.name) for each in read if each.type not in ("numeric", "categorical")}
    return _without_nat(table, times) if times else table


def _without_nat(table: ListColumns | list[Any], times: set[str]) -> ListColumns | list[Any]:
    """`times` holds the folded names of the features for which NaT means missing."""
    if isinstance(table, list):
        return [_row_without_nat(row, times) for row in table]
    columns = {name: table.texts(name) for name in table.names}
    return ListColumns(
        {
            name: [None if value == _NO_TIME else value for value in values]
            if folded(name) in times
            else list(values)
            for name, values in columns.items()
        }
    )


def _read_form(form: str, given: Any, names: list[str]) -> ListColumns | list[Any]:
    if form == "dataframe_split":
        return split_columns(_column_names(given.get("columns", names), names), given.get("data"))
    if form != "dataframe_records":
        if isinstance(given, dict):
            is_one_row = given and all(map(_is_scalar, given.values()))
            return [given] if is_one_row else ListColumns(given)
        values = given if isinstance(given, list) else [given]
        if values and all(map(_is_scalar, values)):
            return _only_column(form, values, names)
    if not isinstance(given, list):
        raise InputError("invalid_row", f"`{form}` must be a list of rows.")
    return split_columns(names, given) if given and isinstance(given[0], list) else given


def _is_scalar(value: object) -> bool:
    return not isinstance(value, list | dict)


def _only_column(form: str, values: list[Any], names: list[str]) -> ListColumns:
    if len(names) != 1:
        raise InputError(
            "invalid_row",
            f"`{form}` must be a list of rows, each a list or an object, "
            f"since the model has {counted(len(names), 'feature')}.",
        )
    return ListColumns({names[0]: values})


def _column_names(columns: Any, names: list[str]) -> Any:
    """Whole numbers are names, but the 0, 1, 2... of a frame made from an array are positions."""
    if not isinstance(columns, list):
        return columns
    spelled = [str(column) if type(column) is int else column for column in columns]
    if not all(type(column) is int for column in columns) or columns != list(range(len(names))):
        return spelled
    shared = set(spelled) & set(names)
    if 0 < len(shared) < len(names):
        raise InputError(
            "invalid_row",
            "The numbers in `columns` may be positions or names, since some features have such "
            "names. Send names as text, or leave `columns` out to go by position.",
        )
    return spelled if shared else names


def _row_without_nat(row: Any, times: set[str]) -> Any:
    if not isinstance(row, dict) or _NO_TIME not in row.values():
        return row
    return {
        name: None if value == _NO_TIME and folded(name) in times else value
        for name, value in row.items()
    }
