"""Questions about a version that need its training rows, answered at once and stored nowhere.

Importing this loads the kernels, so the web layer does so only when it is first asked.
"""

import threading
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

from graftwood.backend import Backend
from graftwood.registry import versions
from graftwood.registry.records import Version
from graftwood.trees import training
from graftwood.trees.document.write import to_document
from graftwood.trees.evaluation.report import Sizes, TrainingErrors
from graftwood.trees.inspection import splits
from graftwood.trees.options.recipe import Recipe, parse_recipe
from graftwood.trees.pruning import path
from graftwood.versions import cases
from graftwood.versions.drafts import restore

KEPT_VERSIONS = 4
KEPT_BYTES = 256 * 2**20  # of cells; the version in use is kept whatever its size


class Preview(TypedDict):
    """What a prune job would make. `tree` is a tree document."""

    pruning: dict[str, Any]
    size: Sizes
    training: TrainingErrors
    warnings: list[str]
    tree: dict[str, Any]


@dataclass(frozen=True)
class _Opened:
    """A version with its grown tree and training cases in memory."""

    version: Version
    grown: training.Grown

    def recipe(self, pruning: Mapping[str, Any] | None = None) -> Recipe:
        changes = {} if pruning is None else {"pruning": pruning}
        return parse_recipe({**self.version.options, **changes}, self.grown.tree.classes)


# By version id, which is never used again; the most recently used comes last.
_kept: OrderedDict[str, _Opened] = OrderedDict()
_keeping, _loading = threading.Lock(), threading.Lock()


def explain_split(
    backend: Backend,
    model: str,
    number: int,
    node: int,
    stage: Literal["grown", "pruned"] = "pruned",
) -> dict[str, Any]:
    """What every feature offers at a node, and why the test there was chosen."""
    opened = _open(backend, model, number)
    tree = opened.grown.tree
    if stage == "pruned":
        with backend.database.transaction() as session:
            tree = versions.read_tree(session, opened.version.id, stage)
    table = opened.grown.grown_on
    return {"stage": stage, **splits.explain_split(tree, node, table, opened.recipe())}


def pruning_path(
    backend: Backend, model: str, number: int, method: str | None = None
) -> dict[str, Any]:
    """Size and estimated error across confidence levels (`ebp`) or alphas (`ccp`)."""
    opened = _open(backend, model, number)
    recipe = opened.recipe()
    if method not in (None, recipe.pruning.method):
        recipe = opened.recipe({"method": method})
    return path.pruning_path(opened.grown, recipe)


def preview(backend: Backend, model: str, number: int, **setting: float) -> Preview:
    """The tree that a prune job would make at a `confidence` or an `alpha`."""
    opened = _open(backend, model, number)
    own = opened.version.options["pruning"]
    if "confidence" in setting:  # with the version's own bound and grafting, as on its path
        pruning = (own if own["method"] == "ebp" else {"method": "ebp"}) | setting
    else:
        pruning = {"method": "ccp"} | setting
    recipe = opened.recipe(pruning)
    learned = training.prune_again(opened.grown, recipe)
    metrics = learned.metrics()
    return {
        "pruning": recipe.pruning.as_dict(),
        "size": metrics["size"],
        "training": metrics["training"],
        "warnings": learned.warnings,
        "tree": to_document(learned.pruned),
    }


def _open(backend: Backend, model: str, number: int) -> _Opened:
    with backend.database.transaction() as session:
        version = versions.get_version(session, model, number)
        cases.require_training_data(session, backend, version)
    opened = _kept.get(version.id)
    if opened is None:
        with _loading:  # one at a time, so that a slider's burst reads the dataset once
            opened = _kept.get(version.id)
            if opened is None:
                opened = _Opened(version, restore(backend, version)[1])
            return _keep(opened)
    return _keep(opened)


def _keep(opened: _Opened) -> _Opened:
    with _keeping:
        _kept[opened.version.id] = opened
        _kept.move_to_end(opened.version.id)
        while len(_kept) > 1 and (
            len(_kept) > KEPT_VERSIONS
            or sum(each.grown.table.cells.nbytes for each in _kept.values()) > KEPT_BYTES
        ):
            _kept.popitem(last=False)
    return opened
