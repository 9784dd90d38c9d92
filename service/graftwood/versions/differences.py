"""Comparing two versions: their options, metrics, structure and predictions on a dataset."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

import numpy as np
from numpy.typing import NDArray
from sqlalchemy.orm import Session

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.stored import as_json
from graftwood.declaration import Option
from graftwood.errors import ConflictError, InputError
from graftwood.ingest.grid import Grid
from graftwood.ingest.options import ReadOptions
from graftwood.ingest.requests.files import cells_to_predict, labelled_by_model
from graftwood.registry import versions
from graftwood.registry.contents import SeenRows
from graftwood.registry.evaluations import HeldOut, evaluator_of, held_out_reports, task_of
from graftwood.registry.records import Version
from graftwood.resources import VersionNumber
from graftwood.trees.evaluation.metrics import evaluator_for
from graftwood.trees.evaluation.overlap import CaseOverlap, shared_cases
from graftwood.trees.evaluation.report import HeldOutSummary, PairedTest
from graftwood.trees.inspection.difference import StructuralChanges, structural_changes
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import shown
from graftwood.versions.cases import use_of
from graftwood.versions.held_out import learned_cases
from graftwood.versions.stored_cases import require_same_rows, training_cases


class Side(NamedTuple):
    """One of the two versions that are compared."""

    version: Version
    tree: Tree
    seen: SeenRows


class Pairing(PairedTest):
    """A paired test of two versions. Each side's overlap with its training rows may be unknown."""

    training_rows: Annotated[dict[str, int | None], Option("Those that each side learned from.")]
    held_out: Annotated[dict[str, bool | None], Option("Whether chance explains those.")]
    holdout: Annotated[bool, Option("Only the rows that a side had set aside were counted.")]


class _Graded(NamedTuple):
    rows: Ints
    losses: Floats
    shared: CaseOverlap | None

    @property
    def held_out(self) -> bool | None:
        return None if self.shared is None else not self.shared.beyond_chance

    def learned_among(self, cases: Ints) -> int | None:
        return None if self.shared is None else int(self.shared.cases[cases].sum())


def has_holdout_in(version: Version, dataset: str) -> bool:
    return version.dataset == dataset and bool(version.options.get("holdout"))


def pair(
    backend: Backend, old: Side, new: Side, dataset: str, grid: Grid, options: ReadOptions
) -> Pairing:
    """Test two versions on the labelled rows that both can read.

    Of a dataset that a version was trained on with a holdout, only the holdout is used.
    """
    if old.tree.target.name != new.tree.target.name:
        targets = f"{shown(old.tree.target.name)} and {shown(new.tree.target.name)}"
        raise InputError("targets_differ", f"The versions predict different columns, {targets}.")
    before, after = (_grade(backend, side, dataset, grid, options) for side in (old, new))
    _, in_old, in_new = np.intersect1d(before.rows, after.rows, return_indices=True)
    if not len(in_old):
        raise InputError("no_common_rows", "No row of it is a test row for both versions.")
    learned = {"from": before.learned_among(in_old), "to": after.learned_among(in_new)}
    return {
        **evaluator_for(new.tree.target.task).paired(before.losses[in_old], after.losses[in_new]),
        "training_rows": learned,
        "held_out": {"from": before.held_out, "to": after.held_out},
        "holdout": any(has_holdout_in(side.version, dataset) for side in (old, new)),
    }


def _grade(backend: Backend, side: Side, dataset: str, grid: Grid, options: ReadOptions) -> _Graded:
    labelled = labelled_by_model(grid, options, side.tree, side.version.options["weight"])
    if has_holdout_in(side.version, dataset):
        with backend.database.transaction() as session:
            require_same_rows(session, side.version)
        training = training_cases(backend, dataset, side.version.options)
        aside = np.flatnonzero(~np.isin(labelled.rows, training.rows))
        labelled = replace(labelled, table=labelled.table.take(aside), rows=labelled.rows[aside])
    table, evaluator = labelled.table, evaluator_for(side.tree.target.task)
    losses = evaluator.losses(evaluator.grade(side.tree, table))
    return _Graded(labelled.rows, losses, _shared(backend, side, table))


