"""The workloads, and three awkward shapes, as Graftwood tables and as frames."""

from pathlib import Path
from typing import Any

import numpy as np
import workloads

from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes, classes_of


def workload(name: str, rows: int, seed: int = 0) -> Table:
    columns = workloads.WORKLOADS[name](rows, seed)
    classes, labels = np.unique(columns.pop("label").astype(str), return_inverse=True)
    features, cells = [], np.empty((len(columns), rows))
    for row, (title, column) in zip(cells, columns.items(), strict=True):
        values = tuple(sorted(set(column) - {None})) if column.dtype == object else ()
        codes = {value: float(code) for code, value in enumerate(values)} | {None: np.nan}
        row[:] = [codes[cell] for cell in column] if values else column
        features.append(Feature(title, "categorical" if values else "numeric", values))
    return Table(
        tuple(features), cells, Classes("label", tuple(classes.tolist())), labels.astype(np.int32)
    )


def pandas_workload(name: str, rows: int, seed: int = 0) -> tuple[Any, Any]:
    """The features and the labels, with text in pandas' default type."""
    import pandas as pd  # here, so that it adds nothing to the memory that `scale` measures

    frame = pd.DataFrame(workloads.WORKLOADS[name](rows, seed))
    return frame.drop(columns="label"), frame["label"]


def shaped(
    rows: int, numeric: int = 20, classes: int = 2, values: int = 0, gaps: float = 0
) -> Table:
    """Like `numeric`. `values` adds a category that matters, with a share of `gaps`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(numeric, rows)).round(6)
    score = x[0] + x[1] * x[2] + np.sin(2 * x[3]) + 0.5 * np.abs(x[4]) - 0.5 * x[5] + 0.25 * x[6]
    features = [Feature(f"x{index}", "numeric") for index in range(numeric)]
    if values:
        codes = rng.integers(values, size=rows)
        score += rng.normal(size=values)[codes]
        x = np.vstack([x, np.where(rng.random(rows) < gaps, np.nan, codes)])
        features.append(Feature("code", "categorical", tuple(map(str, range(values)))))
    labels = np.searchsorted(np.quantile(score, np.arange(1, classes) / classes), score)
    noisy = rng.random(rows) < workloads.LABEL_NOISE
    labels[noisy] = rng.integers(classes, size=noisy.sum())
    names = tuple(map(str, range(classes)))
    return Table(tuple(features), x, Classes("label", names), labels.astype(np.int32))


def write_arff(table: Table, path: Path) -> None:
    with path.open("w") as file:
        file.write("@relation workload\n")
        for feature in (
            *table.features,
            Feature("label", "categorical", classes_of(table).classes),
        ):
            kind = f"{{{','.join(feature.values)}}}" if feature.values else "numeric"
            file.write(f"@attribute {feature.name} {kind}\n")
        file.write("@data\n")
        for row, label in zip(table.cells.T.tolist(), table.y, strict=True):
            cells = (
                "?" if cell != cell else feature.values[int(cell)] if feature.values else str(cell)
                for cell, feature in zip(row, table.features, strict=True)
            )
            file.write(f"{','.join(cells)},{classes_of(table).classes[label]}\n")
