"""Trees to export, each with rows to ask it about: its own, and others with gaps and surprises."""

import json
import math
import random
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from graftwood.ingest.labelled import training_table
from graftwood.ingest.read import read_upload
from graftwood.serving.answerer import Answerer
from graftwood.trees.document.format import from_document
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.reading.iso_dates import format_date
from graftwood.trees.reading.record import Reading
from graftwood.trees.reading.times import format_duration, format_time
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import train
from graftwood.trees.tree import Tree
from tests.trees.tables import random_table, table_from

TESTS = Path(__file__).parents[2]
FOLDERS = TESTS.parents[1] / "shared/conformance", TESTS / "conformance"
CASES = {path.stem: path for root in FOLDERS for path in root.glob("cases/*-default.json")}
ODD = [
    "it's",
    'say "no"',
    "two\nlines",
    "back\\slash\\",
    "'); DROP TABLE data; --",
    "<script>alert(1)</script> &amp;",
    "%s {x} ? $1",
    "Ελλάδα 東京 🌳",
    '"""+__import__("os")',
]


class VersionPage(NamedTuple):
    tree: Tree
    rows: list

    def classes(self, missing=None):
        """What the service answers."""
        return [each["class"] for each in Answerer(self.tree).answer(self.rows, missing=missing)[0]]

    def unblended(self):
        """The same, but with no answer for a row that the service blends."""
        answers = Answerer(self.tree).answer(self.rows)[0]
        return [None if each["node"] is None else each["class"] for each in answers]

    def check(self, found, missing=None):
        """That each row found holds the service's class and then its probabilities."""
        answers = Answerer(self.tree).answer(self.rows, missing=missing)[0]
        assert [row[0] for row in found] == [each["class"] for each in answers]
        expected = [
            [each["probabilities"][name] for name in self.tree.target.classes] for each in answers
        ]
        np.testing.assert_allclose([row[1:] for row in found], expected, rtol=0, atol=1e-12)


@cache
def subject(name):
    if name in CASES:
        case = json.loads(CASES[name].read_text("utf-8"))
        files = {field: CASES[name].parents[1] / path for field, path in case["files"].items()}
        data = read_upload(files["file"], files["file"].name, files.get("names"))
        return grown(training_table(data).table, case)
    if name == "routed-in-part":
        return _routed_in_part()
    if name == "compact-tokens":
        return _with_tokens(grown(*MADE[name]()))
    return grown(*MADE[name]())


def grown(table, options):
    rng, rows = random.Random(0), []
    for cells in table.cells.T.tolist():
        rows.append({f.name: _value(f, x) for f, x in zip(table.features, cells, strict=True)})
    for row in rng.choices(rows, k=300):
        rows.append(dict(row))
        for feature in table.features:
            if (chance := rng.random()) < 0.15:
                rows[-1][feature.name] = None
            elif chance < 0.3 and feature.type == "categorical":
                rows[-1][feature.name] = rng.choice([*feature.values, "never seen"])
    return VersionPage(train(table, parse_recipe(options)).pruned, rows)


def _value(feature, cell):
    if math.isnan(cell):
        return None
    if feature.type == "categorical":
        return feature.values[int(cell)]
    formats = {"date": format_date, "time": format_time, "duration": format_duration}
    return formats.get(feature.type, float)(cell)


def _odd_names():
    rng = random.Random(1)
    columns = {name: rng.choices(ODD, k=400) for name in [*ODD[:7], "class", "prediction_"]}
    columns |= {name: [rng.random() for _ in range(400)] for name in ODD[7:]}
    table = table_from(columns, rng.choices(ODD, k=400))
    renamed = Table(
        table.features, table.cells, Classes("<the target>", table.target.classes), table.y
    )
    return renamed, {"growth": {"subsets": True}, "pruning": {"method": "none"}}


def _dates():
    rng = np.random.default_rng(2)
    steps = np.array([[86_400_000], [1]])  # days on both sides of 1970, and milliseconds
    cells = rng.integers(-40, 40, (2, 300)) * steps + np.array([[0], [1.7e12]])
    features = Feature("day", "date"), Feature("moment", "date")
    labels = rng.integers(0, 2, 300).astype(np.int32)
    return Table(features, cells, Classes("y", ("a", "b")), labels), {
        "growth": {"algorithm": "id3"}
    }


def _times():
    rng = np.random.default_rng(4)
    steps = np.array([[1_080_000.0], [5_400_250.0]])  # a duration may be negative, or pass a day
    cells = (rng.integers(0, 80, (2, 300)) - np.array([[0], [20]])) * steps
    features = Feature("start", "time"), Feature("length", "duration")
    labels = rng.integers(0, 2, 300).astype(np.int32)
    return Table(features, cells, Classes("y", ("a", "b")), labels), {
        "growth": {"algorithm": "id3"}
    }


