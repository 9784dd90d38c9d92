"""Every setting, declared once with its help. The variable is `GRAFTWOOD_` plus the name."""

import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, Self, get_type_hints
from urllib.parse import quote

import platformdirs

from graftwood.declaration import Invalid, Option
from graftwood.errors import InputError
from graftwood.ingest.options import Limits
from graftwood.schemas import load

MIB, GIB = 2**20, 2**30
DEFAULT_HOME = platformdirs.user_data_path("graftwood", appauthor=False)

Count = Annotated[int, Option(least=1)]
Seconds = Annotated[float, Option(above=0, most=10**9)]
UserPath = Annotated[Path, Option(parse=lambda text: Path(text).expanduser().absolute())]


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise Invalid(f"must be {' or '.join(choices)}, not {text!r}")
        return text.lower()

    return parse


def _url(*schemes: str) -> Callable[[str], None]:
    def check(text: str) -> None:
        starts = tuple(f"{scheme}://" for scheme in schemes)
        if not text.startswith(starts):  # the text is not repeated: it may hold a password
            raise Invalid(f"must start with {' or '.join(starts)}")

    return check


def _check_key(text: str) -> None:
    if not all("!" <= character <= "~" for character in text):
        raise Invalid("must be ASCII without spaces, since it travels in a header")


def _check_issuer(text: str) -> None:
    if not re.match(r"https://[^/]|http://(localhost|127(\.\d+){3}|\[::1\])(:\d+)?(/|$)", text):
        raise Invalid("must start with https://, or with http:// if it is on loopback")


def variable(name: str) -> str:
    """The environment variable of the setting `name`."""
    return f"GRAFTWOOD_{name.upper()}"


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


@dataclass(frozen=True)
class Settings:
    """A process's settings. An empty `database_url` or `storage_url` is filled in from `home`."""

    home: Annotated[UserPath, Option("Holds everything that the three URLs do not move.")] = (
        DEFAULT_HOME
    )
    database_url: Annotated[
        str,
        Option(
            "The SQLite or PostgreSQL database.",
            check=_url("sqlite", "postgresql", "postgresql+psycopg", "postgres"),
        ),
    ] = field(default="", repr=False)
    broker_url: Annotated[
        str | None, Option("The Redis that wakes workers.", check=_url("redis", "rediss"))
    ] = field(default=None, repr=False)
    broker_ca: Annotated[
        UserPath | None, Option("A file of certificate authorities to trust for `rediss://`.")
    ] = None
    broker_verify: Annotated[
        bool, Option("Whether the certificate of a `rediss://` broker is verified.")
    ] = True
    storage_url: Annotated[str, Option("Where dataset files go: a folder or an fsspec URL.")] = (
        field(default="", repr=False)
    )
    admin_key: Annotated[
        str | None, Option("An admin key that works for as long as it is set.", check=_check_key)
    ] = field(default=None, repr=False)
    oidc_issuer: Annotated[
        str | None, Option("The OpenID provider that signs people in.", check=_check_issuer)
    ] = None
    oidc_client_id: Annotated[str | None, Option("Graftwood's id at the provider.")] = None
    oidc_client_secret: Annotated[str | None, Option("The secret of that id.")] = field(
        default=None, repr=False
    )
    oidc_claim: Annotated[str, Option("The claim that decides a person's role.")] = "groups"
    oidc_roles: Annotated[
        dict[str, Literal["predict", "edit", "admin"]],
        Option("A JSON object from values of that claim to roles."),
    ] = field(default_factory=dict)
    oidc_scopes: Annotated[str, Option("The scopes to ask for beside `openid`.")] = "profile email"
    auto_promote: Annotated[
        bool, Option("Whether a model's first version becomes `production` by itself.")
    ] = True
    lease_seconds: Annotated[
        Seconds, Option("How long a silent worker keeps its job before another may take it.")
    ] = 30.0
    max_stale_seconds: Annotated[
        Seconds, Option("How long the last known aliases and keys serve without the database.")
    ] = 3600.0
    body_seconds: Annotated[
        Seconds, Option("How long a request's body may stall before it is refused.")
    ] = 30.0
    database_seconds: Annotated[
        Seconds, Option("How long a server or a worker waits in silence for PostgreSQL.")
    ] = 30.0
    concurrent_uploads: Annotated[
        Count, Option("How many uploads each server process reads at once.")
    ] = 2
    cache_versions: Annotated[
        Count, Option("How many versions each server process keeps in memory.")
    ] = 256
    cache_bytes: Annotated[
        Count, Option("How many bytes of loaded versions each server process keeps.")
    ] = GIB
    traffic_days: Annotated[Count, Option("How long each version's traffic counts are kept.")] = 30
    spool: Annotated[
        UserPath | None, Option("Where a server keeps log entries until they are in the database.")
    ] = None
    max_spool_bytes: Annotated[
        Count, Option("The most that the spool may hold before logged models refuse to answer.")
    ] = 4 * GIB
    webhooks_allow_private: Annotated[
        bool, Option("Whether webhooks may go to private, loopback and link-local addresses.")
    ] = False
    alert_seconds: Annotated[Seconds, Option("How often models are checked for alerts.")] = 60.0
    log_format: Annotated[
        str, Option("Whether logs are text or JSON.", parse=_one_of("text", "json"))
    ] = "text"
    log_level: Annotated[
        str,
        Option(
            "The least level that is logged.", parse=_one_of("debug", "info", "warning", "error")
        ),
    ] = "info"
    max_upload_bytes: Annotated[Count, Option("The largest upload.")] = GIB
    max_unpacked_bytes: Annotated[Count, Option("The largest upload once unpacked.")] = 4 * GIB
    max_rows: Annotated[Count, Option("The most rows in a dataset.")] = 20_000_000
    max_columns: Annotated[Count, Option("The most columns in a dataset.")] = 5_000
    max_classes: Annotated[Count, Option("The most classes in a target.")] = 1_000
    max_predict_bytes: Annotated[
        Count, Option("The largest prediction request or imported tree.")
    ] = 64 * MIB
    max_queued_jobs: Annotated[Count, Option("The most jobs that may wait for a worker.")] = 1_000
    max_job_seconds: Annotated[Seconds, Option("The longest that a job may run.")] = 3600.0

    def __post_init__(self) -> None:
        if not self.database_url:
            object.__setattr__(self, "database_url", sqlite_url(self.home / "graftwood.db"))
        if not self.storage_url:
            object.__setattr__(self, "storage_url", str(self.home / "files"))
        for name in ("oidc_client_id", "oidc_roles"):
            if self.oidc_issuer and not getattr(self, name):
                detail = f"{variable(name)} must be set, since {variable('oidc_issuer')} is."
                raise InputError("invalid_setting", detail)

    @property
    def embedded(self) -> bool:
        """Whether `serve` runs a worker of its own, on a broker in `home`."""
        return self.broker_url is None

    @property
    def limits(self) -> Limits:
        return Limits(
            upload_bytes=self.max_upload_bytes,
            unpacked_bytes=self.max_unpacked_bytes,
            rows=self.max_rows,
            columns=self.max_columns,
            classes=self.max_classes,
        )

    @classmethod
    def from_environment(cls, environment: Mapping[str, str] = os.environ) -> Self:
        """An empty variable counts as unset."""
        hints = get_type_hints(cls, include_extras=True)
        given = {
            name: load(hint, text, variable(name), code="invalid_setting", text=True)
            for name, hint in hints.items()
            if (text := environment.get(variable(name), "").strip())
        }
        return cls(**given)
