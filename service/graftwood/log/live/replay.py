"""Replay: predicting logged rows with a version, to see what changes and whether it does better.

It is compared with another version, or with the logged answers. Rows that a version was trained on
would flatter it, so they are detected and reported.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.ingest.names import match_names
from graftwood.log.live.figures import AgainstVersion, Replay
from graftwood.log.live.grading import Comparison, grader_for
from graftwood.log.live.lookup import for_logged_rows
from graftwood.log.store.entries import Entry
from graftwood.log.store.logs import Actual, version_target
from graftwood.log.store.span import Span
from graftwood.registry import versions
from graftwood.serving.answerer import Answerer
from graftwood.trees.evaluation.overlap import Hashes, case_hashes, shared_hashes
from graftwood.trees.monitor import Monitor
from graftwood.trees.table import Flags, Floats, Table
from graftwood.trees.wording import counted, shown
from graftwood.versions.held_out import learned_cases

MOST_JUDGED = 500_000
"""Above this many cases, the test for overlap with the training data uses an even sample."""
MOST_NAMED = 10


class LearnedRows:
    """Finds the logged rows that are among a version's training cases, `tables`.

    `expected` is the most rows that will be checked, which sets the rate of sampling.
    """

    def __init__(self, tables: Sequence[Table], expected: int) -> None:
        self._learned = [case_hashes(table) for table in tables]
        self._sorted = np.unique(np.concatenate(self._learned))
        self._stride = expected // MOST_JUDGED + 1
        self._cases = 0
        self._sample: list[Hashes] = []

    def among(self, cases: Table) -> Flags:
        """Which cases equal a learned one, in every feature and the target."""
        hashes = case_hashes(cases)
        self._sample.append(hashes[-self._cases % self._stride :: self._stride].copy())
        self._cases += len(hashes)
        places = np.searchsorted(self._sorted, hashes).clip(max=len(self._sorted) - 1)
        found: Flags = self._sorted[places] == hashes
        return found

    def are_beyond_chance(self) -> bool:
        """Whether more cases matched than chance explains. Call `among` first."""
        return shared_hashes(np.concatenate(self._sample), self._learned).beyond_chance


def replay(
    backend: Backend, span: Span, number: int, against: int | None, monitor: Monitor
) -> Replay:
    """Answer the entries again with both versions. Nothing is logged or counted as traffic."""
    with backend.database.transaction() as session:
        logged = span.rows_by_version(session)
        targets = _targets(session, span.model, {*logged, against})
    expected, done = sum(logged.values()), 0
    load = partial(ReplayedVersion, backend, span.model, expected)
    replayer = Replayer(span.model, load(number), load(against) if against else None)
    for batch in span.batches(backend.database):
        monitor.report(done / expected)
        replayer.add(batch)
        done += len(batch)
    return replayer.result(targets)


def _targets(session: Session, model: str, numbers: Container[int | None]) -> dict[int, str]:
    """What each of these versions predicts, if it is still stored."""
    return {
        each.number: version_target(session, each.id).name
        for each in versions.every_version(session, model)
        if each.number in numbers
    }


class Answers(NamedTuple):
    """One side's answers to some entries, by index. An unreadable entry has none."""

    predicted: dict[int, Any]
    learned: Container[int] = ()
    lacks_tested: bool = False


