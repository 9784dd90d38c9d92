"""The database's tables. A change here needs a migration; a test compares the two.

The prediction log's tables refer to a log by its key, with no foreign keys, whose checks would slow
every entry. Entries, outcomes and tallies are inserted in bulk, so their column order matters.
"""

from datetime import UTC, datetime
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal, TypedDict

from sqlalchemy import (
    JSON,
    BigInteger,
    Dialect,
    Double,
    ForeignKey,
    Index,
    MetaData,
    SmallInteger,
    Text,
    TypeDecorator,
    UniqueConstraint,
    false,
    true,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from graftwood.declaration import Option
from graftwood.registry.contents import Assessment, Metrics, VersionOptions


class Instant(TypeDecorator[datetime]):
    """A time, stored as seconds since 1970, on which both databases do the same arithmetic."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return None if value is None else value.timestamp()

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


class Now(FunctionElement[float]):
    """The present by the database's clock, so that machines need not agree on the time."""

    type = Double()
    inherit_cache = True


@compiles(Now, "sqlite")
def _sqlite_now(element: Now, compiler: SQLCompiler, **_: object) -> str:
    return "((julianday('now') - 2440587.5) * 86400.0)"


@compiles(Now, "postgresql")
def _postgresql_now(element: Now, compiler: SQLCompiler, **_: object) -> str:
    return "date_part('epoch', clock_timestamp())"  # now() stands still within a transaction


def has_passed(expiry: datetime | None) -> bool:
    """Whether a key's expiry has come. By this machine's clock, since no database may be there."""
    return expiry is not None and expiry <= datetime.now(UTC)


class JobError(TypedDict):
    code: str
    detail: str


class Record(DeclarativeBase):
    metadata = MetaData(
        naming_convention={
            "pk": "pk_%(table_name)s",
            "fk": "fk_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        datetime: Instant,
        dict[str, Any]: JSON(none_as_null=True),
        list[Any]: JSON(none_as_null=True),
        list[int]: JSON(none_as_null=True),
        list[str]: JSON(none_as_null=True),
        VersionOptions: JSON(none_as_null=True),
        Metrics: JSON(none_as_null=True),
        Assessment: JSON(none_as_null=True),
        JobError: JSON(none_as_null=True),
    }
    # Records are read after their session has closed, so the database's values come back at once.
    __mapper_args__: Any = {"eager_defaults": True}  # noqa: RUF012


# Models, their versions and their aliases.


class Model(Record):
    """A name under which versions of a tree are numbered."""

    __tablename__ = "models"

    name: Mapped[str] = mapped_column(primary_key=True)
    last_number: Mapped[int] = mapped_column(default=0)  # only rises, so no number is used twice
    created_at: Mapped[datetime] = mapped_column(default=Now())
    deleted_at: Mapped[datetime | None]
    log_id_column: Mapped[str | None]  # null while the prediction log is off
    log_days: Mapped[int | None]  # stays when it is turned off, so that its entries still expire


class Version(Record):
    """One tree of a model, with how it was made and how good it is.

    Only `note` ever changes. `dataset`, `parent` and `job` may name something that was deleted.
    """

    __tablename__ = "versions"
    __table_args__ = (UniqueConstraint("model", "number"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(ForeignKey("models.name"))
    number: Mapped[int]
    parent: Mapped[int | None]
    dataset: Mapped[str | None] = mapped_column(index=True)  # null if it was imported
    job: Mapped[str | None] = mapped_column(unique=True)
    options: Mapped[VersionOptions]
    metrics: Mapped[Metrics]
    warnings: Mapped[list[str]]
    note: Mapped[str] = mapped_column(default="")
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class VersionPart(Record):
    """A version's large, compressed contents, kept apart so that lists never read them."""

    __tablename__ = "version_parts"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    name: Mapped[str] = mapped_column(primary_key=True)
    content: Mapped[bytes]


class Evaluation(Record):
    """A version's metrics on a dataset, computed after the version was made."""

    __tablename__ = "evaluations"

    id: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), index=True
    )
    dataset: Mapped[str]
    job: Mapped[str]
    metrics: Mapped[Assessment]
    warnings: Mapped[list[str]]
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class Alias(Record):
    """A movable name, such as `production`, that points at one of a model's versions."""

    __tablename__ = "aliases"

    model: Mapped[str] = mapped_column(ForeignKey("models.name"), primary_key=True)
    name: Mapped[str] = mapped_column(primary_key=True)
    version_id: Mapped[str] = mapped_column(ForeignKey("versions.id"), index=True)
    earlier: Mapped[list[int]]  # the numbers that rolling back returns to, the next one last
    canary_number: Mapped[int | None]  # the version that takes `canary_share` of the traffic
    canary_share: Mapped[float | None]


class Revision(Record):
    """One row, whose number rises with every change that serving processes must see."""

    __tablename__ = "revision"

    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    number: Mapped[int] = mapped_column(BigInteger)


# Datasets.


class Dataset(Record):
    """An uploaded table.

    Each digest names a file in storage: the typed table (`parquet`), the upload (`original`), its
    C4.5 names file (`names`), and the cells as written (`cells`). A dataset from an earlier release
    has no cells until it is migrated.
    """

    __tablename__ = "datasets"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    rows: Mapped[int] = mapped_column(BigInteger)
    columns: Mapped[list[Any]]
    warnings: Mapped[list[Any]]
    reading: Mapped[dict[str, Any]]
    parquet_digest: Mapped[str]
    original_digest: Mapped[str]
    names_digest: Mapped[str | None]
    cells_digest: Mapped[str | None]
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())


class OutcomeDataset(Record):
    """A dataset that was sent to a log as outcomes, so that erasing an id can find it.

    The row outlives the dataset, whose upload may have been read again as another.
    """

    __tablename__ = "outcome_datasets"

    log: Mapped[int] = mapped_column(primary_key=True)
    dataset: Mapped[str] = mapped_column(primary_key=True)
    id_column: Mapped[bytes] = mapped_column(primary_key=True)  # UTF-8, since it may hold a NUL


class ErasedFile(Record):
    """A file in storage that an erasure has replaced, and has yet to remove."""

    __tablename__ = "erased_files"

    name: Mapped[str] = mapped_column(primary_key=True)


# Jobs.


UNFINISHED_STATES = ("queued", "running")


class Job(Record):
    """A background job that a user asked for or, if it has a `parent`, one task of such a job."""

    __tablename__ = "jobs"
    __table_args__ = (Index(None, "state", "id"), Index(None, "model", "id"))

    id: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    model: Mapped[str]
    parent: Mapped[str | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="CASCADE"), index=True
    )
    tasks_left: Mapped[int | None]  # null unless it has been divided into tasks
    worker: Mapped[str | None]  # the host and process that took it last
    # Each kind has its own records for `request` and `result`, in its module of `jobs/kinds`.
    request: Mapped[dict[str, Any]]  # checked, with every default filled in
    state: Mapped[str] = mapped_column(default="queued")
    progress: Mapped[float] = mapped_column(default=0.0)
    result: Mapped[Any] = mapped_column(JSON(none_as_null=True), nullable=True)
    error: Mapped[JobError | None]
    attempt: Mapped[int] = mapped_column(default=0)  # rises with each claim and fences older ones
    lost_attempts: Mapped[int] = mapped_column(default=0)
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    lease_expires_at: Mapped[datetime | None]
    published_at: Mapped[datetime | None]  # null while a message is owed to the broker
    idempotency_digest: Mapped[str | None] = mapped_column(unique=True)
    request_digest: Mapped[str]
    submitted_by: Mapped[str | None]
    request_id: Mapped[str | None]  # of the request that submitted it, for the logs
    created_at: Mapped[datetime] = mapped_column(default=Now())
    started_at: Mapped[datetime | None]
    finished_at: Mapped[datetime | None]
    retried_as: Mapped[str | None]  # the id of its latest retry


