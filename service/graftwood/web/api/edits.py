"""Steering a version by hand."""

from graftwood.web.api.blueprint import RouteGroup

routes = RouteGroup("Edits", "Changing a version's tree by hand, as a new version.")
