"""Graftwood's trees as scikit-learn estimators."""

import inspect
from abc import ABCMeta, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d, estimator_html_repr
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from graftwood import notebook
from graftwood.declaration import fields_of
from graftwood.errors import InputError
from graftwood.ingest.requests.frames import (
    Distinct,
    FrameColumn,
    answer_blocks,
    distinct_objects,
    distinct_pandas,
    frame_cells,
    frame_columns,
    frame_features,
    is_arrow_text,
    spell,
)
from graftwood.trees.counting import feature_importance
from graftwood.trees.document.format import from_document, to_document
from graftwood.trees.exports.pictures import svg
from graftwood.trees.options.recipe import (
    GROWTH_OPTIONS,
    PRUNING_OPTIONS,
    Recipe,
    SharedOptions,
    load_option,
    parse_recipe,
)
from graftwood.trees.predictor import Predictor
from graftwood.trees.search.search import search
from graftwood.trees.table import Floats, Ints, Table, group_ids_of
from graftwood.trees.targets.classes.target import Classes, classes_of
from graftwood.trees.targets.numbers.target import Number, Rate
from graftwood.trees.targets.target import Actuals, Target
from graftwood.trees.training import train
from graftwood.trees.wording import counted
from graftwood_migrations.pickles import upgrade_state

__all__ = ["AutoTreeClassifier", "TreeClassifier", "TreeRegressor"]
MISSING_GROUPS = ("", "None", "nan", "<NA>", "NaT")  # as NumPy and pandas spell a missing value


class _Estimator(BaseEstimator, metaclass=ABCMeta):  # type: ignore[misc]
    """What the estimators share. A subclass reads the target, and chooses the training options.

    scikit-learn reads the parameters from `__init__`, so each subclass lists them there. A test
    checks their names and defaults against the declarations in `graftwood.trees.options`.
    """

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the tree as its document, so that the pickle names no internal class."""
        state = dict(super().__getstate__())
        if predictor := state.pop("_predictor", None):
            # Not `self.to_document()`, which leaves out the values of untested categories.
            state["tree_document"] = to_document(predictor.tree)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Unpickle. Options added since the pickle was written take their defaults."""
        if "_predictor" in state:  # pickled by release 0.1.0 or 0.2.0
            state = upgrade_state(state)
        if state.get("algorithm") == "compact":
            state = {"guided": False} | state  # so that fitting it again gives the same tree
        parameters = inspect.signature(type(self)).parameters.values()
        state = {p.name: p.default for p in parameters if p.default is not p.empty} | state
        if document := state.pop("tree_document", None):
            state["_predictor"] = Predictor(from_document(document))
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _html_repr(self) -> str:
        """What scikit-learn gives a notebook: the tree once it is fitted, or else its diagram."""
        if not hasattr(self, "_predictor"):
            return str(estimator_html_repr(self))
        return notebook.in_cell(self.to_svg(notebook.LEAVES))

    def to_svg(self, leaves: int | None = None) -> str:
        """A picture of the tree. With `leaves`, a larger one is folded to its heaviest branches."""
        check_is_fitted(self)
        return svg(self._predictor.tree, leaves)

    def apply(self, X: Any) -> Ints:
        """The node at which each row ends, numbered as in the picture and by a server.

        That is a leaf, or a test with no branch for the row. -1 means that a missing value divided
        the row among several nodes, which never happens in a compact tree.
        """
        return self._answer(X, "nodes").astype(np.intp)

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
        target = _unused(tree.target.name, [feature.name for feature in tree.features])
        return to_document(tree) | {"target": target}

    @property
    def feature_importances_(self) -> Floats:
        check_is_fitted(self)
        tree = self._predictor.tree
        shares = {row["feature"]: row["importance"] for row in feature_importance(tree)}
        return np.array([shares.get(feature.name, 0.0) for feature in tree.features])

    @abstractmethod
    def _recipe(self, table: Table) -> tuple[Recipe, list[str]]:
        """Choose the options to train with, and list any warnings about that choice."""

    @abstractmethod
    def _target(self, name: str, y: Any, rows: int, exposure: Any) -> tuple[Target, Actuals]:
        """Check `y`, and put it in the form that a table takes."""

    def _fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        columns = self._columns(X, reset=True)
        name, rows = str(getattr(y, "name", None) or "y"), columns[0].rows
        target, actuals = self._target(name, y, rows, exposure)
        labels = getattr(self, "feature_names_in_", getattr(X, "columns", ()))
        names = _feature_names(labels, len(columns))
        features, weights = frame_features(columns, names), _weights(sample_weight, rows)
        table = Table(features, frame_cells(columns, features), target, actuals, weights)
        if groups is not None:
            table = replace(table, group_ids=_group_ids(groups, len(table)))
        table, warnings = self._usable(table)
        recipe, cautions = self._recipe(table)
        warnings += cautions
        trained = train(table, recipe)
        self.options_, self.warnings_ = recipe.as_dict(), [*trained.warnings, *warnings]
        self._predictor = Predictor(trained.pruned)
        return self

    def _usable(self, table: Table) -> tuple[Table, list[str]]:
        """The cases to learn from, and warnings of those that are left out."""
        if table.weights is None:
            return table, []
        return table.take(np.flatnonzero(table.weights)).as_cases(), []

    def _values(self, names: Collection[str]) -> dict[str, Any]:
        """Get these parameters as plain Python values, since a grid search may set NumPy ones."""
        values = {name: getattr(self, name) for name in names}
        return {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in values.items()
        }

    def _answer(self, X: Any, part: Literal["labels", "values", "nodes"]) -> NDArray[Any]:
        """One part of every row's prediction."""
        check_is_fitted(self)
        tree, columns = self._predictor.tree, self._columns(X, reset=False)

        def answer(cells: Floats) -> Any:
            return getattr(self._predictor.predict(cells), part)

        return np.concatenate(answer_blocks(answer, columns, tree.features, tree.tested_features))

    def _columns(self, X: Any, reset: bool) -> list[FrameColumn]:
        if hasattr(X, "columns") and hasattr(X, "dtypes") and all(X.shape):
            return frame_columns(validate_data(self, X, reset=reset, skip_check_array=True))
        # As objects, a list of mixed rows keeps its numbers; NumPy would make text of them all.
        dtype = object if isinstance(X, list | tuple) else None
        X = validate_data(self, X, reset=reset, dtype=dtype, ensure_all_finite=False)
        return frame_columns(X)