# API keys, sign-ins and the audit history.


class Key(Record):
    """An API key: its role and limits, and the digest of its secret."""

    __tablename__ = "api_keys"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]
    digest: Mapped[str] = mapped_column(unique=True)
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())
    revoked_at: Mapped[datetime | None]
    may_explain: Mapped[bool] = mapped_column(server_default=true())
    may_promote: Mapped[bool] = mapped_column(server_default=false())
    models: Mapped[list[str] | None]  # null if it may use every model
    expires_at: Mapped[datetime | None]
    last_used_at: Mapped[datetime | None]

    @property
    def is_in_force(self) -> bool:
        return not self.revoked_at and not has_passed(self.expires_at)


class Person(Record):
    """Someone who has signed in through the company's provider, as it last described them."""

    __tablename__ = "people"

    id: Mapped[str] = mapped_column(primary_key=True)
    name: Mapped[str]
    role: Mapped[str]


class SignIn(Record):
    """A dashboard session or a one-time sign-in link, which acts for an API key or a person."""

    __tablename__ = "sign_ins"

    digest: Mapped[str] = mapped_column(primary_key=True)
    kind: Mapped[str]
    key: Mapped[str]  # or the person's id
    seal: Mapped[str]  # of the key's digest, so that a new GRAFTWOOD_ADMIN_KEY ends it
    expires_at: Mapped[datetime]


