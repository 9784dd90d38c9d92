"""Large uploads are read by another process, with the same results and the same refusals."""

import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psutil
import pytest

from graftwood.errors import InputError, LimitError
from graftwood.ingest.options import Limits
from graftwood.ingest.process import LARGE_BYTES, Reader
from graftwood.ingest.stored import write_parquet
from tests.support.machine import wait_for_exit, wait_until

ROWS = LARGE_BYTES // 8


@pytest.fixture
def reader():
    with closing(Reader()) as reader:
        yield reader


def large(folder, last_line="", **limits):
    rows = "".join(f"{n}.5,{n % 3:03},é{n % 2}\n" for n in range(ROWS))
    (folder / "file").write_text(f"size,code,kind\n{rows}{last_line}", encoding="utf-8")
    return {
        "path": str(folder / "file"),
        "file_name": "large.csv",
        "names_path": None,
        "options": {"types": {"kind": "ignored"}},
        "limits": vars(Limits(**limits)),
        "parquet_path": str(folder / "parquet"),
        "cells_path": str(folder / "cells"),
    }


def spare_of(reader):
    before = set(psutil.Process().children())
    reader.expect(LARGE_BYTES)
    reader.expect(None)
    (spare,) = set(psutil.Process().children()) - before
    return spare


def test_a_waiting_process_gives_way_reads_as_this_one_would_and_stays(reader, tmp_path):
    order, spare = large(tmp_path), spare_of(reader)
    wait_until(lambda: spare.nice() > os.nice(0) or spare.nice() == 19, "a lower priority")

    description = reader.read(order)

    assert reader.read(order) == description
    assert reader._spare.pid == spare.pid
    assert description == write_parquet(order | {"parquet_path": str(tmp_path / "here")})
    assert (description["rows"], len(description["warnings"])) == (ROWS, 1)
    assert (tmp_path / "parquet").read_bytes() == (tmp_path / "here").read_bytes()


def test_refusals_keep_their_kind_and_their_place(reader, tmp_path):
    with pytest.raises(InputError, match=f"line {ROWS + 2}") as refusal:
        reader.read(large(tmp_path, "1,2"))
    assert refusal.value.code == "row_too_short"
    with pytest.raises(LimitError, match="2 columns"):
        reader.read(large(tmp_path, columns=2))


def test_a_process_killed_while_reading_is_a_refusal(reader, tmp_path):
    order, spare = large(tmp_path), spare_of(reader)
    spare.suspend()
    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(reader.read, order)
        wait_until(lambda: reader._spare is None, "the spare to be taken")
        spare.kill()
        assert reading.exception().code == "out_of_memory"


def test_a_spare_that_died_is_not_used_and_an_unused_one_is_ended(reader, tmp_path):
    spare = spare_of(reader)
    spare.kill()
    wait_for_exit([spare])
    assert reader.read(large(tmp_path))["rows"] == ROWS

    spare = psutil.Process(reader._spare.pid)
    reader.close()
    assert not spare.is_running()
