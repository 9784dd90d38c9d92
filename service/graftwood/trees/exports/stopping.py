"""What it changes to stop at a missing value, as most exports do, and how they say so."""

import hashlib
from typing import Any

import numpy as np
import orjson

from graftwood.trees.document.write import to_document
from graftwood.trees.evaluation.report import StoppingCount
from graftwood.trees.predictor import Predictor
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree

NO_BRANCH = "A value with no branch gets the class of the test where it stops."
NOTES = {
    "stop": "A value that is missing or has no branch gets the class of the test where it stops, "
    'as with "missing": "stop" in the API. Branches are not blended.',
    "blend": 'A missing value blends the branches, as with "missing": "blend" in the API. '
    + NO_BRANCH,
    "most_common": 'A missing value takes the commonest branch, as with "missing": "most_common" '
    f"in the API. {NO_BRANCH}",
}
ROUTED = "A missing value takes the branch that its test names for it"
RULE_DOES = {
    "stop": "gets the class of that test",
    "blend": "blends the branches",
    "most_common": "takes the commonest branch",
}


def missing_note(tree: Tree, rule: str) -> str:
    """What an export that follows this `missing` rule does with a missing value."""
    if not tree.takes_missing.any():
        return NOTES[rule]
    if _routes_all(tree):
        return f"{ROUTED}. {NO_BRANCH}"
    return (
        f'{ROUTED}. At a test that names none it {RULE_DOES[rule]}, as with "missing": "{rule}" '
        f"in the API. {NO_BRANCH}"
    )


def _routes_all(tree: Tree) -> bool:
    """Whether every test has a `missing_child`, so that no `missing` rule ever applies."""
    return bool(tree.takes_missing.sum() == (~tree.is_leaf).sum())


def count_stopping(tree: Tree, table: Table) -> StoppingCount:
    """How many of a table's rows get another class by stopping than by the tree's own rule."""
    has_gap = np.zeros(len(table), np.bool_)
    for feature in np.unique(tree.feature[~tree.is_leaf]).tolist():
        has_gap |= np.isnan(table.cells[feature])
    changed = 0
    if has_gap.any():
        predictor, cells = Predictor(tree), table.cells.compress(has_gap, axis=1)
        usual, stopped = predictor.predict(cells), predictor.predict(cells, "stop")
        changed = int((usual.labels != stopped.labels).sum())
    return {"rows": len(table), "changed": changed}


def stopping_warning(tree: Tree, count: StoppingCount | None) -> str | None:
    """How an export that stops differs from the service, unless the service stops too."""
    if tree.missing == "stop" or _routes_all(tree):
        return None
    start = f"This export stops at a missing value, where the service {RULE_DOES[tree.missing]}."
    if count is None:
        return f"{start} How many training rows get another class is unknown without those rows."
    verb = "gets" if count["changed"] == 1 else "get"
    return f"{start} {count['changed']:,} of {count['rows']:,} training rows {verb} another class."


def with_count(document: dict[str, Any], count: StoppingCount | None) -> dict[str, Any]:
    """A tree document that carries its count, tied to the tree so that an edit voids it."""
    if count is None:
        return document
    return {**document, "stopping": {**count, "checksum": _checksum(document)}}


def saved_count(document: dict[str, Any], tree: Tree) -> StoppingCount | None:
    """The count that a document carries, if it was made for the tree that the document gave."""
    saved = document.get("stopping")
    if not isinstance(saved, dict) or saved.get("checksum") != _checksum(to_document(tree)):
        return None
    rows, changed = saved.get("rows"), saved.get("changed")
    if type(rows) is int and type(changed) is int and 0 <= changed <= rows:
        return {"rows": rows, "changed": changed}
    return None


def _checksum(document: dict[str, Any]) -> str:
    return hashlib.sha256(orjson.dumps(document, option=orjson.OPT_SORT_KEYS)).hexdigest()[:16]
