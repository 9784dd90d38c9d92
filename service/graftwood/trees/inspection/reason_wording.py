"""Reasons in words, for the person whom an answer is about."""

from functools import reduce

import numpy as np

from graftwood.trees.conditions import (
    MOST_LABELLED_VALUES,
    Condition,
    both,
    condition_of,
    conditions,
)
from graftwood.trees.decision import Cutoff, decide
from graftwood.trees.predictor import Prediction
from graftwood.trees.tree import Tree
from graftwood.trees.wording.decimals import percent_beside, whole_percent
from graftwood.trees.wording.lists import listed

_AMOUNTS = {">": "more than", "<=": "at most"}
_MOMENTS = {">": "after", "<=": "no later than"}


def describe_feature(
    tree: Tree, prediction: Prediction, feature: int, branches: list[int], stopped: bool
) -> str:
    """What the tree saw of one feature. `stopped` says that a test of it went no further."""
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
    """The rule that chose the class, where the features' contributions would not account for it.

    `is_supported` says that some feature made the class likelier.
    """
    node, label, decision = prediction.node, prediction.label, tree.decision
    answer = f"“{tree.classes[label]}”"
    if node is not None and tree.has_own_class[node]:
        where = "; ".join(map(_in_words, conditions(tree, node)))
        return f"The answer is set by hand to {answer}" + (f" where {where}" if where else "")
    is_swayed = node is None and tree.votes is not tree.probabilities
    if is_swayed and decide(np.array([prediction.probabilities]), decision)[0] != label:
        return f"The answer is {answer} because it blends leaves whose class is set by hand"
    if is_supported or decision is None:
        return None
    if not isinstance(decision, Cutoff):
        return f"{answer} is the answer with the least expected cost"
    verb = "reaches" if decision.label == label else "is below"
    return (
        f"The probability of “{tree.classes[decision.label]}”, "
        f"{percent_beside(prediction.probabilities[decision.label], decision.cutoff, 2)}, "
        f"{verb} the cutoff of {whole_percent(decision.cutoff)}"
    )


def _in_words(condition: Condition) -> str:
    name = condition.feature.name
    if condition.is_no_value:
        return f"{name} is missing"
    text = f"{name} is {_known_value(condition)}"
    return f"{text} or missing" if condition.or_missing else text


def _known_value(condition: Condition) -> str:
    if (values := condition.values) is not None:
        return values[0] if len(values) == 1 else f"one of {listed(values, MOST_LABELLED_VALUES)}"
    if (digit := condition.zero_or_one()) is not None:
        return condition.bound(digit)
    words = _MOMENTS if condition.feature.type in ("date", "time") else _AMOUNTS
    bounds = (f"{words[sign]} {condition.bound(x)}" for sign, x in condition.bounds())
    return " and ".join(bounds) or "known"
