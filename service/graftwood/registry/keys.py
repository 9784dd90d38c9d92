"""API keys, and the dashboard sign-ins that act for them.

Only a digest of each secret or token is stored, so a secret is shown once, when it is made. A
sign-in ends when its key does.
"""

import hashlib
import hmac
import secrets
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, Self, get_args

from sqlalchemy import delete, or_, select, update
from sqlalchemy.orm import Session

from graftwood.errors import InputError, NotFoundError
from graftwood.registry import history
from graftwood.registry.models import bump_revision
from graftwood.registry.names import check_label, check_name, is_name, new_id
from graftwood.registry.records import Key, Now, Person, SignIn, has_passed
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.queries import PAGE_SIZE, Page, page
from graftwood.resources import Role

ROLES = get_args(Role)
MOST_MODELS = 1000  # that one key can be limited to
DEMO_MODEL = "synthetic-loans"
DEMO_KEY_FILE = "demo.key"  # in the data folder


@dataclass(frozen=True)
class Caller:
    """A person or the holder of an API key, and what they may do. Records name them by `id`."""

    id: str
    name: str
    role: str
    may_explain: bool = True
    may_promote: bool = False  # without being an admin
    models: frozenset[str] | None = None  # None if it may use every model
    expires_at: datetime | None = None

    @classmethod
    def of(cls, key: Key) -> Self:
        models = None if key.models is None else frozenset(key.models)
        limits = key.may_explain, key.may_promote, models, key.expires_at
        return cls(key.id, key.name, key.role, *limits)

    def has_role(self, role: str) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)


# That key is never stored, so changing the variable is all it takes to replace it.
ENVIRONMENT_ADMIN = Caller("environment", "GRAFTWOOD_ADMIN_KEY", "admin")


def digest(secret: str) -> str:
    # Stored secrets are 256 random bits, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def create_key(
    session: Session,
    name: str,
    role: str,
    created_by: str | None = None,
    may_explain: bool = True,
    *,
    may_promote: bool | None = None,
    models: Collection[str] | None = None,
    expires_at: datetime | None = None,
) -> tuple[Key, str]:
    """Make a key, and return it with its secret. The `models` need not exist yet."""
    check_label("A key's name", name)
    if role not in ROLES:
        raise InputError("invalid_role", f"The role {role!r} is not one of {', '.join(ROLES)}.")
    if not may_explain and role != "predict":
        raise InputError(
            "invalid_option",
            f"`may_explain` can be turned off only for the role 'predict'. "
            f"The role {role!r} reads the trees and datasets themselves.",
        )
    if may_promote is not None:
        _check_may_promote(role, may_promote)
    if models is not None:
        _check_models(role, models)
    if has_passed(expires_at):
        detail = f"`expires_at` must be in the future, but is {expires_at:%Y-%m-%d %H:%M:%S} UTC."
        raise InputError("invalid_option", detail)
    secret = f"gw_{secrets.token_urlsafe(32)}"
    key = Key(
        id=new_id("key"),
        name=name,
        role=role,
        digest=digest(secret),
        created_by=created_by,
        may_explain=may_explain,
        may_promote=role == "edit" and bool(may_promote),
        models=None if models is None else sorted(set(models)),
        # Whole seconds, since the last instant of 9999 would be stored as the year 10000.
        expires_at=expires_at and expires_at.replace(microsecond=0),
    )
    session.add(key)
    history.record(session, "key_created", created_by, subject=name)
    bump_revision(session)
    return key, secret


def _check_may_promote(role: str, may_promote: bool) -> None:
    if role == "predict" and may_promote:
        detail = "`may_promote` needs the role 'edit'. The role 'predict' moves no alias."
        raise InputError("invalid_option", detail)
    if role == "admin" and not may_promote:
        detail = "`may_promote` cannot be turned off for the role 'admin'. Use the role 'edit'."
        raise InputError("invalid_option", detail)


def _check_models(role: str, models: Collection[str]) -> None:
    if role == "admin":
        raise InputError(
            "invalid_option",
            "`models` cannot limit the role 'admin', which can make itself another key. "
            "Use the role 'edit', with `may_promote` if it is to move production.",
        )
    if not 1 <= len(models) <= MOST_MODELS:
        detail = f"`models` must name 1 to {MOST_MODELS:,} models. Leave it out to allow them all."
        raise InputError("invalid_option", detail)
    for model in models:
        check_name("a model in `models`", model)


def create_first_admin_key(session: Session) -> str | None:
    """Make an admin key and return its secret, unless one is already in force."""
    bump_revision(session)  # first, for its lock: servers that start together make one key
    if admin_key_ids(session):
        return None
    return create_key(session, "first admin", "admin")[1]


