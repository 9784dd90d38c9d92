"""What each database spells in its own way."""

from collections.abc import Iterable

from graftwood.trees.reading.numbers import PLAIN_NUMBER
from graftwood.trees.reading.record import SPACES

Step = dict[str, str]
"""Named expressions, which may use the names of earlier steps."""


class Dialect:
    """The parts of a query that differ. `column`, `text` and the like are SQL expressions."""

    character, greatest = "chr", "greatest"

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
        raise NotImplementedError

    def as_number(self, column: str) -> str:
        # By way of text a `real` 0.1 stays 0.1; widened, it would pass a threshold of 0.1.
        return f"CAST({self.trimmed(column)} AS DOUBLE PRECISION)"

    def milliseconds(self, column: str, type: str) -> str:
        """A date, a time or a duration as a tree has it."""
        raise NotImplementedError

    def refusal(self, column: str, message: str) -> str:
        """An expression that ends the query with an error, which shows the message and the cell."""
        return f"CAST({self.text(message)} || CAST({column} AS TEXT) AS DOUBLE PRECISION)"

    def select(self, table: str, steps: list[Step], answer: str) -> str:
        """The table's rows with `answer`, which follows from the steps, as `prediction`."""
        if not steps:
            return f"SELECT t.*,\n  {answer} AS prediction\nFROM {table} AS t;\n"
        rows = f"SELECT\n{_named(steps[0])}"
        # The offset keeps the planner from working out a name again wherever it is used.
        for step in steps[1:]:
            rows = f"SELECT *,\n{_named(step)}\n  FROM ({rows}\n  LIMIT 1 OFFSET 0) AS step"
        prediction = f"(SELECT {answer}\n  FROM ({rows}\n  LIMIT 1 OFFSET 0) AS step)"
        return self.select(table, [], prediction)


class SQLite(Dialect):
    character, greatest = "char", "max"

    def is_boolean(self, column: str, truth: bool) -> str:
        return f"typeof({column}) IN ('integer', 'real') AND {column} = {int(truth)}"

    def is_number(self, column: str) -> str:
        # Compared with a number, text becomes one only if the whole of it is a number.
        return f"CAST({self.trimmed(column)} AS NUMERIC) = {self.trimmed(column)}"

    def as_number(self, column: str) -> str:
        # A REAL would lose digits as text.
        cell = f"CASE typeof({column}) WHEN 'text' THEN {self.trimmed(column)} ELSE {column} END"
        return f"CAST({cell} AS REAL)"

    def milliseconds(self, column: str, type: str) -> str:
        text = self.trimmed(column)
        if type == "date":
            since = f"round((julianday({text}) - julianday('1970-01-01')) * 86400000)"
            # A spreadsheet's serial number would pass for a Julian day before the year 0.
            return f"CASE WHEN julianday({text}) >= julianday('0000-01-01') THEN {since} END"
        # Its own functions take no hour past 24, so they are given only what follows the hours.
        rest = f"julianday('00' || substr({text}, instr({text}, ':'))) - julianday('00:00')"
        size = f"abs(CAST({text} AS INTEGER)) * 3600000 + round(({rest}) * 86400000)"
        shape = "*[0-9]:*" if type == "time" else "*[0-9]:*:*"
        return (
            f"CASE WHEN {text} GLOB '{shape}' AND {text} NOT GLOB '*[^0-9:.-]*' "
            f"THEN ({size}) * (1 - 2 * ({text} GLOB '-*')) END"
        )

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

    def is_number(self, column: str) -> str:
        return f"{self.trimmed(column)} ~ {self.text(f'^{PLAIN_NUMBER.pattern}$')}"

    def milliseconds(self, column: str, type: str) -> str:
        return f"floor(CAST(EXTRACT(EPOCH FROM {column}) AS NUMERIC) * 1000)"


class DuckDB(Dialect):
    def number(self, number: float) -> str:
        """With an exponent, or it would be a DECIMAL, which rounds on its way to a DOUBLE."""
        written = super().number(number)
        return written if "e" in written else f"{written}e0"

    def is_number(self, column: str) -> str:
        return f"regexp_full_match({self.trimmed(column)}, {self.text(PLAIN_NUMBER.pattern)})"

    def milliseconds(self, column: str, type: str) -> str:
        return f"floor(epoch_us({column}) / 1000)"

    def select(self, table: str, steps: list[Step], answer: str) -> str:
        """With no subquery for each row, which DuckDB would make a join that reorders the rows."""
        if not steps:
            return super().select(table, steps, answer)
        for step in steps:
            table = f"(SELECT *,\n{_named(step)}\n  FROM {table} AS t)"
        names = ", ".join(name for step in steps for name in step)
        return f"SELECT t.* EXCLUDE ({names}),\n  {answer} AS prediction\nFROM {table} AS t;\n"


DIALECTS = {"sqlite": SQLite(), "postgresql": PostgreSQL(), "duckdb": DuckDB()}


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def case(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    """A CASE with a line for each condition and its result."""
    lines = "".join(f"\n      WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE{lines}\n      ELSE {otherwise} END" if lines else otherwise


def _named(step: Step) -> str:
    return ",\n".join(f"    {expression} AS {name}" for name, expression in step.items())
