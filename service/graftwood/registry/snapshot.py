"""An in-memory copy of what a server needs to check a key and choose a version with no query.

Poll `models.current_revision`, and load a new snapshot when it differs from the one held.
"""

from dataclasses import dataclass, field

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.registry.aliases import LATEST, Canary
from graftwood.registry.keys import Caller, callers_in_force
from graftwood.registry.models import current_revision
from graftwood.registry.records import Alias, Key, Model, Version


@dataclass(frozen=True)
class Snapshot:
    """The keys, versions and aliases as they stood at one value of the revision counter."""

    revision: int
    callers: dict[str, Caller]  # by `keys.digest` of the secret; none is revoked
    versions: dict[str, dict[int, str]]  # model -> number -> version id
    aliases: dict[str, dict[str, int]]  # model -> alias -> number, `latest` included
    revoked: frozenset[str] = frozenset()  # digests
    id_columns: dict[str, str] = field(default_factory=dict)  # of the models whose log is on
    canaries: dict[tuple[str, str], Canary] = field(default_factory=dict)  # by model and alias


def load_snapshot(session: Session, admin_key: str | None = None) -> Snapshot:
    # Read first: a change that lands during the load is then noticed by the next poll.
    revision = current_revision(session)
    callers = callers_in_force(session, admin_key)

    versions: dict[str, dict[int, str]] = {}
    aliases: dict[str, dict[str, int]] = {}
    id_columns: dict[str, str] = {}
    canaries: dict[tuple[str, str], Canary] = {}
    # One statement, so that no alias can name a version that the snapshot lacks.
    query = (
        select(Model.name, Model.log_id_column, Version.number, Version.id)
        .add_columns(Alias.name, Alias.canary_number, Alias.canary_share)
        .outerjoin(Version, Version.model == Model.name)
        .outerjoin(Alias, Alias.version_id == Version.id)
        .where(Model.deleted_at.is_(None))
    )
    for model, id_column, number, version_id, alias, canary, share in session.execute(query):
        numbers, names = versions.setdefault(model, {}), aliases.setdefault(model, {})
        if number is not None:
            numbers[number] = version_id
            names[LATEST] = max(number, names.get(LATEST, 0))
        if alias is not None:
            names[alias] = number
        if canary is not None:
            canaries[model, alias] = Canary(canary, share)
        if id_column is not None:
            id_columns[model] = id_column
    revoked = frozenset(session.scalars(select(Key.digest).where(Key.revoked_at.is_not(None))))
    return Snapshot(revision, callers, versions, aliases, revoked, id_columns, canaries)
