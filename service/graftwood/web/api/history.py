"""The route for the audit history: who did what, and when."""

from graftwood.registry import history
from graftwood.registry.records import Event
from graftwood.registry.sql.queries import Page
from graftwood.web.access import caller
from graftwood.web.api.arguments import Arguments
from graftwood.web.api.blueprint import RouteGroup
from graftwood.web.api.schemas.models import EventPageSchema, HistoryQuerySchema
from graftwood.web.context import transaction

routes = RouteGroup("History", "Events outlive the models, datasets and keys that they name.")


@routes.add("GET", "/history", role="edit", query=HistoryQuerySchema, returns=EventPageSchema)
def list_events(query: Arguments) -> Page[Event]:
    """List events, newest first

    Only admins see those about keys.
    """
    with transaction() as session:
        return history.list_events(session, with_keys=caller().has_role("admin"), **query)
