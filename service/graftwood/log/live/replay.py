"""Replay: predicting logged rows with a version, to see what changes and whether it does better.

It is compared with another version, or with the logged answers. Rows that a version was trained on
would flatter it, so they are detected and reported.
"""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import cache, partial
from typing import NamedTuple, TypedDict

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.ingest.requests.names import match_names
from graftwood.ingest.wording import counted, shown
from graftwood.log.live.lookup import results_logged
from graftwood.log.store.entries import Entry
from graftwood.log.store.outcomes import as_spelled_in
from graftwood.log.store.span import Span
from graftwood.registry import versions
from graftwood.serving.answerer import Answerer
from graftwood.trees.evaluation.paired import PairedTest, paired_counts
from graftwood.trees.monitor import Monitor
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.table import Flags, Floats, Table
from graftwood.versions.held_out.learned import learned_cases
from graftwood.versions.held_out.overlap import Hashes, case_hashes, shared_hashes

MOST_JUDGED = 500_000
"""Above this many cases, the test for overlap with the training data uses an even sample."""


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
        """Which cases equal a learned one, in every feature and the class."""
        hashes = case_hashes(cases)
        self._sample.append(hashes[-self._cases % self._stride :: self._stride].copy())
        self._cases += len(hashes)
        places = np.searchsorted(self._sorted, hashes).clip(max=len(self._sorted) - 1)
        found: Flags = self._sorted[places] == hashes
        return found

    def are_beyond_chance(self) -> bool:
        """Whether more cases matched than chance explains. Call `among` first."""
        return shared_hashes(np.concatenate(self._sample), self._learned).beyond_chance


MOST_MOVES = 50
MOST_SAMPLES = 5


class Verdict(NamedTuple):
    """How two answers to one entry compare. "To" is the replayed one, and "from" the baseline."""

    version: int  # that logged the entry
    from_class: str
    to_class: str
    has_outcome: bool
    from_right: bool
    to_right: bool
    from_learned: bool
    to_learned: bool


class Paired(PairedTest):
    from_accuracy: float
    to_accuracy: float


Move = TypedDict(
    "Move",
    {
        "from": str,
        "to": str,
        "rows": int,
        "rows_with_outcome": int,
        "from_right": int,
        "to_right": int,
        "ids": list[str],
    },
)
"""The rows whose class changes in one way, and a few of their ids."""


class AgainstVersion(TypedDict):
    """The replay, against the answers that one version logged."""

    version: int
    rows: int
    changed: int
    paired: Paired | None


VerdictCounts = list[tuple[Verdict, int]]


class Verdicts:
    """A replay's verdicts, counted. Its memory grows with versions and classes, not entries."""

    def __init__(self) -> None:
        self._counts: Counter[Verdict] = Counter()
        self._samples: defaultdict[tuple[str, str], list[str]] = defaultdict(list)

    def add(self, verdict: Verdict, row_id: str | None) -> None:
        self._counts[verdict] += 1
        if verdict.from_class != verdict.to_class and row_id is not None:
            ids = self._samples[verdict.from_class, verdict.to_class]
            if len(ids) < MOST_SAMPLES and row_id not in ids:
                ids.append(row_id)

    @property
    def rows(self) -> int:
        return self._counts.total()

    @property
    def changed(self) -> int:
        return _changed(self._counts.items())

    @property
    def learned(self) -> int:
        return sum(rows for verdict, rows in self._counts.items() if verdict.to_learned)

    def paired(self) -> Paired | None:
        return _paired(self._counts.items())

    def paired_unseen(self, by_from: bool, by_to: bool) -> Paired | None:
        """The paired test, leaving out the training rows of the sides that are flagged."""
        return _paired(
            (verdict, rows)
            for verdict, rows in self._counts.items()
            if not ((by_from and verdict.from_learned) or (by_to and verdict.to_learned))
        )

    def moves(self) -> list[Move]:
        """The commonest changes of class, the one with most rows first."""
        groups: defaultdict[tuple[str, str], VerdictCounts] = defaultdict(list)
        for verdict, rows in self._counts.items():
            if verdict.from_class != verdict.to_class:
                groups[verdict.from_class, verdict.to_class].append((verdict, rows))
        moves: list[Move] = [
            {
                "from": old,
                "to": new,
                "rows": sum(rows for _, rows in counts),
                "rows_with_outcome": sum(rows for each, rows in counts if each.has_outcome),
                "from_right": sum(rows for each, rows in counts if each.from_right),
                "to_right": sum(rows for each, rows in counts if each.to_right),
                "ids": self._samples[old, new],
            }
            for (old, new), counts in sorted(groups.items())
        ]
        return sorted(moves, key=lambda move: -move["rows"])[:MOST_MOVES]

    def by_version(self) -> list[AgainstVersion]:
        """Newest first."""
        groups: defaultdict[int, VerdictCounts] = defaultdict(list)
        for verdict, rows in self._counts.items():
            groups[verdict.version].append((verdict, rows))
        return [
            {
                "version": version,
                "rows": sum(rows for _, rows in counts),
                "changed": _changed(counts),
                "paired": _paired(counts),
            }
            for version, counts in sorted(groups.items(), reverse=True)
        ]


