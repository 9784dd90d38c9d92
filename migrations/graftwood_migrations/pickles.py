"""Convert the estimators that releases 0.1.0 and 0.2.0 pickled.

Those pickles hold instances of internal classes, where later ones hold a tree document. While the
classes are still in their old modules, `pickle.load` and `joblib.load` convert as they load. This
command does not need them there, and rewrites a file in the later form:

    python -m graftwood_migrations.pickles model.pickle
"""

import pickle
import shutil
from pathlib import Path
from typing import Any

import click
import numpy as np

from graftwood.trees.decision import Costs, Cutoff, Decision
from graftwood.trees.document.format import to_document
from graftwood.trees.estimate import Estimate
from graftwood.trees.table import Feature, Floats
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.tree import Tree

UNCHANGED_FIELDS = (
    "parent", "test", "feature", "gain", "label", "grafted",
    "common", "group_start", "group_values", "missing",
)  # fmt: skip
PRIVATE_ATTRIBUTES = ("_predictor", "_float32_as_written", "_ranking_warnings")


def upgrade_state(state: dict[str, Any]) -> dict[str, Any]:
    """Turn a fitted estimator's old pickled attributes into those that are pickled today.

    Only the old objects' stored attributes are read, so they may be of any class. An estimator's
    tree never had edits, segment names or a `reading`.
    """
    old = vars(state["_predictor"].tree)
    threshold = old["threshold"]
    decision = None if old["decision"] is None else _decision(vars(old["decision"]))
    tree = Tree(
        features=tuple(
            Feature(each.name, each.type, each.values, zero_one=vars(each).get("zero_one", False))
            for each in old["features"]
        ),
        threshold=threshold if "_float32_as_written" in state else _as_written(threshold),
        estimate=Estimate(old["estimate"].confidence, old["estimate"].bound),
        target=Classes(old["target"], old["classes"], decision, old["class_weights"]),
        sums=old["counts"],
        routes_missing=old.get("routes_missing", False),
        **{name: old[name] for name in UNCHANGED_FIELDS},
    )
    kept = {name: value for name, value in state.items() if name not in PRIVATE_ATTRIBUTES}
    return kept | {"tree_document": to_document(tree)}


def _decision(old: dict[str, Any]) -> Decision:
    if "cutoff" in old:
        return Cutoff(old["classes"], old["label"], old["cutoff"])
    return Costs(old["classes"], old["costs"])


def _as_written(thresholds: Floats) -> Floats:
    """Correct the thresholds of release 0.1.0, where a float32 0.7 set one just below 0.7."""
    corrected = thresholds.copy()
    small = np.flatnonzero(np.abs(thresholds) < 2**24)
    narrow = thresholds[small].astype(np.float32)
    written = np.maximum(narrow.astype(str).astype(float), narrow)
    corrected[small] = np.where(narrow == thresholds[small], written, thresholds[small])
    return corrected


class _StandIn:
    """Takes the place of any internal class, and only holds its pickled attributes."""

    def __new__(cls, *_fields: object) -> "_StandIn":
        return super().__new__(cls)  # the named tuples pass their fields, and none is needed


class OldUnpickler(pickle.Unpickler):
    """Loads a pickle without importing the internal classes that it names."""

    found_old_classes = False

    def find_class(self, module: str, name: str) -> Any:
        if module == "joblib.numpy_pickle":  # its arrays lie outside the pickle's own format
            raise pickle.UnpicklingError("joblib wrote it. Use joblib.load, then joblib.dump.")
        if module.startswith("graftwood.trees."):
            self.found_old_classes = True
            return _StandIn
        return super().find_class(module, name)


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(file: Path) -> None:
    """Rewrite FILE, a pickle from Graftwood 0.1.0 or 0.2.0, and keep the original as FILE.bak.

    Loading a pickle can run any code, so convert only files that you trust.
    """
    converted, is_old = [], False
    try:
        with file.open("rb") as stream:
            while stream.peek(1):  # a file may hold several pickles, one after another
                unpickler = OldUnpickler(stream)
                converted.append(pickle.dumps(unpickler.load()))
                is_old |= unpickler.found_old_classes
        if not is_old:
            click.echo(f"{file} needs no conversion.")
            return
        if (backup := file.with_name(f"{file.name}.bak")).exists():
            raise FileExistsError(f"{backup} is in the way.")
        shutil.copy2(file, backup)
        file.write_bytes(b"".join(converted))
    except Exception as error:  # unpickling may raise anything
        raise click.ClickException(f"{file} could not be converted: {error}") from error
    click.echo(f"Converted {file}. The original is {backup}.")


if __name__ == "__main__":
    main()
