"""The Proof tab."""

from typing import Any

from graftwood.web.dashboard.version.subject import Subject


def context(subject: Subject) -> dict[str, Any]:
    return {}