class _Classifier(ClassifierMixin, _Estimator):  # type: ignore[misc]
    def predict(self, X: Any) -> Any:
        labels = self._answer(X, "labels")
        return self.classes_.take(labels)

    def predict_proba(self, X: Any) -> Floats:
        return self._answer(X, "values")

    def _target(self, name: str, y: Any, rows: int, exposure: Any) -> tuple[Target, Actuals]:
        self.classes_, labels = _classes_and_labels(y, rows)
        return Classes(name, tuple(map(spell, self.classes_))), labels.astype(np.int32)

    def _shared_options(self) -> dict[str, Any]:
        values = self._values(fields_of(SharedOptions))
        return {name: _spelled(value) for name, value in values.items()}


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
        guided: bool | None = None,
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
        self.guided = guided
        self.min_rows = min_rows
        self.round = round
        self.monotonic = monotonic

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Grow and prune the tree.

        Whole-number weights count as repeated rows. Any others are scaled to a mean of 1 over the
        rows that have any, so they give the same tree at any scale. Rows with the same value in
        `groups` stay on one side of every split that growing and pruning make.
        """
        return self._fit(X, y, sample_weight, groups)

    def _recipe(self, table: Table) -> tuple[Recipe, list[str]]:
        options = {
            "growth": self._values(GROWTH_OPTIONS) | {"monotonic": _spelled(self.monotonic)},
            "pruning": self._values(PRUNING_OPTIONS),
            **self._shared_options(),
        }
        return parse_recipe(options, classes_of(table).classes), []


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

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Compare and train. Rows with the same value in `groups` stay in one fold."""
        return self._fit(X, y, groups=groups)

    def _recipe(self, table: Table) -> tuple[Recipe, list[str]]:
        ranking = search(table, **self._values(("metric", "folds")), **self._shared_options())
        report = ranking.as_dict()
        self.ranking_, self.by_size_ = report["ranking"], report["by_size"]
        return ranking.winner, report["warnings"]


