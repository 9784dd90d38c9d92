"""How numbers and rates are measured: errors, deviance, and predicted against actual.

SciPy is imported only where it is used, since a page that lists versions needs only the names here.
"""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar, cast

import numpy as np

from graftwood.declaration import Invalid
from graftwood.trees.evaluation.metrics import (
    LEVEL,
    SIGNIFICANCE,
    Evaluator,
    GradedCases,
    Metric,
    RequiredKeys,
    ratio_of,
    require,
)
from graftwood.trees.evaluation.proof import GroupSums
from graftwood.trees.evaluation.report import (
    Figures,
    GroupFigures,
    LeafFigures,
    LorenzCurve,
    NumericPart,
    PairedTest,
    PredictionBand,
    Report,
)
from graftwood.trees.options.recipe import MOST_COMPACT_LEAVES, MaxLeaves, Recipe, load_option
from graftwood.trees.options.request import parse_within
from graftwood.trees.table import Flags, Floats, Ints, Table
from graftwood.trees.targets.numbers.target import deviances
from graftwood.trees.tree import Tree

BANDS, MOST_POINTS = 10, 101
BUDGETS = (2, 3, 4, 6, 8, 12, 24, 48)
"""The sizes of tree that a comparison tries. Those up to 12 share one search."""
TAIL = (1 - LEVEL) / 2

# Intervals and tests.


def mean_interval(mean: float, variance: float, rows: float) -> list[float] | None:
    """Student's interval for a mean of so many rows, with their variance about it."""
    from scipy.special import stdtrit  # type: ignore[import-untyped]

    if rows < 2 - 1e-9:
        return None
    half = float(stdtrit(rows - 1, 1 - TAIL)) * math.sqrt(max(variance, 0.0) / (rows - 1))
    return [mean - half, mean + half]


def count_interval(events: float, dispersion: float = 1.0) -> list[float]:
    """The exact Poisson interval for a count, widened if it varies `dispersion` times as much."""
    from scipy.special import gammaincinv

    count = events / dispersion
    ends = gammaincinv(count, TAIL) if count > 0 else 0.0, gammaincinv(count + 1, 1 - TAIL)
    return [dispersion * float(end) for end in ends]


def paired_sums(rows: int, from_sum: float, to_sum: float, squares: float) -> PairedTest:
    """The paired t-test, from each side's sum of losses and that of their squared differences."""
    from scipy.special import stdtr

    gap = (to_sum - from_sum) / rows if squares else 0.0
    variance = max(squares / rows - gap**2, 0.0)
    p_value = 1.0
    if gap and rows > 1:
        t = abs(gap) / math.sqrt(variance / (rows - 1)) if variance else math.inf
        p_value = 2 * float(stdtr(rows - 1, -t))
    return {
        "rows": rows,
        "from_loss": from_sum / rows,
        "to_loss": to_sum / rows,
        "better": None if not gap else "from" if gap > 0 else "to",
        "p_value": p_value,
        "could_be_chance": p_value >= SIGNIFICANCE,
    }


