"""Every setting, declared once with its help. The variable is `GRAFTWOOD_` plus the name."""

import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar
from urllib.parse import quote

import platformdirs

from graftwood.errors import InputError
from graftwood.ingest.options import Limits

T = TypeVar("T")
MIB, GIB = 2**20, 2**30


def _path(text: str) -> Path:
    return Path(text).expanduser().absolute()


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def _seconds(text: str) -> float:
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 1e9:
        raise ValueError(f"must be a number of seconds above 0, not {text!r}")
    return seconds


def _switch(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise ValueError(f"must be true or false, not {text!r}")
    return text.lower() in ("true", "1")


def _one_of(*choices: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        if text.lower() not in choices:
            raise ValueError(f"must be {' or '.join(choices)}, not {text!r}")
        return text.lower()

    return parse


def _url(*schemes: str) -> Callable[[str], str]:
    def parse(text: str) -> str:
        starts = tuple(f"{scheme}://" for scheme in schemes)
        if not text.startswith(starts):  # the text is not repeated: it may hold a password
            raise ValueError(f"must start with {' or '.join(starts)}")
        return text

    return parse


def _key(text: str) -> str:
    if not all("!" <= character <= "~" for character in text):
        raise ValueError("must be ASCII without spaces, since it travels in a header")
    return text


def _setting(default: T, parse: Callable[[str], T], help: str, *, secret: bool = False) -> T:
    metadata = {"parse": parse, "help": help}
    return dataclasses.field(default=default, repr=not secret, metadata=metadata)


def variable(name: str) -> str:
    """The environment variable of the setting `name`."""
    return f"GRAFTWOOD_{name.upper()}"


def sqlite_url(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


@dataclass(frozen=True)
class Settings:
    """A process's settings. An empty `database_url` or `storage_url` is filled in from `home`."""

    home: Path = _setting(  # noqa: RUF009
        platformdirs.user_data_path("graftwood", appauthor=False),
        _path,
        "Holds everything that the three URLs do not move.",
    )
    database_url: str = _setting(
        "",
        _url("sqlite", "postgresql", "postgresql+psycopg", "postgres"),
        "The SQLite or PostgreSQL database.",
        secret=True,
    )
    broker_url: str | None = _setting(
        None, _url("redis", "rediss"), "The Redis that wakes workers.", secret=True
    )
    broker_ca: Path | None = _setting(  # noqa: RUF009
        None, _path, "A file of certificate authorities to trust for `rediss://`."
    )
    broker_verify: bool = _setting(
        True, _switch, "Whether the certificate of a `rediss://` broker is verified."
    )
    storage_url: str = _setting(
        "", str, "Where dataset files go: a folder or an fsspec URL.", secret=True
    )
    admin_key: str | None = _setting(
        None, _key, "An admin key that works for as long as it is set.", secret=True
    )
    auto_promote: bool = _setting(
        True, _switch, "Whether a model's first version becomes `production` by itself."
    )
    lease_seconds: float = _setting(
        30.0, _seconds, "How long a silent worker keeps its job before another may take it."
    )
    max_stale_seconds: float = _setting(
        3600.0, _seconds, "How long the last known aliases and keys serve without the database."
    )
    body_seconds: float = _setting(
        30.0, _seconds, "How long a request's body may stall before it is refused."
    )
    database_seconds: float = _setting(
        30.0, _seconds, "How long a server or a worker waits in silence for PostgreSQL."
    )
    concurrent_uploads: int = _setting(
        2, _count, "How many uploads each server process reads at once."
    )
    cache_versions: int = _setting(
        256, _count, "How many versions each server process keeps in memory."
    )
    cache_bytes: int = _setting(
        GIB, _count, "How many bytes of loaded versions each server process keeps."
    )
    traffic_days: int = _setting(30, _count, "How long each version's traffic counts are kept.")
    spool: Path | None = _setting(  # noqa: RUF009
        None, _path, "Where a server keeps log entries until they are in the database."
    )
    max_spool_bytes: int = _setting(
        4 * GIB, _count, "The most that the spool may hold before logged models refuse to answer."
    )
    webhooks_allow_private: bool = _setting(
        False, _switch, "Whether webhooks may go to private, loopback and link-local addresses."
    )
    alert_seconds: float = _setting(60.0, _seconds, "How often models are checked for alerts.")
    log_format: str = _setting("text", _one_of("text", "json"), "Whether logs are text or JSON.")
    log_level: str = _setting(
        "info", _one_of("debug", "info", "warning", "error"), "The least level that is logged."
    )
    max_upload_bytes: int = _setting(GIB, _count, "The largest upload.")
    max_unpacked_bytes: int = _setting(4 * GIB, _count, "The largest upload once unpacked.")
    max_rows: int = _setting(20_000_000, _count, "The most rows in a dataset.")
    max_columns: int = _setting(5_000, _count, "The most columns in a dataset.")
    max_classes: int = _setting(1_000, _count, "The most classes in a target.")
    max_predict_bytes: int = _setting(
        64 * MIB, _count, "The largest prediction request or imported tree."
    )
    max_queued_jobs: int = _setting(1_000, _count, "The most jobs that may wait for a worker.")
    max_job_seconds: float = _setting(3600.0, _seconds, "The longest that a job may run.")

    def __post_init__(self) -> None:
        if not self.database_url:
            object.__setattr__(self, "database_url", sqlite_url(self.home / "graftwood.db"))
        if not self.storage_url:
            object.__setattr__(self, "storage_url", str(self.home / "files"))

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
        values: dict[str, Any] = {}
        for setting in dataclasses.fields(cls):
            name = variable(setting.name)
            if text := environment.get(name, "").strip():
                try:
                    values[setting.name] = setting.metadata["parse"](text)
                except ValueError as error:
                    raise InputError("invalid_setting", f"{name} {error}.") from None
        return cls(**values)