def _tokens():
    """Its commonest number and a declared value both mean missing."""
    rng, reading = np.random.default_rng(3), Reading(missing=("-999", "0.5", "gone"))
    cells = np.array([rng.choice([-999, 0.5, 1, 2, 3], 300), rng.integers(0, 3, 300)])
    features = (
        Feature("size", "numeric", (), reading),
        Feature("kind", "categorical", ("a", "b", "gone"), reading),
    )
    labels = ((cells[0] < 1) ^ (cells[1] == 2)).astype(np.int32)
    return Table(features, cells, Classes("y", ("a", "b")), labels), {
        "growth": {"algorithm": "id3"}
    }


def _gaps():
    """In a feature of each type, being missing is all that tells the class."""
    rng = np.random.default_rng(5)
    features = [Feature(type, type) for type in ("numeric", "date", "time", "duration")]
    features.append(Feature("kind", "categorical", ("a", "b", "c")))
    cells = rng.integers(0, 3, (5, 600)) * np.array([[1.0], [86_400_000], [60_000], [60_000], [1]])
    cells[rng.random(cells.shape) < 0.2] = np.nan
    labels = np.isnan(cells).any(axis=0).astype(np.int32)
    return Table(tuple(features), cells, Classes("y", ("whole", "gappy")), labels), {
        "growth": COMPACT
    }


def _compact(make):
    """The same table with gaps, under the compact learner."""

    def made():
        table = make()[0]
        cells = table.cells.copy()
        cells[np.random.default_rng(6).random(cells.shape) < 0.15] = np.nan
        gappy = Table(table.features, cells, table.target, table.y)
        return gappy, {"growth": COMPACT}

    return made


def _learnable(make):
    """The same features, with classes that depend on the first two."""

    def made():
        table = make()[0]
        high = table.cells[:2] > np.median(table.cells[:2], axis=1, keepdims=True)
        labels = high.sum(axis=0).astype(np.int32)
        return Table(table.features, table.cells, Classes("y", ("a", "b", "c")), labels), {}

    return made


def _routed_tokens():
    """Gaps have a class of their own, which no test would give by stopping."""
    table = _tokens()[0]
    size, kind = cells = table.cells.copy()
    size[size < 1], kind[kind == 2] = np.nan, np.nan
    labels = np.where(np.isnan(kind), 2, np.isnan(size) | (size > 2)).astype(np.int32)
    return Table(table.features, cells, Classes("y", ("a", "b", "c")), labels), {"growth": COMPACT}


def _with_tokens(asked):
    kinds = ["a", "gone", "-999", "never seen"]
    rows = [{"size": size, "kind": kind} for size in (-999.0, 0.5, 1.0) for kind in kinds]
    return VersionPage(asked.tree, asked.rows + rows)


def _routed_in_part():
    """A tree that blends, but every other test sends missing values to its last child."""
    tree, rows = subject("subsets")
    common = np.zeros(len(tree), np.bool_)
    common[[tree.children(node)[-1] for node in np.flatnonzero(~tree.is_leaf)[::2]]] = True
    return VersionPage(replace(tree, common=common, routes_missing=True), rows)


def _random(**options):
    return lambda: (random_table(11, rows=600, missing=0.1), options)


COMPACT = {"algorithm": "compact"}
MADE = {
    "compact": _random(growth=COMPACT),
    "compact-gaps": _gaps,
    "compact-tokens": _routed_tokens,
    "compact-dates": _compact(_learnable(_dates)),
    "compact-times": _compact(_learnable(_times)),
    "compact-odd-names": _compact(_learnable(_odd_names)),
    "odd-names": _odd_names,
    "dates": _dates,
    "times": _times,
    "tokens": _tokens,
    "one-leaf": _random(growth={"max_depth": 0}),
    "subsets": _random(growth={"subsets": True}),
    "cart": _random(growth={"algorithm": "cart", "missing": "most_common"}),
    "cutoff": _random(decision={"class": "k1", "cutoff": 0.15}),
    "costs": _random(decision={"costs": {"k0": 6}}, class_weights="balanced"),
}
NAMES = [*MADE, "routed-in-part", *sorted(CASES)]


def chain(depth):
    """Each test sends one more value to a leaf, so x = n gets the class n % 2."""
    nodes = []
    for level in range(depth):
        test = {"test": "threshold", "threshold": level, "children": [2 * level + 1, 2 * level + 2]}
        nodes.append({"class": "0", "counts": [1, 1], "feature": "x", **test})
        nodes.append({"class": str(level % 2), "counts": [1 - level % 2, level % 2]})
    return _tree([*nodes, {"class": "0", "counts": [1, 0]}])


def bush(depth):
    """Every path has `depth` tests, and x = n gets the class n % 2."""
    nodes = []

    def grow(low, size):
        nodes.append(node := {"class": str(low % 2), "counts": [1, 1]})
        if half := size // 2:
            children = [len(nodes), len(nodes) + 2 * half - 1]
            node.update(feature="x", test="threshold", threshold=low + half - 1, children=children)
            grow(low, half)
            grow(low + half, half)

    grow(0, 2**depth)
    return _tree(nodes)


def _tree(nodes):
    head = {"format": 1, "target": "y", "classes": ["0", "1"], "missing": "blend"}
    head |= {"estimate": {"confidence": 0.25, "bound": "c45"}}
    return from_document(head | {"features": [{"name": "x", "type": "numeric"}], "nodes": nodes})
