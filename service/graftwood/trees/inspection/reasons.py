"""The strongest reasons for a prediction: how far each feature moved its value.

The value is the one at the prediction's label: the answer's probability, or a number. Each branch
changes it from the parent's to the child's, and the tested feature gets the credit, so the
contributions add up to the value less the root's. In a blend, a branch counts by the share of the
row that took it. What a person added by setting a value is no feature's doing, and is a reason of
its own.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import reduce
from typing import Annotated, Any, NamedTuple, NotRequired, TypedDict

import numpy as np
import orjson
from numpy.typing import NDArray

from graftwood.declaration import Option
from graftwood.errors import InputError
from graftwood.trees.conditions import (
    MOST_LABELLED_VALUES,
    Condition,
    both,
    condition_of,
    conditions,
)
from graftwood.trees.predictor import Prediction, Predictions, Predictor
from graftwood.trees.reading.categories import CategoryRule
from graftwood.trees.table import Floats, Ints
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed, shown

# Reasons in words, for the person whom an answer is about.

_AMOUNTS = {">": "more than", "<=": "at most"}
_MOMENTS = {">": "after", "<=": "no later than"}


def describe_feature(
    tree: Tree, prediction: Prediction, feature: int, branches: list[int], stopped: bool
) -> str:
    """Put a feature's part in words. `stopped` means that the row stopped at a test of it."""
    name = tree.features[feature].name
    stop = "the tree went no further" if prediction.node is not None else "a path went no further"
    if feature in prediction.missing:
        if stopped:
            return f"{name} is missing, so {stop}"
        if tree.takes_missing[branches].all():
            return f"{name} is missing"
        if prediction.node is None:
            return f"{name} is missing, so its branches were blended"
        return f"{name} is missing, so the commonest branch was taken"
    if branches:
        merged = reduce(both, (condition_of(tree, child) for child in branches))
        met = _in_words(merged.without_missing())
        return f"{met}, but a later test has no branch for its value, so {stop}" if stopped else met
    fallback = prediction.fallback
    if fallback and (fallback.feature, fallback.reason) == (feature, "unseen_value"):
        return f"{name} has a value never seen in training, so {stop}"
    return f"{name} has a value with no branch here, so {stop}"


def describe_rule(tree: Tree, prediction: Prediction, is_supported: bool) -> str | None:
    """The rule that chose the answer, where the features' contributions would not account for it.

    `is_supported` says that some feature moved the row towards that answer.
    """
    node, label, target = prediction.node, prediction.label, tree.target
    values = np.array(prediction.values)
    answer = f"“{target.title(label, values)}”"
    by_hand = _set_by_hand(tree, prediction)
    if node is not None and (tree.has_own_class[node] or by_hand):
        where = "; ".join(map(_in_words, conditions(tree, node)))
        return f"The answer is set by hand to {answer}" + (f" where {where}" if where else "")
    if by_hand:
        return "The answer blends leaves whose value is set by hand"
    if node is None and tree.votes is not tree.values and target.choose(values[None])[0] != label:
        return f"The answer is {answer} because it blends leaves whose class is set by hand"
    return None if is_supported else target.describe_choice(label, prediction.values)


def _in_words(condition: Condition) -> str:
    name = condition.feature.name
    if condition.is_no_value:
        return f"{name} is missing"
    text = f"{name} is {_known_value(condition)}"
    return f"{text} or missing" if condition.or_missing else text


def _known_value(condition: Condition) -> str:
    if span := condition.span():
        return span
    if (values := condition.values) is not None:
        return values[0] if len(values) == 1 else f"one of {listed(values, MOST_LABELLED_VALUES)}"
    if (digit := condition.zero_or_one()) is not None:
        return condition.bound(digit)
    words = _MOMENTS if condition.feature.type in ("date", "time") else _AMOUNTS
    bounds = (f"{words[sign]} {condition.bound(x)}" for sign, x in condition.bounds())
    return " and ".join(bounds) or "known"


# Computing the contributions.

DECIMALS = 12
"""Contributions are rounded, so that floating-point noise decides no sign or rank."""
_KEPT_BLENDS, _KEPT_SHARES = 10_000, 32
_ROWS_A_REPORT = 256
LETTER_REASONS = 4
"""How many reasons `reasons_for` gives by default."""


class Reason(TypedDict):
    """One reason. `feature` is None if it is a rule of the tree rather than a value in the row."""

    feature: Annotated[str | None, Option("Null for a rule, such as a cutoff.")]
    text: str
    contribution: Annotated[
        float, Option("How far it moved the value, or the class's probability.")
    ]
    code: NotRequired[
        Annotated[
            str | None,
            Option("Its approved code. Only with `reasons_for`, or if the version has codes."),
        ]
    ]


