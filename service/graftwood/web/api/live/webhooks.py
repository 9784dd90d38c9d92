"""Being told of jobs, promotions and alerts."""

from graftwood.web.api.blueprint import RouteGroup

routes = RouteGroup("Webhooks", "Being told of jobs, promotions and alerts.")