def _changed(counts: Iterable[tuple[Verdict, int]]) -> int:
    return sum(rows for verdict, rows in counts if verdict.from_class != verdict.to_class)


def _paired(counts: Iterable[tuple[Verdict, int]]) -> Paired | None:
    right: Counter[tuple[bool, bool]] = Counter()
    for verdict, rows in counts:
        if verdict.has_outcome:
            right[verdict.from_right, verdict.to_right] += rows
    if not (rows := right.total()):
        return None
    both, only_from, only_to = right[True, True], right[True, False], right[False, True]
    return {
        **paired_counts(rows, both, only_from, only_to),
        "from_accuracy": (both + only_from) / rows,
        "to_accuracy": (both + only_to) / rows,
    }


MOST_NAMED = 10


class Replay(TypedDict):
    """The result of a replay job. "To" is the answer of `version`, and "from" that of `against`.

    against: None if "from" is the logged answer. The results of 0.2.0 lack this field and the two
        after it, and all compare with the logged answers.
    against_held_out: as `held_out`, for that version.
    outcomes_left_out: those of rows that lack a feature which either version tests.
    rows: those that were replayed, which leaves out `rows_unreadable`.
    training_rows: how many with an outcome equal one that `version` learned from, if known.
    held_out: whether chance explains those, if known.
    paired_unseen: `paired` without a version's training rows, if either is not held out.
    """

    model: str
    version: int
    against: int | None
    against_held_out: bool | None
    outcomes_left_out: int
    rows: int
    rows_with_outcome: int
    rows_unreadable: int
    changed: int
    moves: list[Move]
    paired: Paired | None
    training_rows: int | None
    held_out: bool | None
    paired_unseen: Paired | None
    versions: list[AgainstVersion]
    absent_features: list[str]
    warnings: list[str]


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
        each.number: versions.read_document(session, each.id, "signature")["target"]
        for each in versions.every_version(session, model)
        if each.number in numbers
    }


