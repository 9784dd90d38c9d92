"""Goes when nothing imports it."""

from graftwood.resources import Health

HealthSchema = Health
