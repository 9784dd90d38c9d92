"""Checks the versions in use for falling accuracy, drift and fallbacks, and fires their alerts.

It also clears alerts, and any number of processes may run it at once. An alert's text names nodes
and features but no values, since a branch's condition would quote users' cells.
"""

import logging
import math
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from datetime import datetime
from functools import partial
from typing import cast, get_args

from sqlalchemy import Double, delete, exists, or_, select, type_coerce, update
from sqlalchemy.orm import Session

from graftwood.errors import NotFoundError, UnavailableError
from graftwood.ingest.names import match_names
from graftwood.log.live.grading import Grader, Sample, grader_for
from graftwood.log.store.tallies import Tally, outcomes_by_day
from graftwood.registry import traffic
from graftwood.registry.evaluations import best_report
from graftwood.registry.history import ALIAS_ACTIONS
from graftwood.registry.models import within_reach
from graftwood.registry.names import check_name, new_id
from graftwood.registry.records import Alert, Alias, Dataset, Event, Now, Traffic, Version
from graftwood.registry.sql.database import Database, insert
from graftwood.registry.traffic import Counts
from graftwood.registry.versions import read_tree
from graftwood.serving.cache import Cache
from graftwood.serving.traffic import (
    LEAST_SHIFT,
    LEAST_STANDARD_ERRORS,
    arrivals,
    departures,
)
from graftwood.trees.evaluation.metrics import Metric
from graftwood.trees.footprint import tree_bytes
from graftwood.trees.tree import Tree
from graftwood.webhooks.deliveries import announce
from graftwood.webhooks.events import AlertData, AlertFacts, AlertKind

FEWEST_ROWS = 100
"""No alert fires on fewer rows."""
HOLDING = 2 / 3
"""An alert keeps firing at this share of each threshold, so that a marginal one does not flap."""


@dataclass(frozen=True)
class Finding:
    """What a check found wrong: a share (`value`) of some `rows` that is far from `expected`."""

    detail: str
    value: float
    expected: float
    rows: int


class AlertJson(AlertFacts):
    id: str
    fired_at: datetime


def first_recent(rows: Mapping[int, int], always_from: int, enough: int) -> int:
    """The first hour or day that counts as recent, given the number of rows in each.

    Those from `always_from` on are recent, and as many before as it takes to reach `enough` rows.
    """
    first, total = always_from, 0
    for period in sorted(rows, reverse=True):
        if period < always_from and total >= enough:
            break
        first, total = min(first, period), total + rows[period]
    return first


# Worse answers, found in the prediction log's daily tallies.

ENOUGH_OUTCOMES, LEAST_DAYS = 200, 2


@dataclass(frozen=True)
class Baseline:
    """A figure to compare live answers with. `source` names it in the alert's text."""

    metric: Metric
    sample: Sample
    source: str
    is_training: bool = False


def expected_of(session: Session, version: Version, grader: Grader) -> list[Baseline]:
    """What to expect of a version: its figures on held-out rows or, failing that, in training."""
    held_out, found = best_report(session, version), []
    for metric in grader.watched:
        if held_out and (value := metric.of(held_out.report)) is not None:
            found.append(
                Baseline(metric, Sample(held_out.report["rows"], value), "on held-out rows")
            )
        elif sample := grader.training_sample(version.metrics["training"], metric):
            found.append(Baseline(metric, sample, "on its training rows", is_training=True))
    return found