class NumericEvaluator(Evaluator):
    """What numbers and rates share.

    The figures of any part of the rows come from the weighted sums of each row's `terms`.
    """

    @abstractmethod
    def terms(self, graded: GradedCases) -> Floats:
        """float64 (terms, cases)."""

    @abstractmethod
    def part(self, sums: list[float]) -> NumericPart: ...

    def sizes(self, graded: GradedCases) -> Floats:
        """What each case counts for when the rows are cut into bands."""
        return graded.weights

    def paired(self, before: Floats, after: Floats, repeats: Ints | None = None) -> PairedTest:
        rows = np.ones(len(before)) if repeats is None else repeats
        sums = (float(rows @ each) for each in (before, after, np.square(after - before)))
        return paired_sums(int(rows.sum()), *sums)

    def leaf_sums(
        self, graded: GradedCases, cases: Ints, weights: Floats, nodes: Ints, size: int
    ) -> Floats:
        terms = self.terms(graded.take(cases))
        return np.column_stack([np.bincount(nodes, weights * t, size) for t in terms]).astype(float)

    def leaf_figures(self, tree: Tree, node: int | None, sums: Floats, rows: float) -> LeafFigures:
        figures = cast(LeafFigures, self.part(sums.tolist()))
        if node is not None:
            figures["predicted"] = float(tree.values[node, 0])
        return figures

    def group_figures(self, graded: GradedCases, groups: GroupSums) -> list[GroupFigures]:
        by_term = [groups.shown(groups.of(term)) for term in self.terms(graded)]
        return [cast(GroupFigures, self.part(list(sums))) for sums in zip(*by_term, strict=True)]

    def figures(self, graded: GradedCases, tree: Tree, cells: Floats | None) -> Figures:
        band, everyone = self._bands(graded), np.arange(len(graded.weights))
        sums = self.leaf_sums(graded, everyone, graded.weights, band, BANDS)
        bands: list[PredictionBand] = [
            {"rows": rows, **self.part(sums[at].tolist())}
            for at, rows in enumerate(np.bincount(band).tolist())
            if rows
        ]
        return cast(Figures, {**self.part(sums.sum(axis=0).tolist()), "bands": bands})

    def _bands(self, graded: GradedCases) -> Ints:
        """Each case's tenth by prediction. Equal predictions are never parted."""
        levels, level = np.unique(graded.values[:, 0], return_inverse=True)
        if len(levels) <= BANDS:
            return level
        sizes = np.bincount(level, self.sizes(graded))
        middles = (sizes.cumsum() - sizes / 2) / sizes.sum()
        tenths: Ints = np.minimum(BANDS * middles, BANDS - 1).astype(np.intp)
        return tenths[level]

    def check_report(self, report: Report, tree: Tree) -> None:
        super().check_report(report, tree)
        for at, band in enumerate(report["bands"]):
            require(band, self.required.group, f"bands[{at}].")
        # Only a leaf can be empty, so the pages draw any other part without asking.
        groups = (group for each in report.get("groups", []) for group in each["groups"])
        for part in (report, *report["bands"], *groups):
            if part["predicted"] is None or part["actual"] is None:
                raise Invalid("must be a number for the report, a band and a group", "actual")

    def candidates(self, table: Table, metric: str, shared: Mapping[str, Any]) -> list[Recipe]:
        """Compact trees of rising budgets up to the user's own, with guidance and without."""
        asked = load_option(MaxLeaves, shared.get("max_leaves"), "max_leaves")
        most = min(asked or BUDGETS[-1], MOST_COMPACT_LEAVES)
        options = {**shared, "task": table.target.task}
        recipes = [
            parse_within({**options, "growth": growth, "max_leaves": budget}, None, asked)
            for growth in ({"algorithm": "compact"}, {"algorithm": "compact", "guided": False})
            for budget in sorted({min(budget, most) for budget in (*BUDGETS, most)})
        ]
        return list({repr(recipe.as_dict()): recipe for recipe in recipes}.values())


# Numbers.


def _errors(graded: GradedCases) -> Floats:
    errors: Floats = graded.actual - graded.values[:, 0]
    return errors


def rmse(graded: GradedCases) -> float:
    return math.sqrt(graded.mean(np.square(_errors(graded))))


def baseline_rmse(graded: GradedCases) -> float:
    """The standard deviation of the true values."""
    centred = graded.actual - graded.actual[0]  # so that equal values give exactly 0
    return math.sqrt(graded.mean(np.square(centred - graded.mean(centred))))


def r2(graded: GradedCases) -> float | None:
    ratio = ratio_of(rmse(graded), baseline_rmse(graded))
    return None if ratio is None else 1 - ratio**2


RMSE = Metric("rmse", "rmse", "RMSE", rmse, has_units=True)
MAE = Metric("mae", "mae", "MAE", lambda cases: cases.mean(np.abs(_errors(cases))), has_units=True)
R2 = Metric(
    "r2",
    "r2",
    "R²",
    r2,
    higher_is_better=True,
    undefined="No fold holds two different values",
    worth_doubling=0.005,
)
PART_KEYS = ("predicted", "actual", "actual_interval")
NUMBER_KEYS = (*PART_KEYS, "rmse", "mae", "range_held")


