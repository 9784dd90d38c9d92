from dataclasses import replace

import numpy as np

from graftwood.ingest.labelled import LabelledRows
from graftwood.registry.contents import version_options
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.recipe import parse_recipe
from graftwood.trees.table import Feature, Table
from graftwood.trees.targets.classes.target import Classes
from graftwood.trees.training import grow_for
from graftwood.versions.cases import VersionCases
from graftwood.versions.training.measuring import learn_and_measure


def test_the_folds_use_a_stored_trees_own_class_weights():
    x = np.arange(100.0)
    target = Classes("y", ("a", "b"))
    table = Table((Feature("x", "numeric"),), x[None], target, (x >= 50).astype(np.int32))
    recipe = parse_recipe({"class_weights": {"a": 0.01, "b": 0.02}})
    options = version_options({"target": "y", "folds": 2, **recipe.as_dict()})
    found = VersionCases(options, LabelledRows(table, np.arange(100), 0, []))
    # Unscaled, as releases stored them, the weights leave too few cases for any test.
    stored = grow_for(table, recipe, target=replace(target, weights=np.array([0.01, 0.02])))
    for grown, leaves in ((None, 2), (stored, 1)):
        report = learn_and_measure(found, Monitor(), grown).metrics["cross_validation"]
        assert [fold["leaves"] for fold in report["per_fold"]] == [leaves] * 2