def find_worsening(
    tallies: Sequence[Tally], promises: Sequence[Baseline], strictness: float
) -> Finding | None:
    """Compare a version's recent answers with what was expected, and with its earlier ones.

    Outcomes may come months late, so "recent" means the latest predictions that have one.
    """
    grader, rows = grader_for(tallies[0].target.task), Counter[int]()
    for tally in tallies:
        rows[tally.day.toordinal()] += tally.rows
    first = first_recent(rows, max(rows) - LEAST_DAYS + 1, ENOUGH_OUTCOMES)
    latest = [each for each in tallies if each.day.toordinal() >= first]
    earlier = [each for each in tallies if each.day.toordinal() < first]
    for metric in grader.watched:
        recent = grader.sample(latest, metric)
        if recent is None or recent.rows < FEWEST_ROWS * strictness:
            continue
        baselines = [each for each in promises if each.metric is metric]
        if earlier and (sample := grader.sample(earlier, metric)):
            baselines.append(Baseline(metric, sample, "on its earlier answers"))
        for baseline in baselines:
            expected = baseline.sample
            if grader.worsening(metric, recent, expected, baseline.is_training) >= strictness:
                now, before = metric.written(recent.value), metric.written(expected.value)
                detail = (
                    f"{metric.heading} is {now} on the latest {recent.rows:,} answers "
                    f"with an outcome, against {before} {baseline.source}."
                )
                return Finding(detail, recent.value, expected.value, int(recent.rows))
    return None


# Drift and fallbacks, found in the hourly traffic counts.

ENOUGH_ROWS, MOST_HOURS = 1000, 168
DRIFT_HOURS = 24  # a whole day, since the night's rows may always differ from the noon's
FALLBACK_HOURS = 2
# Among a large tree's hundreds of branches, some small one has always shifted.
LEAST_SHARE_MOVED = 0.05
LEAST_SHARE_FALLING_BACK = 0.05
NEARLY_ALL = 0.9
"""With nothing to compare it with, a feature is lost if this share of the rows lack it."""

Hours = Mapping[int, Counts]


@dataclass(frozen=True)
class UsualGaps:
    """How often each feature is usually missing. `source` names the `rows` in an alert's text."""

    rows: int
    by_feature: Mapping[str, int]
    source: str


def read_hours(session: Session, version_id: str) -> Hours:
    """A version's counts by the hour, as far back as any check needs them."""
    hours = dict(traffic.read_counts(session, version_id, DRIFT_HOURS))
    if sum(map(_rows, hours.values())) < ENOUGH_ROWS:
        hours = dict(traffic.read_counts(session, version_id, MOST_HOURS))
    return hours


def read_usual_gaps(session: Session, version: Version, tree: Tree) -> UsualGaps | None:
    """Count missing values in a version's dataset or, if that is gone, its earlier traffic."""
    if dataset := version.dataset and session.get(Dataset, version.dataset):
        missing = {column["name"]: column["missing"] for column in dataset.columns}
        columns = match_names(missing, (feature.name for feature in tree.tested_features))
        by_feature = {name: missing[column] for name, column in columns.items()}
        return UsualGaps(dataset.rows, by_feature, "in training")
    hours = dict(traffic.read_counts(session, version.id, MOST_HOURS))
    first = _first_recent(hours, DRIFT_HOURS)
    earlier = _total(counts for hour, counts in hours.items() if hour < first)
    if _rows(earlier) < ENOUGH_ROWS:
        return None
    return UsualGaps(_rows(earlier), _gaps(earlier), "in its earlier traffic")


def find_drift(
    tree: Tree, hours: Hours, usual: UsualGaps | None, strictness: float
) -> Finding | None:
    """Look for a jump in missing values, or else for a branch whose share of rows has shifted."""
    counts = _recent(hours, DRIFT_HOURS)
    if _rows(counts) < FEWEST_ROWS * strictness:
        return None
    # Gaps first: where they all take one branch, they are the cause of its departure.
    return _find_gaps(counts, usual, strictness) or _find_departure(tree, counts, strictness)