class NumberEvaluator(NumericEvaluator):
    metrics: ClassVar = {each.name: each for each in (RMSE, MAE, R2)}
    headline, loss, further = R2, RMSE, (MAE,)
    required = RequiredKeys((*NUMBER_KEYS, "bands", "baseline_rmse"), NUMBER_KEYS, NUMBER_KEYS)
    otherwise = " by over a quarter of the target's standard deviation"

    def losses(self, graded: GradedCases) -> Floats:
        return np.square(_errors(graded))

    def differs(self, one: GradedCases, other: GradedCases) -> Flags:
        gaps = np.abs(one.values[:, 0] - other.values[:, 0])
        return (gaps > baseline_rmse(one) / 4) & ~np.isclose(gaps, 0)

    def terms(self, graded: GradedCases) -> Floats:
        # Errors, and not true values, so that a large mean cancels no digits from the variance.
        errors, (value, low, high) = _errors(graded), graded.values.T[:3]
        held = (low <= graded.actual) & (graded.actual <= high)
        return np.array(
            [np.ones(len(errors)), graded.weights, value, errors, errors**2, np.abs(errors), held]
        )

    def part(self, sums: list[float]) -> NumericPart:
        if not (cases := sums[0]):
            return cast(NumericPart, dict.fromkeys(NUMBER_KEYS))
        weight, value, error, square, absolute, held = (each / cases for each in sums[1:])
        return {
            "predicted": value,
            "actual": value + error,
            "actual_interval": mean_interval(value + error, square - error**2, cases / weight),
            "rmse": math.sqrt(square),
            "mae": absolute,
            "range_held": min(held, 1.0),
        }

    def figures(self, graded: GradedCases, tree: Tree, cells: Floats | None) -> Figures:
        figures = super().figures(graded, tree, cells)
        return {**figures, "r2": r2(graded), "baseline_rmse": baseline_rmse(graded)}


# Rates. A case's `actual` is its events and its exposure.


def _expected(graded: GradedCases) -> Floats:
    expected: Floats = graded.values[:, 0] * graded.actual[:, 1]
    return expected


def deviance(graded: GradedCases) -> float:
    """The deviance for a unit of exposure."""
    lost = graded.mean(deviances(graded.actual, graded.values[:, 0]))
    return max(lost, 0.0) / graded.mean(graded.actual[:, 1])


def deviance_explained(graded: GradedCases) -> float | None:
    """The share of the deviance of one rate for all these rows that the tree removes."""
    events, exposure = graded.actual.T
    rate = graded.mean(events) / graded.mean(exposure)
    baseline = graded.mean(deviances(graded.actual, np.full(1, rate))) / graded.mean(exposure)
    return 1 - deviance(graded) / baseline if baseline > 1e-12 * rate else None


def lorenz(graded: GradedCases) -> tuple[Floats, Floats] | None:
    """The running shares of exposure and of events, by rising prediction, if there are events."""
    level = np.unique(graded.values[:, 0], return_inverse=True)[1]
    events, exposure = (
        np.concatenate(([0.0], np.bincount(level, graded.weights * each).cumsum()))
        for each in graded.actual.T
    )
    return (exposure / exposure[-1], events / events[-1]) if events[-1] else None


def gini(graded: GradedCases) -> float | None:
    """Twice the area between the Lorenz curve and the diagonal."""
    curve = lorenz(graded)
    return None if curve is None else 1 - 2 * float(np.trapezoid(curve[1], curve[0]))


def _lorenz_points(graded: GradedCases) -> LorenzCurve | None:
    if (curve := lorenz(graded)) is None:
        return None
    exposure, events = curve
    if len(exposure) > MOST_POINTS:
        kept = np.unique(np.searchsorted(exposure + events, np.linspace(0, 2, MOST_POINTS)))
        exposure, events = exposure[kept], events[kept]
    return {"exposure": exposure.tolist(), "events": events.tolist()}


