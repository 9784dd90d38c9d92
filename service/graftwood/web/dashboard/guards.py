"""The questions that are asked before an action that could harm a model's callers."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from graftwood.registry import aliases
from graftwood.registry.aliases import PRODUCTION
from graftwood.registry.records import Version


@dataclass(frozen=True)
class Guards:
    """Where a model's aliases stand.

    aliases: each one's version, with `latest`.
    targets: the column that each alias's version predicts.
    way_back: the versions that rolling each alias back would return to, the next one last.
    """

    model: str
    aliases: dict[str, int]
    targets: dict[str, str]
    way_back: dict[str, list[int]]

    def before_moving(self, alias: str, version: Version) -> str:
        now = self.aliases.get(alias)
        instead = f" in place of version {now}" if now else ""
        question = f"Serve version {version.number} in {alias}{instead}?"
        return self._other_target(alias, version) + question

    def before_rolling_back(self, alias: str, version: Version) -> str:
        now = self.aliases[alias]
        question = f"Roll {alias} back from version {now} to version {version.number}?"
        return self._other_target(alias, version) + question

    def _other_target(self, alias: str, version: Version) -> str:
        target = version.options["target"]
        if self.targets.get(alias, target) == target:
            return ""
        return (
            f"Version {version.number} predicts “{target}”, but version {self.aliases[alias]} "
            f"predicts “{self.targets[alias]}”. Callers would get answers to another question. "
        )

    def before_deleting(self, version: Version) -> str:
        warnings = []
        for alias, earlier in self.way_back.items():
            if earlier[-1:] == [version.number]:
                rest = [n for n in earlier if n not in (version.number, self.aliases[alias])]
                then = f"would go to version {rest[-1]}" if rest else "could not be rolled back"
                warnings.append(
                    f"Rolling {alias} back needs version {version.number}. "
                    f"Without it, {alias} {then}."
                )
        return " ".join([*warnings, f"Delete version {version.number} for good?"])

    def before_removing(self, alias: str) -> str:
        if alias != PRODUCTION:
            return f"Remove {alias}? Calls that use it will fail."
        return (
            f"Without production, every call to {self.model} that names no version or alias "
            "will fail, and this cannot be rolled back. Remove production?"
        )

    def holding(self, version: Version) -> list[str]:
        """The aliases that keep a version from being deleted."""
        return [alias for alias in self.way_back if self.aliases[alias] == version.number]


def guards_for(session: Session, model: str) -> Guards:
    rows = aliases.list_aliases(session, model)
    at = {row.name: session.get_one(Version, row.version_id) for row in rows}
    numbers = aliases.aliases_of(session, [model])[model]
    return Guards(
        model,
        numbers | {alias: version.number for alias, version in at.items()},
        {alias: version.options["target"] for alias, version in at.items()},
        {row.name: aliases.way_back(session, row) for row in rows},
    )
