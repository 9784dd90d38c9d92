"""Graftwood's trees as scikit-learn classifiers. Needs the `sklearn` extra."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from graftwood.errors import InputError
from graftwood.ingest.requests.frames import (
    Distinct,
    FrameColumn,
    distinct_objects,
    distinct_pandas,
    frame_cells,
    frame_columns,
    frame_features,
    is_arrow_text,
    spell,
)
from graftwood.trees.document.format import to_document
from graftwood.trees.evaluation.training import feature_importance
from graftwood.trees.options.growth import GROWTH_OPTIONS
from graftwood.trees.options.pruning import PRUNING_OPTIONS
from graftwood.trees.options.recipe import RECIPE_OPTIONS, Recipe, parse_recipe
from graftwood.trees.predictor import Predictions, Predictor
from graftwood.trees.search.search import search
from graftwood.trees.table import Floats, Ints, Table
from graftwood.trees.training import train
from graftwood.trees.tree import Tree
from graftwood.trees.weighting import as_cases

__all__ = ["AutoTreeClassifier", "TreeClassifier"]


class _Classifier(ClassifierMixin, BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """What both classifiers share. A subclass says which recipe to train by.

    scikit-learn reads the parameters from `__init__`, so each subclass lists them there. A test
    holds their names and defaults to the declarations in `graftwood.trees.options`.
    """

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle. Options added since the pickle was written take their defaults."""
        parameters = inspect.signature(type(self)).parameters.values()
        defaults = {
            each.name: each.default for each in parameters if each.default is not each.empty
        }
        super().__setstate__(defaults | state)
        if "_predictor" in state:  # only the tree need be as this release would have written it
            tree = state["_predictor"].tree
            self._predictor = Predictor(
                tree if "_float32_as_written" in state else _unwidened(tree)
            )
            self._float32_as_written = True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def predict(self, X: Any) -> Any:
        labels = self._answer(X).labels
        return self.classes_[labels]

    def predict_proba(self, X: Any) -> Floats:
        return self._answer(X).probabilities

    def get_n_leaves(self) -> int:
        check_is_fitted(self)
        return self._predictor.tree.size()["leaves"]

    def get_depth(self) -> int:
        check_is_fitted(self)
        return self._predictor.tree.size()["depth"]

    def to_document(self) -> dict[str, Any]:
        """The pruned tree, as the JSON that the service exports and imports."""
        check_is_fitted(self)
        tree = self._predictor.tree.without_untested_values()
        # A document's target may not share its name with a feature.
        target = _unused(tree.target, [feature.name for feature in tree.features])
        return to_document(tree) | {"target": target}

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        tree = self._predictor.tree
        shares = {row["feature"]: row["importance"] for row in feature_importance(tree)}
        return np.array([shares.get(feature.name, 0.0) for feature in tree.features])

    @abstractmethod
    def _recipe(self, table: Table) -> Recipe: ...

    def _fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        columns, target = self._columns(X, reset=True), getattr(y, "name", None)
        self.classes_, labels = _classes_and_labels(y, columns[0].rows)
        names = getattr(self, "feature_names_in_", [f"x{index}" for index in range(len(columns))])
        names = [name or _unused(f"x{index}", names) for index, name in enumerate(names)]
        features, classes = frame_features(columns, names), tuple(map(spell, self.classes_))
        cells, weights = frame_cells(columns, features), _weights(sample_weight, len(labels))
        table = Table(
            features, cells, str(target or "y"), classes, labels.astype(np.int32), weights
        )
        if weights is not None:
            table = as_cases(table.take(np.flatnonzero(weights)))
        recipe = self._recipe(table)
        learned = train(table, recipe)
        self.options_, self.warnings_ = recipe.as_dict(), learned.warnings
        self._predictor, self._float32_as_written = Predictor(learned.pruned), True
        return self

    def _values(self, names: Collection[str]) -> dict[str, Any]:
        """These parameters as plain Python values. A grid search may have set NumPy's."""
        values = {name: getattr(self, name) for name in names}
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in values.items()
        }

    def _answer(self, X: Any) -> Predictions:
        check_is_fitted(self)
        tree, columns = self._predictor.tree, self._columns(X, reset=False)
        return self._predictor.predict(frame_cells(columns, tree.features, tree.tested_features))

    def _columns(self, X: Any, reset: bool) -> list[FrameColumn]:
        if hasattr(X, "columns") and hasattr(X, "dtypes") and all(X.shape):
            return frame_columns(validate_data(self, X, reset=reset, skip_check_array=True))
        # As objects, a list of mixed rows keeps its numbers; NumPy would make text of them all.
        dtype = object if isinstance(X, list | tuple) else None
        X = validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite=False)
        return frame_columns(X)


