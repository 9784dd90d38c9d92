"""What a Parquet file's footer and page headers say, where Polars does not report it.

Import this late: it is slow to load, and few files need it. Damage raises ValueError or, where
a field is absent, AttributeError or TypeError.
"""

import shutil
import struct
from collections.abc import Collection, Iterator
from io import BytesIO, StringIO
from pathlib import Path
from typing import IO, Any

import thriftpy2
from thriftpy2.protocol import compact
from thriftpy2.thrift import TException

# The fields of Parquet's structures that locate and decode its values. Others are skipped.
_FORMAT = """
struct Element {
    1: i32 type, 2: i32 type_length, 3: i32 repetition, 4: binary name, 5: i32 children,
    6: i32 converted_type
}
struct Pages {
    1: i32 type, 2: list<i32> encodings, 3: list<binary> path, 4: i32 codec, 5: i64 values,
    6: i64 unpacked, 7: i64 packed, 9: i64 data_offset, 11: i64 dictionary_offset
}
struct Chunk { 2: i64 offset, 3: Pages pages }
struct RowGroup { 1: list<Chunk> chunks, 2: i64 unpacked, 3: i64 rows }
struct Footer { 1: i32 version, 2: list<Element> schema, 3: i64 rows, 4: list<RowGroup> groups }
struct Page { 1: i32 values, 2: i32 encoding, 3: i32 definitions, 4: i32 repetitions }
struct PageV2 { 1: i32 values, 4: i32 encoding }
struct PageHeader {
    1: i32 type, 2: i32 unpacked, 3: i32 packed, 5: Page data, 7: Page dictionary, 8: PageV2 v2
}
"""
_PARQUET = thriftpy2.load_fp(StringIO(_FORMAT), "graftwood_parquet_thrift")
_Protocol: Any = compact.TCompactProtocol
_INT96, _INTERVAL = 3, 21
_PLAIN, _RLE, _DELTA_BYTE_ARRAY = 0, 3, 7


def int96_columns(path: Path) -> set[str]:
    """The columns that hold, at any depth, the timestamps that Spark and Hive write."""
    with path.open("rb") as file:
        footer, _ = _read_footer(file)
    return {pages.path[0].decode() for pages in _chunks(footer) if pages.type == _INT96}


def interval_columns(path: Path) -> list[str]:
    """The columns, or fields inside them, that hold months, days and milliseconds together."""
    with path.open("rb") as file:
        footer, _ = _read_footer(file)
    return [each.name.decode() for each in footer.schema if each.converted_type == _INTERVAL]


def write_untyped_copy(source: Path, path: Path) -> None:
    """Copy a file without its logical types, so that a decimal is read as its bytes."""
    shutil.copyfile(source, path)
    with path.open("r+b") as file:
        footer, start = _read_footer(file)
        for element in footer.schema:
            element.converted_type = None
        file.seek(start)
        _write_footer(footer, file)


def dictionaries(path: Path, names: Collection[str]) -> Iterator[tuple[str, bytes]]:
    """These text columns' first dictionaries, each as a Parquet file of its own, by name.

    A dictionary lists a category's values in their order, which Polars does not keep.
    """
    with path.open("rb") as file:
        footer, _ = _read_footer(file)
        for pages in (chunk.pages for group in footer.groups[:1] for chunk in group.chunks):
            if pages.path[0].decode() in names and pages.dictionary_offset:
                header = _read(_PARQUET.PageHeader(), file, pages.dictionary_offset)
                yield pages.path[0].decode(), _as_file(header, file.read(header.packed), pages)


def _as_file(header: Any, content: bytes, pages: Any) -> bytes:
    """A dictionary's page is laid out as a plain page of a column that has no nulls."""
    rows, file = header.dictionary.values, BytesIO()
    page = _PARQUET.Page(rows, _PLAIN, _RLE, _RLE)
    start = file.write(b"PAR1")
    _Protocol(file).write_struct(_PARQUET.PageHeader(0, header.unpacked, header.packed, page))
    file.write(content)
    size = file.tell() - start
    own = _PARQUET.Pages(pages.type, [_PLAIN], [b"x"], pages.codec, rows, size, size, start)
    schema = [_PARQUET.Element(name=b"", children=1), _PARQUET.Element(pages.type, None, 0, b"x")]
    group = _PARQUET.RowGroup([_PARQUET.Chunk(start, own)], size, rows)
    _write_footer(_PARQUET.Footer(1, schema, rows, [group]), file)
    return file.getvalue()


def _write_footer(footer: Any, file: IO[bytes]) -> None:
    start = file.tell()
    _Protocol(file).write_struct(footer)
    file.write((file.tell() - start).to_bytes(4, "little") + b"PAR1")
    file.truncate()


def page_sizes(content: bytes) -> Iterator[int]:
    """The most bytes that each page of a whole file may take once read, without reading any.

    The footer has totals, but readers allocate by the pages' own headers, which may say more.
    `test_a_footer_cannot_understate_the_pages` shows it.
    """
    footer, _ = _read_footer(file := BytesIO(content))
    value_bytes = max(8, *(element.type_length or 0 for element in footer.schema))
    for pages in _chunks(footer):
        at = pages.dictionary_offset or pages.data_offset
        end = at + pages.packed
        while at < end:
            header = _read(_PARQUET.PageHeader(), file, at)
            [page] = filter(None, (header.data, header.dictionary, header.v2))
            if min(header.unpacked, header.packed, page.values) < 0:
                raise ValueError("no page has a negative size")
            # In that encoding, each text may repeat all of the one before.
            size = header.unpacked * (page.values if page.encoding == _DELTA_BYTE_ARRAY else 1)
            yield file.tell() - at + max(size, page.values * value_bytes)
            at = file.tell() + header.packed


def _chunks(footer: Any) -> Iterator[Any]:
    return (chunk.pages for group in footer.groups for chunk in group.chunks)


def _read_footer(file: IO[bytes]) -> tuple[Any, int]:
    """The footer, and where it starts."""
    start = file.seek(-8, 2) - int.from_bytes(file.read(4), "little")
    return _read(_PARQUET.Footer(), file, start), start


def _read(record: Any, file: IO[bytes], at: int) -> Any:
    try:
        file.seek(at)
        _Protocol(file).read_struct(record)
    except (OverflowError, RecursionError, struct.error, TException) as error:
        raise ValueError("damaged Thrift") from error
    return record