class Event(Record):
    """One entry in the audit history. docs/versions.md says what each action's fields hold."""

    __tablename__ = "events"
    __table_args__ = (Index(None, "model", "id"),)

    id: Mapped[str] = mapped_column(primary_key=True)
    action: Mapped[str]
    actor: Mapped[str | None]
    model: Mapped[str | None]
    version: Mapped[int | None]
    previous: Mapped[int | None]
    subject: Mapped[str | None]
    text: Mapped[str | None]  # what the actor wrote, such as a note
    created_at: Mapped[datetime] = mapped_column(default=Now())


# Traffic counts.


class Traffic(Record):
    """What one version was asked in one hour, as the counters of `traffic.Counts`."""

    __tablename__ = "traffic"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    hour: Mapped[int] = mapped_column(primary_key=True)  # since 1970
    counts: Mapped[dict[str, Any]]


class Total(Record):
    """A Prometheus counter that all servers add to. `name` is a JSON list of kind and labels."""

    __tablename__ = "totals"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[int] = mapped_column(BigInteger)


# The prediction log and its outcomes.

# Ids are only ever matched, so PostgreSQL need not compare them by the rules of a language.
ID = Text().with_variant(Text(collation="C"), "postgresql")
# A class's name may hold any character, and PostgreSQL's text cannot.
ACTUAL = JSON(none_as_null=True)
Source = Literal["request", "score"]


class Origin(IntEnum):
    """How a logged prediction was asked for. The numbers are stored, in spools too.

    "Pinned" means that the caller named one version, so the row could not have gone to a canary.
    """

    REQUEST = 0
    PINNED_REQUEST = 1
    SCORE = 2
    PINNED_SCORE = 3
    WHAT_IF = 4  # a file scored by a version that production does not serve

    @classmethod
    def of_score(cls, asked_production: bool, is_productions: bool) -> "Origin":
        """A score job's origin, by whether it asked for `production` or that alias's version."""
        if asked_production:
            return cls.SCORE
        return cls.PINNED_SCORE if is_productions else cls.WHAT_IF

    @property
    def source(self) -> Source:
        return "request" if self in (Origin.REQUEST, Origin.PINNED_REQUEST) else "score"


PINNED = frozenset({Origin.PINNED_REQUEST, Origin.PINNED_SCORE, Origin.WHAT_IF})


class Log(Record):
    """A model's prediction log. The row is its lock, and is never deleted, so no key is reused."""

    __tablename__ = "logs"

    key: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    model: Mapped[str | None] = mapped_column(unique=True)  # null once the model is deleted
    last_number: Mapped[int] = mapped_column(BigInteger, default=0)  # of its entries


