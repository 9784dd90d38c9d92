"""Datasets from earlier releases keep their rows, cells and scores, whatever today's readers do.

`record_cells.py` made the backups, from the faulty inputs that each release accepted.
"""

import json
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import polars as pl
import pytest

from graftwood.backend import Backend
from graftwood.cli.commands.operations import restore
from graftwood.cli.work.database import migrate_datasets
from graftwood.datasets import migration
from graftwood.datasets.stored import as_json, find, original_grid, profile
from graftwood.datasets.upload import columns_of
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.read import read_grid
from graftwood.jobs.runner import run_job
from graftwood.jobs.submit import submit
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.datasets import without_cells
from graftwood.registry.files.in_use import files_in_use
from graftwood.settings import Settings
from tests.jobs.helpers import look
from tests.registry.helpers import run
from tests.support.servers import SeaweedFS

RELEASES = pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])


def archive_of(release):
    return Path(__file__).with_name(f"cells-{release}.zip")


@pytest.fixture
def release():
    return "0.2.0"


@pytest.fixture
def recorded(release):
    with ZipFile(archive_of(release)) as archive:
        return json.loads(archive.read("recorded.json"))


@pytest.fixture
def backend(tmp_path, release):
    """The release's store with today's schema, and with no dataset migrated yet."""
    with closing(Backend(Settings(home=tmp_path))) as backend:
        restore_backup(backend.database, backend.storage, archive_of(release))
        yield backend


def grid_of(backend, was):
    return original_grid(backend, find(backend, was["id"]))[0]


def cells_of(grid):
    return {cells.name: cells.to_physical().cast(pl.String).to_list() for cells in grid.columns}


def waiting(backend):
    return [dataset.id for dataset in run(backend.database, without_cells)]


def answers(scores, width):
    """The columns that a file of scores has after the user's own."""
    separator = max(",;\t", key=scores.partition("\n")[0].count)
    frame = pl.read_csv(scores.encode(), separator=separator, infer_schema=False)
    return [cells.to_list() for cells in frame.get_columns()[width:]]


def check_scores(backend, recorded):
    for name, was in recorded.items():
        if "scores" in was:
            job = submit(backend, "score", was["model"], {"dataset": was["id"], "version": 1})
            run_job(backend, job.id)
            job = look(backend, job)
            assert job.state == "succeeded", (name, job.error)
            with backend.storage.scores_of(was["id"]).open(job.result["sha256"]) as file:
                scores, width = file.read().decode(), len(was["cells"])
            assert answers(scores, width) == answers(was["scores"], width), name


@RELEASES
def test_datasets_keep_their_rows_cells_and_scores(backend, recorded):
    migrate_datasets(backend.database, backend.settings)
    assert not waiting(backend)
    differing = {}
    for name, was in recorded.items():
        grid = grid_of(backend, was)
        assert "edition" not in find(backend, was["id"]).reading
        assert [cells.name for cells in grid.columns] == list(was["cells"]), name
        for cells in grid.columns:
            old = pl.Series(was["cells"][cells.name], dtype=pl.String)
            new = cells.to_physical().cast(pl.String)
            if cells.dtype == pl.Float64:  # taken from the typed table
                old, new = old.cast(pl.Float64, strict=False), cells
            if not new.equals(old):
                differing[name, cells.name] = old.to_list()[:3], new.to_list()[:3]
        assert grid.lines is None or list(grid.lines) == was["lines"], name
    assert not differing
    assert cells_of(grid_of(backend, recorded["spelled.csv"])) == recorded["spelled.csv"]["cells"]
    check_scores(backend, recorded)


@RELEASES
def test_scores_are_the_same_when_no_upload_can_be_read(backend, recorded, monkeypatch):
    def refuse(*_):
        raise InputError("malformed_file", "Later readers are stricter.")

    monkeypatch.setattr(migration, "read_grid", refuse)
    check_scores(backend, recorded)


