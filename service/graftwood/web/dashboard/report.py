"""Gathering all that a version's report says, and writing it as HTML."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any, NamedTuple

from flask import render_template
from markupsafe import Markup
from sqlalchemy.orm import Session

from graftwood.registry import versions
from graftwood.registry.aliases import aliases_of
from graftwood.registry.contents import Assessment, NamedDataset, Provenance
from graftwood.registry.evaluations import best_report, validation_of
from graftwood.registry.records import Version
from graftwood.trees.conditions import all_conditions, condition_of
from graftwood.trees.evaluation.report import LeafPerformance, Report
from graftwood.trees.exports.pictures import COLOURS
from graftwood.trees.inspection.difference import condition_in_full
from graftwood.trees.options.recipe import GROWTH_OPTIONS, method_option
from graftwood.trees.tree import Tree
from graftwood.versions.provenance import evaluated_on, evaluations_of, origin_of, provenance_of
from graftwood.web.context import transaction

# A tree and its leaves as rows of a table, which can run over any number of pages.

MOST_GUIDES = 20  # a deeper branch is not indented further, so that its words keep their room


class BranchRow(NamedTuple):
    """One branch of the tree, as a row of an indented table.

    `guides` draw the lines to its left: each is `through`, `blank`, `fork` or `last`.
    """

    node: int
    condition: str
    guides: list[str]
    levels_hidden: int


class LeafRow(NamedTuple):
    """A node at which rows end, with a report's figures for it.

    A `node` of None is the total for the leaves that the report does not list.
    """

    node: int | None
    conditions: list[str]
    tested: LeafPerformance | None


def branch_rows(tree: Tree) -> Iterator[BranchRow]:
    yield BranchRow(0, "All rows", [], 0)
    above: list[str] = []
    for node in range(1, len(tree)):
        del above[tree.depth[node] - 1 :]
        is_last = tree.end[node] == tree.end[tree.parent[node]]
        guides = [*above[1 - MOST_GUIDES :], "last" if is_last else "fork"]
        hidden = int(tree.depth[node]) - len(guides)
        yield BranchRow(node, condition_in_full(condition_of(tree, node)), guides, hidden)
        above.append("blank" if is_last else "through")


def leaf_rows(tree: Tree, report: Report | None) -> Iterator[LeafRow]:
    """Every leaf, and each test at which some of the report's rows stop."""
    tested = {each["node"]: each for each in (report.get("leaves") if report else None) or []}
    for node, path in enumerate(all_conditions(tree)):
        if node in tested or tree.is_leaf[node]:
            yield LeafRow(node, list(map(condition_in_full, path)), tested.get(node))
    if None in tested:
        yield LeafRow(None, [], tested[None])


# Each time that a version was measured, and on what.


class NamedMeasurement(NamedTuple):
    """A report, with the words for how it was measured and the name of its dataset."""

    report: Assessment
    way: str
    dataset: NamedDataset | None


def measurements_of(
    session: Session, version: Version, provenance: Provenance
) -> list[NamedMeasurement]:
    """A version's reports. The most trustworthy comes first."""
    datasets, found = provenance["datasets"], []
    if test := version.metrics["test"]:
        is_holdout = bool(version.options.get("holdout"))
        way, dataset = (
            ("Holdout", datasets["training"]) if is_holdout else ("Test", datasets["test"])
        )
        found.append(NamedMeasurement(test, way, dataset))
    for each in evaluations_of(session, version):
        found.append(NamedMeasurement(each.metrics, "Evaluation", evaluated_on(session, each)))
    if folds := version.metrics["cross_validation"]:
        way = f"{folds['folds']}-fold cross-validation"
        found.append(NamedMeasurement(folds, way, datasets["training"]))
    best = best_report(session, version)
    return sorted(found, key=lambda each: best is None or each.report != best.report)


def by_groups(measurements: list[NamedMeasurement]) -> list[NamedMeasurement]:
    """The measurements whose groups are shown: the first one that breaks down by each column."""
    found, seen = [], set[str]()
    for each in measurements:
        columns = {breakdown["column"] for breakdown in each.report.get("groups", [])}
        if columns - seen:
            found.append(each)
            seen |= columns
    return found


# The whole report.

RULE_DOES = {
    "stop": "gets the {} of that test",
    "blend": "blends the branches",
    "most_common": "takes the commonest branch",
}
TOLD_ELSEWHERE = (
    "growth",
    "pruning",
    "learned_with",
    "refitted",
    "keep_together",
    "holdout",
    "target",
    "ignore",
    "weight",
    "edits",
    "retrained_from",
    "test_dataset",
    "pruning_dataset",
    "decision",
)


def render_report(version: Version, as_page: bool = False) -> str:
    """A version's report as self-contained HTML or, with `as_page`, as a page with a Print button.

    The page links to its styles, since the dashboard's content security policy forbids inline ones.
    """
    with transaction() as session:
        tree = versions.read_tree(session, version.id)
        provenance = provenance_of(session, version, tree)
        measurements = measurements_of(session, version, provenance)
        validation = validation_of(session, version)
        aliases = aliases_of(session, [version.model])[version.model]
    main = measurements[0] if measurements else None
    return render_template(
        "report/report.html",
        styles=None if as_page else _styles(),
        colours=COLOURS,
        written_at=datetime.now(UTC),
        version=version,
        aliases=[alias for alias, number in aliases.items() if number == version.number],
        origin=origin_of(version),
        provenance=provenance,
        options=list(_options_in_play(version.options)),
        tree=tree,
        branches=branch_rows(tree),
        leaves=leaf_rows(tree, main.report if main else None),
        measurements=measurements,
        by_groups=by_groups(measurements),
        validation=validation,
        changed={each["node"]: each["changed"] for each in validation["bootstrap"]["nodes"]}
        if validation
        else {},
        missing_note=_missing_note(tree),
    )


def _styles() -> Markup:
    sheet = files("graftwood.web.dashboard") / "static" / "report" / "report.css"
    return Markup(sheet.read_text(encoding="utf-8"))


def _missing_note(tree: Tree) -> str:
    usual = (
        f"a row with a missing value {RULE_DOES[tree.missing].format(tree.target.outputs[0].name)}"
    )
    if tree.takes_missing.sum() == (~tree.is_leaf).sum():
        return ""  # every test says where such a row goes
    where = "a test that names no branch for it" if tree.takes_missing.any() else "a test"
    return f"At {where}, {usual}."


def _options_in_play(options: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """Each option that had a part in making the version, by the name that a request gives it."""
    growth, pruning = options.get("growth", {}), options.get("pruning", {})
    for name, given in growth.items():
        if given is not None and method_option(GROWTH_OPTIONS[name]).belongs_to(
            growth["algorithm"]
        ):
            yield f"growth.{name}", given
    yield from ((f"pruning.{name}", x) for name, x in pruning.items() if x is not None)
    is_random = (
        options.get("folds")
        or "fraction" in (options.get("holdout") or ())
        or growth.get("guided")
        or pruning.get("method") in ("rep", "ccp")
    )
    idle = {"seed": not is_random, "scales_weights": not options["weight"]}
    for name, given in options.items():
        if name not in TOLD_ELSEWHERE and not idle.get(name) and (given or name == "seed"):
            yield name, given
