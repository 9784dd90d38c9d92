"""The cases (labelled rows) that a version is trained, pruned and tested on.

First come the checks of a request against its table, which a job passes as it is submitted, and so
does `graftwood train` on a file. Then come dividing the cases, and recognising them later.
That command need not wait to import the database, so what reads it is in `stored_cases`.
"""

import base64
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from graftwood.errors import InputError, LimitError
from graftwood.ingest.groups import groupings, kept_together, parse_groups
from graftwood.ingest.holdout import hold_out, parse_holdout
from graftwood.ingest.labelled import (
    LabelledRows,
    choose_columns,
    column_named,
    looks_continuous,
    target_rows,
    training_table,
)
from graftwood.ingest.names import match_names
from graftwood.ingest.options import Limits
from graftwood.ingest.typed import Column, TypedFrame, default_keep_together
from graftwood.registry.contents import Metrics, SeenRows, VersionOptions
from graftwood.trees.evaluation.overlap import case_hashes
from graftwood.trees.evaluation.proof import Grouping
from graftwood.trees.growing.compact.bins import MOST_CUTS, MOST_VALUES, check_counts
from graftwood.trees.options.recipe import Growth, Recipe, class_label
from graftwood.trees.options.request import (
    CLASSIFICATION,
    DataOptions,
    KeepTogether,
    Task,
    asks_for_classes,
)
from graftwood.trees.table import Ints, Table
from graftwood.trees.wording import shown

NUMERIC_SUMS = 4  # the most that a numeric target keeps at a node
SLOW_FRACTIONS = 10_000_000
"""From this many fractional cases at one test, they cost more than the rest of training."""


@dataclass(frozen=True)
class TrainingData:
    """What a request would learn from.

    `options` are those that the table settled, such as the default target. `classes` is None if
    they are unknown and no option names one. `rows` does not count those of a holdout.
    """

    options: DataOptions
    target: Column
    features: list[Column]
    classes: tuple[str, ...] | None
    rows: int

    @property
    def columns(self) -> list[str]:
        """Those that a dataset must have to prune by."""
        exposure = filter(None, [self.options["exposure"]])
        return [self.target.name, *exposure, *(column.name for column in self.features)]

    @property
    def test_columns(self) -> list[str]:
        """Those that a test dataset must have. It need not record the protected ones."""
        protected = self.options["protected"] or ()
        groups = (name for name in self.options["groups"] or () if name not in protected)
        return [*self.columns, *groups]

    def check(self, recipes: Sequence[Recipe]) -> list[str]:
        """Refuse a recipe that cannot be followed on this data, and warn if one would be slow."""
        types = {each.name: "ordered" if each.ordered else each.type for each in self.features}
        for growth in (recipe.growth for recipe in recipes):
            if growth.monotonic:
                growth.monotonic.check(types, self.classes)
            if growth.algorithm == "compact":
                classes = len(self.classes or ()) or self.target.distinct
                is_numeric = self.options["task"] != CLASSIFICATION
                check_compact(self.features, NUMERIC_SUMS if is_numeric else classes)
        return slow_warnings(self.features, (recipe.growth for recipe in recipes))


def training_data(
    asked: DataOptions,
    columns: Sequence[Column],
    rows: int,
    read: Callable[[Collection[str | None]], TypedFrame],
    limits: Limits,
    latest: VersionOptions | None = None,
) -> TrainingData:
    """Check the options that name columns. `read` gives the cells of the named ones, if needed.

    `latest` has the options of the model's latest version, if there is one.
    """
    ignore, weight = asked.get("ignore", []), asked.get("weight")
    task, exposure = _task(asked, columns, latest), asked.get("exposure")
    target, _ = choose_columns(columns, asked.get("target"), ignore, limits, weight, task, exposure)
    exposure = exposure and column_named("exposure", exposure, columns).name
    together = chosen_keep_together(asked.get("keep_together"), columns, target, weight)
    if together:  # a dataset from an earlier release may still offer other identifiers as features
        others = (each for each in columns if each.repeated_id and each.type != "ignored")
        taken = {together, target.name, weight, *ignore}
        ignore = [*ignore, *(each.name for each in others if each.name not in taken)]
    protected = _protected(asked, columns, target)
    left_out = _left_out(columns, ignore, together, protected)
    _, features = choose_columns(columns, target.name, left_out, limits, weight, task, exposure)
    if asked.get("holdout") and asked.get("test_dataset") is not None:
        detail = "Give `holdout` or `test_dataset`, not both: a version has one test."
        raise InputError("invalid_option", detail)
    holdout, groups = asked.get("holdout"), [*(asked.get("groups") or ()), *protected]
    holdout = parse_holdout(holdout, columns, target.name) if holdout else None
    classes = target.values or None
    names_classes = classes is None and _may_name_classes(asked)
    if holdout or weight is not None or names_classes or task != CLASSIFICATION:
        # Only the cells can tell, and a few columns are quick to read.
        by = (holdout or {}).get("column")
        cells = read({target.name, weight, exposure, together or None, by})
        labelled = target_rows(cells, target, limits, weight, task, exposure)
        if holdout:
            labelled = kept_together(labelled, cells, together) if together else labelled
            labelled, _ = hold_out(cells, labelled, holdout, asked.get("seed", 0))
            rows = len(labelled.table)
        classes = labelled.table.target.outputs[0].labels or None
    if (favourable := asked.get("favourable")) is not None:
        if classes is None:
            detail = f"`favourable` is only for classes, and the task is {task}."
            raise InputError("invalid_option", detail)
        class_label("favourable", favourable, classes)
    options: DataOptions = {
        "protected": protected or None,
        "target": target.name,
        "task": task,
        "exposure": exposure,
        "ignore": ignore,
        "keep_together": together,
        "holdout": holdout,
        "groups": parse_groups(groups, columns) if groups else None,
    }
    names = {feature.name for feature in features}
    chosen = [column for column in columns if column.name in names]
    return TrainingData(options, target, chosen, classes, rows)


