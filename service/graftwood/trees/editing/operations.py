"""The edits by name. Each gives the branch that takes its node's place, not yet counted."""

from collections.abc import Callable

from graftwood.trees.decision import class_label
from graftwood.trees.editing.edits import Edit, refusal
from graftwood.trees.editing.nodes import Node, in_place_of
from graftwood.trees.editing.regrowing import grow
from graftwood.trees.editing.site import Site
from graftwood.trees.editing.splitting import categorical_test, retest, split
from graftwood.trees.kernels.constants import THRESHOLD
from graftwood.trees.wording.lists import listed


def merge(site: Site, edit: Edit) -> list[Node]:
    """Several branches as one, in the place of the first, with what was below the heaviest."""
    joined = sorted(edit["children"])
    _require_children(site, joined)
    if site.top.test == THRESHOLD or len(joined) == len(site.children):
        raise refusal(f"That would leave node {site.node} one branch. Use `prune` or `graft`.")
    branches = {child: site.branch(child) for child in site.children}
    heaviest, *below = branches[max(joined, key=lambda child: site.tree.weight[child])]
    group = tuple(sorted(code for child in joined for code in site.nodes[child].group))
    common = any(site.nodes[child].common for child in joined)
    branches[joined[0]] = [heaviest._replace(group=group, common=common), *below]
    for child in joined[1:]:
        del branches[child]
    test = categorical_test([branch[0].group for branch in branches.values()])
    top = site.top._replace(test=test, edited=True)
    return [top, *(node for branch in branches.values() for node in branch)]


def prune(site: Site, _: Edit) -> list[Node]:
    if not site.children:
        raise refusal(f"Node {site.node} is a leaf already.")
    return [site.top.as_leaf()._replace(edited=True, grafted=False)]


def graft(site: Site, edit: Edit) -> list[Node]:
    _require_children(site, [edit["child"]])
    branch = in_place_of(site.top, site.branch(edit["child"]))
    top, *below = (node._replace(grafted=True) for node in branch)
    return [top._replace(edited=True), *below]


def set_class(site: Site, edit: Edit) -> list[Node]:
    if site.children:
        raise refusal(f"Node {site.node} is a test, and only a leaf's class can be set.")
    if edit["class"] is None:
        return [site.top._replace(own_class=False, counts=())]
    label = class_label("`class`", edit["class"], site.tree.classes)
    return [site.top._replace(label=label, own_class=True, edited=True)]


def name(site: Site, edit: Edit) -> list[Node]:
    return [site.top._replace(name=edit["text"] or None), *site.branch(site.node)[1:]]


def _require_children(site: Site, nodes: list[int]) -> None:
    if others := set(nodes).difference(site.children):
        has = f"whose children are {listed(site.children)}" if site.children else "a leaf"
        raise refusal(f"Node {min(others)} is not a child of node {site.node}, {has}.")


OPERATIONS: dict[str, Callable[[Site, Edit], list[Node]]] = {
    each.__name__: each for each in (split, retest, merge, prune, graft, grow, set_class, name)
}
