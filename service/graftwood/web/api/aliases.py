"""Moving and removing a model's aliases."""

from typing import Any

from graftwood.registry import aliases
from graftwood.web.access import caller, check_may_move
from graftwood.web.api.arguments import Arguments, json_body
from graftwood.web.api.blueprint import Routes
from graftwood.web.api.schemas.models import AliasRequestSchema, AliasSchema
from graftwood.web.context import service, transaction

routes = Routes("Aliases", "Movable names for versions. `latest` is built in.")
ALIAS = "/models/<name>/aliases/<alias>"


@routes.add("PUT", ALIAS, role="edit", body=json_body(AliasRequestSchema), returns=AliasSchema)
def set_alias(name: str, alias: str, body: Arguments) -> dict[str, Any]:
    """Point an alias at a version

    Moving `production` needs the role `admin`.
    """
    check_may_move(alias)
    with transaction() as session:
        aliases.set_alias(session, name, alias, body["version"], caller().id)
    service().catalog.catch_up()
    return {"model": name, "alias": alias, "version": body["version"]}


@routes.add("DELETE", ALIAS, role="admin", status=204)
def delete_alias(name: str, alias: str) -> None:
    """Remove an alias"""
    with transaction() as session:
        aliases.delete_alias(session, name, alias)
    service().catalog.catch_up()