def _find_gaps(counts: Counts, usual: UsualGaps | None, strictness: float) -> Finding | None:
    """A feature that is missing far more than usual, in many rows whose path tests it."""
    rows, gaps = _rows(counts), _gaps(counts)
    for name, at_a_test in counts["missing"].most_common():
        share = gaps[name] / rows
        if usual is None:
            expected, least, against = 0.0, NEARLY_ALL, ""
        else:
            before = usual.by_feature.get(name, 0)
            pooled = (gaps[name] + before) / (rows + usual.rows)
            error = math.sqrt(pooled * (1 - pooled) * (1 / rows + 1 / usual.rows))
            expected, least = before / usual.rows, max(LEAST_SHIFT, LEAST_STANDARD_ERRORS * error)
            against = f", against {expected:.0%} {usual.source}"
        if share - expected < least * strictness:
            continue
        if at_a_test * (1 - expected / share) >= LEAST_SHARE_MOVED * strictness * rows:
            detail = f"{name!r} is missing in {share:.0%} of {rows:,} recent rows{against}."
            return Finding(detail, share, expected, rows)
    return None


def _find_departure(tree: Tree, counts: Counts, strictness: float) -> Finding | None:
    """The shift in a branch's share since training that moves the most rows, if many."""
    rows = _rows(counts)
    arrived = arrivals(tree, counts["ends"])
    for found in departures(tree, arrived, traffic.fallbacks_by_node(counts), strictness):
        node, share, trained = found["node"], found["share"], found["training_share"]
        test = int(tree.parent[node])
        if abs(share - trained) * arrived[test] >= LEAST_SHARE_MOVED * strictness * rows:
            detail = (
                f"The test of {_feature(tree, test)!r} sends {share:.0%} of its recent rows "
                f"to node {node}, against {trained:.0%} in training."
            )
            return Finding(detail, share, trained, rows)
    return None


def find_fallbacks(tree: Tree, hours: Hours, strictness: float) -> Finding | None:
    counts = _recent(hours, FALLBACK_HOURS)
    rows, fell_back = _rows(counts), traffic.fallbacks_by_node(counts)
    if rows < FEWEST_ROWS * strictness:
        return None
    share = fell_back.total() / rows
    if share < LEAST_SHARE_FALLING_BACK * strictness:
        return None
    [(test, _)] = fell_back.most_common(1)
    detail = (
        f"{share:.0%} of {rows:,} recent rows fell back, "
        f"most often at the test of {_feature(tree, test)!r} in node {test}."
    )
    return Finding(detail, share, 0.0, rows)


def _recent(hours: Hours, least_hours: int) -> Counts:
    first = _first_recent(hours, least_hours)
    return _total(counts for hour, counts in hours.items() if hour >= first)


