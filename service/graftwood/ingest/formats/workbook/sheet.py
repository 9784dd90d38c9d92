"""What the scans of xlsx, xls and ods share: a sheet's facts, size checks and choosing a sheet.

fastexcel allocates every cell between a sheet's corners, and a failed allocation ends the process.
So sizes are checked before it sees the file. Rows and columns count from 0.
"""

import re
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile

from graftwood.errors import GraftwoodError, InputError
from graftwood.ingest.options import Limits
from graftwood.trees.wording import shown

BUILT_IN_FORMATS = {9: "0%", 10: "0.00%", 46: "[h]:mm:ss"}
"""Those of Excel's own number formats that change what a cell means, by their numbers."""
DAYS_BEFORE_1904 = 1462
_BYTES_PER_CELL = 32
_MOST_LISTED = 10


class Area(NamedTuple):
    top: int
    left: int
    bottom: int
    right: int


@dataclass
class Tally:
    """How many cells there are of some kind, and the reference of the first."""

    count: int = 0
    first: str | None = None

    def add(self, count: int, first: str | None) -> None:
        self.count, self.first = self.count + count, self.first or first


@dataclass
class Sheet:
    """A sheet's size, and what fastexcel misreads or does not report about its cells.

    errors: cells such as #DIV/0!.
    uncalculated, zeros: formulas with no stored result, and those whose result is 0.
    elapsed: by column, the rows that are formatted as durations.
    overrides: by column and row, what fastexcel misreads: milliseconds, or None for an error.
    percents: the columns that show a number as a percentage.
    day_offset: what to add to the workbook's day numbers to get the usual ones.
    others: the other visible sheets that have cells, if no sheet was asked for.
    """

    name: str
    visible: bool = True
    cells: int = 0
    height: int = 0
    width: int = 0
    formulas: int = 0
    errors: Tally = field(default_factory=Tally)
    uncalculated: Tally = field(default_factory=Tally)
    zeros: Tally = field(default_factory=Tally)
    merged: list[Area] = field(default_factory=list)
    elapsed: dict[int, list[int]] = field(default_factory=lambda: defaultdict(list))
    overrides: dict[int, dict[int, int | None]] = field(default_factory=lambda: defaultdict(dict))
    percents: set[int] = field(default_factory=set)
    day_offset: int = 0
    others: list[str] = field(default_factory=list)

    def reach(self, height: int, width: int, limits: Limits) -> None:
        """Grow to at least this size, or refuse it."""
        if height > self.height or width > self.width:
            self.height, self.width = max(self.height, height), max(self.width, width)
            subject = f"Sheet {shown(self.name)}"
            limits.check("columns", self.width, subject)
            limits.check("unpacked_bytes", self.height * self.width * _BYTES_PER_CELL, subject)


def check_together(sheets: Sequence[Sheet], limits: Limits) -> None:
    """Check the sheets' total size, for formats whose sheets fastexcel loads all at once."""
    cells = sum(sheet.height * sheet.width for sheet in sheets)
    limits.check("unpacked_bytes", cells * _BYTES_PER_CELL)


def choose_sheet(
    sheets: Sequence[Sheet], asked: str | None, measure: Callable[[Sheet], None] | None = None
) -> tuple[Sheet, list[str]]:
    """The sheet that is asked for by name or number, or else the fullest visible one."""
    wanted = [s for s in sheets if s.visible] if asked is None else [_find(str(asked), sheets)]
    if measure:
        for sheet in wanted:
            measure(sheet)
    chosen = max(wanted, key=lambda sheet: sheet.cells, default=None)
    if chosen is None or not chosen.cells:
        subject = "The workbook" if asked is None else f"Sheet {shown(asked)}"
        raise InputError("empty_file", f"{subject} is empty.")
    others = [sheet for sheet in wanted if sheet is not chosen]
    chosen.others = [sheet.name for sheet in others if sheet.cells]
    warning = f"Sheet {shown(chosen.name)} was read. `sheet` chooses another: {_listed(others)}."
    return chosen, [warning] if others else []


class Styles(NamedTuple):
    """The numbers of the cell styles that show a duration, such as [h]:mm, or a percentage."""

    elapsed: set[int]
    percent: set[int]

    @classmethod
    def of(cls, number_formats: Sequence[str]) -> "Styles":
        # A sign that is quoted or escaped is only shown, and scales nothing.
        bare = [re.sub(r'"[^"]*"|[\\_*].', "", each).lower() for each in number_formats]
        elapsed = {at for at, each in enumerate(bare) if re.search(r"\[(?:h+|m+|s+)\]", each)}
        return cls(elapsed, {at for at, each in enumerate(bare) if "%" in each})


def reference(row: int, column: int) -> str:
    """Such as B3."""
    letters = ""
    while column >= 0:
        letters, column = chr(ord("A") + column % 26) + letters, column // 26 - 1
    return f"{letters}{row + 1}"


def locked() -> InputError:
    detail = "The file is password-protected. Save a copy without the password, and send that."
    return InputError("unreadable_file", detail)


def damaged(form: str) -> InputError:
    detail = f"The file is not a whole {form} workbook: it is cut short, damaged or locked."
    return InputError("malformed_file", detail)


def _find(asked: str, sheets: Sequence[Sheet]) -> Sheet:
    known = {str(number): sheet for number, sheet in enumerate(sheets, 1)}
    known |= {sheet.name.casefold(): sheet for sheet in sheets}
    if asked.casefold() not in known:
        detail = f"`sheet`: the workbook has no sheet {shown(asked)}, only {_listed(sheets)}."
        raise InputError("invalid_option", detail)
    return known[asked.casefold()]


def _listed(sheets: Sequence[Sheet]) -> str:
    names = ", ".join(shown(sheet.name) for sheet in sheets[:_MOST_LISTED])
    return names + (", …" if sheets[_MOST_LISTED:] else "")


_DAMAGE = (BadZipFile, EOFError, LookupError, OSError, RuntimeError, SyntaxError, ValueError)


@contextmanager
def open_archive(path: Path, form: str, limits: Limits) -> Iterator[ZipFile]:
    """Open an xlsx or ods zip. Damage, even if met inside the block, raises InputError."""
    try:
        with ZipFile(path) as archive:
            limits.check("unpacked_bytes", sum(part.file_size for part in archive.infolist()))
            # This also shows that no part is larger than it says.
            if archive.testzip():
                raise BadZipFile
            yield archive
    except GraftwoodError:
        raise
    except (*_DAMAGE, zlib.error):
        raise damaged(form) from None
