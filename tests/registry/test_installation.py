"""An installation keeps to its own storage and spool, and a restored copy harms no original."""

import os
import re
import time
from contextlib import ExitStack, closing
from datetime import UTC, datetime, timedelta
from functools import partial
from zipfile import ZipFile

import pytest
from click.testing import CliRunner
from sqlalchemy import inspect, select

from graftwood.backend import Backend
from graftwood.cli import main
from graftwood.datasets.stored import delete_dataset
from graftwood.errors import ConflictError, UnavailableError
from graftwood.log.spool.spool import Spool
from graftwood.registry.files.in_use import remove_unused
from graftwood.registry.files.storage import MARK, Storage
from graftwood.registry.installation import (
    ForeignStoreError,
    SpoolFolder,
    claim_stores,
    read_installation,
)
from graftwood.registry.keys import create_key, revoke_key
from graftwood.registry.records import Webhook
from graftwood.registry.sql.migration import migrate
from graftwood.settings import Settings, variable
from tests.jobs.helpers import SIZES, upload
from tests.registry.helpers import race, run
from tests.releases.record import FOLDER
from tests.support.servers import SeaweedFS

OLD_STREAM = "1700000000-0123456789abcdef"


class Installation:
    """The command and the backend of one set of settings. `database` names a SQLite file."""

    def __init__(self, stack, home, database=None, **settings):
        if database:
            settings["database_url"] = f"sqlite:///{home.parent / database}"
        home.mkdir(exist_ok=True)
        self.variables = {variable(name): str(value) for name, value in settings.items()}
        self.variables[variable("home")] = str(home)
        self.settings = Settings.from_environment(self.variables)
        self.backend = stack.enter_context(closing(Backend(self.settings)))
        self.do = partial(run, self.backend.database)

    def run(self, *arguments, exit_code=0):
        result = CliRunner().invoke(main, map(str, arguments), env=self.variables)
        assert result.exit_code == exit_code, (result.output, result.exception)
        return result.output

    def refusal(self, *arguments):
        return self.run(*arguments, exit_code=1)

    @property
    def id(self):
        return self.do(read_installation).id

    def stored(self):
        storage = Storage(self.settings.storage_url)
        return storage.read_mark(), sorted(storage.files())


@pytest.fixture
def install(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("GRAFTWOOD_")]:
        monkeypatch.delenv(name)
    with ExitStack() as stack:
        yield lambda home, **settings: Installation(stack, tmp_path / home, **settings)


@pytest.fixture(scope="module")
def seaweed():
    with SeaweedFS() as server:
        yield server


@pytest.fixture
def bucket(seaweed, monkeypatch):
    for name, value in seaweed.variables.items():
        monkeypatch.setenv(name, value)
    return seaweed


@pytest.fixture(params=["folder", "bucket"])
def storage_url(request, tmp_path):
    if request.param == "folder":
        return str(tmp_path / "storage")
    return f"{request.getfixturevalue('bucket').URL}/{tmp_path.name}"


@pytest.fixture
def archive(tmp_path):
    return tmp_path / "backup.zip"


@pytest.fixture
def original(install, storage_url, archive):
    """It has taken in a dataset since its backup."""
    original = install("original", storage_url=storage_url)
    original.run("migrate")
    upload(original.backend)
    original.run("backup", archive)
    original.latest = upload(original.backend, SIZES + "99,red,large\n")
    return original


def old_home(install, release="0.2.0"):
    old = install("old")
    with ZipFile(FOLDER / release / "home.zip") as home:
        home.extractall(old.settings.home)
    return old