def _first_recent(hours: Hours, least_hours: int) -> int:
    this_hour = int(time.time() // 3600)
    rows = {hour: _rows(counts) for hour, counts in hours.items()}
    return first_recent(rows, this_hour - least_hours + 1, ENOUGH_ROWS)


def _total(hours: Iterable[Counts]) -> Counts:
    total: Counts = defaultdict(Counter)
    for counts in hours:
        traffic.merge(total, counts)
    return total


def _gaps(counts: Counts) -> Counter[str]:
    return counts["gaps"] | counts["missing"]  # the hours that 0.2.0 stored have only the second


def _rows(counts: Counts) -> int:
    return counts["totals"].get("rows", 0) if "totals" in counts else 0


def _feature(tree: Tree, test: int) -> str:
    return tree.features[int(tree.feature[test])].name


# Running the checks.

log = logging.getLogger(__name__)
IN_USE_HOURS = 24
CACHED_TREES, CACHED_BYTES = 256, 2**27

Check = Callable[[float], Finding | None]
"""One check. It takes a strictness, which is the share of each threshold that must be reached."""


class Checker:
    """Checks every version in use. It remembers only trees, so a restart fires nothing again."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._trees = Cache[str, Tree](CACHED_TREES, CACHED_BYTES)

    def check(self) -> None:
        firing: dict[tuple[str, int], dict[str, Alert]] = {}
        with self._database.transaction() as session:
            for alert in list_alerts(session):
                firing.setdefault((alert.model, alert.version), {})[alert.kind] = alert
            in_use = _versions_in_use(session)
        self._trees.keep_only(set(in_use.values()))
        for key in firing.keys() - in_use.keys():
            for alert in firing[key].values():
                self._clear(alert)
        for (model, number), version_id in in_use.items():
            try:
                checks = self._checks(version_id)
                self._update_alerts(model, number, checks, firing.get((model, number), {}))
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
            hours = read_hours(session, version_id)
            if (version := session.get(Version, version_id)) is None:
                return checks
            if tallies := outcomes_by_day(session, version.model, version.number):
                promises = expected_of(session, version, grader_for(tallies[0].target.task))
                checks["accuracy"] = partial(find_worsening, tallies, promises)
        if hours:
            tree = self._trees.get(version_id, self._load_tree)
            with self._database.transaction() as session:
                usual = read_usual_gaps(session, version, tree)
            checks["drift"] = partial(find_drift, tree, hours, usual)
            checks["fallbacks"] = partial(find_fallbacks, tree, hours)
        return checks

    def _update_alerts(
        self, model: str, number: int, checks: Mapping[str, Check], firing: Mapping[str, Alert]
    ) -> None:
        for kind in get_args(AlertKind):
            alert = firing.get(kind)
            finding = checks[kind](HOLDING if alert else 1.0) if kind in checks else None
            if alert and finding:
                with self._database.transaction() as session:
                    refresh(session, alert.id, finding)
            elif alert:
                self._clear(alert)
            elif finding:
                self._fire(model, number, kind, finding)

    def _fire(self, model: str, number: int, kind: str, finding: Finding) -> None:
        with self._database.transaction() as session:
            alert = fire(session, model, number, kind, finding)
        if alert:
            log.warning("%s fired. %s", _title(alert), alert.detail, extra=_facts(alert))

    def _clear(self, alert: Alert) -> None:
        with self._database.transaction() as session:
            cleared = clear(session, alert.id)
        if cleared:
            log.info("%s cleared.", _title(alert), extra=_facts(alert))

    def _load_tree(self, version_id: str) -> tuple[Tree, int]:
        with self._database.transaction() as session:
            tree = read_tree(session, version_id)
        return tree, tree_bytes(tree)


def _versions_in_use(session: Session) -> dict[tuple[str, int], str]:
    """The ids, by model and number, of versions with an alias, a canary or recent traffic.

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


# Storing alerts. If several processes find one, only the first fires it.


def fire(session: Session, model: str, version: int, kind: str, finding: Finding) -> Alert | None:
    """Fire an alert and return it. If it is firing already, do nothing."""
    key = {"model": model, "version": version, "kind": kind}
    new = insert(session, Alert).values(id=new_id("alert"), **key, **asdict(finding))
    alert = session.scalar(new.on_conflict_do_nothing().returning(Alert))
    if alert is not None:
        announce(session, "alert.fired", _data(alert))
    return alert


def refresh(session: Session, alert_id: str, finding: Finding) -> None:
    """Bring a firing alert's figures up to date. Nobody is told."""
    session.execute(update(Alert).filter_by(id=alert_id).values(asdict(finding)))


def clear(session: Session, alert_id: str) -> Alert | None:
    """Clear an alert and return it, unless another process has."""
    alert = session.scalar(delete(Alert).filter_by(id=alert_id).returning(Alert))
    if alert is not None:
        announce(session, "alert.cleared", _data(alert))
    return alert


def list_alerts(session: Session, model: str | None = None) -> Sequence[Alert]:
    """The alerts of one model or of all, newest first."""
    query = select(Alert).where(within_reach(Alert.model))
    if model is not None:
        check_name("a model", model)
        query = query.filter_by(model=model)
    return session.scalars(query.order_by(Alert.id.desc())).all()


def _data(alert: Alert) -> AlertData:
    return AlertData(
        model=alert.model,
        alert=alert.id,
        kind=cast("AlertKind", alert.kind),
        version=alert.version,
        detail=alert.detail,
        value=alert.value,
        expected=alert.expected,
        rows=alert.rows,
    )
