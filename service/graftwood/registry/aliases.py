"""Aliases: movable names for a model's versions, such as `production`.

An alias may have a canary, which is a second version that takes a share of its traffic.
"""

from collections.abc import Collection, Sequence
from types import EllipsisType
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from graftwood.errors import ConflictError, InputError, NotFoundError
from graftwood.registry import history
from graftwood.registry.models import bump_revision, lock_model
from graftwood.registry.names import check_name
from graftwood.registry.records import Alias, Version
from graftwood.registry.versions import get_version

PRODUCTION = "production"
LATEST = "latest"
MOST_ROLLBACKS = 100

Expected = int | None | EllipsisType
"""Where an alias must point for a move to go ahead: a version, nowhere, or (`...`) anywhere."""


class Canary(NamedTuple):
    """A second version, which answers a `share` of the rows that ask for an alias."""

    version: int
    share: float


def check_movable(alias: str) -> None:
    check_name("an alias", alias)
    if alias == LATEST:
        raise InputError(
            "reserved_alias", "The alias 'latest' is built in: it is always the newest version."
        )


def set_alias(
    session: Session,
    model: str,
    alias: str,
    number: int,
    by: str | None = None,
    expected: Expected = ...,
    *,
    reason: str | None = None,
    canary: Canary | None = None,
) -> Version:
    """Point an alias at a version, which gets all its traffic except the share of `canary`."""
    row, current = _lock(session, model, alias, expected)
    version = get_version(session, model, number)
    if row is None:
        row = Alias(model=model, name=alias, version_id=version.id, earlier=[])
        session.add(row)
    elif current and current != number:
        _change_canary(session, row, None, by)
        row.version_id, row.earlier = version.id, [*row.earlier, current][-MOST_ROLLBACKS:]
    if current != number:
        _moved(session, "promoted", by, row, current, number, reason)
    _change_canary(session, row, canary, by, reason)
    return version


def set_canary(
    session: Session,
    model: str,
    alias: str,
    canary: Canary | None,
    by: str | None = None,
    expected: Expected = ...,
    *,
    reason: str | None = None,
) -> Version:
    """Start, change or (with None) end a canary. Returns the version where the alias stays."""
    row, _ = _lock(session, model, alias, expected)
    if row is None:
        raise _not_found(model, alias)
    _change_canary(session, row, canary, by, reason)
    return session.get_one(Version, row.version_id)


def promote_new(session: Session, version: Version, alias: str | None, if_first: bool) -> None:
    """Give a new version the alias asked for, and `production` if it is the model's only one.

    Unless its maker asked for `production`, the history does not give that as their decision.
    """
    others = select(Version.id).filter_by(model=version.model).where(Version.id != version.id)
    is_first = if_first and session.scalar(others.limit(1)) is None
    if is_first and alias != PRODUCTION:
        set_alias(session, version.model, PRODUCTION, version.number, history.AUTOMATIC)
    if alias:
        set_alias(session, version.model, alias, version.number, version.created_by)


def roll_back(
    session: Session,
    model: str,
    alias: str,
    by: str | None = None,
    expected: Expected = ...,
    *,
    reason: str | None = None,
) -> Version:
    """End the canary or, if none runs, undo the last promotion. Each call goes a step back."""
    row, current = _lock(session, model, alias, expected)
    if row is None:
        raise _not_found(model, alias)
    if canary_of(row):
        _change_canary(session, row, None, by, reason)
        return session.get_one(Version, row.version_id)
    earlier = rollback_targets(session, row)
    if not earlier:
        detail = f"The alias {alias!r} has no earlier version to return to."
        raise ConflictError("nothing_to_roll_back", detail)
    version = get_version(session, model, earlier[-1])
    row.version_id, row.earlier = version.id, earlier[:-1]
    _moved(session, "rolled_back", by, row, current, version.number, reason)
    return version


def rollback_targets(session: Session, row: Alias) -> list[int]:
    """The versions that rolling back would return to, the next one last."""
    kept = select(Version.number, Version.id).filter_by(model=row.model)
    ids = {v.number: v.id for v in session.execute(kept.where(Version.number.in_(row.earlier)))}
    earlier = [number for number in row.earlier if number in ids]
    while earlier and ids[earlier[-1]] == row.version_id:  # what lay between was deleted
        earlier.pop()
    return earlier


