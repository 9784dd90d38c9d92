from datetime import date, datetime, time

import fastexcel
import polars as pl
import pytest

from graftwood.errors import LimitError
from graftwood.output.files import SHEET_COLUMNS, SHEET_ROWS, write_xlsx


def test_days_before_excels_calendar_are_written_as_text(tmp_path):
    days = [date(1850, 1, 1), date(1900, 1, 1), date(1900, 3, 1)]
    moments = [datetime.combine(day, time(6)) for day in days]
    write_xlsx(["day", "moment"], pl.DataFrame([days, moments], orient="col"), tmp_path / "a.xlsx")
    sheet = fastexcel.read_excel(tmp_path / "a.xlsx").load_sheet(0, dtypes="string")
    assert sheet.to_polars().rows() == [
        ("1850-01-01", "1850-01-01T06:00:00"),
        ("1900-01-01", "1900-01-01T06:00:00"),
        ("1900-03-01 00:00:00", "1900-03-01 06:00:00"),
    ]


@pytest.mark.parametrize(("rows", "columns"), [(SHEET_ROWS + 1, 1), (1, SHEET_COLUMNS + 1)])
def test_a_table_that_outgrows_a_sheet_is_refused_and_not_cut_short(tmp_path, rows, columns):
    frame = pl.DataFrame({str(at): [0] * rows for at in range(columns)})
    with pytest.raises(LimitError, match=f"this needs {rows:,} and {columns:,}"):
        write_xlsx(frame.columns, frame, tmp_path / "a.xlsx")
    assert not (tmp_path / "a.xlsx").exists()
