"""The short rules for one class, with how they do on some rows, as a record and as text."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np

from graftwood.errors import InputError, LimitError
from graftwood.trees.exports.common import quoted
from graftwood.trees.exports.covering import Box, Cover, Term
from graftwood.trees.exports.text import rule_test, value_notes
from graftwood.trees.options.recipe import class_label
from graftwood.trees.table import Flags, Table
from graftwood.trees.tree import Tree
from graftwood.trees.wording import listed

MOST_LEAVES = 5_000


class Coverage(TypedDict):
    """The cases that meet a rule, their share of all, and the rate of the class among them.

    The `added` figures are of those that meet no earlier rule.
    """

    cases: float
    share: float
    rate: float | None
    added: float
    added_share: float
    added_rate: float | None


class Totals(TypedDict):
    """All the cases, those that some rule covers, and those that are left to the tree.

    `captured` is the share of the class's own cases that are covered.
    """

    cases: float
    rate: float
    covered: float
    covered_rate: float | None
    captured: float | None
    left: float


class ShortRule(TypedDict):
    """Conditions in words, which must all hold, and the leaves that its rows may reach."""

    conditions: list[str]
    leaves: list[int]
    training: Coverage | None
    held_out: Coverage | None


ShortRules = TypedDict(
    "ShortRules",
    {
        "class": str,
        "otherwise": str | None,  # the other class, if there are two
        "rules": list[ShortRule],
        "left": list[list[str]],  # the conditions of the rows that are left to the tree
        "training": Totals | None,
        "held_out": Totals | None,
    },
)


class RuleSet(NamedTuple):
    """The rules by which a tree answers a class.

    On every possible row that they do not leave to the tree, it answers so exactly if one holds.
    """

    cover: Cover
    record: ShortRules

    @classmethod
    def of(
        cls, tree: Tree, name: str, training: Table | None = None, held_out: Table | None = None
    ) -> Self:
        label, classes = check_class(tree, name), tree.target.outputs[0].labels
        cover = Cover(tree, tree.label == label)
        (own, own_totals), (held, held_totals) = (
            _measured(cover, label, table) for table in (training, held_out)
        )
        rules: list[ShortRule] = [
            {
                "conditions": _in_words(cover, rule),
                "leaves": sorted(cover.space.leaves_in(rule)),
                "training": own[at],
                "held_out": held[at],
            }
            for at, rule in enumerate(cover.rules)
        ]
        record: ShortRules = {
            "class": name,
            "otherwise": classes[1 - label] if len(classes) == 2 else None,
            "rules": rules,
            "left": [_in_words(cover, box) for box in cover.left],
            "training": own_totals,
            "held_out": held_totals,
        }
        return cls(cover, record)

    def text(self) -> str:
        """As the export `rules` writes them, with each rule's figures in comments."""
        tree, record, answer = self.cover.space.tree, self.record, quoted(self.record["class"])
        lines = [
            f"# Short rules for {quoted(tree.target.name)} = {answer}. The first that holds wins.",
            "# They answer as the tree does on every possible row, with missing values too"
            + (', except\n# the rows that "THEN tree" leaves to it.' if self.cover.left else "."),
            *value_notes(tree),
            *(f"# {title}: {_all_words(each)}" for title, each in _by_rows(record)),
            "",
            *(f"{self._start(box)} tree" for box in self.cover.left),
        ]
        for box, rule in zip(self.cover.rules, record["rules"], strict=True):
            lines.append(f"{self._start(box)} {answer}  # nodes {listed(rule['leaves'])}")
            lines += [f"#   {title}: {_rule_words(each)}" for title, each in _by_rows(rule)]
        if {} not in self.cover.rules:
            other = record["otherwise"]
            lines.append(f"OTHERWISE {f'NOT {answer}' if other is None else quoted(other)}")
        return "\n".join(lines) + "\n"

    def _start(self, box: Box) -> str:
        tests = " AND ".join(map(_test, self.cover.space.terms(box)))
        return f"IF {tests} THEN" if tests else "OTHERWISE"


def check_class(tree: Tree, name: str) -> int:
    """The label of a class that this tree can have short rules for."""
    if not (classes := tree.target.outputs[0].labels):
        detail = f"`class` asks for the short rules of a class, and the task is {tree.target.task}."
        raise InputError("invalid_option", detail)
    if (leaves := int(tree.is_leaf.sum())) > MOST_LEAVES:
        detail = f"Short rules take {MOST_LEAVES:,} leaves, and the tree has {leaves:,}. Prune it."
        raise LimitError("limit_exceeded", detail)
    return class_label("`class`", name, classes)


def _in_words(cover: Cover, box: Box) -> list[str]:
    return [term.label() for term in cover.space.terms(box)]


def _measured(
    cover: Cover, label: int, table: Table | None
) -> tuple[list[Coverage | None], Totals | None]:
    """Each rule's figures, and those of all. A row that is left to the tree meets no rule."""
    if table is None or not len(table):
        return [None] * len(cover.rules), None
    weights, of_class = table.case_weights(), table.y == label

    def figures(rows: Flags) -> tuple[float, float | None]:
        cases = float(weights[rows].sum())
        return cases, float(weights[rows & of_class].sum()) / cases if cases else None

    total, wanted = float(weights.sum()), float(weights[of_class].sum())
    left, covered = np.zeros((2, len(table)), np.bool_)
    for rows in cover.space.rows_in(cover.left, table.cells):
        left |= rows
    by_rule: list[Coverage | None] = []
    for rows in cover.space.rows_in(cover.rules, table.cells):
        (cases, rate), (added, added_rate) = figures(rows & ~left), figures(rows & ~left & ~covered)
        covered |= rows & ~left
        by_rule.append(
            {
                "cases": cases,
                "share": cases / total,
                "rate": rate,
                "added": added,
                "added_share": added / total,
                "added_rate": added_rate,
            }
        )
    cases, rate = figures(covered)
    return by_rule, {
        "cases": total,
        "rate": wanted / total,
        "covered": cases,
        "covered_rate": rate,
        "captured": cases * (rate or 0.0) / wanted if wanted else None,
        "left": figures(left)[0],
    }


def _test(term: Term) -> str:
    if not term.negated:
        return rule_test(term.condition)
    name, values = quoted(term.condition.feature.name), term.condition.values
    test = f"{name} NOT IN [{', '.join(map(quoted, values))}]" if values else f"{name} IS KNOWN"
    return f"({test} OR {name} IS MISSING)" if term.condition.or_missing else test


def _by_rows(record: Mapping[str, Any]) -> list[tuple[str, Any]]:
    parts = ("Training rows", record["training"]), ("Held-out rows", record["held_out"])
    return [(title, figures) for title, figures in parts if figures]


def _cases(cases: float, rate: float | None) -> str:
    count = f"{cases:,.1f}".removesuffix(".0")
    return count if rate is None else f"{count} at a rate of {rate:.1%}"


def _all_words(totals: Totals) -> str:
    covered = _cases(totals["covered"], totals["covered_rate"])
    left = f", and leave {_cases(totals['left'], None)} to the tree" if totals["left"] else ""
    return f"{_cases(totals['cases'], totals['rate'])}. The rules cover {covered}{left}."


def _rule_words(own: Coverage) -> str:
    added = _cases(own["added"], own["added_rate"])
    return f"covers {own['share']:.1%}, {_cases(own['cases'], own['rate'])}; adds {added}."