def require_canary(session: Session, model: str, alias: str, expected: Canary | None) -> None:
    """Lock an alias until commit, and refuse to go on if its canary is not the expected one."""
    row, _ = _lock(session, model, alias, ...)
    if (canary := canary_of(row) if row else None) != expected:
        now = (
            f"version {canary.version} as its canary, at {canary.share * 100:g}%"
            if canary
            else "no canary"
        )
        raise ConflictError(
            "alias_moved", f"The alias {alias!r} now has {now}: someone has changed it."
        )


def list_aliases(session: Session, model: str) -> Sequence[Alias]:
    return session.scalars(select(Alias).filter_by(model=model).order_by(Alias.name)).all()


def delete_alias(
    session: Session, model: str, alias: str, by: str | None = None, expected: Expected = ...
) -> None:
    row, current = _lock(session, model, alias, expected)
    if row is None:
        raise _not_found(model, alias)
    _change_canary(session, row, None, by)
    session.delete(row)
    _moved(session, "alias_removed", by, row, current, None)


def canary_of(row: Alias) -> Canary | None:
    if row.canary_number is None or row.canary_share is None:
        return None
    return Canary(row.canary_number, row.canary_share)


def canaries_of(session: Session, models: Collection[str]) -> dict[str, dict[str, Canary]]:
    """model -> alias -> its canary, for the aliases that have one."""
    found: dict[str, dict[str, Canary]] = {model: {} for model in models}
    for row in session.scalars(select(Alias).where(Alias.model.in_(models)).order_by(Alias.name)):
        if canary := canary_of(row):
            found[row.model][row.name] = canary
    return found


def _change_canary(
    session: Session, row: Alias, new: Canary | None, by: str | None, reason: str | None = None
) -> None:
    old = canary_of(row)
    if new and get_version(session, row.model, new.version).id == row.version_id:
        detail = (
            f"Version {new.version} cannot be both the alias {row.name!r} and its canary. "
            "To give it all the traffic, promote it with no `canary`."
        )
        raise InputError("invalid_canary", detail)
    if new == old:
        return
    row.canary_number, row.canary_share = new or (None, None)
    before = old.version if old else None
    if new is None:
        _moved(session, "canary_ended", by, row, before, None, reason)
    else:
        share = f"{new.share * 100:g}% of the traffic"
        text = f"{share}: {reason}" if reason else share
        _moved(session, "canary_set", by, row, before, new.version, text)


def _lock(
    session: Session, model: str, alias: str, expected: Expected
) -> tuple[Alias | None, int | None]:
    """Lock an alias until commit, and return it with its version's number."""
    check_movable(alias)
    lock_model(session, model)
    row = session.get(Alias, (model, alias), populate_existing=True)
    current = session.get_one(Version, row.version_id).number if row else None
    if expected is not ... and expected != current:
        now, then = (f"version {n}" if n else "nothing" for n in (current, expected))
        detail = f"The alias {alias!r} points at {now}, not {then}: someone has moved it."
        raise ConflictError("alias_moved", detail)
    return row, current


def _moved(
    session: Session,
    action: str,
    by: str | None,
    row: Alias,
    old: int | None,
    new: int | None,
    text: str | None = None,
) -> None:
    history.record(
        session, action, by, model=row.model, version=new, previous=old, subject=row.name, text=text
    )
    bump_revision(session)


def _not_found(model: str, alias: str) -> NotFoundError:
    return NotFoundError("alias_not_found", f"The model {model!r} has no alias {alias!r}.")


def aliases_of(session: Session, models: Collection[str]) -> dict[str, dict[str, int]]:
    """model -> alias -> number, `latest` included, for a whole page of models in two queries."""
    found: dict[str, dict[str, int]] = {model: {} for model in models}
    moved = select(Alias.model, Alias.name, Version.number).join(Version).order_by(Alias.name)
    for model, alias, number in session.execute(moved.where(Alias.model.in_(models))):
        found[model][alias] = number
    newest = select(Version.model, func.max(Version.number)).group_by(Version.model)
    for model, number in session.execute(newest.where(Version.model.in_(models))):
        found[model][LATEST] = number
    return found