def test_a_copy_is_refused_the_originals_storage(
    install, original, storage_url, database_url, archive
):
    before = original.stored()
    copy = install("copy", database_url=database_url, storage_url=storage_url)
    refusal = copy.refusal("restore", archive)
    assert all(word in refusal for word in (original.id, "GRAFTWOOD_STORAGE_URL", "--take-over"))
    assert inspect(copy.backend.database.engine).get_table_names() == []

    apart = install("copy", database_url=database_url)
    apart.run("restore", archive)
    assert apart.stored()[0] == apart.id != original.id
    for command in (["cleanup"], ["migrate"], ["backup", archive.with_name("second.zip")]):
        assert f"another installation, {original.id}" in copy.refusal(*command)
    with pytest.raises(ForeignStoreError):
        remove_unused(copy.backend.database, copy.backend.storage, timedelta(), dry_run=False)
    copy.run("keys", "list")
    assert original.stored() == before


def test_a_take_over_disarms_an_original_that_is_running(
    install, original, storage_url, database_url, archive
):
    heir = install("heir", database_url=database_url, storage_url=storage_url)
    assert original.id in heir.run("restore", "--take-over", archive)
    upload(heir.backend, SIZES + "98,blue,large\n")
    before, backend = heir.stored(), original.backend
    assert before[0] == heir.id != original.id
    for harm in (
        lambda: remove_unused(backend.database, backend.storage, timedelta(), dry_run=False),
        lambda: delete_dataset(backend, original.latest.id, force=True),
        lambda: upload(backend, SIZES + "97,blue,large\n"),
    ):
        with pytest.raises(ForeignStoreError, match=heir.id):
            harm()
    assert heir.id in original.refusal("cleanup")
    assert heir.stored() == before


@pytest.mark.parametrize("storage_url", ["folder"], indirect=True)
def test_a_take_over_that_fails_leaves_the_original_at_work(install, original, archive, tmp_path):
    with ZipFile(archive) as good, ZipFile(tmp_path / "bad.zip", "w") as bad:
        for name in good.namelist():
            bad.writestr(name, good.read(name) + (b" " if name.startswith("files/") else b""))
    heir = install("heir", storage_url=original.settings.storage_url)
    assert "damaged" in heir.refusal("restore", "--take-over", tmp_path / "bad.zip")
    original.run("backup", tmp_path / "whole.zip")


@pytest.mark.parametrize("storage_url", ["folder"], indirect=True)
def test_a_take_over_inherits_the_spools_of_other_machines(install, original, archive):
    far = original.settings.home / "spool"
    SpoolFolder(original.settings).write_mark(original.id)
    install("copy").run("restore", archive)
    assert "GRAFTWOOD_SPOOL" in install("copy", spool=far).refusal("migrate")
    install("heir").run("restore", "--take-over", archive)
    (heir := install("heir", spool=far)).run("migrate")
    assert SpoolFolder(original.settings).read_mark() == heir.id


def test_a_new_database_is_refused_anothers_storage(install, original, storage_url, database_url):
    before = original.stored()
    new = install("new", database_url=database_url, storage_url=storage_url)
    assert original.id in new.refusal("migrate")
    assert original.stored() == before


@pytest.mark.parametrize("storage_url", ["folder"], indirect=True)
def test_a_lost_mark_is_mended_as_the_refusal_says(original, tmp_path):
    (mark := tmp_path / "storage" / MARK).unlink()
    mark.write_text(re.search(r"write (\w+) into", original.refusal("cleanup"))[1])
    original.run("cleanup")


def test_a_database_that_was_only_migrated_is_restored_into(install, database_url):
    new = install("new", database_url=database_url)
    new.run("migrate")
    new.run("restore", FOLDER / "0.2.0" / "backup.zip")
    assert new.stored()[0] == new.id


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_earlier_release_keeps_what_it_has_not_marked(install, release, archive):
    old = old_home(install, release)
    (spool := old.settings.home / "spool" / OLD_STREAM).mkdir(parents=True)
    files, backup = old.settings.storage_url, FOLDER / release / "backup.zip"
    old.run("backup", archive)
    before = old.stored()

    for shared in ({"storage_url": files}, {"spool": spool.parent}):
        assert "has not marked it" in install("copy", **shared).refusal("restore", backup)
        assert "has not marked it" in install("new", **shared).refusal("migrate")
    install("copy").run("restore", backup)
    assert "has not marked it" in install("copy", storage_url=files).refusal("cleanup")
    assert old.stored() == before

    old.run("migrate")
    assert old.stored()[0] == SpoolFolder(old.settings).read_mark() == old.id


