"""An in-memory copy of the keys, models and aliases, so that predictions need no database.

A background thread keeps the copy fresh, and trees are loaded into a cache on first use.
"""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from graftwood.errors import GraftwoodError, NotFoundError, UnavailableError
from graftwood.periodic import Periodic
from graftwood.registry.aliases import LATEST, PRODUCTION, Canary
from graftwood.registry.keys import Caller, callers_in_force, digest
from graftwood.registry.models import current_revision
from graftwood.registry.records import Alias, Key, Model, Origin, Version, has_passed
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated
from graftwood.registry.versions import model_of, read_packed, unpack_tree
from graftwood.serving.answerer import Answerer
from graftwood.serving.cache import Cache
from graftwood.serving.routing import LoadedVersion, RoutingPlan
from graftwood.serving.traffic import Recorder, TrafficCounter
from graftwood.settings import Settings
from graftwood.trees.footprint import served_bytes

State = TypeVar("State")

REFRESH_SECONDS = 0.25
PATIENCE_SECONDS = 5.0
"""How long a request waits for a fresh read."""
OVERDUE_SECONDS = 2.0
"""A read that has taken this long counts as failing, until it ends."""
UNKNOWN_KEY = "The key is not known, or has been revoked."


class Mirror(Generic[State]):
    """Holds the latest state that `read` gave, and calls it again several times a second.

    `read` is given the last state, so that it can return it if nothing has changed.

    Only the thread calls `read`. So reads land in order, a burst of misses shares one, and a
    database that hangs holds no request for longer than `PATIENCE_SECONDS`.
    """

    def __init__(self, read: Callable[[State], State], empty: State, stale_seconds: float) -> None:
        self._read, self._state = read, empty
        # Even a setting of zero must cover the gap between two good reads.
        self._stale_seconds = max(stale_seconds, 4 * REFRESH_SECONDS)
        self._read_at = self._tried_at = -math.inf
        self._failure: Exception | None = None  # of the latest read
        self._reading_since = math.inf
        self._tried = threading.Condition()
        failure = "Keys and aliases are not being refreshed."
        self._loop = Periodic("mirror", self._refresh, REFRESH_SECONDS, failure, at_once=True)

    @property
    def failure(self) -> Exception | None:
        """Why the state is not being kept fresh, if it is not."""
        if self._failure is None and time.monotonic() - self._reading_since > OVERDUE_SECONDS:
            return UnavailableError("database_unavailable", "The database is not answering.")
        return self._failure

    def start(self) -> None:
        self._loop.start()

    def stop(self) -> None:
        self._loop.stop(PATIENCE_SECONDS)

    def known(self) -> State:
        """The last known state, unless it is too old to trust."""
        if time.monotonic() - self._read_at > self._stale_seconds:
            return self.fresh()
        return self._state

    def fresh(self) -> State:
        """The state as it is now."""
        if self.catch_up():
            return self._state
        if isinstance(failure := self.failure, GraftwoodError):
            raise UnavailableError(failure.code, failure.detail)
        raise UnavailableError("database_unavailable", "The database cannot be read.")

    def catch_up(self) -> bool:
        """Wait for a read that starts after this call, and say whether it worked."""
        asked_at = time.monotonic()
        self._loop.wake()
        # In an outage, misses must not use up the threads that could be answering from memory.
        patience = REFRESH_SECONDS if self.failure else PATIENCE_SECONDS
        with self._tried:
            self._tried.wait_for(lambda: self._tried_at >= asked_at, patience)
        return self._read_at >= asked_at

    def _refresh(self) -> None:
        self._reading_since = started_at = time.monotonic()
        try:
            self._state = self._read(self._state)
        except Exception as error:
            self._failure = error
            if isinstance(error, GraftwoodError) and error.code == "database_too_new":
                self._read_at = -math.inf  # a key may have limits that this release cannot see
            raise
        else:
            self._read_at, self._failure = started_at, None
        finally:
            self._reading_since = math.inf
            with self._tried:
                self._tried_at = started_at
                self._tried.notify_all()


