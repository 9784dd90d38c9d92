"""The people who sign in through the company's OpenID provider, and their dashboard sessions."""

import json

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from graftwood.registry.keys import Caller, begin_sign_in, digest, seal
from graftwood.registry.records import Now, Person, Record, SignIn
from graftwood.registry.sql.queries import upsert_rows
from graftwood.settings import Settings

PREFIX = "person_"


def person_id(issuer: str, subject: str) -> str:
    """The id that records name a person by. It outlasts a change of name or email address."""
    return PREFIX + digest(json.dumps([issuer, subject]))[:26]


def begin_session(session: Session, settings: Settings, person: Caller) -> str:
    """Note a person's present name and role, and return the token of a new session."""
    if session.scalar(select(Person.role).filter_by(id=person.id)) != person.role:
        end_sessions(session, person.id)
    table, row = Record.metadata.tables["people"], (person.id, person.name, person.role)
    upsert_rows(session.connection(), table, [row], "name = excluded.name, role = excluded.role")
    return begin_sign_in(session, "session", person.id, _grant(settings, person.role))


def signed_in_person(session: Session, settings: Settings, token: str) -> Caller | None:
    """Whose session this is, if it has not ended."""
    query = select(Person, SignIn.seal).join(SignIn, SignIn.key == Person.id)
    live = query.where(SignIn.digest == digest(token), SignIn.expires_at > Now())
    for person, sealed in session.execute(live):
        if sealed == seal(token, _grant(settings, person.role)):
            return Caller(person.id, person.name, person.role)
    return None


def end_sessions(session: Session, person: str) -> None:
    """Sign a person out of every browser."""
    session.execute(delete(SignIn).filter_by(key=person))


def _grant(settings: Settings, role: str) -> str:
    """What a session is sealed to: a role, and the settings that gave it."""
    given_by = settings.oidc_issuer, settings.oidc_client_id, settings.oidc_claim
    return json.dumps([role, given_by, settings.oidc_roles], sort_keys=True)
