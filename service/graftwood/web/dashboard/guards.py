"""The confirmations that the dashboard asks for before an action that could harm callers."""

from dataclasses import dataclass

from sqlalchemy.orm import Session

from graftwood.registry import aliases
from graftwood.registry.aliases import PRODUCTION, Canary
from graftwood.registry.records import Version
from graftwood.trees.wording import counted


@dataclass(frozen=True)
class Guards:
    """The state of a model's aliases, from which the confirmations are worded.

    aliases: each one's version, with `latest`.
    targets: the column that each alias's version predicts.
    way_back: the versions that rolling each alias back would return to, the next one last.
    canaries: those that run, by alias.
    """

    model: str
    aliases: dict[str, int]
    targets: dict[str, str]
    rollback_targets: dict[str, list[int]]
    canaries: dict[str, Canary]

    def expecting(self, alias: str) -> dict[str, object]:
        """The part of a request that makes it fail if the alias is no longer as the page shows."""
        canary = self.canaries.get(alias)
        return {"expected": self.aliases.get(alias), "expected_canary": canary and canary._asdict()}

    def before_moving(self, alias: str, version: Version) -> str:
        now = self.aliases.get(alias)
        instead = f" in place of version {now}" if now else ""
        question = f"Serve version {version.number} in {alias}{instead}?"
        ends = " Its canary ends." if alias in self.canaries else ""
        return self._other_target(alias, version) + question + ends

    def before_canary(self, alias: str, version: Version) -> str:
        question = f"Let version {version.number} answer this share of the traffic of {alias}?"
        running = self.canaries.get(alias)
        if running and running.version != version.number:
            question += f" It replaces version {running.version} as the canary."
        return self._other_target(alias, version) + question

    def before_ending_canary(self, alias: str) -> str:
        return f"End the canary? Version {self.aliases[alias]} then answers all of {alias} again."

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

    def before_deleting(self, version: Version, logged: int) -> str:
        warnings = []
        if logged:
            warnings.append(
                f"The log holds {counted(logged, 'answer')} of version {version.number}. "
                "Without it, the log cannot show the path or reasons of any."
            )
        for alias, earlier in self.rollback_targets.items():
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

    def against_deleting(self, version: Version) -> str:
        """Why a version cannot be deleted, if an alias or a canary holds it."""
        named = [alias for alias in self.rollback_targets if self.aliases[alias] == version.number]
        tried = [alias for alias, each in self.canaries.items() if each.version == version.number]
        if holders := " and ".join([*named, *(f"the canary of {alias}" for alias in tried)]):
            return (
                f"This version cannot be deleted while it is {holders}. "
                "Change that first, under Aliases on the model's page."
            )
        return ""


def guards_for(session: Session, model: str) -> Guards:
    rows = aliases.list_aliases(session, model)
    at = {row.name: session.get_one(Version, row.version_id) for row in rows}
    numbers = aliases.aliases_of(session, [model])[model]
    return Guards(
        model,
        numbers | {alias: version.number for alias, version in at.items()},
        {alias: version.options["target"] for alias, version in at.items()},
        {row.name: aliases.rollback_targets(session, row) for row in rows},
        {row.name: canary for row in rows if (canary := aliases.canary_of(row))},
    )
