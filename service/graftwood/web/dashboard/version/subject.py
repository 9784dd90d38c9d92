"""The version that a page is about, and its trees."""

from dataclasses import dataclass

from graftwood.backend import Backend
from graftwood.registry import versions
from graftwood.registry.records import Dataset, Version
from graftwood.trees.footprint import tree_bytes
from graftwood.trees.tree import Tree
from graftwood.versions.page_cache import cached
from graftwood.web.context import service, transaction
from graftwood.web.dashboard.version.outline import Outline

MOST_LISTED = 100  # rows in a table of rules or of pruning decisions
STEP_BYTES = 700  # a pruning decision in memory


@dataclass(frozen=True)
class VersionPage:
    """What every tab starts from. `dataset` is the one it was grown on, if that is still here."""

    version: Version
    tree: Tree
    dataset: Dataset | None

    @property
    def url(self) -> str:
        return f"/models/{self.version.model}/versions/{self.version.number}"

    @property
    def is_compact(self) -> bool:
        return bool(self.version.options.get("growth", {}).get("algorithm") == "compact")


def find_subject(name: str, number: int) -> VersionPage:
    with transaction() as session:
        version = versions.get_version(session, name, number)
        dataset = session.get(Dataset, version.dataset) if version.dataset else None
    return VersionPage(version, outline_of(version, "pruned").tree, dataset)


def find_version(name: str, number: int) -> Version:
    with transaction() as session:
        return versions.get_version(session, name, number)


def outline_of(version: Version, stage: versions.Part) -> Outline:
    backend, key = service().backend, ("outline", version.id, stage)
    return cached(backend, key, lambda: _outline(backend, version.id, stage), outline_bytes)


def outline_bytes(outline: Outline) -> int:
    return tree_bytes(outline.tree) + STEP_BYTES * sum(map(len, outline.decisions.values()))


def _outline(backend: Backend, version_id: str, stage: versions.Part) -> Outline:
    with backend.database.transaction() as session:
        tree = versions.read_tree(session, version_id, stage)
        decisions = versions.read_document(session, version_id, "pruning")["decisions"]
    return (Outline.of_grown if stage == "grown" else Outline.of_pruned)(tree, decisions)