def test_spellings_are_kept_when_the_readers_find_more_rows_and_other_values(
    backend, recorded, monkeypatch
):
    def read_otherwise(*arguments):
        grid, options = read_grid(*arguments)
        columns = [pl.concat([pl.Series(cells.name, ["note"]), cells]) for cells in grid.columns]
        columns[5] = columns[5] + "00"
        return replace(grid, columns=columns, lines=[2, *grid.lines]), options

    monkeypatch.setattr(migration, "read_grid", read_otherwise)
    grid = grid_of(backend, was := recorded["spelled.csv"])
    sizes = ["0.0", "1.0", "2.0", "3.0", None, *["0.0", "1.0", "2.0", "3.0", "4.0"] * 3]
    assert cells_of(grid) == was["cells"] | {"size": sizes}
    assert list(grid.lines) == was["lines"]


def test_a_lost_file_stops_nothing_and_is_asked_for_again(backend, recorded, tmp_path, capsys):
    names = ("spelled.csv", "orders.csv", "declared.arff")
    no_upload, no_table, neither = (find(backend, recorded[name]["id"]) for name in names)
    with backend.storage.open(neither.parquet_digest) as file:
        (tmp_path / "kept").write_bytes(file.read())
    for digest in (no_upload.original_digest, neither.original_digest):
        backend.storage.remove(digest)
    for digest in (no_table.parquet_digest, neither.parquet_digest):
        backend.storage.remove(digest)

    migrate_datasets(backend.database, backend.settings)

    assert f"declared.arff ({neither.id}) is not migrated" in capsys.readouterr().err
    assert neither.id in waiting(backend)
    with pytest.raises(ConflictError, match="not in storage"):
        original_grid(backend, neither)
    backend.storage.put(tmp_path / "kept")
    check_scores(backend, {name: recorded[name] for name in names})


def test_an_interrupted_migration_goes_on_where_it_stopped(backend, monkeypatch):
    everything, stops_at, read = waiting(backend), 3, []

    def interrupt(*arguments):
        read.append(arguments)
        if len(read) == stops_at:
            raise KeyboardInterrupt
        return read_grid(*arguments)

    monkeypatch.setattr(migration, "read_grid", interrupt)
    with pytest.raises(KeyboardInterrupt):
        migrate_datasets(backend.database, backend.settings)
    assert waiting(backend) == everything[stops_at - 1 :]
    migrate_datasets(backend.database, backend.settings)
    assert (waiting(backend), len(read)) == ([], len(everything) + 1)


def test_restore_migrates(tmp_path, database_url, recorded, monkeypatch):
    settings = Settings(home=tmp_path, database_url=database_url)
    monkeypatch.setattr(Settings, "from_environment", lambda: settings)
    restore.callback(archive_of("0.2.0"), take_over=False)
    with closing(Backend(settings)) as backend:
        assert not waiting(backend)
        assert {file.name for file in backend.storage.files()} == run(
            backend.database, files_in_use
        )
        assert cells_of(grid_of(backend, was := recorded["spelled.csv"])) == was["cells"]


def test_a_store_is_backed_up_before_it_is_migrated(tmp_path):
    with ZipFile(Path(__file__).parents[1] / "releases/0.2.0/home.zip") as archive:
        archive.extractall(tmp_path / "home")
    with closing(Backend(Settings(home=tmp_path / "home"))) as backend:
        assert write_backup(backend.database, backend.storage, tmp_path / "backup") == []
    with ZipFile(tmp_path / "backup") as archive:
        assert any(name.startswith("files/") for name in archive.namelist())


@pytest.mark.parametrize("release", ["0.1.0"])
def test_a_date_beyond_the_calendar_is_kept_and_shown(backend, recorded):
    was = recorded["far.parquet"]
    dates = grid_of(backend, was).columns[0]
    assert as_json(dates)[:2] == ["1970-01-01", "5881580-07-11"]
    assert profile(columns_of(find(backend, was["id"]))[0], dates)["max"] == "5881580-07-11"


def test_datasets_in_a_bucket_are_migrated(tmp_path, recorded, monkeypatch):
    with SeaweedFS() as bucket:
        for name, value in bucket.variables.items():
            monkeypatch.setenv(name, value)
        with closing(Backend(Settings(home=tmp_path, storage_url=bucket.URL))) as backend:
            restore_backup(backend.database, backend.storage, archive_of("0.2.0"))
            migrate_datasets(backend.database, backend.settings)
            assert not waiting(backend)
            assert cells_of(grid_of(backend, was := recorded["spelled.csv"])) == was["cells"]