def _task(asked: DataOptions, columns: Sequence[Column], latest: VersionOptions | None) -> Task:
    """The task that was asked for, or else the one that suits the target and the other options."""
    task = asked.get("task")
    if asked.get("exposure") is not None:
        if task not in (None, "poisson"):
            detail = f"`exposure` goes with the task poisson, not with {task}."
            raise InputError("invalid_option", detail)
        return "poisson"
    if task:
        return task
    name = asked.get("target")
    target = columns[-1] if name is None else column_named("target", name, columns)
    if latest and latest["target"] == target.name and latest.get("task") != "poisson":
        return latest.get("task", CLASSIFICATION)  # a model goes on as it began
    is_amount = looks_continuous(target) and not asks_for_classes(asked)
    return "regression" if is_amount else CLASSIFICATION


def chosen_keep_together(
    asked: KeepTogether, columns: Sequence[Column], target: Column, weight: str | None
) -> KeepTogether:
    """The column that was asked for, as the dataset spells it, or else the default one."""
    if asked is None:
        return default_keep_together([c for c in columns if c.name not in (target.name, weight)])
    if asked is False:
        return False
    column = column_named("keep_together", asked, columns)
    subject = f"`keep_together`: {shown(column.name)}"
    if column.name == target.name:
        raise InputError("invalid_option", f"{subject} is the target.")
    if column.distinct == 1 and not column.missing:
        detail = f"{subject} has one value in every row, so no rows could be held out."
        raise InputError("invalid_option", detail)
    return column.name


def inherited_keep_together(options: VersionOptions, columns: Sequence[Column]) -> KeepTogether:
    """A version's `keep_together` for another dataset. None, the default, if that lacks it."""
    if name := options.get("keep_together"):
        return match_names((column.name for column in columns), [name]).get(name)
    return options.get("keep_together")


def _protected(asked: DataOptions, columns: Sequence[Column], target: Column) -> list[str]:
    """The protected columns, as the dataset spells them.

    A dataset that lacks one is refused, since it may hold that column under another name.
    """
    names = asked.get("protected") or []
    if (number := asked.get("retrain")) is None:
        names = [column_named("protected", name, columns).name for name in names]
    else:
        spelled = match_names((column.name for column in columns), names)
        if absent := next((name for name in names if name not in spelled), None):
            raise InputError(
                "unknown_column",
                f"The dataset lacks {shown(absent)}, which version {number} protects. Add the "
                "column under that name, so that it stays out of the tree and its groups are "
                "compared.",
            )
        names = [spelled[name] for name in names]
    if target.name in names:
        raise InputError("invalid_option", f"`protected`: {shown(target.name)} is the target.")
    return list(dict.fromkeys(names))


def _left_out(
    columns: Sequence[Column],
    ignore: Sequence[str],
    together: KeepTogether,
    protected: Sequence[str],
) -> list[str]:
    """The columns that the options keep from being features."""
    present = (column.name for column in columns if column.name in protected)
    return [*ignore, *([together] if together else []), *present]


def tested_group_warnings(options: VersionOptions, metrics: Metrics) -> list[str]:
    tested = {each["feature"] for each in metrics["importance"]}
    return [
        f"The tree tests {shown(name)}, which is one of its `groups`, so it can answer alike rows "
        "differently by it. To forbid that, train with it in `protected`."
        for name in options.get("groups") or ()
        if name in tested
    ]


def _may_name_classes(asked: DataOptions) -> bool:
    growth = asked.get("growth")
    is_monotonic = isinstance(growth, dict) and growth.get("monotonic")
    return any(
        (is_monotonic, *map(asked.get, ("class_weights", "decision", "candidates", "favourable")))
    )


