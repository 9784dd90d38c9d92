"""What changed from one version to another: options, figures, structure, and rows' classes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any, TypedDict

import numpy as np
from numpy.typing import NDArray

from graftwood.backend import Backend
from graftwood.datasets import stored
from graftwood.datasets.profile import as_json
from graftwood.ingest.requests.files import cells_to_predict
from graftwood.registry import versions
from graftwood.registry.records import Version
from graftwood.trees.inspection.difference import structural_changes
from graftwood.trees.predictor import Predictor
from graftwood.trees.tree import Tree

# Written as calls, since `from` is a keyword.
Pair = TypedDict("Pair", {"name": str, "from": object, "to": object})
Move = TypedDict("Move", {"from": str, "to": str, "rows": int})
ChangedRow = TypedDict("ChangedRow", {"row": int, "from": str, "to": str, "cells": list[object]})


class RowChanges(TypedDict):
    """The rows of a dataset whose class changes, with a page of them as `items`."""

    dataset: str
    rows: int
    changed: int
    moves: list[Move]
    columns: list[str]
    items: list[ChangedRow]
    next: str | None


Differences = TypedDict(
    "Differences",
    {
        "model": str,
        "from": int,
        "to": int,
        "options": list[Pair],
        "metrics": list[Pair],
        "structure": Mapping[str, Any],
        "rows": RowChanges | None,
    },
)


def compare_versions(
    backend: Backend,
    model: str,
    numbers: tuple[int, int],
    dataset: str | None = None,
    cursor: int = 0,
    limit: int = 100,
) -> Differences:
    """Two versions side by side and, given a dataset, the rows on which they disagree."""
    with backend.database.transaction() as session:
        old, new = (versions.get_version(session, model, number) for number in numbers)
        before, after = versions.read_tree(session, old.id), versions.read_tree(session, new.id)
    options = _side_by_side(_options(old), _options(new))
    return {
        "model": model,
        "from": old.number,
        "to": new.number,
        "options": [each for each in options if each["from"] != each["to"]],
        "metrics": _side_by_side(_figures(old), _figures(new)),
        "structure": structural_changes(before, after),
        "rows": None
        if dataset is None
        else _rows(backend, (before, after), dataset, cursor, limit),
    }


def _side_by_side(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[Pair]:
    return [{"name": name, "from": old.get(name), "to": new.get(name)} for name in {**old, **new}]


def _options(version: Version) -> dict[str, Any]:
    flat: dict[str, Any] = {"dataset": version.dataset, **version.options}
    for group in ("growth", "pruning"):
        flat |= {f"{group}.{name}": value for name, value in flat.pop(group, {}).items()}
    return flat


def _figures(version: Version) -> dict[str, float | None]:
    metrics = version.metrics
    figures: dict[str, float | None] = dict(metrics["size"]["pruned"])
    figures["training.error_rate"] = metrics["training"]["error_rate"]
    reports = {"cross_validation": metrics["cross_validation"], "test": metrics["test"]}
    for source, report in reports.items():
        if report and report["held_out"]:
            figures[f"{source}.accuracy"] = report["accuracy"]
            figures[f"{source}.auc"] = report["auc"]
            figures[f"{source}.log_loss"] = report["log_loss"]
    return figures


def _rows(
    backend: Backend, trees: tuple[Tree, Tree], dataset: str, cursor: int, limit: int
) -> RowChanges:
    grid, options = stored.original_grid(backend, stored.find(backend, dataset))

    def classes(tree: Tree) -> NDArray[np.object_]:
        cells, _ = cells_to_predict(grid, options, tree)
        return np.array(tree.classes, object)[Predictor(tree).predict(cells).labels]

    before, after = map(classes, trees)
    changed = np.flatnonzero(before != after)
    moves = Counter(zip(before[changed], after[changed], strict=True))
    shown = changed[cursor : cursor + limit]
    cells = zip(*(as_json(column.gather(shown)) for column in grid.columns), strict=True)
    return {
        "dataset": dataset,
        "rows": len(before),
        "changed": len(changed),
        "moves": [{"from": a, "to": b, "rows": rows} for (a, b), rows in moves.most_common()],
        "columns": [column.name for column in grid.columns],
        "items": [
            {"row": row + 1, "from": before[row], "to": after[row], "cells": list(values)}
            for row, values in zip(shown.tolist(), cells, strict=True)
        ],
        "next": str(cursor + limit) if cursor + limit < len(changed) else None,
    }