class ReplayedVersion:
    """A version in a replay. It answers logged rows, noting unreadable and training rows."""

    def __init__(self, backend: Backend, model: str, expected: int, number: int) -> None:
        with backend.database.transaction() as session:
            version = versions.get_version(session, model, number)
            self.number, self.tree = number, versions.read_tree(session, version.id)
        tables = learned_cases(backend, version, self.tree)
        self.learned = LearnedRows(tables, expected) if tables else None
        self.grader = grader_for(self.tree.target.task)
        self.absent: Counter[str] = Counter()  # rows, by feature
        self.unreadable, self.why_unreadable = 0, ""
        self._tested = {feature.name for feature in self.tree.tested_features}
        self._answerer = for_logged_rows(Answerer(self.tree))

    def answer(self, entries: Sequence[Entry]) -> Answers:
        """Answer entries that all have the same features and the same rule for missing values."""
        rows = [entry.row for entry in entries]
        results = self._answerer.answer_batch(rows, missing=entries[0].missing, on_error="row")
        given = match_names(rows[0], self._answerer.feature_names)
        if errors := results.batch.errors:
            self.unreadable += len(errors)
            self.why_unreadable = self.why_unreadable or self._fault(entries[min(errors)], given)
        found = results.predictions
        answers = self.tree.target.answers(found.labels, found.values).tolist()
        predicted = {at: answer for at, answer in enumerate(answers) if at not in errors}
        absent = [name for name in self._answerer.feature_names if name not in given]
        if predicted:
            self.absent.update(dict.fromkeys(absent, len(predicted)))
        outcomes = {at: known for at in predicted if (known := entries[at].outcome) is not None}
        learned = self._learned_among(results.batch.cells, outcomes)
        return Answers(predicted, learned, not self._tested.isdisjoint(absent))

    def is_held_out(self) -> bool | None:
        """Whether the rows with an outcome were not in its training data. None if unknown.

        At least one such row must have been answered.
        """
        if self.learned is None:
            return None
        if self.learned.are_beyond_chance():
            return False
        # A row that lacks a feature equals no learned one, even if it is the same case.
        return None if self.absent else True

    def warnings(self) -> list[str]:
        version, warnings = f"version {self.number}", []
        if self.unreadable:
            rows = counted(self.unreadable, "row")
            warnings.append(f"Left out {rows} that {version} cannot read: {self.why_unreadable}.")
        absent = sorted(self.absent, key=lambda name: name not in self._tested)
        for name in absent[:MOST_NAMED]:
            effect = (
                "tests it, so those rows cannot show which is right more often. A canary can"
                if name in self._tested
                else "does not test it, so no answer depends on it"
            )
            rows = counted(self.absent[name], "row")
            warnings.append(f"The log lacks {shown(name)} in {rows}. {version.title()} {effect}.")
        if more := len(absent[MOST_NAMED:]):
            warnings.append(f"The log also lacks {counted(more, 'other feature')}.")
        return warnings

    def _learned_among(self, cells: Floats, outcomes: Mapping[int, Actual]) -> set[int]:
        if self.learned is None or not outcomes:
            return set()
        tree, rows = self.tree, np.array(list(outcomes))
        y = self.grader.actuals(tree.target, list(outcomes.values()))
        cases = Table(tree.features, cells[:, rows], tree.target, y)
        return set(rows[self.learned.among(cases)].tolist())

    def _fault(self, entry: Entry, given: Mapping[str, str]) -> str:
        """Why an entry cannot be read. It quotes no cell, since a job outlives an erasure."""
        reader = self._answerer.reader
        for feature, rule in zip(reader.features, reader.rules, strict=True):
            if feature.name not in self._tested:
                continue
            try:
                rule(entry.row[given[feature.name]] if feature.name in given else None)
            except ValueError:
                return (
                    f"it takes {shown(feature.name)} as {feature.type}, "
                    f"and version {entry.version} logged something else"
                )
        return f"version {entry.version} logged none of its features"


