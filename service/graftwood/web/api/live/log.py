"""What a model answered, and what came of it."""

from graftwood.web.api.blueprint import RouteGroup

routes = RouteGroup("Log", "What a model answered, and what came of it.")
