"""The SQL dialects: what differs between SQLite, PostgreSQL and DuckDB."""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from graftwood.trees.reading.numbers import PLAIN_NUMBER
from graftwood.trees.reading.record import SPACES

Step = dict[str, str]
"""Named expressions, which may use the names of earlier steps."""
Rows = dict[int, list[list[float | None]]]
"""The edges of each test, as numbers."""


class Blend(NamedTuple):
    """What a query needs to blend a row. `edges` defines a table, and the rest is SQL too.

    `cells` are the row's cells as the edges have them. A `walk` has a `share` of the row for each
    edge that it takes. `sums` add those up, and the `answers` follow from the sums.
    """

    edges: str
    cells: Step
    sums: Step
    answers: Step
    carried: Sequence[str]  # the edges' columns that the sums need


EDGE_COLUMNS = ("test", "feature", "above", "up_to", "gap_share", "next_test")


class Dialect:
    """The parts of a query that differ. `column`, `text` and the like are SQL expressions."""

    character, greatest, position = "chr", "greatest", "strpos"
    has_translate = True

    def text(self, text: str) -> str:
        return "'" + text.replace("'", "''") + "'"

    def texts(self, texts: Iterable[str]) -> str:
        return f"({', '.join(map(self.text, texts))})"

    def number(self, number: float) -> str:
        return repr(float(number))

    def trimmed(self, column: str) -> str:
        spaces = " || ".join(f"{self.character}({ord(space)})" for space in SPACES)
        return f"trim(CAST({column} AS TEXT), {spaces})"

    def type_of(self, column: str) -> str:
        return f"lower(typeof({column}))"

    def is_boolean(self, column: str, truth: bool) -> str:
        word = self.text(str(truth).lower())
        return f"{self.type_of(column)} = 'boolean' AND CAST({column} AS TEXT) = {word}"

    def is_number(self, column: str) -> str:
        return self.matches(self.trimmed(column), PLAIN_NUMBER.pattern)

    def as_number(self, column: str) -> str:
        # By way of text a `real` 0.1 stays 0.1; widened, it would pass a threshold of 0.1.
        return f"CAST({self.trimmed(column)} AS DOUBLE PRECISION)"

    def milliseconds(self, column: str, type: str) -> str:
        """Convert a native date, time or duration to milliseconds, as a tree holds it."""
        text = self.iso_text(column)
        if type != "date":
            own = "time" if type == "time" else "interval"
            is_own = f"{self.type_of(column)} IN {self.texts([own, f'{own} without time zone'])}"
            return case([(is_own, self.epoch(f"CAST(CAST({column} AS TEXT) AS {own})"))], "NULL")
        day, clock = "[0-9]{4}-[0-9]{2}-[0-9]{2}", "[T ][0-9]{2}:[0-9]{2}(:[0-9.]+)?"
        forms = {"TIMESTAMP": f"{day}({clock})?", "TIMESTAMPTZ": f"{day}{clock}(Z|[+-][0-9:]+)"}
        read = (
            (self.matches(text, form), self.epoch(f"CAST({text} AS {kind})"))
            for kind, form in forms.items()
        )
        return case(read, "NULL")

    def iso_text(self, column: str) -> str:
        return self.trimmed(column)

    def is_odd_number(self, column: str) -> str:
        """Whether a cell compares otherwise than its number would: text, a float32 or NaN."""
        odd = self.texts(("real", "float", "varchar", "boolean"))
        return f"{self.type_of(column)} IN {odd} OR {column} NOT BETWEEN -1e308 AND 1e308"

    def is_not_ascii(self, text: str) -> str:
        return f"NOT {self.matches(text, '[ -~]*')}"

    def matches(self, text: str, pattern: str) -> str:
        raise NotImplementedError

    def epoch(self, moment: str) -> str:
        """Convert a moment to milliseconds since 1970."""
        raise NotImplementedError

    def midnight(self, year: str, month: str, day: str) -> str:
        """The milliseconds at which a day starts."""
        return self.epoch(f"make_date({year}, {month}, {day})")

    def let(self, steps: Step, result: str) -> str:
        """Build an expression from named steps, each of which may use the names before it."""
        tables, earlier = [], ""
        for name, expression in steps.items():
            columns = f"{'*, ' if earlier else ''}{expression} AS {name}{earlier}"
            tables.append(f"\n      with{name} AS (SELECT {columns} LIMIT 1 OFFSET 0)")
            earlier = f" FROM with{name}"
        return f"(WITH{','.join(tables)}\n      SELECT {result}{earlier})"

    def refusal(self, column: str, message: str) -> str:
        """An expression that ends the query with an error, which shows the message and the cell."""
        return f"CAST({self.text(message)} || CAST({column} AS TEXT) AS DOUBLE PRECISION)"

    def edge_table(self, columns: Sequence[str], rows: Rows) -> str:
        """The definition of `_edges`, which has a row for each edge."""
        lines = (
            ", ".join("NULL" if x is None else self.literal(x) for x in edge)
            for edges in rows.values()
            for edge in edges
        )
        values = ",\n".join(f"  ({line})" for line in lines)
        return f"_edges({', '.join(columns)}) AS (VALUES\n{values})"

    def literal(self, number: float) -> str:
        return str(number) if isinstance(number, int) else self.number(number)

    def edges_on(self, carried: Sequence[str]) -> str:
        """The join that gives each row of the walk `w` the edges `e` of its test."""
        return "CROSS JOIN _edges AS e WHERE e.test = w.test AND"

    def walk(self, blend: Blend, kept: Sequence[str] = (), source: str = "") -> str:
        """The definition of `_walk`. The `kept` columns of `source` go along with each share."""
        cell = look_up("e.feature", {str(at): name for at, name in enumerate(blend.cells)}, "NULL")
        zero, one = (f"CAST({x} AS DOUBLE PRECISION)" for x in (0, 1))
        start = [*kept, "0", one, *(zero for _ in blend.carried)]
        share = f"w.share * CASE WHEN {cell} IS NULL THEN e.gap_share ELSE 1 END"
        step = [*kept, "e.next_test", share, *(f"e.{name}" for name in blend.carried)]
        return (
            f"_walk({', '.join([*kept, 'test', 'share', *blend.carried])}) AS (\n"
            f"    SELECT {', '.join(start)}{source}\n    UNION ALL\n"
            f"    SELECT {', '.join(step)}\n    FROM _walk AS w {self.edges_on(blend.carried)}\n"
            f"      CASE WHEN {cell} IS NULL THEN e.gap_share > 0\n"
            f"      ELSE ({cell} <= e.above\n        OR {cell} > e.up_to) IS NOT TRUE END)"
        )

    def select(self, table: str, cells: Step, answers: Step, blend: Blend | None) -> str:
        """Select the table's rows and the `answers`. The blend fills in NULL answers."""
        columns = {}
        for name, answer in answers.items():
            if blend and name in blend.answers:
                answer = f"COALESCE({answer}, {self.blended(blend, name)})"
            columns[name] = self.for_row(answer, cells) if cells else answer
        start = f"WITH {blend.edges}\n" if blend else ""
        where = _no_column(table, answers)
        return f"{start}SELECT t.*,\n{_named(columns)}\nFROM {table} AS t\n{where};\n"

    def blended(self, blend: Blend, name: str) -> str:
        sums = f"WITH RECURSIVE {self.walk(blend)}\n  SELECT\n{_named(blend.sums)}\n  FROM _walk"
        return _given(f"(SELECT {blend.answers[name]}\n  FROM ({sums}) AS sums)", blend.cells)

    def for_row(self, answer: str, cells: Step) -> str:
        return _given(answer, cells)