class Replayer:
    """One replay under way. With no version `against`, it compares with the logged answers."""

    def __init__(self, model: str, tried: ReplayedVersion, against: ReplayedVersion | None) -> None:
        self._model, self._tried, self._against = model, tried, against
        compare = partial(tried.grader.comparison, tried.tree.target)
        self._fair = compare()  # without the outcomes of rows that lack a tested feature
        self._every = compare()  # with them
        self._by_version = defaultdict[int, Comparison](compare)  # against what each logged
        # Without the training rows of `against`, of `tried`, or of both.
        self._unseen = {sides: compare() for sides in ((True, False), (False, True), (True, True))}
        self._entries = self._outcomes = self._learned = 0

    def add(self, entries: Sequence[Entry]) -> None:
        self._entries += len(entries)
        alike: defaultdict[tuple[int, str | None], list[Entry]] = defaultdict(list)
        for entry in entries:
            alike[entry.version, entry.missing].append(entry)
        for group in alike.values():
            self._add_alike(group)

    def _add_alike(self, entries: list[Entry]) -> None:
        new = self._tried.answer(entries)
        logged = Answers({at: entry.predicted for at, entry in enumerate(entries)})
        old = self._against.answer(entries) if self._against else logged
        if not (rows := [at for at in new.predicted if at in old.predicted]):
            return
        was, before, after = ([side.predicted[at] for at in rows] for side in (logged, old, new))
        outcomes, none = [entries[at].outcome for at in rows], [None] * len(rows)
        self._outcomes += len(rows) - outcomes.count(None)
        self._learned += sum(at in new.learned for at in rows)
        self._every.add(before, after, outcomes)

        # A version that is denied a feature which it tests would lose unfairly.
        self._by_version[entries[0].version].add(was, after, none if new.lacks_tested else outcomes)
        is_fair = not (old.lacks_tested or new.lacks_tested)
        self._fair.add(
            before, after, outcomes if is_fair else none, [entries[at].id for at in rows]
        )
        for (by_old, by_new), unseen in self._unseen.items() if is_fair else ():
            kept = [
                not ((by_old and at in old.learned) or (by_new and at in new.learned))
                for at in rows
            ]
            sides = list(compress(before, kept)), list(compress(after, kept))
            unseen.add(*sides, list(compress(outcomes, kept)))

    def result(self, targets: Mapping[int, str]) -> Replay:
        """`targets` are those of the other versions, by number."""
        tried, against, both = self._tried, self._against, self._fair
        if not (changes := both.changes())["rows"]:
            worst = against if against and against.unreadable > tried.unreadable else tried
            detail = f"Version {worst.number} can read no logged row: {worst.why_unreadable}."
            raise InputError("log_unreadable", detail)
        paired = both.paired()
        held_out = tried.is_held_out() if paired else None
        against_held_out = against.is_held_out() if paired and against else None
        flattered = against_held_out is False, held_out is False
        result: Replay = {
            "model": self._model,
            "task": tried.grader.task,
            "version": tried.number,
            "against": against.number if against else None,
            "against_held_out": against_held_out,
            "outcomes_left_out": self._outcomes - (paired["rows"] if paired else 0),
            **changes,
            "rows_with_outcome": self._outcomes,
            "rows_unreadable": self._entries - changes["rows"],
            "paired": paired,
            "training_rows": None if held_out is None else self._learned,
            "held_out": held_out,
            "paired_unseen": self._unseen[flattered].paired() if any(flattered) else None,
            "versions": [
                _against(*each) for each in sorted(self._by_version.items(), reverse=True)
            ],
            "absent_features": list(tried.absent),
            "warnings": [],
        }
        warnings = [*tried.warnings(), *(against.warnings() if against else ())]
        warnings += self._outcome_warnings(result, targets)
        result["warnings"] = list(dict.fromkeys(warnings))
        return result

    def _outcome_warnings(self, result: Replay, targets: Mapping[int, str]) -> list[str]:
        number, target = self._tried.number, self._tried.tree.target.name
        version = f"Version {number}"
        warnings = [
            f"{version} predicts {shown(target)}, but version {each} predicted {shown(other)}."
            for each, other in targets.items()
            if not match_names([other], [target])
        ]
        warnings += self._every.warnings(version)
        if result["held_out"] is False:
            warnings.append(
                f"{version} learned from rows equal to {result['training_rows']:,} of the "
                f"{result['rows_with_outcome']:,} with an outcome, which flatters it. "
                "For a fair test, replay from a time after its training rows."
            )
        elif result["paired"] and result["held_out"] is None:
            is_stored = self._tried.learned is not None
            why = "the log lacks features" if is_stored else "its training rows are not stored"
            warnings.append(
                f"Whether version {number} learned from these rows is unknown, since {why}."
            )
        if result["against_held_out"] is False and result["against"] != number:
            warnings.append(
                f"Version {result['against']} learned from some of the rows with an outcome, "
                "which flatters it."
            )
        return warnings


def _against(version: int, comparison: Comparison) -> AgainstVersion:
    changes, paired = comparison.changes(), comparison.paired()
    return AgainstVersion(
        version=version, rows=changes["rows"], changed=changes["changed"], paired=paired
    )