class Answers(NamedTuple):
    """One side's classes for some entries, by index. An unreadable entry has none."""

    classes: dict[int, str]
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
        self.place_of_class = cache(CategoryRule(self.tree.classes))
        self.absent: Counter[str] = Counter()  # rows, by feature
        self.unreadable, self.why_unreadable = 0, ""
        self._tested = {feature.name for feature in self.tree.tested_features}
        self._answerer = Answerer(self.tree)

    def answer(self, entries: Sequence[Entry]) -> Answers:
        """Answer entries that all have the same features and the same rule for missing values."""
        rows = [entry.row for entry in entries]
        results = results_logged(self._answerer, rows, entries[0].missing, on_error="row")
        given = match_names(rows[0], self._answerer.feature_names)
        if errors := results.batch.errors:
            self.unreadable += len(errors)
            self.why_unreadable = self.why_unreadable or self._fault(entries[min(errors)], given)
        classes = {at: name for at, name in enumerate(results.classes()) if at not in errors}
        absent = [name for name in self._answerer.feature_names if name not in given]
        if classes:
            self.absent.update(dict.fromkeys(absent, len(classes)))
        outcomes = {at: known for at in classes if (known := entries[at].outcome) is not None}
        learned = self._learned_among(results.batch.cells, outcomes)
        return Answers(classes, learned, not self._tested.isdisjoint(absent))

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

    def _learned_among(self, cells: Floats, outcomes: Mapping[int, str]) -> set[int]:
        if self.learned is None or not outcomes:
            return set()
        tree, rows = self.tree, np.array(list(outcomes))
        places = [self.place_of_class(each) for each in outcomes.values()]
        labels = np.array([at if at >= 0 else len(tree.classes) for at in places], np.int32)
        cases = Table(tree.features, cells[:, rows], tree.target, labels)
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
        self._spelled = cache(partial(as_spelled_in, tried.tree.classes))  # Yes to yes is no change
        self._verdicts, self._against_log = Verdicts(), Verdicts()
        self._unknown_outcomes: Counter[str] = Counter()  # that are none of the version's classes
        self._entries = self._outcomes = 0

    def add(self, entries: Sequence[Entry]) -> None:
        self._entries += len(entries)
        alike: defaultdict[tuple[int, str | None], list[Entry]] = defaultdict(list)
        for entry in entries:
            alike[entry.version, entry.missing].append(entry)
        for group in alike.values():
            self._add_alike(group)

    def _add_alike(self, entries: list[Entry]) -> None:
        logged = Answers({at: entry.class_name for at, entry in enumerate(entries)})
        new = self._tried.answer(entries)
        old = self._against.answer(entries) if self._against else logged
        for at in filter(old.classes.__contains__, new.classes):
            entry = entries[at]
            self._verdicts.add(self._verdict(entry, at, old, new), entry.id)
            self._against_log.add(self._verdict(entry, at, logged, new), None)
            if entry.outcome is not None:
                self._outcomes += 1
                if not self._tried.place_of_class(entry.outcome) >= 0:
                    self._unknown_outcomes[entry.outcome] += 1

    def _verdict(self, entry: Entry, at: int, old: Answers, new: Answers) -> Verdict:
        before, after = self._spelled(old.classes[at]), new.classes[at]
        # A version that is denied a feature which it tests would lose unfairly.
        is_fair = not (old.lacks_tested or new.lacks_tested)
        outcome = self._spelled(entry.outcome) if is_fair and entry.outcome is not None else None
        right = outcome is not None, before == outcome, after == outcome
        return Verdict(entry.version, before, after, *right, at in old.learned, at in new.learned)

    def result(self, targets: Mapping[int, str]) -> Replay:
        """`targets` are those of the other versions, by number."""
        tried, against, verdicts = self._tried, self._against, self._verdicts
        if not verdicts.rows:
            worst = against if against and against.unreadable > tried.unreadable else tried
            detail = f"Version {worst.number} can read no logged row: {worst.why_unreadable}."
            raise InputError("log_unreadable", detail)
        paired = verdicts.paired()
        held_out = tried.is_held_out() if paired else None
        against_held_out = against.is_held_out() if paired and against else None
        flattered = against_held_out is False, held_out is False
        result: Replay = {
            "model": self._model,
            "version": tried.number,
            "against": against.number if against else None,
            "against_held_out": against_held_out,
            "outcomes_left_out": self._outcomes - (paired["rows"] if paired else 0),
            "rows": verdicts.rows,
            "rows_with_outcome": self._outcomes,
            "rows_unreadable": self._entries - verdicts.rows,
            "changed": verdicts.changed,
            "moves": verdicts.moves(),
            "paired": paired,
            "training_rows": None if held_out is None else verdicts.learned,
            "held_out": held_out,
            "paired_unseen": verdicts.paired_unseen(*flattered) if any(flattered) else None,
            "versions": self._against_log.by_version(),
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
        if self._unknown_outcomes:
            outcomes = counted(self._unknown_outcomes.total(), "outcome")
            [(commonest, _)] = self._unknown_outcomes.most_common(1)
            warnings.append(
                f"{version} lacks the class of {outcomes}, such as {shown(commonest)}, "
                "and is counted wrong on those rows."
            )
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
