"""Reading a column in SQL as the service reads a cell, whatever type the column has.

SQLite has no regular expressions, so the text is taken apart in steps, by functions that every
database has. Each reader gives NULL for text that it cannot read.
"""

import math
import string
import unicodedata
from collections.abc import Collection, Hashable, Mapping
from functools import cache
from itertools import chain

from graftwood.trees.exports.common import missing_numbers
from graftwood.trees.exports.sql.dialects import Dialect, Step, case, identifier, look_up
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.reading.dates import FIRST_YEAR, MONTHS
from graftwood.trees.reading.record import MISSING_NUMBER, MISSING_TEXT, MISSING_WORDS, Reading
from graftwood.trees.reading.times import DAY, HOUR, MINUTE, SECOND
from graftwood.trees.table import UNSEEN, Feature

# Parsers for numbers, dates and times in text. They mirror those of `trees/reading`.

DIGITS, LETTERS = f"'{string.digits}'", f"'{string.ascii_lowercase}'"
BLANKS = "' \t\xa0\u2009\u202f'"
SEPARATORS = "' /.,-'''"
OTHER_THOUSANDS = " '\u2019\xa0\u202f"
NESTED_CALLS = 12  # what SQLite's parser has room for
EXPONENTS = {"k": 3, "K": 3, "m": 6, "M": 6, "MM": 6, "mn": 6, "Mn": 6}
EXPONENTS |= dict.fromkeys(("b", "B", "bn", "Bn"), 9)


def written_number(text: str, reading: Reading, sql: Dialect) -> str:
    """SQL that parses a number such as $1,200, (7.30), 1.200,5 or 7.3M, as `NumberRule.in_file`."""
    steps: Step = {}

    def then(expression: str) -> str:
        steps[name := f"_v{len(steps)}"] = expression
        return name

    bare = given = then(f"replace({text}, '\u2212', '-')")
    if reading.unit:
        at = f"{sql.position}({bare}, {sql.text(reading.unit)})"
        before, after = (
            f"substr({bare}, 1, {at} - 1)",
            f"substr({bare}, {at} + {len(reading.unit)})",
        )
        joined = f"rtrim({before}, {BLANKS}) || ltrim({after}, {BLANKS})"
        bare = then(case([(f"{at} > 0", joined)], bare))
    if "brackets" in reading.styles:
        inside = f"'-' || trim(substr({bare}, 2, length({bare}) - 2), {BLANKS})"
        head = f"substr({bare}, 1, length({bare}) - 1)"
        is_turned, turned = f"{bare} LIKE '%-' AND {_ends_in_digit(head)}", f"'-' || {head}"
        bare = then(case([(f"{bare} LIKE '(%)'", inside), (is_turned, turned)], bare))
    if "scaled" in reading.styles:
        head = then(f"rtrim({bare}, 'kKmMbBn')")
        scaled = {f"'{end}'": f"rtrim({head}) || 'e{power}'" for end, power in EXPONENTS.items()}
        scale = look_up(f"substr({bare}, length({head}) + 1)", scaled, bare)
        bare = then(case([(_ends_in_digit(f"rtrim({head})"), scale)], bare))
    if reading.decimal:
        mark, marked = "','" if reading.decimal == "." else "'.'", bare
        for other in OTHER_THOUSANDS:
            marked = f"replace({marked}, {sql.text(other)}, {mark})"
        marked = then(marked)
        unsigned = f"ltrim({marked}, '+-')"
        rest = then(f"ltrim({unsigned}, {DIGITS} || {mark})")
        whole = then(_before(unsigned, rest))
        # Every fourth character from the right is a mark, and no other is.
        groups = sql.text(f"{mark[1]}___" * 12)
        is_grouped = (
            f"{whole} LIKE substr({groups}, 49 - length({whole})) "
            f"AND length({whole}) - 4 * {_count(whole, mark)} BETWEEN 1 AND 3 "
            f"AND {whole} NOT LIKE '0%' AND {_count(rest, mark)} = 0"
        )
        plain = f"replace(replace({marked}, {mark}, ''), ',', '.')"
        bare = then(case([(f"{_count(marked, mark)} = 0 OR {is_grouped}", plain)], bare))
    number = sql.as_number(bare)
    if "fractions" in reading.styles:  # by its exponent, since 7 / 100 need not be 0.07
        percent = f"{sql.position}({given}, '%') > 0"
        shifted = sql.as_number(f"({bare} || 'e-2')")
        has_exponent = f"{percent} AND lower({bare}) LIKE '%e%'"
        number = case([(has_exponent, f"{number} / 100"), (percent, shifted)], number)
    return sql.let(steps, case([(sql.is_number(bare), number)], "NULL"))


