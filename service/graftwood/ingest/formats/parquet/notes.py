"""What Arrow and pandas note in a Parquet file's metadata."""

import base64
import json
import struct

# The numbers of fields and types in Arrow's Message.fbs and Schema.fbs
_HEADER, _FIELDS, _NAME, _TYPE_ID, _TYPE, _UNIT, _DURATION = 2, 1, 0, 2, 3, 0, 18
_UNITS = ("s", "ms", "us", "ns")
_MILLISECONDS = 1


def index_columns(metadata: dict[str, str]) -> list[str]:
    """The columns in which pandas stored a frame's index."""
    try:
        listed = json.loads(metadata["pandas"])["index_columns"]
        return [name for name in listed if isinstance(name, str)]  # a range is not stored
    except (KeyError, RecursionError, TypeError, ValueError):
        return []


def duration_units(arrow_schema: str) -> dict[str, str]:
    """Each duration column's unit. To Parquet itself they are only integers."""
    message = base64.b64decode(arrow_schema)
    message = message[8:] if message.startswith(b"\xff" * 4) else message[4:]

    def number(form: str, at: int) -> int:
        return int(struct.unpack_from(form, message, at)[0])

    def follow(at: int) -> int:
        return at + number("<I", at)

    def slot(table: int, field: int) -> int:
        """Where a FlatBuffers table has this field, or 0 if it has the default."""
        layout, entry = table - number("<i", table), 4 + 2 * field
        offset = number("<H", layout + entry) if entry < number("<H", layout) else 0
        return offset and table + offset

    fields = follow(slot(follow(slot(follow(0), _HEADER)), _FIELDS))
    units = {}
    for index in range(number("<I", fields)):
        field = follow(fields + 4 + 4 * index)
        if number("B", slot(field, _TYPE_ID)) == _DURATION:
            at, unit = follow(slot(field, _NAME)), slot(follow(slot(field, _TYPE)), _UNIT)
            name = message[at + 4 : at + 4 + number("<I", at)].decode()
            units[name] = _UNITS[number("<H", unit) if unit else _MILLISECONDS]
    return units
