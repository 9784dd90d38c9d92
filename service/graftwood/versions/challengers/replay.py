"""How a version would have answered a log's rows, and whether it would have done better."""

from collections import Counter, defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cache, partial
from typing import TypedDict

import numpy as np
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.ingest.requests.names import match_names
from graftwood.ingest.wording import counted, shown
from graftwood.registry import versions
from graftwood.registry.log.entries import Entry
from graftwood.registry.log.outcomes import as_spelled_in
from graftwood.registry.log.span import Span
from graftwood.serving.answering.answerer import Answerer
from graftwood.serving.log.rows import results_logged
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.table import Floats, Table
from graftwood.trees.tree import Tree
from graftwood.versions.challengers.learned_rows import LearnedRows
from graftwood.versions.challengers.verdicts import AgainstVersion, Move, Paired, Verdict, Verdicts
from graftwood.versions.held_out.learned import learned_cases

MOST_NAMED = 10


class Replay(TypedDict):
    """The result of a replay job. "From" is the logged answer, and "to" the replayed one.

    rows: those that were replayed, which leaves out `rows_unreadable`.
    training_rows: how many with an outcome equal one that the version learned from, if known.
    held_out: whether chance explains those, if known.
    paired_unseen: `paired` without those rows, given only when `held_out` is false.
    """

    model: str
    version: int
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


def replay(backend: Backend, span: Span, number: int, monitor: Monitor) -> Replay:
    """Answer the entries again with version `number`. Nothing is logged or counted as traffic."""
    with backend.database.transaction() as session:
        version = versions.get_version(session, span.model, number)
        tree = versions.read_tree(session, version.id)
        logged = span.rows_by_version(session)
        targets = _targets(session, span.model, logged)
    expected, done = sum(logged.values()), 0
    tables = learned_cases(backend, version, tree)
    replayer = Replayer(span.model, number, tree, LearnedRows(tables, expected) if tables else None)
    for batch in span.batches(backend.database):
        monitor.report(done / expected)
        replayer.add(batch)
        done += len(batch)
    return replayer.result(targets)


def _targets(session: Session, model: str, numbers: Container[int]) -> dict[int, str]:
    """What each of these versions predicts, if it is still stored."""
    return {
        each.number: versions.read_document(session, each.id, "signature")["target"]
        for each in versions.every_version(session, model)
        if each.number in numbers
    }