class SQLite(Dialect):
    character, greatest, position = "char", "max", "instr"
    has_translate = False

    def is_boolean(self, column: str, truth: bool) -> str:
        return f"typeof({column}) IN ('integer', 'real') AND {column} = {int(truth)}"

    def is_number(self, column: str) -> str:
        # Compared with a number, text becomes one only if the whole of it is a number.
        return f"CAST({self.trimmed(column)} AS NUMERIC) = {self.trimmed(column)}"

    def is_odd_number(self, column: str) -> str:
        return f"typeof({column}) IN ('text', 'blob')"

    def is_not_ascii(self, text: str) -> str:
        return f"{text} GLOB '*[^ -~]*'"

    def as_number(self, column: str) -> str:
        # A REAL would lose digits as text.
        cell = f"CASE typeof({column}) WHEN 'text' THEN {self.trimmed(column)} ELSE {column} END"
        return f"CAST({cell} AS REAL)"

    def milliseconds(self, column: str, type: str) -> str:
        if type != "date":
            return "NULL"
        # Its own functions would also take a bare number, a bare time and the word `now`.
        text = self.trimmed(column)
        return case([(f"{text} LIKE '____-__-__%'", self.epoch(text))], "NULL")

    def epoch(self, moment: str) -> str:
        return f"round((julianday({moment}) - julianday('1970-01-01')) * 86400000)"

    def midnight(self, year: str, month: str, day: str) -> str:
        # A day that does not exist, such as 30 February, comes back as another.
        text = f"printf('%04d-%02d-%02d', ifnull({year}, -1), {month}, {day})"
        day = case([("date(_iso, '+0 days') = _iso", self.epoch("_iso"))], "NULL")
        return f"(SELECT {day} FROM (SELECT {text} AS _iso))"

    def refusal(self, column: str, message: str) -> str:
        # Outside a trigger it cannot raise an error, but it does quote a bad JSON path.
        return f"json_extract('{{}}', {self.text(message)} || {column})"


