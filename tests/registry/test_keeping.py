"""Backups, and cleaning up."""

import json
import os
import time
from contextlib import closing
from datetime import timedelta
from zipfile import ZipFile

import pytest
from sqlalchemy import inspect, select

from graftwood.backend import Backend
from graftwood.datasets.stored import delete_dataset
from graftwood.errors import ConflictError, InputError
from graftwood.registry.backup import restore_backup, write_backup
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.records import Record
from graftwood.settings import Settings
from tests.jobs.helpers import open_backend, upload
from tests.releases.record import FOLDER

BACKUP = min(FOLDER.glob("*/backup.zip"))
DAY = timedelta(days=1)


@pytest.fixture
def backend(tmp_path, database_url):
    """With one of everything."""
    with open_backend(home=tmp_path, database_url=database_url) as backend:
        restore_backup(backend.database, backend.storage, BACKUP)
        yield backend


@pytest.fixture
def blank(tmp_path):
    with closing(Backend(Settings(tmp_path / "blank"))) as backend:
        yield backend


def contents(backend):
    with backend.database.snapshot() as connection:
        rows = {
            name: sorted(map(repr, connection.execute(select(table))))
            for name, table in Record.metadata.tables.items()
            if name != "installation"
        }
    return rows, sorted(file[:2] for file in backend.storage.files())


def test_a_backup_restores_every_row_and_file(backend, blank, tmp_path):
    upload(backend)
    path = tmp_path / "backup.zip"
    assert write_backup(backend.database, backend.storage, path) == []
    assert path.stat().st_mode & 0o077 == 0
    restore_backup(blank.database, blank.storage, path)
    assert contents(blank) == contents(backend)
    with pytest.raises(ConflictError, match="already holds"):
        restore_backup(backend.database, backend.storage, BACKUP)
    assert contents(blank) == contents(backend)


def test_a_dataset_deleted_meanwhile_leaves_the_backup_whole(backend, blank, tmp_path, monkeypatch):
    doomed, locate = [upload(backend)], backend.storage.locate

    def delete_then_locate(name):
        while doomed:
            delete_dataset(backend, doomed.pop().id, force=False)
        return locate(name)

    monkeypatch.setattr(backend.storage, "locate", delete_then_locate)
    path = tmp_path / "backup.zip"
    assert write_backup(backend.database, backend.storage, path) == []
    restore_backup(blank.database, blank.storage, path)
    assert contents(blank) == contents(backend)


def test_a_file_that_storage_has_lost_is_reported(backend, tmp_path):
    lost = next(backend.storage.files())
    backend.storage.remove_named(lost.name)
    assert write_backup(backend.database, backend.storage, tmp_path / "b.zip") == [lost.name]


@pytest.mark.parametrize(
    ("member", "change", "refusal"),
    [
        ("manifest", lambda old: json.dumps(json.loads(old) | {"schema": "x"}), "newer release"),
        ("tables/events", lambda old: old.partition(b"\n")[2], "not whole"),
        ("files/", lambda old: old + b" ", "has changed"),
    ],
)
def test_a_bad_archive_restores_nothing(blank, tmp_path, member, change, refusal):
    with ZipFile(BACKUP) as good, ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in good.namelist():
            content = good.read(name)
            bad.writestr(name, change(content) if name.startswith(member) else content)
    with pytest.raises((InputError, ConflictError), match=refusal):
        restore_backup(blank.database, blank.storage, tmp_path / "bad.zip")
    assert inspect(blank.database.engine).get_table_names() == []
    assert not [path for path in (tmp_path / "blank").glob("files/**/*") if path.is_file()]


def test_only_old_unused_files_of_ours_are_removed(backend, tmp_path):
    folder, before = tmp_path / "files", contents(backend)

    def put(storage, text):
        (tmp_path / "source").write_text(text)
        return storage.put(tmp_path / "source")

    put(backend.storage, "unused"), put(backend.storage.scores_of("ds_0"), "scores")
    for name in ("0123456789abcdef.partial", "notes.txt"):
        (folder / name).touch()
    for path in folder.rglob("*"):
        os.utime(path, (time.time() - 2 * 86_400,) * 2)
    young = put(backend.storage, "young")

    listed = remove_unused(backend.database, backend.storage, DAY, dry_run=True)
    assert len(listed) == 3
    assert remove_unused(backend.database, backend.storage, DAY, dry_run=False) == listed
    assert backend.storage.has(young)
    assert (folder / "notes.txt").exists()
    backend.storage.remove(young)
    assert contents(backend) == before


def test_the_wrong_database_removes_nothing(backend, tmp_path):
    with open_backend(home=tmp_path / "other") as other:
        for _ in ("when it is new", "when it has files of its own"):
            with pytest.raises(ConflictError, match="knows none"):
                remove_unused(other.database, backend.storage, timedelta(), dry_run=False)
            upload(other)
