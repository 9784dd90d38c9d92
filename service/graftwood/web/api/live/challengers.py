"""Trying another version on logged rows, and training on them."""

from graftwood.web.api.blueprint import RouteGroup

routes = RouteGroup("Challengers", "Trying another version on logged rows, and training on them.")