class PostgreSQL(Dialect):
    def text(self, text: str) -> str:
        if "\\" in text:  # the same under any standard_conforming_strings
            return "E" + super().text(text.replace("\\", "\\\\"))
        return super().text(text)

    def type_of(self, column: str) -> str:
        return f"CAST(pg_typeof({column}) AS TEXT)"

    def iso_text(self, column: str) -> str:
        return self.trimmed(f"to_jsonb({column}) #>> '{{}}'")  # the same under any DateStyle

    def matches(self, text: str, pattern: str) -> str:
        return f"{text} ~ {self.text(f'^{pattern}$')}"

    def epoch(self, moment: str) -> str:
        return f"floor(CAST(EXTRACT(EPOCH FROM {moment}) AS NUMERIC) * 1000)"

    def edge_table(self, columns: Sequence[str], rows: Rows) -> str:
        """Store the edges as one array, indexed by test, since a table's rows would be scanned."""
        tests = (
            [{k: x for k, x in zip(columns, edge, strict=True) if x is not None} for edge in edges]
            for edges in (rows.get(node, []) for node in range(max(rows) + 1))
        )
        lines = ",\n".join(json.dumps(each, separators=(",", ":")) for each in tests)
        return f"_edges AS (SELECT CAST('[{lines}]' AS jsonb) AS tests)"

    def edges_on(self, carried: Sequence[str]) -> str:
        columns = (
            f"{name} {'integer' if name in ('feature', 'next_test') else 'float8'}"
            for name in (*EDGE_COLUMNS[1:], *carried)
        )
        edges = "jsonb_to_recordset((SELECT tests FROM _edges) -> w.test)"
        return f"CROSS JOIN {edges}\n      AS e({', '.join(columns)}) WHERE"

    def for_row(self, answer: str, cells: Step) -> str:
        """Wrap a row's answer so that the planner takes it to be cheap.

        The planner prices every branch of a CASE, and so would spend minutes compiling this one. It
        guesses that each `one` has 1,000 rows, so the first of their product seems to cost next to
        nothing. What reads the outer `t` directly would be priced in full all the same.
        """
        one = "generate_series(1, (SELECT 1))"
        step = f"(SELECT\n{_named(cells)}\n  FROM (SELECT t.* OFFSET 0) AS t OFFSET 0) AS step"
        row = f"(SELECT {answer} AS answer\n  FROM {step} OFFSET 0) AS answered"
        return f"(SELECT answer FROM {row},\n  {one} AS one, {one} AS another LIMIT 1)"


