"""How large a file may be."""

from dataclasses import dataclass

from graftwood.errors import LimitError


@dataclass(frozen=True)
class Limits:
    upload_bytes: int = 1 << 30
    unpacked_bytes: int = 4 << 30
    rows: int = 20_000_000
    columns: int = 5_000
    classes: int = 1_000

    def check(self, limit: str, amount: int, subject: str = "The file") -> None:
        """Refuse `amount` if it is past the limit of that name."""
        allowed: int = getattr(self, limit)
        if amount > allowed:
            what = limit.replace("_", " ")
            raise LimitError(
                "limit_exceeded", f"{subject} is past the limit of {allowed:,} {what}."
            )