DEVIANCE = Metric("deviance", "deviance", "deviance", deviance, has_units=True)
DEVIANCE_EXPLAINED = Metric(
    "deviance_explained",
    "deviance_explained",
    "deviance explained",
    deviance_explained,
    higher_is_better=True,
    is_share=True,
    undefined="No fold holds two different rates",
)
GINI = Metric("gini", "gini", "Gini", gini, higher_is_better=True, undefined="No fold has an event")
ACTUAL_TO_EXPECTED = Metric(
    "actual_to_expected",
    "actual_to_expected",
    "actual over expected",
    lambda graded: ratio_of(graded.mean(graded.actual[:, 0]), graded.mean(_expected(graded))),
    ideal=1.0,
)
RATE_KEYS = (*PART_KEYS, "exposure", "events", "expected", "actual_to_expected")
CHANGED_RATE = 1.25


class RateEvaluator(NumericEvaluator):
    metrics: ClassVar = {each.name: each for each in (DEVIANCE, DEVIANCE_EXPLAINED, GINI)}
    headline, loss, further = DEVIANCE_EXPLAINED, DEVIANCE, (ACTUAL_TO_EXPECTED, GINI)
    required = RequiredKeys(
        (*RATE_KEYS, "bands", "base_rate", "lorenz"), (*RATE_KEYS, "relativity"), RATE_KEYS
    )
    otherwise = f" by over a factor of {CHANGED_RATE}"

    def losses(self, graded: GradedCases) -> Floats:
        return np.maximum(deviances(graded.actual, graded.values[:, 0]), 0.0)

    def differs(self, one: GradedCases, other: GradedCases) -> Flags:
        low, high = np.sort([one.values[:, 0], other.values[:, 0]], axis=0)
        return cast(Flags, high > CHANGED_RATE * low)

    def sizes(self, graded: GradedCases) -> Floats:
        sizes: Floats = graded.weights * graded.actual[:, 1]
        return sizes

    def terms(self, graded: GradedCases) -> Floats:
        (events, exposure), expected = graded.actual.T, _expected(graded)
        for_variance = exposure, events**2, events * expected, expected**2
        return np.array([exposure, events, expected, *(graded.weights * t for t in for_variance)])

    def part(self, sums: list[float]) -> NumericPart:
        exposure, events, expected, weighted, *products = sums
        ratio, interval = ratio_of(events, expected), None
        if exposure:
            # Real counts often vary more than Poisson's do, as when a few people claim again and
            # again. Their own scatter about the rescaled predictions then widens the interval.
            scale = ratio or 0.0
            scatter = products[0] - 2 * scale * products[1] + scale**2 * products[2]
            dispersion = max(ratio_of(scatter, events) or 0.0, weighted / exposure)
            interval = [end / exposure for end in count_interval(events, dispersion)]
        return {
            "predicted": ratio_of(expected, exposure),
            "actual": ratio_of(events, exposure),
            "actual_interval": interval,
            "exposure": exposure,
            "events": events,
            "expected": expected,
            "actual_to_expected": ratio,
        }

    def leaf_figures(self, tree: Tree, node: int | None, sums: Floats, rows: float) -> LeafFigures:
        figures = super().leaf_figures(tree, node, sums, rows)
        rate, base = figures["predicted"], float(tree.values[0, 0])
        return {**figures, "relativity": None if rate is None else ratio_of(rate, base)}

    def figures(self, graded: GradedCases, tree: Tree, cells: Floats | None) -> Figures:
        return {
            **super().figures(graded, tree, cells),
            "deviance": deviance(graded),
            "deviance_explained": deviance_explained(graded),
            "gini": gini(graded),
            "lorenz": _lorenz_points(graded),
            "base_rate": None if cells is None else float(tree.values[0, 0]),
        }

    def check_report(self, report: Report, tree: Tree) -> None:
        super().check_report(report, tree)
        if (curve := report["lorenz"]) and len(curve["exposure"]) != len(curve["events"]):
            raise Invalid("must be two lists of one length", "lorenz")
