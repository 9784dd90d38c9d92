import io
import re
from datetime import UTC, datetime, time, timedelta
from decimal import Decimal

import duckdb
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from graftwood.datasets.stored import as_json
from graftwood.errors import LimitError
from graftwood.ingest.options import Limits, ReadOptions
from graftwood.ingest.read import read_grid
from graftwood.ingest.requests.bodies.arrow import read_parquet

ENDS = [datetime.fromisoformat(end) for end in ("0001-01-01", "9999-12-31T23:59:59")]
FAR = pa.array([0, 2**31 - 1], pa.date32())


def parquet(x, other=(1, 5), **options):
    file = io.BytesIO()
    pq.write_table(pa.table({"x": x, "y": other}), file, **options)
    return file.getvalue()


@pytest.fixture
def cells(tmp_path):
    def cells(content, **options):
        (path := tmp_path / "upload").write_bytes(content)
        grid, _ = read_grid(path, "upload", None, ReadOptions(**options), Limits())
        return {column.name: as_json(column) for column in grid.columns}

    return cells


@pytest.mark.parametrize("zone", ["+05:30", "-03:30", "Asia/Kolkata", "Mars/Olympus"])
def test_a_moment_in_any_zone_is_read_in_utc(cells, zone, capfd):
    moments = pa.array([datetime(2024, 1, 1, 6, 30, tzinfo=UTC), None], pa.timestamp("us", zone))
    assert cells(parquet(moments)) == {"x": ["2024-01-01T06:30:00", None], "y": [1, 5]}
    assert "2024-01-01" in cells(parquet(pa.ListArray.from_arrays([0, 1, 2], moments)))["x"][0]
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_durations_are_seconds_whatever_is_beside_them(cells, unit):
    lengths = pa.array([timedelta(hours=36), None], pa.duration(unit))
    for other in ([1, 5], pa.array([0, 1], pa.timestamp("ms", "+05:30"))):
        assert cells(parquet(lengths, other))["x"] == [129_600, None]


def test_durations_are_a_duration_feature_when_asked(cells, read):
    content = parquet(pa.array([timedelta(hours=36), None], pa.duration("ns")))
    assert cells(content, types={"x": "duration"})["x"] == ["36:00:00", None]
    assert read(content, types={"x": "duration"}).columns[0].type == "duration"


def test_wide_decimals(cells, read, refusal):
    kind, long = pa.decimal256(50, 2), "-" + "1" * 45 + ".5"
    content = parquet(pa.array([Decimal("1.25"), Decimal(-100)], kind))
    assert read(content).frame["x"].to_list() == [1.25, -100]
    assert cells(parquet(pa.array([Decimal(long), None], kind)))["x"] == [long, None]
    nested = parquet(pa.array([[Decimal(1)], None], pa.list_(kind)))
    assert "Column 'x' has decimals of more than 38 digits" in refusal(nested)


@pytest.mark.parametrize("store_schema", [False, True])
def test_int96_dates_span_the_calendar(cells, store_schema):
    nested = [[moment] for moment in ENDS]
    content = parquet(ENDS, nested, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert cells(content)["x"] == ["0001-01-01", "9999-12-31T23:59:59"]
    assert "9999-12-31" in cells(content)["y"][1]


def test_a_date_beyond_the_calendar_is_refused_or_missing(read, refusal):
    assert "Row 2, column 'x': '5881580-07-11' is outside the years" in refusal(parquet(FAR))
    dataset = read(parquet(FAR), unreadable="missing")
    assert as_json(dataset.frame["x"]) == ["1970-01-01", None]
    assert "1 date outside the years 1 to 9999" in dataset.warnings[0]


def test_times_of_day(cells):
    assert cells(parquet([time(0), time(1, 2, 3, 500_000)]))["x"] == ["00:00:00", "01:02:03.500"]


def test_a_pandas_index_is_left_out(read):
    frame = pd.DataFrame({"x": [1, 5, 2], "key": list("pqr"), "class": list("aba")}, [7, 3, 4])
    dataset = read(frame.to_parquet())
    assert dataset.frame.columns == ["x", "key", "class"]
    assert "pandas index: column '__index_level_0__'" in dataset.warnings[0]
    keyed = frame.set_index("key", append=True).to_parquet()
    assert read(keyed).frame.columns == ["x", "class"]
    assert read(keyed, types={"key": "ignored"}).frame.columns == ["key", "x", "class"]
    assert not read(frame[["x", "class"]].reset_index(drop=True).to_parquet()).warnings


@pytest.mark.parametrize("store_schema", [False, True])
def test_types_that_polars_lacks_stand_side_by_side(cells, store_schema):
    wide = pa.array([Decimal("1.25"), None], pa.decimal256(50, 2))
    content = parquet(wide, ENDS, use_deprecated_int96_timestamps=True, store_schema=store_schema)
    assert cells(content) == {"x": ["1.25", None], "y": ["0001-01-01", "9999-12-31T23:59:59"]}


def test_a_list_view_is_read_and_durations_beside_it_keep_their_unit(cells):
    views, lengths = pa.array([[1], None], pa.list_view(pa.int8())), [timedelta(hours=1), None]
    assert cells(parquet(views, lengths)) == {"x": ["[1]", None], "y": [3600, None]}


def test_a_footer_cannot_understate_the_pages():
    content = parquet(["x" * 3_000_000, "y"], compression="zstd", write_statistics=False)
    size = pq.read_metadata(io.BytesIO(content)).row_group(0).column(0).total_uncompressed_size
    start = len(content) - 8 - int.from_bytes(content[-8:-4], "little")
    stated = bytes((2 * size >> shift) & 127 | 128 * (shift < 21) for shift in (0, 7, 14, 21))
    content = content[:start] + content[start:].replace(stated, b"\x82\x80\x80\x00")
    assert pq.read_metadata(io.BytesIO(content)).row_group(0).column(0).total_uncompressed_size == 1
    with pytest.raises(LimitError, match="The body unpacks"):
        read_parquet(content, 1_000_000, 10)


def test_a_whole_file_that_cannot_be_read_is_refused_with_its_cause(refusal, tmp_path):
    duckdb.sql("select 1 as x, interval 1 month as term").write_parquet(str(tmp_path / "terms"))
    assert "Column 'term' has the type INTERVAL" in refusal((tmp_path / "terms").read_bytes())
    pq.write_table(pa.table([[1], ["x"]], names=["age", "age"]), file := io.BytesIO())
    assert re.match("duplicate_column: .*'age'", refusal(file.getvalue()))
