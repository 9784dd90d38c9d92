"""All that a serving process needs to check a key and choose a version without a query.

Poll `revision.current_revision`, and load a new snapshot when it differs from the one held.
"""

from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.aliases import LATEST
from graftwood.registry.keys import ENVIRONMENT_ADMIN, Caller, digest
from graftwood.registry.records import Alias, Key, Model, Version
from graftwood.registry.revision import current_revision


@dataclass(frozen=True)
class Snapshot:
    revision: int
    callers: dict[str, Caller]  # by `keys.digest` of the secret; none is revoked
    versions: dict[str, dict[int, str]]  # model -> number -> version id
    aliases: dict[str, dict[str, int]]  # model -> alias -> number, `latest` included
    revoked: frozenset[str] = frozenset()  # digests


def load_snapshot(session: Session, admin_key: str | None = None) -> Snapshot:
    # Read first: a change that lands during the load is then noticed by the next poll.
    revision = current_revision(session)
    live = select(Key.digest, Key.id, Key.name, Key.role, Key.may_explain)
    callers = {
        key.digest: Caller(key.id, key.name, key.role, key.may_explain)
        for key in session.execute(live.where(Key.revoked_at.is_(None)))
    }
    if admin_key:
        callers[digest(admin_key)] = ENVIRONMENT_ADMIN

    versions: dict[str, dict[int, str]] = {}
    aliases: dict[str, dict[str, int]] = {}
    # One statement, so that no alias can name a version that the snapshot lacks.
    query = (
        select(Model.name, Version.number, Version.id, Alias.name)
        .outerjoin(Version, Version.model == Model.name)
        .outerjoin(Alias, Alias.version_id == Version.id)
        .where(Model.deleted_at.is_(None))
    )
    for model, number, version_id, alias in session.execute(query):
        numbers, names = versions.setdefault(model, {}), aliases.setdefault(model, {})
        if number is not None:
            numbers[number] = version_id
            names[LATEST] = max(number, names.get(LATEST, 0))
        if alias is not None:
            names[alias] = number
    revoked = frozenset(session.scalars(select(Key.digest).where(Key.revoked_at.is_not(None))))
    return Snapshot(revision, callers, versions, aliases, revoked)
