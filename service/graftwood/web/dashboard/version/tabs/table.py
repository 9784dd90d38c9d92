"""The tabs of a version's page. A new one is a row here, a module and a template."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from graftwood.web.dashboard.version.subject import VersionPage
from graftwood.web.dashboard.version.tabs import accuracy, proof, pruning, rules, steer, use

FIRST = "tree"


@dataclass(frozen=True)
class Tab:
    """`name` ends the tab's address and names its template, in `templates/version/tabs`.

    context: what the template needs beyond the version itself, if anything.
    compact_label: its label for a compact tree, if that differs.
    """

    name: str
    label: str
    context: Callable[[VersionPage], dict[str, Any]] | None = None
    compact_label: str | None = None

    @property
    def path(self) -> str:
        return "" if self.name == FIRST else f"/{self.name}"


TABS = {
    tab.name: tab
    for tab in (
        Tab(FIRST, "Tree"),
        Tab("pruning", "Pruning", pruning.context),
        Tab("explore", "Prune again", compact_label="Other sizes"),
        Tab("steer", "Steer", steer.context),
        Tab("accuracy", "Accuracy", accuracy.context),
        Tab("proof", "Proof", proof.context),
        Tab("importance", "Importance"),
        Tab("rules", "Rules", rules.context),
        Tab("traffic", "Traffic"),
        Tab("use", "Use it", use.context),
    )
}