def written_date(text: str, reading: Reading, sql: Dialect) -> str:
    """SQL that parses a date such as 31/03/24 or Mar 31, 2024, perhaps with a time but no zone."""
    steps, left = {"_text": f"lower({text})"}, "_text"
    for part in ("_a", "_b", "_c"):
        starts_number = f"substr({left}, 1, 1) IN {sql.texts(string.digits)}"
        rest = f"ltrim({left}, CASE WHEN {starts_number} THEN {DIGITS} ELSE {LETTERS} END)"
        steps[part] = _before(left, rest)
        left = f"ltrim(substr({left}, length({part}) + 1), {SEPARATORS})"
    a, b = _whole("_a"), _whole("_b")
    is_day_first = {"day_first": "TRUE", "month_first": "FALSE"}.get(
        reading.date_order or "",
        f"CASE WHEN {a} > 12 OR {a} = {b} THEN TRUE WHEN {b} > 12 THEN FALSE END",
    )
    # Each condition, with the parts that are then the year, the month and the day.
    orders = [
        (f"length(_a) = 4 AND {a} > 0", "_a", "_b", "_c"),
        (f"{a} IS NULL", "_c", "_a", "_b"),
        (f"{b} IS NULL", "_c", "_b", "_a"),
        *([("length(_c) <= 2", "_a", "_b", "_c")] if reading.date_order == "year_first" else []),
        (is_day_first, "_c", "_b", "_a"),
        (f"NOT ({is_day_first})", "_c", "_a", "_b"),
    ]
    if "months" in reading.styles:
        orders[:0] = [
            (f"_c = '' AND length(_a) = 4 AND {a} > 0", "_a", "_b", "'1'"),
            (f"_c = '' AND (length(_b) = 4 OR {a} IS NULL)", "_b", "_a", "'1'"),
        ]
    year, month, day = (case(((each[0], each[at]) for each in orders), "NULL") for at in (1, 2, 3))
    steps |= {"_year": year, "_month": month, "_day": day}
    first = reading.first_year or FIRST_YEAR
    century = f"{first} + ({_whole('_year')} + {100 - first % 100}) % 100"
    names = {sql.text(name): str(at) for at, name in enumerate(MONTHS, 1)}
    midnight = sql.midnight(
        look_up("length(_year)", {"4": _whole("_year"), "2": century}, "NULL"),
        look_up("substr(_month, 1, 3)", names, _whole("_month")),
        _whole("_day"),
    )
    steps["_time"] = f"ltrim({left}, ':at ')"
    clock_steps, clock = _clock("_time", "time", sql)
    moment = f"{midnight} + CASE WHEN _time = '' THEN 0 ELSE {clock} END"
    if "serials" in reading.styles:
        days = sql.as_number("_text")
        # A spreadsheet counts 25,569 days to 1970.
        serial = f"1000 * round(({days} - 25569) * {DAY // SECOND})"
        in_range = case([(f"{days} >= 10000 AND {days} < 80000", serial)], "NULL")
        moment = case([(sql.is_number("_text"), in_range)], moment)
    return sql.let(steps | clock_steps, moment)