def limit_demo_key(database: Database, home: Path) -> None:
    """Limit the demo's key to the demo's model, as releases before 0.3.0 did not.

    It is known by its secret, since anyone may have called another key `demo`.
    """
    if not (file := home / DEMO_KEY_FILE).exists():
        return
    with database.transaction() as session:
        key = session.scalar(select(Key).filter_by(digest=digest(file.read_text()), role="predict"))
        if key and key.models is None:
            key.models = [DEMO_MODEL]
            history.record(session, "key_limited", None, subject=key.name)
            bump_revision(session)


def callers_in_force(session: Session, admin_key: str | None = None) -> dict[str, Caller]:
    """Who holds each key that is neither revoked nor expired, by the digest of its secret."""
    live = session.scalars(select(Key).filter_by(revoked_at=None))
    stored = {key.digest: Caller.of(key) for key in live if key.is_in_force}
    return stored | ({digest(admin_key): ENVIRONMENT_ADMIN} if admin_key else {})


def admin_key_ids(session: Session) -> list[str]:
    """The stored admin keys that are in force."""
    admins = session.scalars(select(Key).filter_by(role="admin"))
    return [key.id for key in admins if key.is_in_force]


def record_uses(session: Session, times: Mapping[str, datetime]) -> None:
    """Note when keys were last used, by their ids, unless another process has seen a later use."""
    for key_id, time in sorted(times.items()):  # in one order, so that processes cannot deadlock
        is_older = or_(Key.last_used_at.is_(None), Key.last_used_at < time)
        session.execute(update(Key).where(Key.id == key_id, is_older).values(last_used_at=time))


def get_key(session: Session, key_id: str) -> Key:
    key = session.get(Key, key_id, populate_existing=True) if is_name(key_id) else None
    if key is None:
        raise NotFoundError("key_not_found", f"No key has the id {key_id!r}.")
    return key


def list_keys(session: Session, cursor: str | None = None, limit: int = PAGE_SIZE) -> Page[Key]:
    """A page of keys, newest first, revoked ones included."""
    return page(session, select(Key), Key.id, cursor, limit)


def every_key(session: Session) -> list[Key]:
    """All the keys, oldest first, revoked ones included."""
    return list(session.scalars(select(Key).order_by(Key.id)))


def names_of(session: Session, actors: Iterable[str | None]) -> dict[str | None, str]:
    """What to call whoever acted, by the id of the key or the person."""
    ids = set(actors)
    of_keys, of_people = (select(t.id, t.name).where(t.id.in_(ids)) for t in (Key, Person))
    found = session.execute(of_keys.union_all(of_people))
    others = {ENVIRONMENT_ADMIN.id: ENVIRONMENT_ADMIN.name, None: "the command line"}
    return others | {history.AUTOMATIC: "automatic"} | {each.id: each.name for each in found}


def revoke_key(session: Session, key_id: str, by: str | None = None) -> Key:
    """Revoke a key. Doing so again changes nothing."""
    get_key(session, key_id)
    live = update(Key).where(Key.id == key_id, Key.revoked_at.is_(None))
    if name := session.scalar(live.values(revoked_at=Now()).returning(Key.name)):
        history.record(session, "key_revoked", by, subject=name)
    bump_revision(session)
    return get_key(session, key_id)


# Sign-ins to the dashboard: one-time links, and the sessions of browsers.

Kind = Literal["link", "session"]
LIFE_SECONDS = {"link": 10 * 60, "session": 12 * 3600}


def begin_sign_in(session: Session, kind: Kind, key_id: str, key_digest: str) -> str:
    """Start a sign-in for a key, and return its token."""
    session.execute(delete(SignIn).where(SignIn.expires_at < Now()))
    token = secrets.token_urlsafe(32)
    proof = {"digest": digest(token), "seal": seal(token, key_digest)}
    session.add(SignIn(kind=kind, key=key_id, expires_at=Now() + LIFE_SECONDS[kind], **proof))
    return token


def signed_in_caller(
    session: Session, kind: Kind, token: str, callers: Mapping[str, Caller]
) -> tuple[str, Caller] | None:
    """The key digest and caller for a sign-in token, if both are valid. A link works only once."""
    live = SignIn.digest == digest(token), SignIn.kind == kind, SignIn.expires_at > Now()
    if kind == "link":
        found = session.scalar(delete(SignIn).where(*live).returning(SignIn))
    else:
        found = session.scalar(select(SignIn).where(*live))
    for key_digest, caller in callers.items():
        if found and caller.id == found.key and found.seal == seal(token, key_digest):
            return key_digest, caller
    return None


def end_sign_in(session: Session, token: str) -> None:
    """End the sign-in that has this token."""
    session.execute(delete(SignIn).filter_by(digest=digest(token)))


def seal(token: str, text: str) -> str:
    """An HMAC that binds a token to some text, and reveals neither."""
    return hmac.new(token.encode(errors="replace"), text.encode(), "sha256").hexdigest()