def _shared(backend: Backend, side: Side, table: Table) -> CaseOverlap | None:
    if use_of(table, side.seen):
        return CaseOverlap(np.ones(len(table), np.bool_), 0, beyond_chance=True)
    learned = learned_cases(backend, side.version, side.tree)
    return shared_cases(table, learned) if learned else None


Answer = str | float
MOST_NUMERIC_MOVES = 100

# Written as calls, since `from` is a keyword.
SideBySide = TypedDict("SideBySide", {"name": str, "from": Any, "to": Any})
AnswerChange = TypedDict("AnswerChange", {"from": Answer, "to": Answer, "rows": int})
ChangedRow = TypedDict("ChangedRow", {"row": int, "from": Answer, "to": Answer, "cells": list[Any]})
HeldOutPair = TypedDict(
    "HeldOutPair", {"from": HeldOutSummary | None, "to": HeldOutSummary | None, "same_rows": bool}
)


@dataclass(frozen=True, kw_only=True)
class DiffQuery:
    old: Annotated[VersionNumber, Option(key="from")]
    new: Annotated[VersionNumber, Option(key="to")]
    dataset: Annotated[str | None, Option("Also find its rows whose answer changes.")] = None
    limit: Annotated[int, Option("Of those rows.", least=1, most=1000)] = 20
    cursor: Annotated[int, Option(most=2**31 - 1)] = 0


class RowChanges(TypedDict):
    """The rows of a dataset whose answer changes, with a page of them as `items`."""

    dataset: str
    rows: int
    changed: int
    moves: Annotated[list[AnswerChange], Option("The commonest first.")]
    mean_change: NotRequired[Annotated[float, Option("Of a number, over all the rows.")]]
    mean_absolute_change: NotRequired[float]
    columns: list[str]
    items: list[ChangedRow]
    next: str | None


DiffJson = TypedDict(
    "DiffJson",
    {
        "model": str,
        "from": int,
        "to": int,
        "options": Annotated[list[SideBySide], Option("Those that differ.")],
        "metrics": list[SideBySide],
        "structure": StructuralChanges,
        "held_out": HeldOutPair,
        "rows": Annotated[RowChanges | None, Option("A page of the rows whose answer changes.")],
        "paired": Annotated[Pairing | None, Option("Which does better on the labelled rows.")],
        "why_unpaired": Annotated[str | None, Option("Why a dataset gave no `paired`.")],
    },
)


def compare_versions(backend: Backend, model: str, query: DiffQuery) -> DiffJson:
    """Two versions side by side and, given a dataset, the rows on which they disagree."""
    numbers, dataset = (query.old, query.new), query.dataset
    with backend.database.transaction() as session:
        old, new = (versions.get_version(session, model, number) for number in numbers)
        sides = [_side(session, version) for version in (old, new)]
        reports = held_out_reports(session, [old, new])
    trees = sides[0].tree, sides[1].tree
    options = _side_by_side(_options(old), _options(new))
    differences: DiffJson = {
        "model": model,
        "from": old.number,
        "to": new.number,
        "options": [each for each in options if each["from"] != each["to"]],
        "metrics": _side_by_side(_figures(old), _figures(new)),
        "held_out": _held_out(reports[old.id], reports[new.id], dataset),
        "structure": structural_changes(*trees),
        "rows": None,
        "paired": None,
        "why_unpaired": None,
    }
    if dataset is not None:
        grid, reading = stored.original_grid(backend, stored.find(backend, dataset))
        differences["rows"] = _rows(grid, reading, trees, dataset, query.cursor, query.limit)
        try:
            differences["paired"] = pair(backend, sides[0], sides[1], dataset, grid, reading)
        except (InputError, ConflictError) as error:  # rows without labels can still change answer
            differences["why_unpaired"] = error.detail
    return differences