class AskedReasons(NamedTuple):
    """The reasons that a request wants.

    towards: a class, if only what moved the row towards it is wanted.
    coded: every reason has a `code`, though it may be None.
    """

    most: int
    towards: str | None = None
    coded: bool = False


def asked_reasons(
    most: int | None, towards: str | None, trees: Sequence[Tree]
) -> AskedReasons | None:
    """Check the options `reasons` and `reasons_for` against the trees that may answer."""
    if towards is None:
        return AskedReasons(most, None, any(tree.reason_codes for tree in trees)) if most else None
    labels = list(dict.fromkeys(name for tree in trees for name in tree.target.outputs[0].labels))
    if not labels:
        detail = f"`reasons_for` names a class, and a {trees[0].target.task} tree has none."
        raise InputError("invalid_option", f"{detail} Ask for `reasons` alone.")
    if not (label := CategoryRule(tuple(labels))(towards)) >= 0:  # or NaN, as for empty text
        known = listed(list(map(shown, labels)), 10)
        detail = f"`reasons_for` names {shown(towards)}, which is not a class. They are {known}."
        raise InputError("invalid_option", detail)
    return AskedReasons(most or LETTER_REASONS, labels[int(label)], coded=True)


class BatchReasons(NamedTuple):
    """The reasons for many rows. Row i has `lists[index_of_row[i]]`, shared by rows on its path."""

    lists: list[list[Reason]]
    index_of_row: Ints


def reasons_for(tree: Tree, prediction: Prediction, asked: AskedReasons) -> list[Reason]:
    """One prediction's reasons, the strongest first."""
    if asked.towards is None:
        reasons = _strongest(tree, prediction, asked.most)
    else:
        reasons = _towards(tree, prediction, asked.towards)[: asked.most]
    if asked.coded:
        missing = {tree.features[at].name for at in prediction.missing}
        for reason in reasons:
            code, text = _approved(tree, reason["feature"], reason["feature"] in missing)
            reason["code"] = code
            # An approved wording, such as "Debts are too high", is true of one direction only.
            if text and asked.towards is not None:
                reason["text"] = text
    return reasons


def _approved(tree: Tree, feature: str | None, is_missing: bool) -> tuple[str | None, str | None]:
    """A feature's approved code and wording, if it has them."""
    if feature is None or (own := tree.reason_codes.get(feature)) is None:
        return None, None
    if not is_missing:
        return own["code"], own["text"]
    # The general wording, such as "Income is too low", is untrue of a value that nobody knows.
    return (gap["code"], gap["text"]) if (gap := own.get("missing")) else (own["code"], None)


def _towards(tree: Tree, prediction: Prediction, name: str) -> list[Reason]:
    """Only what moved a row towards a class, whatever it was answered."""
    if name not in (
        labels := tree.target.outputs[0].labels
    ):  # only a canary's other version has it
        return []
    label = labels.index(name)
    moved, branches = _moves(tree, prediction._replace(label=label))
    ranked = sorted((at for at in moved if moved[at] > 0), key=lambda at: (-moved[at], at))
    reasons: list[Reason] = []
    # A row may get the class with nothing to show for it but a rule, which must then be told.
    if label == prediction.label and (rule := describe_rule(tree, prediction, bool(ranked))):
        reasons.append({"feature": None, "text": rule, "contribution": 0.0})
    for at in ranked:
        text = describe_feature(tree, prediction, at, branches[at], stopped=False)
        reasons.append({"feature": tree.features[at].name, "text": text, "contribution": moved[at]})
    return reasons


def _strongest(tree: Tree, prediction: Prediction, count: int) -> list[Reason]:
    """List up to `count` reasons for the answer, or against it.

    For a label they run from the most for it to the most against it. A number has no sides, so
    there the largest move comes first, whichever way it goes.
    """
    moved, branches = _moves(tree, prediction)
    has_sides = bool(tree.target.outputs[0].labels)
    strength = moved if has_sides else {feature: abs(move) for feature, move in moved.items()}
    stops = {int(tree.feature[node]) for node, _ in prediction.shares if not tree.is_leaf[node]}
    ranked = sorted(
        moved.keys() | stops, key=lambda feature: (-strength.get(feature, 0.0), feature)
    )
    reasons: list[Reason] = []
    if rule := describe_rule(tree, prediction, any(move > 0 for move in moved.values())):
        by_hand = _set_by_hand(tree, prediction)
        added = sum(share * by_hand.get(node, 0.0) for node, share in prediction.shares)
        reasons.append({"feature": None, "text": rule, "contribution": round(added, DECIMALS)})
    for feature in ranked[: count - len(reasons)]:
        text = describe_feature(tree, prediction, feature, branches[feature], feature in stops)
        # The text may be read without the number.
        if (move := moved.get(feature, 0.0)) and not has_sides:
            text += f" ({'raises' if move > 0 else 'lowers'} the value)"
        elif move < 0:
            text += " (counts against this answer)"
        reasons.append({"feature": tree.features[feature].name, "text": text, "contribution": move})
    return reasons