def written_clock(text: str, type: str, sql: Dialect) -> str:
    """SQL that parses a time such as 14:30 or 2:30 PM, or a duration such as 36:00:00 or 58:12."""
    steps, clock = _clock("_text", type, sql)
    return sql.let({"_text": f"lower({text})", **steps}, clock)


def _clock(text: str, type: str, sql: Dialect) -> tuple[Step, str]:
    unsigned = f"ltrim({text}, '-')" if type == "duration" else text
    steps = {
        "_past_one": f"ltrim({unsigned}, {DIGITS})",
        "_half": "ltrim(_past_one, '0123456789:.')",
    }
    first, middle = _whole(_before(unsigned, "_past_one")), _before("_past_one", "_half")
    steps["_middle"] = middle
    sixtieths, last = _whole("substr(_middle, 2, 2)"), "substr(_middle, 5)"

    def timed(number: str) -> str:
        return case([(sql.is_number(number), f"round({sql.as_number(number)} * {SECOND})")], "NULL")

    minutes = f"{first} * {sql.number(HOUR)} + {sixtieths} * {MINUTE}"
    forms = [("_middle LIKE ':__:__%'", f"{minutes} + {timed(last)}")]
    if type == "duration":
        forms.append(
            (
                "_middle LIKE ':__%'",
                f"{first} * {sql.number(MINUTE)} + {timed('substr(_middle, 2)')}",
            )
        )
        sign = f"CASE WHEN {text} LIKE '-%' THEN -1 ELSE 1 END"
        return steps, case([("_half = ''", f"{sign} * {case(forms, 'NULL')}")], "NULL")
    forms += [
        ("_middle LIKE ':__'", minutes),
        ("_middle = '' AND _half <> ''", f"{first} * {sql.number(HOUR)}"),
    ]
    noon = 12 * HOUR
    halves = {
        "''": "0",
        "'am'": case([(f"{first} = 12", str(-noon)), (f"{first} < 12", "0")], "NULL"),
        "'pm'": case([(f"{first} < 12", str(noon))], "0"),
    }
    half = look_up(f"replace(trim(_half, {BLANKS}), '.', '')", halves, "NULL")
    return steps, case([(f"{first} <= 24", f"{case(forms, 'NULL')} + {half}")], "NULL")


def matched(text: str, results: dict[str, str], sql: Dialect) -> str:
    """SQL that looks text up in `results` after folding it as `likeness` does, or else keeps it.

    A database's own `lower` may stop at Z, and knows no ligatures, wide letters or loose accents.
    """
    letters = set("".join(results))
    changes = [(old, new) for old, new in _foldings() if letters.issuperset(new)]
    loose = {unicodedata.normalize("NFD", letter): letter for letter in sorted(letters)}
    changes += [(old, loose[old]) for old in sorted(loose, key=len)[::-1] if len(old) > 1]
    last = "lower(_given)"
    if sql.has_translate:
        single = [(old, new) for old, new in changes if len(old) == len(new) == 1]
        olds, news = (sql.text("".join(pair[side] for pair in single)) for side in (0, 1))
        last = f"translate({last}, {olds}, {news})"
        changes = [pair for pair in changes if pair not in single]
    steps, last = {"_f": last}, "_f"
    for start in range(0, len(changes), NESTED_CALLS):
        for old, new in changes[start : start + NESTED_CALLS]:
            last = f"replace({last}, {sql.text(old)}, {sql.text(new)})"
        steps[f"_f{start}"], last = last, f"_f{start}"
    found = look_up(last, {sql.text(word): to for word, to in results.items()}, "_given")
    return sql.let({"_given": text, **steps}, found)


