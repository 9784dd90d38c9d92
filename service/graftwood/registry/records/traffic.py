"""The tables of what has been asked, in counts."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    ForeignKey,
)
from sqlalchemy.orm import Mapped, mapped_column

from graftwood.registry.records.base import Record


class Traffic(Record):
    __tablename__ = "traffic"

    version_id: Mapped[str] = mapped_column(
        ForeignKey("versions.id", ondelete="CASCADE"), primary_key=True
    )
    hour: Mapped[int] = mapped_column(primary_key=True)  # since 1970
    counts: Mapped[dict[str, Any]]


class Total(Record):
    """A count that every server adds to. Its name is a JSON list of its kind and labels."""

    __tablename__ = "totals"

    name: Mapped[str] = mapped_column(primary_key=True)
    value: Mapped[int] = mapped_column(BigInteger)
