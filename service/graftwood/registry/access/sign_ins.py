"""Sign-ins to the dashboard: one-time links, and the sessions of browsers.

Each stands for a key and ends with it. Only a digest of its token is stored.
"""

import hmac
import secrets
from collections.abc import Mapping
from typing import Literal

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from graftwood.registry.access.keys import Caller, digest
from graftwood.registry.records import SignIn
from graftwood.registry.sql.clock import Now

Kind = Literal["link", "session"]
LIFE_SECONDS = {"link": 10 * 60, "session": 12 * 3600}


def begin(session: Session, kind: Kind, key_id: str, key_digest: str) -> str:
    """Start a sign-in for a key, and return its token."""
    session.execute(delete(SignIn).where(SignIn.expires_at < Now()))
    token = secrets.token_urlsafe(32)
    proof = {"digest": digest(token), "seal": seal(token, key_digest)}
    session.add(SignIn(kind=kind, key=key_id, expires_at=Now() + LIFE_SECONDS[kind], **proof))
    return token


def holder(
    session: Session, kind: Kind, token: str, callers: Mapping[str, Caller]
) -> tuple[str, Caller] | None:
    """The digest and holder of the token's key, if both are in force. A link is used up."""
    live = SignIn.digest == digest(token), SignIn.kind == kind, SignIn.expires_at > Now()
    if kind == "link":
        found = session.scalar(delete(SignIn).where(*live).returning(SignIn))
    else:
        found = session.scalar(select(SignIn).where(*live))
    for key_digest, caller in callers.items():
        if found and caller.id == found.key and found.seal == seal(token, key_digest):
            return key_digest, caller
    return None


def end(session: Session, token: str) -> None:
    session.execute(delete(SignIn).filter_by(digest=digest(token)))


def seal(token: str, text: str) -> str:
    """Ties a token to some text, and tells nothing of either."""
    return hmac.new(token.encode(errors="replace"), text.encode(), "sha256").hexdigest()
