"""Reading a column in SQL as the service reads a cell, whatever type the column has."""

import math

from graftwood.trees.exports.common import missing_numbers
from graftwood.trees.exports.sql.dialects import Dialect, case, identifier, look_up
from graftwood.trees.exports.sql.written import matched, written_clock, written_date, written_number
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.record import MISSING_NUMBER, MISSING_TEXT, MISSING_WORDS
from graftwood.trees.table import UNSEEN, Feature

TEXT_TYPES = ("text", "varchar", "character varying", "character")
FLOAT_TYPES = ("real", "float", "double", "double precision", "numeric")


def cell(feature: Feature, table: str, sql: Dialect) -> str:
    """The feature's cell in the table `t`: a category's text or a number, and NULL if missing."""
    # Without the alias, SQLite would take the name of an absent column for text.
    column = f"t.{identifier(feature.name)}"
    if feature.type == "categorical":
        return _category(feature, column, sql)
    return _ordered(feature, column, table, sql)


def _ordered(feature: Feature, column: str, table: str, sql: Dialect) -> str:
    """Text that is neither a value nor a way to say missing is an error, as in the service."""
    text = sql.trimmed(column)
    has_words = "missing_words" in feature.reading.styles
    words = sorted(MISSING_NUMBER | MISSING_WORDS if has_words else MISSING_NUMBER)
    branches = [(f"{column} IS NULL OR lower({text}) IN {sql.texts(words)}", "NULL")]
    if feature.reading.missing:
        branches.append((f"{text} IN {sql.texts(feature.reading.missing)}", "NULL"))
    if feature.type == "numeric":
        return case(branches, _number(feature, column, table, sql))
    refusal = sql.refusal(column, f"Not a {feature.type} in {feature.name}: ")
    if feature.reading.unreadable == "missing":
        # Text with a digit may be in a form that only the service reads, so it is never dropped.
        digits = (f"CAST({column} AS TEXT) LIKE '%{digit}%'" for digit in range(10))
        refusal = f"CASE WHEN {' OR '.join(digits)} THEN {refusal} END"
    if feature.type == "date":
        written = written_date(text, feature.reading, sql)
    else:
        written = written_clock(text, feature.type, sql)
    own = sql.milliseconds(column, feature.type)
    return case(branches, f"COALESCE({own}, {written}, {refusal})")


def _number(feature: Feature, column: str, table: str, sql: Dialect) -> str:
    reading, text, is_plain = feature.reading, sql.trimmed(column), sql.is_number(column)
    if reading.decimal == ",":
        # The text 1.200 is 1200, as in training, unless the column shows a decimal point elsewhere.
        has_point = f"{text} LIKE '%.%' AND ({text} NOT LIKE '%_.___' OR {text} LIKE '0%')"
        shows_point = f"EXISTS (SELECT 1 FROM {table} AS t WHERE {is_plain} AND {has_point})"
        is_text = f"{sql.type_of(column)} IN {sql.texts(TEXT_TYPES)}"
        is_plain += f" AND (NOT {is_text} OR {shows_point})"
    branches = [(is_plain, sql.as_number(column))]
    for truth in (True, False):
        is_word = f" OR lower({text}) = '{str(truth).lower()}'" if feature.zero_one else ""
        branches.append((sql.is_boolean(column, truth) + is_word, str(int(truth))))
    rest = "NULL"
    if reading.unreadable != "missing":
        rest = sql.refusal(column, f"Not a number in {feature.name}: ")
    if reading.decimal or reading.unit or {*reading.styles} - {"missing_words"}:
        rest = f"COALESCE({written_number(text, reading, sql)}, {rest})"
    else:
        signed = f"replace({text}, '\u2212', '-')"
        branches.append((sql.is_number(signed), sql.as_number(signed)))
    number = case(branches, rest)
    for token in missing_numbers(feature):
        number = f"NULLIF({number}, {sql.number(token)})"
    return number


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
    alike = {
        key: "NULL" if math.isnan(code) else sql.text(feature.values[int(code)])
        for key, code in CategoryRule(feature.values, feature.reading).alike.items()
        if code != UNSEEN
    }
    # SQLite holds a boolean as 1 or 0, which may be a value itself.
    branches += [
        (sql.is_boolean(column, word == "true"), alike[word])
        for word, number in (("true", 1.0), ("false", 0.0))
        if word in alike and number not in alike
    ]
    if numbers := {sql.number(key): to for key, to in alike.items() if isinstance(key, float)}:
        is_code = f"{text} LIKE '0_%' AND ltrim({text}, '0123456789') = ''"
        is_number = f"{sql.is_number(column)} AND NOT ({is_code})"
        branches.append((is_number, look_up(sql.as_number(column), numbers, text)))
    words = {key: to for key, to in alike.items() if isinstance(key, str)}
    return case(branches, matched(text, words, sql) if words else text)