def _side(session: Session, version: Version) -> Side:
    tree = versions.read_tree(session, version.id)
    return Side(version, tree, versions.read_seen_rows(session, version.id))


def _held_out(old: list[HeldOut], new: list[HeldOut], dataset: str | None) -> HeldOutPair:
    """Each version's held-out figures: on the same rows if possible, preferably `dataset`'s.

    Failing that, each version's best report is used.
    """
    alike = [(a, b) for a, b in product(old, new) if _same_rows(a, b)]
    if alike:
        a, b = next((each for each in alike if each[0].dataset == dataset), alike[0])
        return {"from": a.summary(), "to": b.summary(), "same_rows": True}
    before, after = (reports[0].summary() if reports else None for reports in (old, new))
    return {"from": before, "to": after, "same_rows": False}


def _same_rows(a: HeldOut, b: HeldOut) -> bool:
    same_way = (a.source == "cross_validation") == (b.source == "cross_validation")
    same_source = a.drawn_from is not None and a.drawn_from == b.drawn_from
    return same_way and same_source and a.report["rows"] == b.report["rows"]


def _side_by_side(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[SideBySide]:
    return [{"name": name, "from": old.get(name), "to": new.get(name)} for name in {**old, **new}]


def _options(version: Version) -> dict[str, Any]:
    flat: dict[str, Any] = {"dataset": version.dataset, **version.options, "task": task_of(version)}
    for group in ("growth", "pruning"):
        flat |= {f"{group}.{name}": value for name, value in flat.pop(group, {}).items()}
    return flat


def _figures(version: Version) -> dict[str, object]:
    metrics, own = version.metrics, evaluator_of(version)
    figures = {
        **metrics["size"]["pruned"],
        f"training.{own.loss.key}": own.loss.of(metrics["training"]),
    }
    reports = {"cross_validation": metrics["cross_validation"], "test": metrics["test"]}
    for source, report in reports.items():
        if report and report["held_out"] and "origin" not in metrics:
            shown = own.headline, *own.further
            figures |= {f"{source}.{metric.key}": metric.of(report) for metric in shown}
    return figures


def _rows(
    grid: Grid,
    options: ReadOptions,
    trees: tuple[Tree, Tree],
    dataset: str,
    cursor: int,
    limit: int,
) -> RowChanges:
    def answers(tree: Tree) -> NDArray[Any]:
        cells, _ = cells_to_predict(grid, options, tree)
        found = Predictor(tree).predict(cells)
        return tree.target.answers(found.labels, found.values)

    before, after = map(answers, trees)
    changed = np.flatnonzero(before != after)
    moves = Counter(zip(before[changed].tolist(), after[changed].tolist(), strict=True))
    are_numbers = not trees[1].target.outputs[0].labels
    commonest = moves.most_common(MOST_NUMERIC_MOVES if are_numbers else None)
    shown = changed[cursor : cursor + limit]
    cells = zip(*(as_json(column.gather(shown)) for column in grid.columns), strict=True)
    found: RowChanges = {
        "dataset": dataset,
        "rows": len(before),
        "changed": len(changed),
        "moves": [{"from": a, "to": b, "rows": rows} for (a, b), rows in commonest],
        "columns": [column.name for column in grid.columns],
        "items": [
            {"row": row + 1, "from": before.item(row), "to": after.item(row), "cells": list(values)}
            for row, values in zip(shown.tolist(), cells, strict=True)
        ],
        "next": str(cursor + limit) if cursor + limit < len(changed) else None,
    }
    if are_numbers and len(before):
        found["mean_change"] = float((after - before).mean())
        found["mean_absolute_change"] = float(np.abs(after - before).mean())
    return found