class TreeClassifier(_Classifier):
    """One decision tree: C4.5 with error-based pruning, unless the options say otherwise.

    The options are the service's `growth` and `pruning` options, with `class_weights`, `decision`
    and `seed`. None asks for the default of the chosen `algorithm` or `method`.
    """

    def __init__(
        self,
        *,
        algorithm: str = "c45",
        criterion: str | None = None,
        min_cases: int | None = None,
        subsets: bool = False,
        thresholds: str | None = None,
        max_depth: int | None = None,
        min_gain: float = 0.0,
        missing: str = "fractional",
        method: str | None = None,
        confidence: float | None = None,
        grafting: bool | None = None,
        bound: str | None = None,
        alpha: float | None = None,
        one_standard_error: bool | None = None,
        prior_weight: float | None = None,
        critical_value: float | None = None,
        class_weights: str | Mapping[Any, float] | None = None,
        decision: Mapping[str, Any] | None = None,
        seed: int = 0,
        max_leaves: int | None = None,
        objective: str = "log_loss",
        min_rows: int = 10,
        round: bool = False,
        monotonic: Mapping[str, Any] | None = None,
    ) -> None:
        self.algorithm = algorithm
        self.criterion = criterion
        self.min_cases = min_cases
        self.subsets = subsets
        self.thresholds = thresholds
        self.max_depth = max_depth
        self.min_gain = min_gain
        self.missing = missing
        self.method = method
        self.confidence = confidence
        self.grafting = grafting
        self.bound = bound
        self.alpha = alpha
        self.one_standard_error = one_standard_error
        self.prior_weight = prior_weight
        self.critical_value = critical_value
        self.class_weights = class_weights
        self.decision = decision
        self.seed = seed
        self.max_leaves = max_leaves
        self.objective = objective
        self.min_rows = min_rows
        self.round = round
        self.monotonic = monotonic

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow and prune the tree.

        Whole-number weights count as repeated rows. Any others are scaled to a mean of 1 over the
        rows that have any, so they give the same tree at any scale.
        """
        return self._fit(X, y, sample_weight)

    def _recipe(self, table: Table) -> Recipe:
        options = {
            "growth": self._values(GROWTH_OPTIONS) | {"monotonic": _spelled(self.monotonic)},
            "pruning": self._values(PRUNING_OPTIONS),
            "class_weights": _spelled(self.class_weights),
            "decision": _spelled(self.decision),
            **self._values(RECIPE_OPTIONS),
        }
        return parse_recipe(options, table.classes)


class AutoTreeClassifier(_Classifier):
    """The tree whose settings do best in cross-validation; among near-equals, the smallest.

    `metric` is error, auc, log_loss or cost (which takes its costs from `decision`). By
    default it suits the other options. No candidate has more than `max_leaves`. After fitting,
    `options_` holds the winner's settings, `ranking_` every candidate's score, and `by_size_`
    those that beat every smaller one.
    """

    def __init__(
        self,
        *,
        metric: str | None = None,
        folds: int | None = None,
        class_weights: str | Mapping[Any, float] | None = None,
        decision: Mapping[str, Any] | None = None,
        seed: int = 0,
        max_leaves: int | None = None,
    ) -> None:
        self.metric = metric
        self.folds = folds
        self.class_weights = class_weights
        self.decision = decision
        self.seed = seed
        self.max_leaves = max_leaves

    def fit(self, X: Any, y: Any) -> Self:
        self._fit(X, y)
        self.warnings_ = [*self.warnings_, *self._ranking_warnings]
        return self

    def _recipe(self, table: Table) -> Recipe:
        weights, decision = _spelled(self.class_weights), _spelled(self.decision)
        given = self._values(("metric", "folds", "seed", "max_leaves"))
        ranking = search(table, class_weights=weights, decision=decision, **given)
        report = ranking.as_dict()
        self.ranking_, self.by_size_ = report["ranking"], report["by_size"]
        self._ranking_warnings = report["warnings"]
        return ranking.winner


def _classes_and_labels(y: Any, rows: int) -> tuple[Any, Ints]:
    """The sorted classes, and each row's index among them."""
    if is_arrow_text(y) and len(y) == rows and not y.hasnans:
        return _text_classes(distinct_pandas(y))
    y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=None, input_name="y")
    check_consistent_length(range(rows), y)
    if y.dtype == object and isinstance(y[0], str):
        found = distinct_objects(y.tolist())
        if all(isinstance(value, str) for value in found.values):
            return _text_classes(found)
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def _text_classes(y: Distinct) -> tuple[Any, Ints]:
    """Sorts the distinct texts alone, since sorting every row's is slow."""
    check_classification_targets(y.codes)
    classes, ranks = np.unique(np.array(y.values, object), return_inverse=True)
    return classes, ranks[y.codes]


def _unwidened(tree: Tree) -> Tree:
    """Mend a tree of release 0.1.0, where a float32 0.7 set a threshold just below 0.7."""
    threshold = tree.threshold.copy()
    small = np.flatnonzero(np.abs(threshold) < 2**24)
    narrow = threshold[small].astype(np.float32)
    written = np.maximum(narrow.astype(str).astype(float), narrow)
    threshold[small] = np.where(narrow == threshold[small], written, threshold[small])
    return replace(tree, threshold=threshold)


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _spelled(option: Any) -> Any:
    """The option with its classes as text. Callers may give the labels themselves, such as 1."""
    if not isinstance(option, Mapping):
        return option
    if "class" in option and option.keys() & {"cutoff", "increasing", "decreasing"}:
        return {**option, "class": spell(option["class"])}
    return {spell(key): _spelled(value) for key, value in option.items()}


def _weights(given: Any, rows: int) -> Floats | None:
    if given is None:
        return None
    weights: Floats = check_array(given, ensure_2d=False, dtype=float, input_name="sample_weight")
    if weights.shape != (rows,):
        detail = f"sample_weight has the shape {weights.shape}, but there are {rows} rows."
        raise InputError("invalid_option", detail)
    if (weights < 0).any() or not weights.any():
        detail = "No sample_weight may be negative, and at least one weight must be above zero."
        raise InputError("invalid_option", detail)
    return weights
