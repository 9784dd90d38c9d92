"""Gradient boosting of a table, which guides the compact learner and is a yardstick for trees.

A booster is never stored or served, so scikit-learn is imported only when one is fitted. It depends
on neither the order of the rows, nor on whether repeats are written out or given as weights.
"""

import hashlib
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from graftwood.trees.evaluation.overlap import case_hashes
from graftwood.trees.monitor import Monitor
from graftwood.trees.resources import blocks
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.targets.learning import BoosterTask

DEPTH, LEAF_ROWS, L2_PENALTY, PATIENCE = 3, 20, 10.0, 10
FOLDS = 4
"""One of this many folds is held out, to find the round after which the booster only fits noise."""
FEWEST_GROUPS, FIXED_ROUNDS = 40, 100
"""With fewer distinct rows than this there is too little to hold out, so the rounds are fixed."""
MOST_CASES = 100_000
"""A larger table is sampled, which bounds the time and the memory."""
MOST_TREES = 1_000
MOST_BINS = 254
FEW_VALUES = 4
RATE_FOLDS, PRIOR_ROWS, MOST_RATES = 10, 20, 4
"""A value's rates are of the heaviest classes, among its rows and `PRIOR_ROWS` average ones."""


class Column(NamedTuple):
    """How one of a booster's inputs is made from a feature's cells.

    A category with few values is given as it is. One with many would let the booster fit noise, so
    each value stands for its `rates`, such as the share of a class. Numbers and rates are ranked
    among `cuts`.
    """

    feature: int
    cuts: Floats | None = None
    rates: Floats | None = None

    def encode(self, cells: Floats) -> Floats:
        if self.cuts is None:
            return np.where(cells < 0, np.nan, cells)
        if self.rates is not None:
            cells = self.rates[_value_places(cells, len(self.rates) - 2)]
        return _ranks(cells, self.cuts)


class Member(NamedTuple):
    """A fitted scikit-learn booster, and how many of its rounds are worth using."""

    model: Any
    rounds: int
    shift: float = 0.0
    unit: float = 1.0

    def predict(self, codes: Floats, prior: Floats) -> Floats:
        values = np.tile(prior, (len(codes), 1))
        if not self.rounds:
            return values
        if not hasattr(self.model, "classes_"):
            values[:] = (
                self.shift + self.unit * self._last(self.model.staged_predict(codes))[:, None]
            )
            return values
        values[:] = 0.0
        values[:, self.model.classes_] = self._last(self.model.staged_predict_proba(codes))
        return values

    def _last(self, stages: Iterator[Floats]) -> Floats:
        return next(islice(stages, self.rounds - 1, None))


@dataclass(frozen=True, eq=False)
class Booster:
    """The mean of a few boosters, each of which held out another fold.

    prior: the values of the whole table, which it answers if it learned nothing.
    """

    columns: tuple[Column, ...]
    members: tuple[Member, ...]
    prior: Floats

    @property
    def rounds(self) -> int:
        return max((member.rounds for member in self.members), default=0)

    def predict(self, cells: Floats) -> Floats:
        """float64 (rows, values), from cells that are float64 (features, rows)."""
        values = np.tile(self.prior, (cells.shape[1], 1))
        if not self.members or not len(values):
            return values
        with _one_thread():
            for rows in blocks(len(values), len(cells) + len(self.prior)):
                codes = np.column_stack(
                    [each.encode(cells[each.feature, rows]) for each in self.columns]
                )
                values[rows] = sum(member.predict(codes, self.prior) for member in self.members)
        return values / len(self.members)


KEPT = 2
_recent: OrderedDict[object, Booster] = OrderedDict()
"""The last few boosters, since the candidates of a comparison ask for the same one in turn."""
_recent_lock = threading.Lock()


def fit_booster(
    table: Table, seed: int = 0, monitor: Monitor | None = None, additive: bool = False
) -> Booster:
    """Fit a booster to the cases, by their weights. If `additive`, no two features interact."""
    return _kept_or_fitted(_distinct_cases(table), table.row_count(), seed, monitor, additive)


def smoothed(table: Table, seed: int, monitor: Monitor) -> Floats | None:
    """A booster's values for the table's own cases, if held-out ones show that it has learned."""
    if (cases := _distinct_cases(table)).group_count() < FEWEST_GROUPS:
        return None
    booster = _kept_or_fitted(cases, table.row_count(), seed, monitor, additive=False)
    return booster.predict(table.cells) if booster.rounds else None