class LogVersion(Record):
    """What a version predicts, kept so that its entries are readable after it is deleted."""

    __tablename__ = "log_versions"

    log: Mapped[int] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True)
    classes: Mapped[list[str]]  # empty for numbers
    task: Mapped[str] = mapped_column(server_default="classification")


class LogEntry(Record):
    """One logged prediction, which never changes."""

    __tablename__ = "log_entries"
    __table_args__ = (Index("ix_log_entries_id", "log", "id", "time", "number"),)

    log: Mapped[int] = mapped_column(primary_key=True)
    time: Mapped[float] = mapped_column(primary_key=True)  # seconds since 1970
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # rises as entries arrive
    id: Mapped[str | None] = mapped_column(ID)
    version: Mapped[int]
    request_id: Mapped[str | None]
    row: Mapped[str]  # a JSON object
    label: Mapped[int]  # a place among the version's classes, or 0
    probabilities: Mapped[str]  # the prediction's values, whatever its target, as a JSON list
    node: Mapped[int | None]
    missing: Mapped[str | None]
    origin: Mapped[int] = mapped_column(SmallInteger, server_default="0")  # an `Origin`
    load: Mapped[int | None] = mapped_column(BigInteger)  # the number of its `LogLoad`, if any


class LogLoad(Record):
    """A score job's batch of entries, hidden from readers until all of them have been added."""

    __tablename__ = "log_loads"

    log: Mapped[int] = mapped_column(primary_key=True)
    number: Mapped[int] = mapped_column(BigInteger, primary_key=True)  # below all its entries'
    time: Mapped[float]  # of all its entries
    job: Mapped[str]
    attempt: Mapped[int]
    is_hidden: Mapped[bool] = mapped_column(default=True)


class LogOutcome(Record):
    """What came of an id, reported later. It points at the id's entry once there is one."""

    __tablename__ = "log_outcomes"
    __table_args__ = (Index("ix_log_outcomes_entry", "log", "entry_time", "entry_number", "time"),)

    log: Mapped[int] = mapped_column(primary_key=True)
    id: Mapped[str] = mapped_column(ID, primary_key=True)
    actual: Mapped[str | list[float]] = mapped_column(ACTUAL)
    time: Mapped[float]  # when it was sent
    entry_time: Mapped[float | None]
    entry_number: Mapped[int | None] = mapped_column(BigInteger)


class LogTally(Record):
    """A count of one day's entries that share a version, a node, a prediction and an outcome."""

    __tablename__ = "log_tallies"

    log: Mapped[int] = mapped_column(primary_key=True)
    day: Mapped[int] = mapped_column(primary_key=True)  # since 1970, in UTC
    digest: Mapped[bytes] = mapped_column(primary_key=True)  # of what follows, less the totals
    version: Mapped[int]
    node: Mapped[int | None]
    label: Mapped[int]
    probabilities: Mapped[str]
    outcome: Mapped[str | list[float] | None] = mapped_column(ACTUAL)  # [] for any numbers
    rows: Mapped[int] = mapped_column(BigInteger)
    is_pinned: Mapped[bool] = mapped_column(server_default=false())
    load: Mapped[int | None] = mapped_column(BigInteger)
    sums: Mapped[str | None]  # of numeric outcomes, as JSON: see `log.store.sums`


class LogErasure(Record):
    """When an id was erased, so that its entries still in a spool are dropped on arrival."""

    __tablename__ = "log_erasures"
    __table_args__ = (Index(None, "log", "time"),)

    log: Mapped[int] = mapped_column(primary_key=True)
    digest: Mapped[bytes] = mapped_column(primary_key=True)  # of the id
    time: Mapped[float]


# Spools (log entries that wait on a server's disk): their owner, their progress and their losses.


class Installation(Record):
    """The one row that says which storage and which spools are this database's."""

    __tablename__ = "installation"

    id: Mapped[str] = mapped_column(primary_key=True)
    predecessors: Mapped[list[str]]  # the owners whose storage and spools it inherits