class TreeRegressor(RegressorMixin, _Estimator):  # type: ignore[misc]
    """A small tree for an amount or, with the `task` poisson, for a count over time.

    The options are the service's for the compact learner. None asks for the default. `alpha` and
    `one_standard_error` imply the `method` ccp, which is the only pruner.
    """

    def __init__(
        self,
        *,
        task: str = "regression",
        max_leaves: int | None = None,
        max_depth: int | None = None,
        min_rows: int | None = None,
        guided: bool | None = None,
        thresholds: str | None = None,
        round: bool = False,
        monotonic: Mapping[str, Any] | None = None,
        method: str | None = None,
        alpha: float | None = None,
        one_standard_error: bool | None = None,
        seed: int = 0,
    ) -> None:
        self.task = task
        self.max_leaves = max_leaves
        self.max_depth = max_depth
        self.min_rows = min_rows
        self.guided = guided
        self.thresholds = thresholds
        self.round = round
        self.monotonic = monotonic
        self.method = method
        self.alpha = alpha
        self.one_standard_error = one_standard_error
        self.seed = seed

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.task == Rate.task
        return tags

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, exposure: Any = None
    ) -> Self:
        """Search for the tree. `sample_weight` and `groups` are as for `TreeClassifier`.

        `exposure` is the time over which each count arose, and implies the task poisson. Rows whose
        exposure is 0 or missing are left out, and `warnings_` counts them.
        """
        return self._fit(X, y, sample_weight, groups, exposure)

    def predict(self, X: Any) -> Floats:
        """Each row's mean or, for counts, its rate for one unit of exposure."""
        return self._answer(X, "values")[:, 0].copy()

    def _target(self, name: str, y: Any, rows: int, exposure: Any) -> tuple[Target, Actuals]:
        task = load_option(Literal["regression", "poisson"], self.task, "task")
        y = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=float, input_name="y")
        check_consistent_length(range(rows), y)
        if task == Number.task and exposure is None:
            return Number(name), y
        column = None if exposure is None else str(getattr(exposure, "name", None) or "exposure")
        times = (
            np.ones(rows) if exposure is None else _per_row("exposure", exposure, rows, "allow-nan")
        )
        for noun, cells in (("count in y", y), ("exposure", times)):
            for row in np.flatnonzero(cells < 0)[:1]:
                detail = f"The {noun} at position {row} is {cells[row]:g}, and may not be negative."
                raise InputError("invalid_option", detail)
        return Rate(name, column), np.column_stack([y, times])

    def _usable(self, table: Table) -> tuple[Table, list[str]]:
        if not isinstance(table.target, Rate) or (is_exposed := table.y[:, 1] > 0).all():
            return super()._usable(table)
        if not is_exposed.any():
            raise InputError("invalid_option", "The exposure is 0 or missing in every row.")
        rows, events = counted(int((~is_exposed).sum()), "row"), table.y[~is_exposed, 0].sum()
        warning = (
            f"Left out {rows} whose exposure is 0 or missing. Their y adds up to {events:,.15g}."
        )
        return super()._usable(table.take(np.flatnonzero(is_exposed)))[0], [warning]

    def _recipe(self, table: Table) -> tuple[Recipe, list[str]]:
        own = self.get_params().keys()
        pruning = self._values(own & PRUNING_OPTIONS.keys())
        if self.method is None and (self.alpha is not None or self.one_standard_error):
            pruning["method"] = "ccp"
        options = {
            "task": table.target.task,
            "growth": self._values(own & GROWTH_OPTIONS.keys()),
            "pruning": pruning,
            **self._values(own & fields_of(SharedOptions).keys()),
        }
        return parse_recipe(options), []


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
    """Encode text labels. Only the distinct values are sorted, since sorting every row is slow."""
    check_classification_targets(y.codes)
    classes, ranks = np.unique(np.array(y.values, object), return_inverse=True)
    return classes, ranks[y.codes]


def _feature_names(labels: Any, count: int) -> list[str]:
    """A frame's column names as text, so that a published tree finds them in the same frame.

    A column with no name of its own is called after its place: x0, x1 and so on.
    """
    names = [str(label) for label in labels]
    if len(set(names)) != count:
        names = [""] * count
    taken = set(names)
    return [name or _unused(f"x{index}", taken) for index, name in enumerate(names)]


def _unused(name: str, taken: Collection[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _spelled(option: Any) -> Any:
    """Convert the class labels in an option to text. Callers may pass the labels as in `y`."""
    if not isinstance(option, Mapping):
        return option
    if "class" in option and option.keys() & {"cutoff", "increasing", "decreasing"}:
        return {**option, "class": spell(option["class"])}
    return {spell(key): _spelled(value) for key, value in option.items()}


def _group_ids(groups: Any, rows: int) -> Ints:
    cells = np.asarray(groups, object)
    if cells.shape != (rows,):
        detail = f"groups has the shape {cells.shape}, but there are {rows} rows."
        raise InputError("invalid_option", detail)
    values, codes = distinct_objects(cells.tolist())
    texts = (spell(value) for value in values)
    return group_ids_of([None if text in MISSING_GROUPS else text for text in texts], codes)


def _per_row(name: str, given: Any, rows: int, finite: bool | str = True) -> Floats:
    cells: Floats = check_array(
        given, ensure_2d=False, dtype=float, ensure_all_finite=finite, input_name=name
    )
    if cells.shape != (rows,):
        detail = f"{name} has the shape {cells.shape}, but there are {rows} rows."
        raise InputError("invalid_option", detail)
    return cells


def _weights(given: Any, rows: int) -> Floats | None:
    if given is None:
        return None
    weights = _per_row("sample_weight", given, rows)
    if (weights < 0).any() or not weights.any():
        detail = "No sample_weight may be negative, and at least one weight must be above zero."
        raise InputError("invalid_option", detail)
    return weights