def _kept_or_fitted(
    cases: Table, rows: int, seed: int, monitor: Monitor | None, additive: bool
) -> Booster:
    key = _digest(cases), cases.features, cases.target, rows, seed, additive
    with _recent_lock:
        booster = _recent.get(key)
    booster = booster or _fit(cases, rows, seed, monitor or Monitor(), additive)
    with _recent_lock:
        _recent[key] = booster
        while len(_recent) > KEPT:
            _recent.popitem(last=False)
    return booster


def _digest(cases: Table) -> bytes:
    parts = case_hashes(cases), cases.case_weights(), np.asarray(cases.group_ids)
    return hashlib.sha256(b"".join(part.tobytes() for part in parts)).digest()


def _distinct_cases(table: Table) -> Table:
    """The table in an order of its own, with each set of equal rows as one weighted case.

    Rows with equal features form a group, unless there are groups already, so that no held-out row
    has a copy among the others.
    """
    groups = table.group_ids
    if groups is None:
        groups = case_hashes(replace(table, y=np.zeros(len(table), np.int32))).view(np.int64)
    hashes, weights = case_hashes(table), table.case_weights()
    order = np.lexsort((weights, groups, hashes))
    differs = (np.diff(hashes[order]) != 0) | (np.diff(groups[order]) != 0)
    first = np.flatnonzero(np.append(True, differs))
    cases, weights = order[first], np.add.reduceat(weights[order], first)
    if len(cases) > MOST_CASES:
        kept, factors = _sample(table.target.strata(table.y[cases]))
        cases, weights = cases[kept], (weights * factors)[kept]
    return replace(table.take(cases), weights=weights, group_ids=groups[cases])


def _sample(strata: Ints) -> tuple[Flags, Floats]:
    """Thin out the large strata: which cases stay, and how many each stands for."""
    sizes = np.bincount(strata)
    most = MOST_CASES // np.count_nonzero(sizes)
    order = np.argsort(strata, kind="stable")
    kept = np.empty(len(strata), np.bool_)
    kept[order] = np.arange(len(strata)) - (sizes.cumsum() - sizes)[strata[order]] < most
    return kept, np.maximum(sizes / most, 1.0)[strata]