class DuckDB(Dialect):
    def number(self, number: float) -> str:
        """Write a number with an exponent, or it would be a DECIMAL, which rounds as a DOUBLE."""
        written = super().number(number)
        return written if "e" in written else f"{written}e0"

    def matches(self, text: str, pattern: str) -> str:
        return f"regexp_full_match({text}, {self.text(pattern)})"

    def epoch(self, moment: str) -> str:
        return f"floor(epoch_us({moment}) / 1000)"

    def let(self, steps: Step, result: str) -> str:
        """Build the steps as a list of one record, which gains a field at each step.

        Nested lambdas would double the planning time at each level.
        """
        (first, start), *rest = steps.items()
        name = re.compile(rf"'[^']*'|\b({'|'.join(steps)})\b")  # but not within a text

        def from_record(expression: str) -> str:
            return name.sub(
                lambda x: f"struct_extract(_step, '{x[1]}')" if x[1] else x[0], expression
            )

        record = f"[struct_pack({first} := {start})]"
        for field, expression in rest:
            grown = f"struct_insert(_step, {field} := {from_record(expression)})"
            record = f"[{grown}\n      FOR _step IN {record}]"
        return f"[{from_record(result)}\n      FOR _step IN {record}][1]"

    def select(self, table: str, cells: Step, answers: Step, blend: Blend | None) -> str:
        """Select with no subquery per row, which DuckDB makes a join that reorders rows."""
        if not cells:
            return super().select(table, cells, answers, blend)
        rows = f"SELECT *,\n{_named(cells)}\n  FROM {table} AS t\n  {_no_column(table, answers)}"
        if not blend:
            own = f"t.* EXCLUDE ({', '.join(cells)})"
            return f"SELECT {own},\n{_named(answers)}\nFROM ({rows}) AS t;\n"
        whole = {f"_whole{at}": answer for at, answer in enumerate(answers.values())}
        added = {"_row": "row_number() OVER ()", **whole}
        either = {
            name: f"COALESCE({known}, {blend.answers.get(name, 'NULL')})"
            for name, known in zip(answers, whole, strict=True)
        }
        gaps = f"SELECT _row,\n{_named(blend.cells)}\n    FROM _rows WHERE _whole0 IS NULL"
        return (
            f"WITH RECURSIVE {blend.edges},\n"
            f"_rows AS MATERIALIZED (SELECT *,\n{_named(added)}\n  FROM ({rows})),\n"
            f"{self.walk(blend, ['_row', *blend.cells], f' FROM ({gaps})')}\n"
            f"SELECT t.* EXCLUDE ({', '.join([*cells, *added])}),\n{_named(either)}\n"
            f"FROM _rows AS t LEFT JOIN (SELECT _row,\n{_named(blend.sums)}\n"
            "  FROM _walk GROUP BY _row) AS sums ON sums._row = t._row\nORDER BY t._row;\n"
        )


DIALECTS = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "duckdb": DuckDB()}


def plain_select(table: str, answers: Step, refusals: Iterable[str]) -> str:
    """Select the table's rows and the `answers`. Each refusal is NULL, or else an error."""
    columns = ",\n".join(f"  {expression} AS {name}" for name, expression in answers.items())
    lines = [f"SELECT t.*,\n{columns}", f"FROM {table} AS t", _no_column(table, answers)]
    if checks := [f"  AND {refusal} IS NULL" for refusal in refusals]:
        note = "-- These drop no row, but stop at a cell that needs the export with cells=text."
        lines += [note, *checks]
    return "\n".join(lines) + ";\n"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    """A CASE with a line for each condition and its result."""
    lines = "".join(f"\n      WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE{lines}\n      ELSE {otherwise} END" if lines else otherwise


def look_up(key: str, results: dict[str, str], otherwise: str) -> str:
    pairs = "".join(f" WHEN {known} THEN {result}" for known, result in results.items())
    return f"CASE {key}{pairs} ELSE {otherwise} END" if pairs else otherwise


def _given(result: str, step: Step) -> str:
    """An expression that may use the step's names."""
    # The offset keeps the planner from working out a name again wherever it is used.
    return f"(SELECT {result}\n  FROM (SELECT\n{_named(step)}\n  LIMIT 1 OFFSET 0) AS step)"


def _no_column(table: str, names: Iterable[str]) -> str:
    """A WHERE that always holds, but fails as ambiguous if the table has one of these names."""
    added = ", ".join(f"1 AS {name}" for name in names)
    return (
        "-- If a name here is ambiguous, the table has it already: export again with a prefix.\n"
        f"WHERE NOT EXISTS (SELECT {', '.join(names)} "
        f"FROM {table} AS own, (SELECT {added}) AS added WHERE 1 = 0)"
    )


def _named(step: Step) -> str:
    return ",\n".join(f"    {expression} AS {name}" for name, expression in step.items())
