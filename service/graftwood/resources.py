"""What the API takes and answers about models, versions, aliases, keys and the history.

These import nothing that is slow to load, so that a client can use them too. In OpenAPI, a record's
name loses its ending `Json`, which tells it from the database's row of the same name.
"""

from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from graftwood.declaration import Option
from graftwood.registry.contents import ShownMetrics, VersionOptions
from graftwood.trees.evaluation.report import HeldOutSummary, Sizes

# What several resources share.

VersionNumber = Annotated[int, Option(least=1, most=2**31 - 1)]
KeyId = Annotated[str | None, Option("The id of a key or a person; null for a command.")]
Note = Annotated[str, Option(most=4000)]


class Problem(TypedDict):
    """A refusal, as in RFC 9457."""

    type: str
    title: str
    status: int
    code: Annotated[str, Option("Stable, for programs.")]
    detail: Annotated[str, Option("The cause and the place, for people.")]


@dataclass(frozen=True, kw_only=True)
class PageQuery:
    limit: Annotated[int, Option("Items on a page.", least=1, most=1000)] = 100
    cursor: Annotated[str | None, Option("The `next` of the page before.")] = None


@cache
def page_of(item: Any) -> type:
    """The record of one page of a list of `item`."""
    cursor = Annotated[str | None, Option("Give it as `cursor` for more. Null on the last page.")]
    name = f"{item.__name__.removesuffix('Json')}Page"
    return TypedDict(name, {"items": list[item], "next": cursor})  # type: ignore[operator, no-any-return]


class Health(TypedDict):
    status: str
    spool: NotRequired[Annotated[str, Option("`full`, only while it takes no entries.")]]


# Models and their aliases.


class CanaryJson(TypedDict):
    version: VersionNumber
    share: Annotated[
        float,
        Option("How much of the alias's traffic it answers: 0.1 is a tenth.", above=0, most=1),
    ]


class ModelJson(TypedDict):
    name: str
    aliases: Annotated[dict[str, int], Option("Each alias's version, with `latest`.")]
    canaries: Annotated[dict[str, CanaryJson], Option("By alias, those that run.")]
    created_at: datetime


@dataclass(frozen=True)
class ForceQuery:
    force: Annotated[bool, Option("Even if it has entries in the prediction log.")] = False


class AliasMove(TypedDict, total=False):
    expected: Annotated[
        VersionNumber | None,
        Option("Fail unless the alias now points here. Null means that it must be new."),
    ]
    expected_canary: Annotated[
        CanaryJson | None,
        Option("Fail unless this is its canary now. Null means that none runs.", example=None),
    ]
    reason: Annotated[Note | None, Option("Why, for the history.")]


class RollbackRequest(AliasMove, total=False):
    to: Annotated[VersionNumber, Option("Fail unless the alias then points here.", example=1)]


class AliasRequest(AliasMove, total=False):
    version: Annotated[
        VersionNumber, Option("Where the alias is to point. Required, unless with `canary`.")
    ]
    canary: Annotated[
        CanaryJson | None,
        Option("A version to share the traffic. Null, or leaving it out, ends a canary."),
    ]


class ExpectedQuery(TypedDict, total=False):
    expected: Annotated[VersionNumber, Option("Fail unless the alias now points here.")]


class AliasJson(TypedDict):
    model: str
    alias: str
    version: int
    canary: NotRequired[Annotated[CanaryJson, Option("Present only while one runs.")]]


# Versions.


@dataclass(frozen=True, kw_only=True)
class StageQuery:
    stage: Literal["pruned", "grown"] = "pruned"


class AdviceJson(TypedDict):
    code: Annotated[
        str,
        Option("`rare_class_missed`, `single_leaf`, `tree_too_large` or `missing_values_unused`."),
    ]
    detail: Annotated[str, Option("The same text as in `warnings`.")]
    path: Annotated[str, Option("Where to POST `request`.")]
    request: Annotated[dict[str, Any], Option("The body of a request that would help.")]


class VersionJson(TypedDict):
    model: str
    version: int
    aliases: list[str]
    dataset: Annotated[str | None, Option("What it was grown on, unless imported.")]
    parent: Annotated[int | None, Option("What it was pruned or edited from.")]
    job: Annotated[str | None, Option("The job that made it.")]
    options: Annotated[
        VersionOptions, Option("How it was made, with every default filled in.", stored=True)
    ]
    size: Sizes
    metrics: Annotated[
        ShownMetrics,
        Option("Its figures. `test` and `cross_validation` are reports, or null.", stored=True),
    ]
    held_out: Annotated[
        HeldOutSummary | None,
        Option("Its most trustworthy held-out figures, later evaluations included.", stored=True),
    ]
    warnings: list[str]
    advice: list[AdviceJson]
    note: str
    created_by: KeyId
    created_at: datetime


class NoteJson(TypedDict):
    note: Note
    expected: NotRequired[
        Annotated[str, Option("Fail unless this is the note now. Empty means none.")]
    ]


# Keys and the history.

Role = Literal["predict", "edit", "admin"]
"""Each may do all that the one before may."""


class KeyRequest(TypedDict):
    name: Annotated[str, Option("Who or what will hold it.", example="checkout")]
    role: Role
    may_explain: Annotated[
        NotRequired[bool],
        Option(
            "True by default. If false, a `predict` key gets no explanations, no reasons and no "
            "list of a category's values.",
            example=True,
        ),
    ]
    may_promote: Annotated[
        NotRequired[bool],
        Option(
            "If true, an `edit` key moves `production`, as an admin always may.",
            example=False,
            source=lambda key: key.may_promote or key.role == "admin",
        ),
    ]
    models: Annotated[
        NotRequired[list[str] | None],
        Option(
            "The only models that a `predict` or `edit` key may use. By default, every model.",
            example=None,
        ),
    ]
    expires_at: Annotated[
        NotRequired[datetime | None],
        Option(
            "When it stops working, in UTC unless it names a zone. By default, never.", example=None
        ),
    ]


class KeyJson(KeyRequest):
    id: str
    created_by: KeyId
    created_at: datetime
    revoked_at: datetime | None
    last_used_at: Annotated[
        datetime | None, Option("A few seconds behind. Null if no use has been recorded.")
    ]


class NewKey(KeyJson):
    key: Annotated[str, Option("The secret, which is never shown again.")]


@dataclass(frozen=True)
class HistoryQuery(PageQuery):
    model: str | None = None


class EventJson(TypedDict):
    id: str
    action: str
    actor: Annotated[
        str | None,
        Option(
            "The id of a key or a person; null for a command; `automatic` if nobody decided it."
        ),
    ]
    actor_name: Annotated[str | None, Option("What the history calls that key or person.")]
    model: str | None
    version: int | None
    previous: Annotated[
        int | None, Option("Where the alias pointed before, or the version's parent.")
    ]
    subject: Annotated[str | None, Option("An alias, dataset or key, by name.")]
    text: Annotated[str | None, Option("What was written, such as a note.")]
    created_at: datetime
