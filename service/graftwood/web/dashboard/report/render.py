"""Gathering all that a version's report says, and writing it as HTML."""

from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from importlib.resources import files
from typing import Any

from flask import render_template
from markupsafe import Markup

from graftwood.registry import versions
from graftwood.registry.aliases import aliases_of
from graftwood.registry.records import Version
from graftwood.trees.exports.pictures.labels import COLOURS
from graftwood.trees.tree import Tree
from graftwood.trees.wording.captions import decision_caption
from graftwood.versions.provenance import origin_of, provenance_of
from graftwood.web.context import transaction
from graftwood.web.dashboard.report.listing import branch_rows, focus_class, leaf_rows
from graftwood.web.dashboard.report.measurements import by_groups, matrix_parts, measurements_of
from graftwood.web.dashboard.version.tabs.proof import proof_of

RULE_DOES = {
    "stop": "gets the class of that test",
    "blend": "blends the branches",
    "most_common": "takes the commonest branch",
}
TOLD_ELSEWHERE = (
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
    """One file that needs nothing else or, `as_page`, the same with a button that prints it.

    The dashboard's policy forbids styles within a page, so that one links them.
    """
    with transaction() as session:
        tree = versions.read_tree(session, version.id)
        provenance = provenance_of(session, version, tree)
        measurements = measurements_of(session, version, provenance)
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
        options=list(_flatten(version.options)),
        tree=tree,
        decision=decision_caption(tree),
        focus=focus_class(tree),
        branches=branch_rows(tree),
        leaves=leaf_rows(tree, main.report if main else None),
        measurements=measurements,
        by_groups=by_groups(measurements),
        proof_of=proof_of,
        missing_note=_missing_note(tree),
        matrix_parts=matrix_parts,
    )


def _styles() -> Markup:
    sheet = files("graftwood.web.dashboard") / "static" / "report" / "report.css"
    return Markup(sheet.read_text(encoding="utf-8"))


def _missing_note(tree: Tree) -> str:
    usual = f"a row with a missing value {RULE_DOES[tree.missing]}"
    if tree.takes_missing.sum() == (~tree.is_leaf).sum():
        return ""  # every test says where such a row goes
    where = "a test that names no branch for it" if tree.takes_missing.any() else "a test"
    return f"At {where}, {usual}."


def _flatten(options: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    """Each option that is set, by the name that a request gives it."""
    for name, given in options.items():
        if name in ("growth", "pruning"):
            yield from ((f"{name}.{key}", x) for key, x in given.items() if x is not None)
        elif name not in TOLD_ELSEWHERE and given is not None:
            yield name, given
