"""Why this split: what every feature offered at a node, in figures that can be checked by hand."""

from dataclasses import asdict
from typing import Any

from graftwood.errors import NotFoundError
from graftwood.trees.counting import cases_at
from graftwood.trees.growing.learners import LEARNERS
from graftwood.trees.growing.offers import Survey, impurity
from graftwood.trees.kernels.constants import TIE
from graftwood.trees.options.growth import Growth
from graftwood.trees.options.recipe import Recipe
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import weigh_cases

OUTCOMES = {
    "won": "The best test won.",
    "edited": "A person made this node as it is.",
    "kept": "The rows here have changed since this test was chosen, and another would now win.",
    "grafted": "This test won among fewer cases, lower down, and a graft moved it here.",
    "searched": "Another test gains more here by itself, but this one makes the better tree.",
    "few_rows": "There are fewer than twice min_rows rows.",
    "no_room": "A test was possible, but its leaf would not pay or is better spent elsewhere.",
    "one_class": "All the cases have one class.",
    "few_cases": "There are fewer than twice min_cases cases.",
    "no_winner": "No feature offers a test that the rules allow.",
    "max_depth": "The node is at max_depth.",
    "min_gain": "The best test gains less than min_gain.",
    "removed": "A test was possible, but it did not pay: it was collapsed or pruned.",
}


def explain_split(tree: Tree, node: int, table: Table, recipe: Recipe) -> dict[str, Any]:
    """Say why a node has its test, or none, by asking the recipe's learner again.

    `table` holds the cases that the tree was grown on. The figures include any class weights.
    """
    if not 0 <= node < len(tree):
        detail = f"The tree has no node {node}; its nodes are 0 to {len(tree) - 1}."
        raise NotFoundError("node_not_found", detail)
    growth, cases = recipe.growth, cases_at(tree, node, table)
    learner = LEARNERS[growth.algorithm]
    survey = learner.survey(cases, weigh_cases(table, tree.class_weights), growth)
    counts, outcome = cases.class_totals(), _outcome(tree, node, growth, survey)
    return {
        "node": node,
        "criterion": growth.criterion,
        "cases": float(counts.sum()),
        "counts": counts.tolist(),
        "class_weighted": tree.class_weights is not None,
        "impurity": impurity(counts, growth),
        "feature": None if tree.is_leaf[node] else tree.features[tree.feature[node]].name,
        "best": survey.best.feature if survey.best else None,
        "mean_gain": survey.mean_gain,
        "outcome": outcome,
        "detail": OUTCOMES[outcome],
        "features": [asdict(offer) for offer in survey.offers],
    }


def _outcome(tree: Tree, node: int, growth: Growth, survey: Survey) -> str:
    if node in tree.edited:
        return "edited"
    if survey.unsplittable:
        return survey.unsplittable
    searches = LEARNERS[growth.algorithm].searches
    if not tree.is_leaf[node]:
        is_best = survey.best and survey.best.feature == tree.features[tree.feature[node]].name
        if tree.edited and not (is_best or searches or tree.grafted[node]):
            return "kept"
        return "grafted" if tree.grafted[node] else "won" if is_best or not searches else "searched"
    if survey.best is None:
        return "no_winner"
    if growth.max_depth is not None and tree.depth[node] >= growth.max_depth:
        return "max_depth"
    if searches:
        return "no_room"
    gain = survey.best.gain
    return "min_gain" if gain is not None and gain < growth.min_gain - TIE else "removed"
