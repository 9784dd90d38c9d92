"""Reading a column in SQL as the service reads a cell, whatever type the column has."""

import math
from collections import Counter

from graftwood.trees.exports.common import missing_numbers
from graftwood.trees.exports.sql.dialects import Dialect, case, identifier
from graftwood.trees.reading.categories import likeness
from graftwood.trees.reading.record import MISSING_NUMBER, MISSING_TEXT, MISSING_WORDS
from graftwood.trees.table import Feature

# What a database's import turns into a boolean column.
BOOLEAN_SPELLINGS = (("true", "false"), (1.0, 0.0), ("yes", "no"), ("t", "f"), ("y", "n"))
FLOAT_TYPES = ("real", "float", "double", "double precision", "numeric")


def cell(feature: Feature, sql: Dialect) -> str:
    """The feature's cell in the table `t`: a category's text or a number, and NULL if missing."""
    # Without the alias, SQLite would take the name of an absent column for text.
    column = f"t.{identifier(feature.name)}"
    read = _category if feature.type == "categorical" else _ordered
    return read(feature, column, sql)


def _ordered(feature: Feature, column: str, sql: Dialect) -> str:
    """Text that is neither a value nor a way to say missing is an error, as in the service."""
    text = sql.trimmed(column)
    has_words = "missing_words" in feature.reading.styles
    words = sorted(MISSING_NUMBER | MISSING_WORDS if has_words else MISSING_NUMBER)
    branches = [(f"{column} IS NULL OR lower({text}) IN {sql.texts(words)}", "NULL")]
    if feature.reading.missing:
        branches.append((f"{text} IN {sql.texts(feature.reading.missing)}", "NULL"))
    refusal = _unreadable(feature, column, sql)
    if feature.type != "numeric":
        return case(branches, f"COALESCE({sql.milliseconds(column, feature.type)}, {refusal})")
    number = sql.as_number(column)
    for token in missing_numbers(feature):
        number = f"NULLIF({number}, {sql.number(token)})"
    branches.append((sql.is_number(column), number))
    branches += [(sql.is_boolean(column, truth), str(int(truth))) for truth in (True, False)]
    return case(branches, refusal)


def _unreadable(feature: Feature, column: str, sql: Dialect) -> str:
    kind = "number" if feature.type == "numeric" else feature.type
    refusal = sql.refusal(column, f"Not a {kind} in {feature.name}: ")
    if feature.reading.unreadable != "missing":
        return refusal
    # Text with a digit, such as $7.3M, may be a value to the service, so it is never just dropped.
    digits = (f"CAST({column} AS TEXT) LIKE '%{digit}%'" for digit in range(10))
    return f"CASE WHEN {' OR '.join(digits)} THEN {refusal} END"


def _category(feature: Feature, column: str, sql: Dialect) -> str:
    """By `CategoryRule`'s steps: the exact spelling, or else the only value that is like it."""
    whole, text, tokens = f"CAST({column} AS TEXT)", sql.trimmed(column), feature.reading.missing
    gaps = [*tokens, *(gap for gap in MISSING_TEXT if gap not in feature.values)]
    is_nan = f"lower({whole}) = 'nan' AND {sql.type_of(column)} IN {sql.texts(FLOAT_TYPES)}"
    branches = [(f"{column} IS NULL OR {is_nan}", "NULL")]
    if values := [value for value in feature.values if value not in tokens]:
        branches.append((f"{whole} IN {sql.texts(values)}", whole))
    if gaps:
        branches.append((f"{text} IN {sql.texts(gaps)}", "NULL"))
    alike = _alike(feature, sql)
    branches += _booleans(alike, column, sql)
    if numbers := {sql.number(key): to for key, to in alike.items() if isinstance(key, float)}:
        is_code = f"{text} LIKE '0_%' AND ltrim({text}, '0123456789') = ''"
        is_number = f"{sql.is_number(column)} AND NOT ({is_code})"
        branches.append((is_number, _look_up(sql.as_number(column), numbers, text)))
    words = {sql.text(key): to for key, to in alike.items() if isinstance(key, str)}
    return case(branches, _look_up(f"lower({text})", words, text))


def _alike(feature: Feature, sql: Dialect) -> dict[object, str]:
    """The cell for each likeness that only one value has."""
    tokens, counts = feature.reading.missing, Counter(map(likeness, feature.values))
    alike: dict[object, str] = {
        key: "NULL"
        for key in map(likeness, tokens)
        if isinstance(key, float) and math.isfinite(key) and key not in counts
    }
    for value in feature.values:
        if counts[key := likeness(value)] == 1:
            alike[key] = "NULL" if value in tokens else sql.text(value)
    return alike


def _booleans(alike: dict[object, str], column: str, sql: Dialect) -> list[tuple[str, str]]:
    for true, false in BOOLEAN_SPELLINGS:
        if true in alike and false in alike:
            return [(sql.is_boolean(column, key == true), alike[key]) for key in (true, false)]
    return []


def _look_up(key: str, results: dict[str, str], otherwise: str) -> str:
    pairs = "".join(f" WHEN {known} THEN {result}" for known, result in results.items())
    return f"CASE {key}{pairs} ELSE {otherwise} END" if pairs else otherwise
