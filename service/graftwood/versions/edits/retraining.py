"""Retraining a version on new rows while keeping its edits. Importing this loads the kernels."""

from dataclasses import replace

from graftwood.backend import Backend
from graftwood.errors import InputError
from graftwood.registry import versions
from graftwood.registry.contents import VersionOptions
from graftwood.registry.records import Version
from graftwood.trees.editing.regrowing import hand_made, regrow
from graftwood.trees.editing.steering import default_recipe
from graftwood.trees.evaluation.overlap import shared_cases
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.tree import Tree
from graftwood.versions import stored_cases
from graftwood.versions.edits.editing import (
    EDITED,
    LOADED,
    draft_of_edited,
    edited_cases,
    measure_edited,
    unpruned,
)
from graftwood.versions.training.drafts import make_draft


def retrained_draft(
    backend: Backend, parent: Version, dataset: str, options: VersionOptions, monitor: Monitor
) -> versions.Draft:
    """Train by `options`. If `parent` has hand-made nodes, the result is a child that keeps them.

    In that case the dataset is read with the parent's features, so that the kept tests mean the
    same.
    """
    tree = _tree_of(backend, parent)
    if not hand_made(tree):
        return make_draft(backend, dataset, options, monitor, reason_codes=tree.reason_codes)
    if "growth" not in parent.options:
        options = {
            **options,
            **default_recipe(tree).as_dict(),
            "decision": options["decision"],
        }
    own: VersionOptions = {
        **unpruned(options),
        "edits": [],
        "refitted": True,
        "retrained_from": parent.number,
        "learned_with": {"pruning": options["pruning"], "max_leaves": options["max_leaves"]},
    }
    extra = stored_cases.other_cases(backend, "dataset", dataset, options["weight"], tree)
    assert extra is not None
    widened = replace(tree, target=extra.table.target)  # the rows may bring further classes
    rows = edited_cases(backend, parent, widened, dataset, own)
    monitor.report(LOADED)
    recipe = parse_recipe(options)
    try:
        grown = regrow(tree, rows.table, recipe, monitor.part(LOADED, EDITED))
    except InputError as error:
        raise InputError(error.code, f"Version {parent.number}: {error.detail}") from error
    metrics, warnings = measure_edited(grown, rows.table)
    metrics["test"], cautions = rows.measure_test(grown)
    if (test := metrics["test"]) and rows.found.test and not test["held_out"]:
        is_random = "fraction" in (options.get("holdout") or ())
        shared = shared_cases(rows.found.test.table, [rows.table])
        test["held_out_from_regrowth"] = is_random or not shared.beyond_chance
    warnings = [*rows.found.training.warnings, *warnings, *cautions]
    return draft_of_edited(backend, parent, dataset, own, grown, rows, metrics, warnings)


def _tree_of(backend: Backend, version: Version) -> Tree:
    """A version's tree, with each class that was set by hand marked as such.

    Trees stored by 0.2.0 have no mark where the counts gave that class anyway. In those, an edited
    leaf counts as set by hand if some edit set its class.
    """
    with backend.database.transaction() as session:
        tree, unmarked = versions.read_tree(session, version.id), set()
        for each in versions.with_ancestors(session, version):
            edits = each.options.get("edits", [])
            classes = {edit["class"] for edit in edits if edit["op"] == "set_class"}
            if classes and "learned_with" not in each.options:
                unmarked |= classes
            if "retrained_from" in each.options:
                break
    leaves = (node for node in tree.edited if tree.is_leaf[node])
    set_by_hand = {node for node in leaves if tree.title(node) in unmarked}
    return replace(tree, answer_set=tree.answer_set | set_by_hand)