@cache
def _foldings() -> list[tuple[str, str]]:
    """The characters that `likeness` changes, in the alphabets and the wide and narrow forms."""
    codes = chain(range(0x80, 0x590), range(0x1E00, 0x2000), range(0xFB00, 0xFB07))
    characters = map(chr, chain(codes, (0x2009, 0x202F, 0x3000), range(0xFF01, 0xFFA0)))
    pairs = ((each, unicodedata.normalize("NFKC", each).casefold()) for each in characters)
    return [(old, new) for old, new in pairs if old != new]


def _before(text: str, rest: str) -> str:
    """SQL for the part of `text` that comes before its suffix `rest`."""
    return f"substr({text}, 1, length({text}) - length({rest}))"


def _ends_in_digit(text: str) -> str:
    return f"rtrim({text}, {DIGITS}) <> {text}"


def _count(text: str, character: str) -> str:
    return f"(length({text}) - length(replace({text}, {character}, '')))"


def _whole(text: str) -> str:
    is_whole = f"length({text}) BETWEEN 1 AND 9 AND ltrim({text}, {DIGITS}) = ''"
    return f"CASE WHEN {is_whole} THEN CAST({text} AS INTEGER) END"


# Reading a whole column, by its feature's type.

TEXT_TYPES = ("text", "varchar", "character varying", "character")
FLOAT_TYPES = ("real", "float", "double", "double precision", "numeric")


def column_of(feature: Feature, renamed: Mapping[str, str]) -> str:
    # Without the alias, SQLite would take the name of an absent column for text.
    return f"t.{identifier(renamed.get(feature.name, feature.name))}"


def cell(
    feature: Feature, table: str, sql: Dialect, renamed: Mapping[str, str] | None = None
) -> str:
    """The feature's cell in the table `t`: a category's text or a number, and NULL if missing."""
    column = column_of(feature, renamed or {})
    if feature.type == "categorical":
        return _category(feature, column, sql)
    return _ordered(feature, column, table, sql)


def _ordered(feature: Feature, column: str, table: str, sql: Dialect) -> str:
    """SQL that reads a number, a date or a time. Unreadable text is an error, as in the service."""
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
    """SQL that matches a category as `CategoryRule` does: exactly, or by the one like value."""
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


# Taking a column as it is, which needs a check that the service would read it no differently.

PLAIN_TYPES = ("numeric", "categorical")


def plain_cell(feature: Feature, column: str) -> str:
    """The column itself. Codes, which it may hold as numbers or booleans, are compared as text."""
    has_codes = feature.type == "categorical" and any(
        isinstance(key, float) or key in ("true", "false") for key in _alike(feature)
    )
    return f"CAST({column} AS TEXT)" if has_codes else column


def misreading(feature: Feature, column: str, sql: Dialect) -> str:
    """SQL that is NULL for a cell that can be taken as it is, and an error for any other."""
    if feature.type == "numeric":
        is_odd = sql.is_odd_number(column)
        if numbers := missing_numbers(feature):
            is_odd += f" OR {column} IN ({', '.join(map(sql.number, numbers))})"
    else:
        text, alike, tokens = f"CAST({column} AS TEXT)", _alike(feature), feature.reading.missing
        words = {"nan", *MISSING_TEXT, *map(str.lower, tokens)}
        words.update(key for key in alike if isinstance(key, str) and key.isascii())
        doubts = [f"lower(trim({text})) IN {sql.texts(sorted(words))}", sql.is_not_ascii(text)]
        if any(isinstance(key, float) for key in alike):
            doubts.append(f"trim({text}, ' +-.eE0123456789') = ''")
        is_odd = "\n      OR ".join(doubts)
        if values := [value for value in feature.values if value not in tokens]:
            is_odd = f"{text} NOT IN {sql.texts(values)}\n    AND ({is_odd})"
    refusal = sql.refusal(column, f"Export with cells=text to read {feature.name}: ")
    return f"CASE WHEN {is_odd}\n    THEN {refusal} END"


def _alike(feature: Feature) -> Collection[Hashable]:
    return CategoryRule(feature.values, feature.reading).alike
