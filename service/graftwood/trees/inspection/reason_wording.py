"""Reasons in words, for the person whom an answer is about."""

from dataclasses import replace

import numpy as np

from graftwood.trees.conditions import MOST_LABELLED_VALUES, Condition, condition_of, conditions
from graftwood.trees.decision import Cutoff, decide
from graftwood.trees.predictor import Prediction
from graftwood.trees.tree import Tree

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
        met = _in_words(_merged([condition_of(tree, child) for child in branches]))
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
        f"{100 * prediction.probabilities[decision.label]:.4g}%, "
        f"{verb} the cutoff of {100 * decision.cutoff:.4g}%"
    )


def _merged(met: list[Condition]) -> Condition:
    """All that is known of a value that met each of these conditions."""
    feature = met[0].feature
    if met[0].values is not None:
        codes = set(met[0].codes).intersection(*(each.codes for each in met[1:]))
        return Condition(feature, values=tuple(feature.values[code] for code in sorted(codes)))
    above = max((each.above for each in met if each.above is not None), default=None)
    up_to = min((each.up_to for each in met if each.up_to is not None), default=None)
    return Condition(feature, above, up_to)


def _in_words(condition: Condition) -> str:
    name = condition.feature.name
    if condition.is_no_value:
        return f"{name} is missing"
    known = _known_value(replace(condition, or_missing=False))
    return f"{name} is {known}" + " or missing" * condition.or_missing


def _known_value(condition: Condition) -> str:
    feature, values = condition.feature, condition.values
    if values is not None:
        listed, more = ", ".join(values[:MOST_LABELLED_VALUES]), len(values) - MOST_LABELLED_VALUES
        return "one of " * (len(values) > 1) + listed + f" and {more:,} more" * (more > 0)
    bounds = condition.bounds()
    if feature.zero_one:
        met = [n for n in (0, 1) if all((n > x) == (sign == ">") for sign, x in bounds)]
        if len(met) == 1:
            return condition.bound(met[0])
    words = _MOMENTS if feature.type in ("date", "time") else _AMOUNTS
    return " and ".join(f"{words[sign]} {condition.bound(x)}" for sign, x in bounds) or "known"