class SpoolStream(Record):
    """How much one server process has written to its spool, and how much is in the database.

    The row is never deleted, so that an old copy of a spool is not shipped a second time.
    """

    __tablename__ = "spool_streams"

    name: Mapped[str] = mapped_column(primary_key=True)
    shipped: Mapped[int] = mapped_column(BigInteger)  # bytes, as is `written`
    written: Mapped[int] = mapped_column(BigInteger)  # when its writer last reported
    is_open: Mapped[bool] = mapped_column(index=True)  # a spool may hold more of it
    is_refusing: Mapped[bool]
    models: Mapped[list[str]]  # those whose entries it may hold
    complete_at: Mapped[datetime]  # it holds no unshipped entry from before this
    seen_at: Mapped[datetime]


class LogGap(Record):
    """A period in which some of a model's log entries were lost, or may have been."""

    __tablename__ = "log_gaps"

    id: Mapped[str] = mapped_column(primary_key=True)
    model: Mapped[str] = mapped_column(index=True)
    cause: Mapped[str]
    since: Mapped[datetime]
    until: Mapped[datetime]
    entries: Mapped[int | None]  # null if it is not known how many
    created_at: Mapped[datetime]


# Webhooks, their deliveries, and alerts.


class Webhook(Record):
    """A URL that is notified of chosen events, for one model or for all."""

    __tablename__ = "webhooks"

    id: Mapped[str] = mapped_column(primary_key=True)
    url: Mapped[str]
    events: Mapped[list[str]]
    model: Mapped[str | None]
    secret: Mapped[str]  # whole, since a digest could not sign
    created_by: Mapped[str | None]
    created_at: Mapped[datetime] = mapped_column(default=Now())
    disabled_at: Mapped[datetime | None]  # when its receiver answered 410 Gone
    paused_at: Mapped[datetime | None]  # while it is set, deliveries are added but not sent
    throttled_until: Mapped[datetime | None]  # its receiver asked to be left alone until then

    @property
    def state(self) -> str:
        if self.disabled_at:
            return "disabled"
        if self.paused_at:
            return "paused"
        is_throttled = self.throttled_until and self.throttled_until > datetime.now(UTC)
        return "throttled" if is_throttled else "on"


class AttemptJson(TypedDict):
    """How one attempt at a delivery went."""

    time: Annotated[str, Option(shape=datetime)]
    seconds: float
    status: Annotated[int | None, Option("Null if no answer came.")]
    error: Annotated[str | None, Option("Null if the receiver took it.")]


class Delivery(Record):
    """One event on its way to one webhook."""

    __tablename__ = "deliveries"
    __table_args__ = (Index(None, "webhook_id", "id"), Index(None, "state", "due_at"))

    id: Mapped[str] = mapped_column(primary_key=True)
    webhook_id: Mapped[str] = mapped_column(ForeignKey("webhooks.id", ondelete="CASCADE"))
    event: Mapped[str]
    body: Mapped[str]  # JSON as text, so that every attempt sends the same bytes
    state: Mapped[str] = mapped_column(default="pending")
    attempt: Mapped[int] = mapped_column(default=0)  # rises with each claim and fences older ones
    results: Mapped[list[AttemptJson]] = mapped_column(JSON, default=list)
    due_at: Mapped[datetime | None]  # of the next attempt; during one, the end of its lease
    created_at: Mapped[datetime] = mapped_column(default=Now())
    finished_at: Mapped[datetime | None]


class Alert(Record):
    """An alert that is firing for a version. The row is deleted when the alert clears."""

    __tablename__ = "alerts"

    model: Mapped[str] = mapped_column(primary_key=True)
    version: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    kind: Mapped[str] = mapped_column(primary_key=True)
    id: Mapped[str]  # new each time that it fires
    detail: Mapped[str]
    value: Mapped[float]
    expected: Mapped[float]
    rows: Mapped[int] = mapped_column(BigInteger)
    fired_at: Mapped[datetime] = mapped_column(default=Now())
