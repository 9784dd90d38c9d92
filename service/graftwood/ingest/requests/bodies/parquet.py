"""A Parquet request body as columns, which are then read as Arrow's are."""

from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from graftwood.errors import InputError
from graftwood.ingest.formats.parquet import POLARS_ERRORS, load_columns, page_sizes
from graftwood.ingest.options import Limits
from graftwood.ingest.requests.bodies.arrow import ArrowColumns, check_texts, too_large
from graftwood.ingest.wording import shown

UNNAMED_INDEX = "__index_level_"  # what pandas calls the row labels of a filtered frame


def read_parquet(content: bytes, most_bytes: int, most_columns: int) -> ArrowColumns:
    """A whole file, which may unpack to `most_bytes`."""
    try:
        is_too_large = any(total > most_bytes for total in accumulate(page_sizes(content)))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        detail = "The body is not whole Parquet: it is something else, cut short or damaged."
        raise InputError("malformed_file", detail) from None
    if is_too_large:
        raise too_large("The body", most_bytes)
    with TemporaryDirectory(prefix="graftwood-parquet-") as folder:
        path = Path(folder, "body")
        path.write_bytes(content)
        loaded, _ = load_columns(path, Limits(unpacked_bytes=most_bytes, columns=most_columns))
    columns = [_flat(each) for each in loaded if not each.name.startswith(UNNAMED_INDEX)]
    check_texts(columns, most_bytes)
    return ArrowColumns(columns)


def _flat(column: pl.Series) -> pl.Series:
    subject = f"Column {shown(column.name)}"
    if column.dtype.is_nested():
        raise InputError("invalid_parquet", f"{subject} holds lists or objects. Leave it out.")
    try:  # some writers do not mark their text as text
        return column.cast(pl.String) if column.dtype == pl.Binary else column
    except POLARS_ERRORS:
        raise InputError("invalid_parquet", f"{subject} holds bytes that are not UTF-8.") from None
