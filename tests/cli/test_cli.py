import os
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from graftwood.cli import main
from graftwood.registry.keys import ROLES
from graftwood.settings import variable
from tests.support.machine import REPO, free_port

MANUAL = (REPO / "docs/command-line.md").read_text()


@pytest.fixture
def graftwood(tmp_path):
    def run(*arguments, **settings):
        environment = {name: None for name in os.environ if name.startswith("GRAFTWOOD_")}
        environment |= {variable(k): str(v) for k, v in {"home": tmp_path, **settings}.items()}
        return CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)

    return run


def test_help_loads_no_heavy_library():
    code = "import sys, graftwood.cli; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "click" in loaded
    assert not {"celery", "flask", "numba", "numpy", "polars", "sqlalchemy"} & set(loaded)


def test_the_manual_has_every_command_and_flag():
    def check(group, prefix):
        for name, command in group.commands.items():
            if isinstance(command, click.Group):
                check(command, f"{prefix}{name} ")
                continue
            rows = [row for row in MANUAL.splitlines() if row.startswith(f"| `{prefix}{name}")]
            assert rows, name
            for option in command.params:
                is_common = isinstance(option, click.Argument) or option.name in ("url", "as_json")
                assert is_common or option.opts[0] in "".join(rows), (name, option)

    check(main, "")


def test_a_key_of_each_role_is_made_listed_and_revoked(graftwood, database_url):
    for role in ROLES:
        made = graftwood("keys", "create", f"a {role}", "--role", role, database_url=database_url)
        assert made.stdout.startswith("gw_")

    def rows():
        listing = graftwood("keys", "list", database_url=database_url).stdout
        assert "gw_" not in listing
        return {row.split()[1]: row.split() for row in listing.splitlines()[1:]}

    graftwood("keys", "revoke", rows()["edit"][0], database_url=database_url)
    revoked = {role: row[3] != "-" for role, row in rows().items()}
    assert revoked == {"predict": False, "edit": True, "admin": False}


def test_a_key_is_limited_to_models_and_allowed_to_promote(graftwood):
    limits = "--model", "loans", "--model", "churn", "--may-promote"
    assert graftwood("keys", "create", "ci", "--role", "edit", *limits).exit_code == 0
    assert "ci (only churn, loans; may promote)" in graftwood("keys", "list").stdout
    assert "cannot limit" in graftwood("keys", "create", "x", "--role", "admin", *limits).stderr


def test_a_shared_database_is_migrated_only_when_asked(graftwood):
    full = {"broker_url": f"redis://127.0.0.1:{free_port()}"}
    for command in (["keys", "list"], ["serve", "--port", str(free_port())]):
        assert "run `graftwood migrate`" in graftwood(*command, **full).stderr
    assert graftwood("migrate", **full).exit_code == 0
    assert graftwood("keys", "list", **full).exit_code == 0


def test_backup_restore_and_cleanup(graftwood, tmp_path):
    archive, other = str(tmp_path / "backup.zip"), tmp_path / "other"
    assert "database is empty" in graftwood("backup", archive).stderr
    graftwood("keys", "create", "kept", "--role", "edit")
    assert graftwood("backup", archive).exit_code == 0
    assert "exists" in graftwood("backup", archive).stderr
    assert "not a backup" in graftwood("restore", __file__, home=other).stderr
    assert graftwood("restore", archive, home=other).exit_code == 0
    assert "kept" in graftwood("keys", "list", home=other).stdout
    assert "Files removed: 0" in graftwood("cleanup", home=other).stderr


def test_refusals_name_their_cause(graftwood, tmp_path):
    (tmp_path / "file").touch()
    nowhere = f"postgresql://me:hunter2@127.0.0.1:{free_port()}/graftwood"
    for result, cause in [
        (graftwood("keys", "revoke", "key_1"), "No key has the id 'key_1'"),
        (graftwood("serve", lease_seconds="soon"), "GRAFTWOOD_LEASE_SECONDS"),
        (graftwood("migrate", home=tmp_path / "file"), str(tmp_path / "file")),
        (graftwood("migrate", database_url=nowhere), "Connection refused"),
    ]:
        assert result.exit_code == (3 if cause == "Connection refused" else 1)
        assert cause in result.stderr
        assert "hunter2" not in result.output


def test_the_help_explains_every_flag_and_cuts_no_summary_short():
    commands = [main]
    for command in commands:
        commands += getattr(command, "commands", {}).values()
        assert not command.get_short_help_str(62).endswith("..."), command.name
        options = [each for each in command.params if isinstance(each, click.Option)]
        assert [each.name for each in options if not each.help] == [], command.name
    assert len(commands) > len(main.commands) + 1