def _set_by_hand(tree: Tree, prediction: Prediction) -> dict[int, float]:
    """How far a person moved the value from that of the training rows, at the row's nodes."""
    label, moves = prediction.label, {}
    for node, _ in prediction.shares:
        if node and node in tree.answer_set:
            learned = tree.target.values(tree.sums[[node]])[0, label]
            if move := float(tree.values[node, label] - learned):
                moves[node] = move
    return moves


def _moves(tree: Tree, prediction: Prediction) -> tuple[dict[int, float], dict[int, list[int]]]:
    """By feature: how far it moved the value, and the branches that the row took on it."""
    parent_of, value_at = tree.parent.item, tree.values[:, prediction.label].item
    reach, by_hand = dict(prediction.shares), _set_by_hand(tree, prediction)
    for node, _ in prediction.shares:
        while (node := parent_of(node)) >= 0 and node not in reach:
            reach[node] = 0.0
    moved, branches = defaultdict[int, float](float), defaultdict[int, list[int]](list)
    for node in sorted(reach, reverse=True)[:-1]:  # children before their parents; not the root
        parent = parent_of(node)
        feature = tree.feature.item(parent)
        reach[parent] += reach[node]
        moved[feature] += reach[node] * (value_at(node) - by_hand.get(node, 0.0) - value_at(parent))
        branches[feature].append(node)
    # `or` makes 0.0 of -0.0.
    return {feature: round(move, DECIMALS) or 0.0 for feature, move in moved.items()}, branches


def batch_reasons(
    predictor: Predictor,
    cells: Floats,
    predictions: Predictions,
    missing: str | None,
    asked: AskedReasons,
    report: Callable[[float], object] | None = None,
    spend: Callable[[int], None] | None = None,
    walked: Callable[[Prediction], None] | None = None,
) -> BatchReasons:
    """The reasons for every row, worked out once for each way through the tree.

    `report` is told now and then what share of the work is done. `spend` is told the bytes
    that the reasons add to an answer in JSON as they are made, and may raise to stop the work.
    So may `walked`, which is told each prediction that had to be made again in plain Python.
    """
    _, examples, way_of_row, rows = np.unique(
        ways_through(predictor.tree, cells, predictions),
        return_index=True,
        return_inverse=True,
        return_counts=True,
    )
    lists: list[list[Reason]] = []
    list_of_way, known = np.empty(len(examples), np.int64), dict[Prediction, int]()
    for way, row in enumerate(examples.tolist()):
        if report and way % _ROWS_A_REPORT == 0:
            report(way / len(examples))
        prediction = predictor.predict_row(cells[:, row].tolist(), missing)
        if walked:
            walked(prediction)
        if (at := known.get(prediction)) is None:
            at = len(lists)
            lists.append(reasons_for(predictor.tree, prediction, asked))
            if len(prediction.shares) <= _KEPT_SHARES and len(known) < _KEPT_BLENDS:
                known[prediction] = at
        list_of_way[way] = at
        if spend:
            spend(len(orjson.dumps(lists[at])) * int(rows[way]))
    return BatchReasons(lists, list_of_way[way_of_row])


def ways_through(tree: Tree, cells: Floats, predictions: Predictions) -> Ints:
    """Give each row a group number, shared only by rows that are sure to take the same path."""
    ways, is_blend = predictions.nodes.astype(np.int64), predictions.nodes < 0
    is_unusual = predictions.missing.any(axis=1) | (predictions.fallback_nodes >= 0)
    if len(rows := np.flatnonzero(is_unusual & ~is_blend)):
        parts = (ways[rows, None], predictions.reasons[rows, None])
        gaps = np.packbits(predictions.missing[rows], axis=1)
        keys = np.hstack([*(part.view(np.uint8) for part in parts), gaps])
        ways[rows] = ways.max() + 1 + _number_rows(keys)
    if len(rows := np.flatnonzero(is_blend)):
        tested = np.unique(tree.feature[~tree.is_leaf])
        ways[rows] = -1 - _number_rows(cells.T[np.ix_(rows, tested)])
    return ways


def _number_rows(rows: NDArray[Any]) -> Ints:
    """Give each row a group number, shared by rows with identical bytes."""
    keys = np.ascontiguousarray(rows).view(f"V{rows.shape[1] * rows.itemsize}").ravel()
    return np.unique(keys, return_inverse=True)[1]
