import re
from pathlib import Path

import pytest

from graftwood.declaration import fields_of
from graftwood.errors import InputError
from graftwood.ingest.options import Limits
from graftwood.settings import Settings, variable


def test_the_docs_list_exactly_the_settings_with_their_help():
    page = (Path(__file__).parents[1] / "docs" / "running.md").read_text()
    rows = dict(re.findall(r"^\| `(GRAFTWOOD_\w+)` \|(.*)", page, re.MULTILINE))
    helps = {variable(name): each.description for name, each in fields_of(Settings).items()}
    assert rows.keys() == helps.keys()
    assert [name for name in helps if helps[name] not in rows[name]] == []


def test_home_holds_everything_that_is_not_moved(tmp_path):
    settings = Settings.from_environment(
        {"GRAFTWOOD_HOME": str(tmp_path), "GRAFTWOOD_BROKER_URL": ""}
    )
    assert settings.embedded
    assert settings.database_url == f"sqlite:///{tmp_path}/graftwood.db"
    assert settings.storage_url == f"{tmp_path}/files"
    assert settings.limits == Limits()


def test_values_are_parsed_and_secrets_are_not_shown():
    settings = Settings.from_environment(
        {
            "GRAFTWOOD_BROKER_URL": "redis://:hunter2@127.0.0.1/0",
            "GRAFTWOOD_ADMIN_KEY": "hunter2",
            "GRAFTWOOD_LEASE_SECONDS": "1.5",
            "GRAFTWOOD_AUTO_PROMOTE": "False",
            "GRAFTWOOD_MAX_ROWS": "10",
        }
    )
    assert (settings.lease_seconds, settings.auto_promote, settings.max_rows) == (1.5, False, 10)
    assert not settings.embedded
    assert "hunter2" not in repr(settings)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("LEASE_SECONDS", "soon"),
        ("LEASE_SECONDS", "0"),
        ("MAX_JOB_SECONDS", "nan"),
        ("MAX_ROWS", "1.5"),
        ("AUTO_PROMOTE", "perhaps"),
        ("DATABASE_URL", "mysql://me:hunter2@127.0.0.1/db"),
        ("BROKER_URL", "127.0.0.1:6379"),
        ("ADMIN_KEY", "hunter2 and more"),
        ("OIDC_ISSUER", "http://login.example.com"),
        ("OIDC_ISSUER", "http://localhost.example.com"),
        ("OIDC_ROLES", "analysts=edit"),
    ],
)
def test_a_bad_value_is_refused_by_name(name, text):
    with pytest.raises(InputError, match=f"GRAFTWOOD_{name} must") as refusal:
        Settings.from_environment({f"GRAFTWOOD_{name}": text})
    assert "hunter2" not in refusal.value.detail