@dataclass(frozen=True)
class Snapshot:
    """The keys, versions and aliases as they stood at one value of the revision counter."""

    revision: int
    callers: dict[str, Caller]  # by `keys.digest` of the secret; some may have expired since
    versions: dict[str, dict[int, str]]  # model -> number -> version id
    aliases: dict[str, dict[str, int]]  # model -> alias -> number, `latest` included
    # The expiry of every stored key, by its digest. It is None for a revoked key, too.
    expiries: dict[str, datetime | None] = field(default_factory=dict)
    id_columns: dict[str, str] = field(default_factory=dict)  # of the models whose log is on
    canaries: dict[tuple[str, str], Canary] = field(default_factory=dict)  # by model and alias


def load_snapshot(session: Session, admin_key: str | None = None) -> Snapshot:
    # Read first: a change that lands during the load is then noticed by the next poll.
    revision = current_revision(session)
    # Before the callers, or a key that is made between the two would seem to have ended.
    stored = session.scalars(select(Key))
    expiries = {key.digest: None if key.revoked_at else key.expires_at for key in stored}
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
    return Snapshot(revision, callers, versions, aliases, expiries, id_columns, canaries)


UNREAD = Snapshot(-1, {}, {}, {})


class Catalog:
    """Looks up API keys, and the versions that answer for a model, in a mirror of the database.

    A miss is never cached: it is retried against a fresh read.
    """

    def __init__(self, database: Database, settings: Settings, recorder: Recorder) -> None:
        self._recorder = recorder
        self._database, self._admin_key = database, settings.admin_key
        self._answerers = Cache[str, Answerer](settings.cache_versions, settings.cache_bytes)
        self._mirror = Mirror(self._read, UNREAD, settings.max_stale_seconds)
        self._mirror.start()

    def close(self) -> None:
        self._mirror.stop()

    def catch_up(self) -> None:
        """Call after committing a change, so that this process acts on it at once."""
        self._mirror.catch_up()

    def is_current(self) -> bool:
        """False while it serves from the last known state. Raises if it cannot serve at all."""
        self._mirror.known()
        return self._mirror.failure is None

    def caller(self, secret: str, *, look_again: bool = True) -> Caller | None:
        """Who holds this key, if it is in force. That counts as a use of it."""
        found = self._mirror.known().callers.get(key := digest(secret))
        if look_again and not found:
            found = self._mirror.fresh().callers.get(key)
        if found is None or has_passed(found.expires_at):
            return None
        self.note_use(found)
        return found

    def note_use(self, who: Caller) -> None:
        self._recorder.note_key_use(who.id)

    def why_ended(self, secret: str) -> str | None:
        """What to tell the holder of a key that was revoked or has expired. None for any other."""
        snapshot, key = self._mirror.known(), digest(secret)
        if has_passed(expiry := snapshot.expiries.get(key)):
            return f"The key expired at {expiry:%Y-%m-%d %H:%M:%S} UTC. Ask an admin for a new one."
        return UNKNOWN_KEY if key in snapshot.expiries and key not in snapshot.callers else None

    def callers(self) -> Mapping[str, Caller]:
        """Every caller whose key is in force, by the digest of that key."""
        known = self._mirror.known().callers
        return {key: who for key, who in known.items() if not has_passed(who.expires_at)}

    def choose(self, model: str, choice: int | str) -> tuple[int, Answerer]:
        """The number and the answerer of the version with this number or alias."""
        _, number, version_id = self._find(model, choice)
        return number, self._answerers.get(version_id, self._compile)

    def routing_plan(self, model: str, choice: int | str) -> RoutingPlan:
        """The routing plan for a request to this number or alias. Only an alias has a canary."""
        snapshot, number, version_id = self._find(model, choice)
        main = LoadedVersion(number, version_id, self._answerers.get(version_id, self._compile))
        plan = RoutingPlan(model, main, snapshot.id_columns.get(model))
        if choice != PRODUCTION:
            plan.origin = Origin.PINNED_REQUEST.value
        if isinstance(choice, str) and (canary := snapshot.canaries.get((model, choice))):
            version_id = snapshot.versions[model][canary.version]
            answerer = self._answerers.get(version_id, self._compile)
            plan.canary = LoadedVersion(canary.version, version_id, answerer)
            plan.share = canary.share
        return plan

    def routing_plan_for_file(self, model: str, choice: int | str, log: bool | None) -> RoutingPlan:
        """As `routing_plan`, for rows of a file. They are logged as a score job's would be."""
        plan = self.routing_plan(model, choice)
        production = self._mirror.known().aliases.get(model, {}).get(PRODUCTION)
        origin = Origin.of_score(choice == PRODUCTION, plan.main.number == production)
        plan.origin, plan.is_logged = origin.value, log or origin != Origin.WHAT_IF
        return plan

    def id_column(self, model: str) -> str | None:
        """The column that identifies rows in the model's log, or None if the log is off."""
        return self._mirror.known().id_columns.get(model)

    def numbers(self, model: str) -> list[int]:
        return sorted(self._mirror.known().versions.get(model, ()))

    def _find(self, model: str, choice: int | str) -> tuple[Snapshot, int, str]:
        try:
            return _resolve(self._mirror.known(), model, choice)
        except NotFoundError:
            return _resolve(self._mirror.fresh(), model, choice)

    def _compile(self, version_id: str) -> tuple[Answerer, int]:
        with self._database.transaction() as session:
            packed = read_packed(session, version_id, "pruned")
            model = model_of(session, version_id)
        tree = unpack_tree(packed)  # which may take seconds, and needs no connection
        counter = TrafficCounter(model, version_id, tree, self._recorder.active)
        return Answerer(tree, counter), served_bytes(tree)

    def _read(self, last: Snapshot) -> Snapshot:
        if last is UNREAD:
            check_migrated(self._database)
        with self._database.transaction() as session:
            if current_revision(session) == last.revision:
                return last
            now = load_snapshot(session, self._admin_key)
        if successors := self._successors(last, now):
            # On another thread, so that a large tree cannot delay a key's revocation.
            threading.Thread(target=self._preload, args=[successors], daemon=True).start()
        self._answerers.keep_only({each for ids in now.versions.values() for each in ids.values()})
        return now

    def _successors(self, last: Snapshot, now: Snapshot) -> set[str]:
        """The versions that have taken over an alias, or part of it, from one that was in use."""
        return {
            now.versions[model][number]
            for model, aliases in last.aliases.items()
            for alias, before in aliases.items()
            if last.versions[model][before] in self._answerers
            for number in _answering(now, model, alias) - _answering(last, model, alias)
        }

    def _preload(self, version_ids: set[str]) -> None:
        for version_id in version_ids:
            with contextlib.suppress(GraftwoodError):  # The first request will try again.
                self._answerers.get(version_id, self._compile)


def _answering(snapshot: Snapshot, model: str, alias: str) -> set[int]:
    if (number := snapshot.aliases.get(model, {}).get(alias)) is None:
        return set()
    canary = snapshot.canaries.get((model, alias))
    return {number, canary.version} if canary else {number}


def _resolve(snapshot: Snapshot, model: str, choice: int | str) -> tuple[Snapshot, int, str]:
    versions = snapshot.versions.get(model)
    if versions is None:
        raise NotFoundError("model_not_found", f"No model is named {model!r}.")
    number = choice if isinstance(choice, int) else snapshot.aliases[model].get(choice, 0)
    if number in versions:
        return snapshot, number, versions[number]
    if not versions:
        detail = f"The model {model!r} has no version yet: no job for it has succeeded."
        raise NotFoundError("version_not_found", detail)
    if isinstance(choice, int):
        raise NotFoundError("version_not_found", f"The model {model!r} has no version {choice}.")
    aliases = ", ".join(sorted(snapshot.aliases[model]))
    detail = f"The model {model!r} has no alias {choice!r}. It has {aliases}."
    raise NotFoundError("alias_not_found", detail)
