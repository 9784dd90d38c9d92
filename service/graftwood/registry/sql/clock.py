"""Goes when nothing imports it."""

from graftwood.registry.records import Now as Now