class Replayer:
    """One replay under way. `learned` is None if the version's training rows are not stored."""

    def __init__(self, model: str, number: int, tree: Tree, learned: LearnedRows | None) -> None:
        self._model, self._number, self._tree, self._learned = model, number, tree, learned
        self._answerer = Answerer(tree)
        self._place_of_class = cache(CategoryRule(tree.classes))
        self._spelled = cache(partial(as_spelled_in, tree.classes))  # so Yes to yes is no change
        self._verdicts = Verdicts()
        self._absent: Counter[str] = Counter()  # rows, by feature
        self._unknown_outcomes: Counter[str] = Counter()  # that are none of the version's classes
        self._unreadable = 0
        self._why_unreadable = ""

    def add(self, entries: Sequence[Entry]) -> None:
        alike: defaultdict[tuple[int, str | None], list[Entry]] = defaultdict(list)
        for entry in entries:
            alike[entry.version, entry.missing].append(entry)
        for group in alike.values():
            self._add_alike(group)

    def _add_alike(self, entries: list[Entry]) -> None:
        """These have the same features, and asked for the same rule for missing values."""
        rows = [entry.row for entry in entries]
        results = results_logged(self._answerer, rows, entries[0].missing, on_error="row")
        given = match_names(rows[0], self._answerer.feature_names)
        errors = results.batch.errors
        if errors:
            self._unreadable += len(errors)
            self._why_unreadable = self._why_unreadable or self._fault(entries[min(errors)], given)
        if len(errors) < len(rows):
            absent = (name for name in self._answerer.feature_names if name not in given)
            self._absent.update(dict.fromkeys(absent, len(rows) - len(errors)))
        readable = [at for at in range(len(entries)) if at not in errors]
        outcomes = {at: known for at in readable if (known := entries[at].outcome) is not None}
        learned = self._learned_among(results.batch.cells, outcomes)
        self._unknown_outcomes.update(
            each for each in outcomes.values() if not self._is_class(each)
        )
        answers = results.classes()
        for at in readable:
            entry = entries[at]
            old, new = self._spelled(entry.class_name), answers[at]
            outcome = self._spelled(outcomes[at]) if at in outcomes else None
            right = (old == outcome, new == outcome)
            verdict = Verdict(entry.version, old, new, at in outcomes, *right, at in learned)
            self._verdicts.add(verdict, entry.id)

    def _is_class(self, name: str) -> bool:
        return self._place_of_class(name) >= 0

    def _learned_among(self, cells: Floats, outcomes: Mapping[int, str]) -> set[int]:
        if self._learned is None or not outcomes:
            return set()
        tree, rows = self._tree, np.array(list(outcomes))
        places = [self._place_of_class(each) for each in outcomes.values()]
        labels = np.array([at if at >= 0 else len(tree.classes) for at in places], np.int32)
        cases = Table(tree.features, cells[:, rows], tree.target, tree.classes, labels)
        return set(rows[self._learned.among(cases)].tolist())

    def _fault(self, entry: Entry, given: Mapping[str, str]) -> str:
        """Why an entry cannot be read. It quotes no cell, since a job outlives an erasure."""
        reader = self._answerer.reader
        for feature, rule in zip(reader.features, reader.rules, strict=True):
            try:
                rule(entry.row[given[feature.name]] if feature.name in given else None)
            except ValueError:
                return (
                    f"it takes {shown(feature.name)} as {feature.type}, "
                    f"and version {entry.version} logged something else"
                )
        return f"version {entry.version} logged none of its features"

    def result(self, targets: Mapping[int, str]) -> Replay:
        """`targets` are those of the versions that answered, by number."""
        verdicts, paired = self._verdicts, self._verdicts.paired()
        if not verdicts.rows:
            detail = f"Version {self._number} can read no logged row: {self._why_unreadable}."
            raise InputError("log_unreadable", detail)
        training_rows = held_out = None
        if paired and self._learned:
            is_flattered = self._learned.are_beyond_chance()
            # A row that lacks a feature equals no learned one, even if it is the same case.
            if is_flattered or not self._absent:
                training_rows, held_out = verdicts.learned, not is_flattered
        result: Replay = {
            "model": self._model,
            "version": self._number,
            "rows": verdicts.rows,
            "rows_with_outcome": paired["rows"] if paired else 0,
            "rows_unreadable": self._unreadable,
            "changed": verdicts.changed,
            "moves": verdicts.moves(),
            "paired": paired,
            "training_rows": training_rows,
            "held_out": held_out,
            "paired_unseen": verdicts.paired_unseen() if held_out is False else None,
            "versions": verdicts.by_version(),
            "absent_features": list(self._absent),
            "warnings": [],
        }
        result["warnings"] = [*self._input_warnings(), *self._outcome_warnings(result, targets)]
        return result

    def _input_warnings(self) -> list[str]:
        version, warnings = f"version {self._number}", []
        if self._unreadable:
            rows = counted(self._unreadable, "row")
            warnings.append(f"Left out {rows} that {version} cannot read: {self._why_unreadable}.")
        tested = {feature.name for feature in self._tree.tested_features}
        absent = sorted(self._absent, key=lambda name: name not in tested)
        for name in absent[:MOST_NAMED]:
            effect = (
                "tests it, so it may answer otherwise when callers send it"
                if name in tested
                else "does not test it, so no answer depends on it"
            )
            rows = counted(self._absent[name], "row")
            warnings.append(f"The log lacks {shown(name)} in {rows}. {version.title()} {effect}.")
        if more := len(absent[MOST_NAMED:]):
            warnings.append(f"The log also lacks {counted(more, 'other feature')}.")
        return warnings

    def _outcome_warnings(self, result: Replay, targets: Mapping[int, str]) -> list[str]:
        version, target = f"Version {self._number}", self._tree.target
        warnings = [
            f"{version} predicts {shown(target)}, but version {each['version']} predicted "
            f"{shown(other)}."
            for each in result["versions"]
            if not match_names([other := targets.get(each["version"], target)], [target])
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
            why = "the log lacks features" if self._learned else "its training rows are not stored"
            warnings.append(
                f"Whether version {self._number} learned from these rows is unknown, since {why}."
            )
        return warnings
