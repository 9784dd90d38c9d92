"""Who may call, and which tree answers, known without asking the database."""

import contextlib
import threading
from collections.abc import Mapping

from graftwood.errors import GraftwoodError, NotFoundError
from graftwood.registry.access.keys import Caller, digest
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.records.log import Origin
from graftwood.registry.serving.revision import current_revision
from graftwood.registry.serving.snapshot import Snapshot, load_snapshot
from graftwood.registry.sql.database import Database
from graftwood.registry.sql.migration import check_migrated
from graftwood.registry.versions import model_of, read_packed, unpack_tree
from graftwood.serving.answering.answerer import Answerer
from graftwood.serving.cache import Cache
from graftwood.serving.lineup import Contender, Lineup
from graftwood.serving.mirror import Mirror
from graftwood.serving.traffic.counter import TrafficCounter
from graftwood.serving.traffic.recorder import Recorder
from graftwood.settings import Settings
from graftwood.trees.resources.footprint import served_bytes

UNREAD = Snapshot(-1, {}, {}, {})


class Catalog:
    """Finds a key's caller, and the versions that answer for a model, in a mirror of the database.

    What is not found there is looked for again in a fresh read: a miss is never cached.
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
        found = self._mirror.known().callers.get(key := digest(secret))
        return self._mirror.fresh().callers.get(key) if look_again and not found else found

    def is_revoked(self, secret: str) -> bool:
        return digest(secret) in self._mirror.known().revoked

    def callers(self) -> Mapping[str, Caller]:
        """By the digest of their key."""
        return self._mirror.known().callers

    def choose(self, model: str, choice: int | str) -> tuple[int, Answerer]:
        """The version with that number or alias: its number, and what answers for it."""
        _, number, version_id = self._find(model, choice)
        return number, self._answerers.get(version_id, self._compile)

    def line_up(self, model: str, choice: int | str) -> Lineup:
        """Who is to answer a request for that number or alias. Only an alias has a canary."""
        snapshot, number, version_id = self._find(model, choice)
        main = Contender(number, version_id, self._answerers.get(version_id, self._compile))
        lineup = Lineup(model, main, snapshot.id_columns.get(model))
        if choice != PRODUCTION:
            lineup.origin = Origin.PINNED_REQUEST.value
        if isinstance(choice, str) and (canary := snapshot.canaries.get((model, choice))):
            version_id = snapshot.versions[model][canary.version]
            answerer = self._answerers.get(version_id, self._compile)
            lineup.canary = Contender(canary.version, version_id, answerer)
            lineup.share = canary.share
        return lineup

    def line_up_for_file(self, model: str, choice: int | str, log: bool | None) -> Lineup:
        """As `line_up`, for rows of a file. They are logged as a score job's would be."""
        lineup = self.line_up(model, choice)
        production = self._mirror.known().aliases.get(model, {}).get(PRODUCTION)
        origin = Origin.of_score(choice == PRODUCTION, lineup.main.number == production)
        lineup.origin, lineup.is_logged = origin.value, log or origin != Origin.WHAT_IF
        return lineup

    def id_column(self, model: str) -> str | None:
        """None unless the model's log is on."""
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