def _fit(cases: Table, rows: int, seed: int, monitor: Monitor, additive: bool) -> Booster:
    cases = replace(cases, target=cases.target.fitted_to(cases.y, cases.weights))
    prior = cases.target.values(cases.sums()[None])[0]
    if cases.is_constant or not cases.features:
        return Booster((), (), prior)
    weights = cases.case_weights() * (rows / cases.case_weights().sum())
    cases = replace(cases, weights=weights)
    task = cases.target.learning.booster_task(cases)
    boosted = _boosted_values(cases, task)
    columns, by_input = zip(*_inputs(cases, boosted[:MOST_RATES], seed), strict=True)
    codes, per_round = np.column_stack(by_input), len(boosted)
    del by_input
    settings = {
        "loss": task.loss,
        "learning_rate": _learning_rate(len(cases), per_round),
        "max_iter": max(MOST_TREES // per_round, 1),
        "max_depth": DEPTH,
        "min_samples_leaf": max(round(LEAF_ROWS * len(cases) / rows), 1),
        "l2_regularization": L2_PENALTY,
        "categorical_features": [column.cuts is None for column in columns],
        "interaction_cst": "no_interactions" if additive else None,
        "n_iter_no_change": PATIENCE,
        "tol": 1e-4,
        "random_state": 0,
    }
    is_checked = cases.group_count() >= FEWEST_GROUPS
    folds = cases.folds(FOLDS, seed) if is_checked else np.full(len(cases), -1)
    count = _member_count(len(cases), per_round) if is_checked else 1
    members = tuple(
        _fit_member(
            codes, task, weights, folds == fold, settings,
            monitor.part(fold / count, (fold + 1) / count),
        )
        for fold in range(count)
    )  # fmt: skip
    return Booster(columns, members, prior)


def _boosted_values(cases: Table, task: BoosterTask) -> Ints:
    """The places of the values that each get a tree in every round, the heaviest class first."""
    if task.loss != "log_loss":
        return np.zeros(1, np.intp)
    heaviest, classes = np.argsort(-cases.sums(), kind="stable"), np.count_nonzero(cases.sums())
    return heaviest[: classes if classes > 2 else 1]


def _learning_rate(cases: int, per_round: int) -> float:
    """Longer steps where rounds are dear. Many rows can bear them."""
    return 0.3 if cases > 20_000 or per_round > 1 else 0.2


def _member_count(cases: int, per_round: int) -> int:
    """Averaging steadies a booster of few rows. One of many rows or classes is too slow for it."""
    return FOLDS if cases <= 20_000 and per_round <= 4 else 1


def _fit_member(
    codes: Floats,
    task: BoosterTask,
    weights: Floats,
    held: Flags,
    settings: dict[str, Any],
    monitor: Monitor,
) -> Member:
    from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

    y, weights, is_of_classes = task.y, weights * task.factors, task.loss == "log_loss"
    kind: Any = HistGradientBoostingClassifier if is_of_classes else HistGradientBoostingRegressor

    class Watched(kind):  # type: ignore[misc]
        def _should_stop(self, scores: list[float]) -> bool:  # the one call that each round makes
            monitor.report(len(scores) / (len(scores) + 50))
            return bool(super()._should_stop(scores))

    rest, known = np.flatnonzero(~held), np.unique(y[~held])
    if len(known) < 2:
        return Member(None, 0)
    if is_of_classes:
        held = held & np.isin(y, known)
        if 2 * len(known) > len(rest):  # scikit-learn would warn that they hardly look like classes
            rest, weights = np.repeat(rest, 2), weights / 2
    fitting = codes[rest]
    fitting[:, np.isnan(fitting).all(axis=0)] = 0.0  # scikit-learn cannot bin an empty column
    model = Watched(**settings, early_stopping=True, validation_fraction=None)
    with _one_thread():
        if not held.any():
            model.set_params(max_iter=min(FIXED_ROUNDS, model.max_iter))
            return Member(
                model.fit(fitting, y[rest], weights[rest]), model.n_iter_, task.shift, task.unit
            )
        check = {"X_val": codes[held], "y_val": y[held], "sample_weight_val": weights[held]}
        model.fit(fitting, y[rest], weights[rest], **check)
    return Member(model, int(np.argmax(model.validation_score_)), task.shift, task.unit)


def _inputs(cases: Table, shown: Ints, seed: int) -> Iterator[tuple[Column, Floats]]:
    """Each of the booster's inputs, with the cases' own codes for it."""
    folds = cases.folds(RATE_FOLDS, seed + 1)
    for index, (feature, cells) in enumerate(zip(cases.features, cases.cells, strict=True)):
        if feature.type != "categorical" or feature.ordered:
            yield (column := Column(index, _cuts(cells))), column.encode(cells)
        elif len(np.unique(cells[cells >= 0])) <= FEW_VALUES:
            yield (column := Column(index)), column.encode(cells)
        else:
            for rates, own in _rates(cases, cells, len(feature.values), shown, folds):
                yield Column(index, cuts := _cuts(own), rates), _ranks(own, cuts)


def _rates(
    cases: Table, cells: Floats, values: int, shown: Ints, folds: Ints
) -> Iterator[tuple[Floats, Floats]]:
    """Rates for a category's values, drawn towards the whole table's, and one for each case.

    `shown` are their places among the target's values. A case's comes from the other folds, so that
    the booster learns how far to trust it.
    """
    target, places, size = cases.target, _value_places(cells, values), values + 2
    sums, whole = target.group_sums(cases.y, cases.weights, places, size), cases.sums()
    prior = whole * (PRIOR_ROWS / cases.case_weights().sum())
    own = np.empty((len(cases), len(shown)))
    for rows in (np.flatnonzero(folds == fold) for fold in range(RATE_FOLDS)):
        inside = target.group_sums(cases.y[rows], cases.case_weights()[rows], places[rows], size)
        own[rows] = target.values(sums - inside + prior)[:, shown][places[rows]]
    return zip(target.values(sums + prior)[:, shown].T, own.T, strict=True)


def _value_places(cells: Floats, values: int) -> Ints:
    """Number a category's cells. After its values come missing, and then unseen."""
    known = np.where((cells < 0) | (cells >= values), values + 1, cells)
    return np.where(np.isnan(cells), values, known).astype(np.intp)


def _cuts(cells: Floats) -> Floats:
    known = cells[~np.isnan(cells)]
    if len(values := np.unique(known)) <= MOST_BINS:
        return values[:-1]
    return np.unique(np.quantile(known, np.arange(1, MOST_BINS) / MOST_BINS, method="lower"))


def _ranks(cells: Floats, cuts: Floats) -> Floats:
    return np.where(np.isnan(cells), np.nan, np.searchsorted(cuts, cells))


def _one_thread() -> AbstractContextManager[object]:
    """Keep OpenMP to this thread. More threads would change its sums, and spin as they wait."""
    limit: AbstractContextManager[object] = _thread_pools().limit(limits=1, user_api="openmp")
    return limit


@cache
def _thread_pools() -> Any:
    import sklearn.ensemble  # noqa: F401 - it loads the OpenMP library that is to be found
    from threadpoolctl import ThreadpoolController  # type: ignore[import-untyped]

    return ThreadpoolController()
