"""The versions that may answer a request, and whether their answers are logged."""

from dataclasses import dataclass

from graftwood.registry.records import Origin
from graftwood.serving.answerer import Answerer


@dataclass(slots=True)
class LoadedVersion:
    """A version that is loaded and ready to answer.

    After a restore its `number` may be reused for another tree, but its `id` never is.
    """

    number: int
    id: str
    answerer: Answerer


@dataclass(slots=True)
class RoutingPlan:
    """Which versions answer a request, and how their answers are logged.

    `main` is the version that was asked for, and `canary` takes `share` of the rows. `id_column` is
    None unless the model's log is on. `origin` is the `Origin` that the log entries get.
    """

    model: str
    main: LoadedVersion
    id_column: str | None = None
    canary: LoadedVersion | None = None
    share: float = 0.0
    is_logged: bool = True  # if the log is on
    origin: int = Origin.REQUEST.value

    @property
    def loaded_versions(self) -> list[LoadedVersion]:
        return [self.main, self.canary] if self.canary else [self.main]
