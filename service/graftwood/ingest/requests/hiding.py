"""A request's rows or columns without some names, which a version is not to call unknown."""

import copy
from collections.abc import Callable
from typing import Any

from graftwood.ingest.requests.batches import SentColumns


def rows_without(rows: list[Any], is_hidden: Callable[[str], bool]) -> list[Any]:
    hidden = set(filter(is_hidden, set().union(*(row for row in rows if isinstance(row, dict)))))
    if not hidden:
        return rows
    return [
        {name: cell for name, cell in row.items() if name not in hidden}
        if isinstance(row, dict)
        else row
        for row in rows
    ]


def columns_without(columns: SentColumns, is_hidden: Callable[[str], bool]) -> SentColumns:
    """The columns are shared. A reader looks only at those that `names` lists."""
    rest = copy.copy(columns)
    rest.names = [name for name in columns.names if not is_hidden(name)]
    return rest