def slow_warnings(features: Sequence[Column], growths: Iterable[Growth]) -> list[str]:
    """Warn of each categorical feature whose missing cells would go down very many branches."""
    if not any(_divides_by_value(growth) for growth in growths):
        return []
    return [
        f"Training may take minutes. {shown(column.name)} has {len(column.values):,} values and "
        f"{column.missing:,} missing cells, and a test of it divides each of those rows among all "
        'its branches. Set `missing` to "most_common" in `growth`, put the column in `ignore`, '
        'or use the algorithm "compact".'
        for column in features
        if len(column.values) * column.missing >= SLOW_FRACTIONS
    ]


def _divides_by_value(growth: Growth) -> bool:
    return growth.algorithm in ("c45", "id3") and growth.missing == "fractional"


def check_compact(features: Sequence[Column], classes: int) -> None:
    """Refuse a table that is too large for the compact learner."""
    for column in features:
        if len(column.values) > MOST_VALUES:
            raise LimitError(
                "limit_exceeded",
                f"compact takes {MOST_VALUES:,} values in a category, and {shown(column.name)} "
                f"has {len(column.values):,}. Put it in `ignore`, or use another algorithm.",
            )
    bins = (len(column.values) or min(column.distinct, MOST_CUTS + 1) for column in features)
    check_counts(sum(bins) + len(features), classes)  # each has one more, for missing values


# Dividing the cases.


@dataclass(frozen=True, eq=False)
class VersionCases:
    """A version's training, test and pruning cases, and the groups that reports break down by.

    `test` is the `test_dataset` if there is one, or else the holdout. A holdout is never in
    `training`, even when a child version is tested on another dataset.
    """

    options: VersionOptions
    training: LabelledRows
    test: LabelledRows | None = None
    pruning: LabelledRows | None = None
    training_groups: Mapping[str, Grouping] = field(default_factory=dict)
    test_groups: Mapping[str, Grouping] = field(default_factory=dict)


def cases_in(data: TypedFrame, options: VersionOptions, limits: Limits) -> VersionCases:
    """The cases that a version takes from its own dataset."""
    training, test = split_cases(data, options, limits)
    if not (names := options.get("groups")):
        return VersionCases(options, training, test)
    return VersionCases(
        options,
        training,
        test,
        training_groups=groupings(data, names, training.rows),
        test_groups=groupings(data, names, test.rows) if test else {},
    )


def split_cases(
    data: TypedFrame, options: VersionOptions, limits: Limits
) -> tuple[LabelledRows, LabelledRows | None]:
    """A table's training cases, and its holdout if the options ask for one."""
    together = options.get("keep_together")
    protected = options.get("protected") or ()
    ignore = _left_out(data.columns, options.get("ignore", ()), together, protected)
    task, exposure = options.get("task", CLASSIFICATION), options.get("exposure")
    whole = training_table(
        data, options["target"], ignore, limits, options["weight"], task, exposure
    )
    if together:
        whole = kept_together(whole, data, together)
        if column_named("keep_together", together, data.columns).repeated_id:
            whole.warnings.append(
                f"`keep_together` keeps the rows of each {shown(together)} on one side of every "
                "random holdout and fold, since it is a repeated identifier."
            )
    holdout = options.get("holdout")
    training, test = hold_out(data, whole, holdout, options["seed"]) if holdout else (whole, None)
    return to_learn_from(training, options), test


def to_learn_from(labelled: LabelledRows, options: VersionOptions) -> LabelledRows:
    """The cases with their weights scaled for training. Test rows keep the file's weights."""
    if not options.get("scales_weights"):
        return labelled
    return replace(labelled, table=labelled.table.as_cases())


def fingerprint(table: Table) -> str:
    """A hash that is equal for the same cases in any order, whatever file they came from."""
    return f"{len(table)}:{int(case_hashes(table).sum()):016x}"


def use_of(table: Table, seen: SeenRows) -> str | None:
    """Return "training" or "pruning" if a version used exactly these cases for that, else None."""
    return {seen["pruning"]: "pruning", seen["training"]: "training"}.get(fingerprint(table))


def seen_rows(labelled: LabelledRows, cases: Ints, pruning: Table | None) -> SeenRows:
    """Which rows a version was grown on, and the fingerprints of all that it learned from."""
    used = np.zeros(labelled.dataset_rows, np.bool_)
    used[labelled.rows[cases]] = True
    return {
        "rows": len(used),
        "used": base64.b64encode(np.packbits(used).tobytes()).decode(),
        "training": fingerprint(labelled.table),
        "pruning": None if pruning is None else fingerprint(pruning),
    }


def same_rows_refusal() -> InputError:
    detail = "`pruning_dataset` holds the training rows, but rep needs rows new to the tree."
    return InputError("invalid_option", detail)
