"""What changed from one version to another: options, figures, structure, and rows' classes."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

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
from graftwood.versions import cases

Side = tuple[Version, Tree]


def compare_versions(
    backend: Backend,
    model: str,
    numbers: tuple[int, int],
    dataset: str | None = None,
    cursor: int = 0,
    limit: int = 100,
) -> dict[str, Any]:
    with backend.database.transaction() as session:
        old, new = (versions.get_version(session, model, number) for number in numbers)
        before, after = versions.read_tree(session, old.id), versions.read_tree(session, new.id)
    options = _side_by_side(_options(old), _options(new))
    sides = (old, before), (new, after)
    return {
        "model": model,
        "from": old.number,
        "to": new.number,
        "options": [each for each in options if each["from"] != each["to"]],
        "metrics": _side_by_side(_figures(old), _figures(new)),
        "structure": structural_changes(before, after),
        "rows": None if dataset is None else _rows(backend, sides, dataset, cursor, limit),
    }


def _side_by_side(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [{"name": name, "from": old.get(name), "to": new.get(name)} for name in {**old, **new}]


def _options(version: Version) -> dict[str, Any]:
    flat = {"dataset": version.dataset, **version.options}
    for group in ("growth", "pruning"):
        flat |= {f"{group}.{name}": value for name, value in flat.pop(group, {}).items()}
    return flat


def _figures(version: Version) -> dict[str, Any]:
    metrics = version.metrics
    figures = dict(metrics["size"]["pruned"])
    figures["training.error_rate"] = metrics["training"]["error_rate"]
    for source in ("cross_validation", "test"):
        if (report := metrics[source]) and report["held_out"]:
            figures |= {f"{source}.{n}": report[n] for n in ("accuracy", "auc", "log_loss")}
    return figures


def _rows(
    backend: Backend, sides: tuple[Side, Side], dataset: str, cursor: int, limit: int
) -> dict[str, Any]:
    grid, options = stored.original_grid(backend, stored.find(backend, dataset))

    def classes(version: Version, tree: Tree) -> NDArray[np.object_]:
        training = cases.reading_of(backend, version.dataset)
        cells = cells_to_predict(grid, options, tree.features, training)
        return np.array(tree.classes, object)[Predictor(tree).predict(cells).labels]

    before, after = (classes(*side) for side in sides)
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
