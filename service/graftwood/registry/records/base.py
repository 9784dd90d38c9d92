"""What every table shares."""

from datetime import datetime
from typing import Any, ClassVar, TypedDict

from sqlalchemy import (
    JSON,
    Double,
    MetaData,
    Text,
)
from sqlalchemy.orm import DeclarativeBase

from graftwood.registry.contents import Assessment, Metrics, VersionOptions
from graftwood.registry.sql.clock import Instant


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
        list[str]: JSON(none_as_null=True),
        VersionOptions: JSON(none_as_null=True),
        Metrics: JSON(none_as_null=True),
        Assessment: JSON(none_as_null=True),
        JobError: JSON(none_as_null=True),
    }
    # Records are read after their session has closed, so the database's values come back at once.
    __mapper_args__: Any = {"eager_defaults": True}  # noqa: RUF012
