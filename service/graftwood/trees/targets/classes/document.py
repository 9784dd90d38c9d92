"""What a tree document says of classes, and settling the classes of one that a user has changed.

A document states each node's class, and may also state a `decision`. Where the two disagree, either
the decision is new, or a leaf was given a class of its own. `ClassFormat.settle` works out which.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from graftwood.errors import InputError
from graftwood.trees.decision import Cutoff, parse_decision
from graftwood.trees.options.recipe import class_label
from graftwood.trees.table import Flags, Floats
from graftwood.trees.targets.classes.target import Classes, classes_of
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

MOST_CASES = 1e30
MOST_LISTED = 10


class ClassFormat:
    """The `TargetFormat` of classes."""

    answer_key, own_key, lowest_format = "class", "own_class", 1
    packed_key: str | None = "counts"
    signature_keys: tuple[str, ...] = ("classes",)

    def write_head(self, tree: Tree) -> dict[str, Any]:
        target = classes_of(tree)
        head = {
            "classes": list(target.classes),
            "estimate": {"confidence": tree.estimate.confidence, "bound": tree.estimate.bound},
            "decision": target.decision_option,
        }
        if target.weights is None:
            return head
        weights = zip(target.classes, target.weights.tolist(), strict=True)
        return head | {"class_weights": dict(weights)}

    def write_nodes(self, tree: Tree, lean: bool) -> list[dict[str, Any]]:
        classes = classes_of(tree).classes
        rows = np.ascontiguousarray(tree.sums) if lean else tree.sums.tolist()
        pairs = zip(tree.label.tolist(), rows, strict=True)
        return [{"class": classes[label], "counts": row} for label, row in pairs]

    def read_nodes(self, document: Mapping[str, Any], sums: Floats | None) -> dict[str, Any]:
        if sums is None:
            sums = np.array([node["counts"] for node in document["nodes"]], np.float64)
        label = np.array(self._labels(document), np.int32)
        return {"target": self.read_target(document), "label": label, "sums": sums}

    def read_target(self, head: Mapping[str, Any]) -> Classes:
        classes, weights = tuple(head["classes"]), head.get("class_weights")
        return Classes(
            head["target"],
            classes,
            parse_decision(head.get("decision"), classes),
            np.array([weights[name] for name in classes], float) if weights else None,
        )

    def _labels(self, document: Mapping[str, Any]) -> list[int]:
        labels = {name: label for label, name in enumerate(document["classes"])}
        return [labels[node["class"]] for node in document["nodes"]]

    def check(self, document: Mapping[str, Any]) -> None:
        classes, weights = document.get("classes"), document.get("class_weights")
        if not classes:
            raise InputError("invalid_tree", "classes must be a list of one or more.")
        if "estimate" not in document:
            raise InputError("invalid_tree", "estimate must be given.")
        if weights is not None and (lacking := [name for name in classes if name not in weights]):
            raise InputError("invalid_option", f"class_weights[{lacking[0]!r}] must be given.")
        for index, node in enumerate(document["nodes"]):
            class_label(f"nodes[{index}].class", node.get("class"), classes)
            if not _are_counts(node.get("counts"), len(classes)):
                wanted = "a weight for each class, none below 0 and not all 0"
                raise InputError("invalid_tree", f"nodes[{index}].counts must be {wanted}.")

    def settle(self, tree: Tree) -> Tree:
        """Give each node the class that the decision has for it, unless its class is its own.

        That is so if it is marked, or if it is a leaf whose class nothing else explains.
        """
        if classes_of(tree).decision is None:
            return tree
        marked = np.isin(np.arange(len(tree)), list(tree.answer_set))
        kept = marked | ~tree.has_own_class
        if not _follows_a_cutoff(tree, ~marked):
            kept |= tree.is_leaf & tree.target.plain().disagrees(tree.values, tree.label)
        return replace(tree, label=np.where(kept, tree.label, tree.labels_by(tree.target)))

    def warnings(self, document: Mapping[str, Any], tree: Tree) -> list[str]:
        """Warn of classes that the decision changed on import, and of those kept in spite of it."""
        changed, warnings = np.array(self._labels(document)) != tree.label, []
        if changed.any():
            warnings.append(
                f"The `decision` changed the class of {_named(changed)}. To keep a node's class, "
                'mark it with "own_class": true.'
            )
        if tree.has_own_class.any():
            rule = "the `decision`" if classes_of(tree).decision else "the counts"
            warnings.append(
                f"The class of {_named(tree.has_own_class)} does not follow from {rule}. It is "
                "kept, in blends too."
            )
        return warnings


def _are_counts(given: object, classes: int) -> bool:
    return (
        isinstance(given, list)
        and len(given) == classes
        and all(type(count) in (int, float) and 0 <= count <= MOST_CASES for count in given)
        and sum(given) > 1 / MOST_CASES
    )


def _follows_a_cutoff(tree: Tree, among: Flags) -> bool:
    """Whether some other value of the decision's cutoff gives these nodes their classes."""
    if not isinstance(cutoff := classes_of(tree).decision, Cutoff):
        return False
    shares, answered = tree.values[:, cutoff.label], tree.label == cutoff.label
    return bool(shares[among & answered].min(initial=2) > shares[among & ~answered].max(initial=-1))


def _named(which: Flags) -> str:
    nodes = np.flatnonzero(which).tolist()
    return f"{'nodes' if len(nodes) > 1 else 'node'} {listed(nodes, MOST_LISTED)}"
