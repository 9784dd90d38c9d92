"""Checks the versions in use, and fires and clears their alerts. Any number may run at once."""

import logging
import threading
from collections.abc import Callable, Mapping
from functools import partial

from sqlalchemy import Double, exists, or_, select, type_coerce
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import NotFoundError, UnavailableError
from graftwood.jobs.alerts import accuracy, traffic
from graftwood.jobs.alerts.recent import HOLDING
from graftwood.registry.history import ALIAS_ACTIONS
from graftwood.registry.records import Alias, Event, Traffic, Version
from graftwood.registry.records.webhooks import Alert
from graftwood.registry.sql.clock import Now
from graftwood.registry.sql.database import Database
from graftwood.registry.versions import read_tree
from graftwood.registry.webhooks import alerts
from graftwood.registry.webhooks.alerts import Finding
from graftwood.serving.cache import Cache
from graftwood.trees.resources.footprint import tree_bytes
from graftwood.trees.tree import Tree

log = logging.getLogger(__name__)
IN_USE_HOURS = 24
CACHED_TREES, CACHED_BYTES = 256, 2**27

Check = Callable[[float], Finding | None]
"""Takes the share of each threshold that must be reached."""


def check_until(backend: Backend, stopping: threading.Event) -> None:
    """Check at each interval, through any outage."""
    checker = Checker(backend.database)
    while not stopping.wait(backend.settings.alert_seconds):
        try:
            checker.check()
        except UnavailableError:
            pass  # the sweeper reports the outage
        except Exception:
            log.exception("A check for alerts failed.")


class Checker:
    """Checks every version in use. It remembers only trees, so a restart fires nothing again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._trees = Cache[str, Tree](CACHED_TREES, CACHED_BYTES)

    def check(self) -> None:
        firing: dict[tuple[str, int], dict[str, Alert]] = {}
        with self._database.transaction() as session:
            for alert in alerts.list_alerts(session):
                firing.setdefault((alert.model, alert.version), {})[alert.kind] = alert
            in_use = _versions_in_use(session)
        self._trees.keep_only(set(in_use.values()))
        for key in firing.keys() - in_use.keys():
            for alert in firing[key].values():
                self._clear(alert)
        for (model, number), version_id in in_use.items():
            try:
                checks = self._checks(version_id)
                self._settle(model, number, checks, firing.get((model, number), {}))
            except NotFoundError:
                pass  # it was deleted a moment ago
            except UnavailableError:
                raise
            except Exception:  # one version must not keep the rest from being checked
                log.exception("Version %d of %s could not be checked for alerts.", number, model)

    def _checks(self, version_id: str) -> dict[str, Check]:
        """A version's checks, by the kind of alert. One that has no rows to go on is left out."""
        checks: dict[str, Check] = {}
        with self._database.transaction() as session:
            hours = traffic.read_hours(session, version_id)
            if (version := session.get(Version, version_id)) is None:
                return checks
            if days := accuracy.read_days(session, version):
                promise = accuracy.read_promise(session, version)
                checks["accuracy"] = partial(accuracy.find_fall, days, promise)
        if hours:
            tree = self._trees.get(version_id, self._load_tree)
            with self._database.transaction() as session:
                usual = traffic.read_usual_gaps(session, version, tree)
            checks["drift"] = partial(traffic.find_drift, tree, hours, usual)
            checks["fallbacks"] = partial(traffic.find_fallbacks, tree, hours)
        return checks

    def _settle(
        self, model: str, number: int, checks: Mapping[str, Check], firing: Mapping[str, Alert]
    ) -> None:
        for kind in alerts.KINDS:
            alert = firing.get(kind)
            finding = checks[kind](HOLDING if alert else 1.0) if kind in checks else None
            if alert and finding:
                with self._database.transaction() as session:
                    alerts.refresh(session, alert.id, finding)
            elif alert:
                self._clear(alert)
            elif finding:
                self._fire(model, number, kind, finding)

    def _fire(self, model: str, number: int, kind: str, finding: Finding) -> None:
        with self._database.transaction() as session:
            alert = alerts.fire(session, model, number, kind, finding)
        if alert:
            log.warning("%s fired. %s", _title(alert), alert.detail, extra=_facts(alert))

    def _clear(self, alert: Alert) -> None:
        with self._database.transaction() as session:
            cleared = alerts.clear(session, alert.id)
        if cleared:
            log.info("%s cleared.", _title(alert), extra=_facts(alert))

    def _load_tree(self, version_id: str) -> tuple[Tree, int]:
        with self._database.transaction() as session:
            tree = read_tree(session, version_id)
        return tree, tree_bytes(tree)


def _versions_in_use(session: Session) -> dict[tuple[str, int], str]:
    """The ids, by model and number, of those that have an alias, are a canary, or were just asked.

    Traffic from before an alias left a version does not count, so a rollback clears its alerts.
    """
    is_canary = (Alias.model == Version.model) & (Alias.canary_number == Version.number)
    named = exists().where(or_(Alias.version_id == Version.id, is_canary))
    left_since = exists().where(
        Event.model == Version.model,
        Event.previous == Version.number,
        Event.action.in_(ALIAS_ACTIONS),
        type_coerce(Event.created_at, Double) / 3600 >= Traffic.hour,
    )
    asked = exists().where(
        Traffic.version_id == Version.id,
        Traffic.hour > Now() / 3600 - IN_USE_HOURS,
        ~left_since.correlate(Version, Traffic),
    )
    found = session.execute(select(Version.model, Version.number, Version.id).where(named | asked))
    return {(model, number): version_id for model, number, version_id in found}


def _title(alert: Alert) -> str:
    return f"The {alert.kind} alert of {alert.model} version {alert.version}"


def _facts(alert: Alert) -> dict[str, object]:
    facts = {"alert": alert.id, "kind": alert.kind, "model": alert.model, "version": alert.version}
    return {"facts": facts}