def test_an_earlier_release_inherits_no_storage_whose_files_it_does_not_know(install, tmp_path):
    (file := tmp_path / "file").write_text("Another's rows.")
    Storage(str(tmp_path / "other")).put(file)
    old_home(install)
    assert "not marked" in install("old", storage_url=tmp_path / "other").refusal("migrate")


@pytest.mark.parametrize("options", [[], ["--take-over"]])
def test_only_a_take_over_ships_the_streams_of_an_earlier_release(install, options):
    """The original's spool is empty at the restore, and it starts again later."""
    old = old_home(install)
    new = install("new", spool=old.settings.home / "spool")
    new.run("restore", *options, FOLDER / "0.2.0" / "backup.zip")
    new.run("migrate")
    (new.settings.spool / OLD_STREAM).mkdir()
    spool = Spool(new.settings)
    spool.claim(new.backend.database)
    spool.stop()
    assert [stream.name for stream in spool.other_streams()] == [OLD_STREAM] * len(options)


def test_processes_may_start_at_once(install, storage_url, database_url):
    new = install("new", database_url=database_url, storage_url=storage_url)
    (new.settings.home / "spool").mkdir()
    migrate(new.backend.database)
    race(*[partial(claim_stores, new.backend.database, new.settings)] * 6)
    assert new.stored()[0] == SpoolFolder(new.settings).read_mark() == new.id


def test_of_installations_that_start_at_once_one_gets_the_folder(install, tmp_path):
    rivals, winners = [install(name, storage_url=tmp_path / "one") for name in "abcd"], []

    def start(rival):
        try:
            claim_stores(rival.backend.database, rival.settings)
        except ConflictError:
            return
        winners.append(rival.id)

    for rival in rivals:
        migrate(rival.backend.database)
    race(*[partial(start, rival) for rival in rivals])
    assert winners == [rivals[0].stored()[0]]


def test_a_bucket_that_does_not_exist_is_named(install, bucket, archive):
    new = install("new", storage_url="s3://mistyped/files")
    cause = "The bucket 'mistyped' does not exist"
    assert cause in new.run("migrate")
    assert cause in new.run("cleanup", exit_code=3)
    assert cause in new.run("restore", FOLDER / "0.2.0" / "backup.zip", exit_code=3)
    storage = new.backend.storage
    for use in (storage.open, storage.has, storage.remove, lambda _: upload(new.backend)):
        with pytest.raises(UnavailableError, match=cause):
            use("0" * 64)

    with bucket.client() as s3:
        s3.create_bucket(Bucket="mistyped")
    with pytest.raises(ConflictError, match="not in storage"):
        storage.open("0" * 64)
    assert new.stored()[0] == new.id


def test_a_restore_pauses_webhooks_and_tells_the_date_and_the_keys(install, database_url, archive):
    original = install("original")
    original.run("migrate")
    kept, revoked = (original.do(create_key, name, "edit")[0] for name in ("kept", "revoked"))
    original.do(revoke_key, revoked.id)
    hook = Webhook(id="hook_1", url="https://example.com", events=[], secret="")
    original.do(lambda session: session.add(hook))
    began = time.time()
    original.run("backup", archive)

    copy = install("copy", database_url=database_url)
    output = copy.run("restore", archive)
    made = datetime.fromisoformat(re.search(r"a backup of (.*) UTC", output)[1])
    assert began - 60 <= made.replace(tzinfo=UTC).timestamp() <= time.time()
    assert (kept.id in output, revoked.id in output) == (True, False)
    assert "Webhooks paused: 1" in output
    assert copy.do(lambda session: session.scalar(select(Webhook.paused_at))) is not None


def test_an_old_backup_tells_its_date(install):
    output = install("new").run("restore", FOLDER / "0.1.0" / "backup.zip")
    assert re.search(r"a backup of 2026-12-25 21:07 by the clock", output)
