"""A Parquet file's footer: the types that Polars refuses or misreads, and the sizes of its pages.

The footer is in Thrift's compact protocol. Damage raises LookupError, RecursionError or ValueError.
"""

import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

ARROW_KEY = "ARROW:schema"
HIDDEN_ARROW_KEY = "ARROW:hidden"
# Thrift's types
_TRUE, _FALSE, _BYTE, _I16, _I32, _I64, _DOUBLE, _BINARY, _LIST, _SET, _MAP, _STRUCT = range(1, 13)
# The fields of the footer and of a schema's element
_SCHEMA = 2
_TYPE, _NAME, _CHILDREN, _CONVERTED_TYPE, _SCALE, _PRECISION, _LOGICAL_TYPE = 1, 4, 5, 6, 7, 8, 10
_INT96 = 3
_MOST_DIGITS = 38
_TYPE_LENGTH, _ROW_GROUPS = 2, 4
# The fields that lead from a row group to its pages, and those of a page's header
_COLUMNS, _META_DATA, _CHUNK_BYTES, _DATA_OFFSET, _DICTIONARY_OFFSET = 1, 3, 7, 9, 11
_UNPACKED, _PACKED, _VALUES = 2, 3, 1
_ENCODING_IN = {5: 2, 7: 2, 8: 4}  # by the field that describes a data, dictionary or V2 page
_DELTA_BYTE_ARRAY = 7


class Field(NamedTuple):
    """`start` and `end` are where it lies in the footer, less its header."""

    type: int
    value: Any
    start: int
    end: int


Struct = dict[int, Field]


class Footer:
    """Names the columns that hold INT96 moments, or decimals too wide for Polars, at any depth."""

    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            end = file.seek(-8, 2)
            length = int.from_bytes(file.read(4), "little")
            self._path, self._start = path, file.seek(end - length)
            self._content = file.read(length)
        self._schema = _Thrift(self._content).struct(last=_SCHEMA)[_SCHEMA]
        self.int96: set[str] = set()
        self.decimal_scales: dict[str, int] = {}
        name, below = "", 0
        for element in self._schema.value[1:]:
            if not below:
                name, below = element[_NAME].value.decode(), 1
            below += _number(element, _CHILDREN) - 1
            if _number(element, _TYPE) == _INT96:
                self.int96.add(name)
            if _number(element, _PRECISION) > _MOST_DIGITS:
                self.decimal_scales[name] = _number(element, _SCALE)

    def write_plain_copy(self, path: Path) -> None:
        """The file with wide decimals as bytes, and only Parquet's own types, not Arrow's."""
        elements = b"".join(map(self._plain_element, self._schema.value))
        count = bytes([0xF0 | _STRUCT]) + _varint(len(self._schema.value))
        rest = self._content[self._schema.end :]
        rest = rest.replace(ARROW_KEY.encode(), HIDDEN_ARROW_KEY.encode())
        footer = self._content[: self._schema.start] + count + elements + rest
        shutil.copyfile(self._path, path)
        with path.open("r+b") as file:
            file.seek(self._start)
            file.write(footer + len(footer).to_bytes(4, "little") + b"PAR1")
            file.truncate()

    def _plain_element(self, element: Struct) -> bytes:
        is_wide = _number(element, _PRECISION) > _MOST_DIGITS
        dropped = (_CONVERTED_TYPE, _SCALE, _PRECISION, _LOGICAL_TYPE) if is_wide else ()
        fields = (
            bytes([field.type]) + _varint(2 * number) + self._content[field.start : field.end]
            for number, field in element.items()
            if number not in dropped
        )
        return b"".join(fields) + b"\0"


def page_sizes(content: bytes) -> Iterator[int]:
    """The most bytes that each page of a whole file may take once read, without reading any."""
    length = int.from_bytes(content[-8:-4], "little")
    footer = _Thrift(content, len(content) - 8 - length).struct(last=_ROW_GROUPS)
    value_bytes = max(8, *(_number(each, _TYPE_LENGTH) for each in footer[_SCHEMA].value))
    for group in footer[_ROW_GROUPS].value:
        for column in group[_COLUMNS].value:
            chunk = column[_META_DATA].value
            at = _number(chunk, _DICTIONARY_OFFSET) or _number(chunk, _DATA_OFFSET)
            end = at + _number(chunk, _CHUNK_BYTES)
            while at < end:
                header = _Thrift(content, at).struct()
                [kind] = header.keys() & _ENCODING_IN.keys()
                page = header[kind].value
                size, values = _number(header, _UNPACKED), _number(page, _VALUES)
                if min(size, values, _number(header, _PACKED)) < 0:
                    raise ValueError("no page has a negative size")
                if _number(page, _ENCODING_IN[kind]) == _DELTA_BYTE_ARRAY:
                    size *= values  # each text may repeat all of the one before
                header_end = max(field.end for field in header.values()) + 1
                yield header_end - at + max(size, values * value_bytes)
                at = header_end + _number(header, _PACKED)


def _number(element: Struct, field: int) -> int:
    return int(element[field].value) if field in element else 0


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + _varint(number >> 7)


class _Thrift:
    def __init__(self, content: bytes, start: int = 0) -> None:
        self._content, self._at = content, start

    def struct(self, last: int | None = None) -> Struct:
        """Stops after the field `last`, if there is one."""
        fields, number = {}, 0
        while number != last and (header := self._byte()):
            step, kind = divmod(header, 16)
            number = number + step if step else self._integer()
            start = self._at
            value = kind == _TRUE if kind in (_TRUE, _FALSE) else self._value(kind)
            fields[number] = Field(kind, value, start, self._at)
        return fields

    def _value(self, kind: int) -> object:
        if kind in (_TRUE, _FALSE, _BYTE):
            return self._byte()
        if kind in (_I16, _I32, _I64):
            return self._integer()
        if kind in (_DOUBLE, _BINARY):
            length = 8 if kind == _DOUBLE else self._varint()
            self._at += length
            return self._content[self._at - length : self._at]
        if kind in (_LIST, _SET):
            count, kind = divmod(self._byte(), 16)
            if kind == _DOUBLE:
                raise ValueError("no schema has a list of doubles")
            return [self._value(kind) for _ in range(self._varint() if count == 15 else count)]
        if kind == _STRUCT:
            return self.struct()
        raise ValueError(f"no schema has the type {kind}")

    def _integer(self) -> int:
        zigzag = self._varint()
        return zigzag >> 1 ^ -(zigzag & 1)

    def _varint(self) -> int:
        byte = self._byte()
        return byte if byte < 128 else byte & 127 | self._varint() << 7

    def _byte(self) -> int:
        self._at += 1
        return self._content[self._at - 1]
