"""Goes when nothing imports it."""

from graftwood.versions.bundle import is_bundle as is_bundle
from graftwood.versions.bundle import write_bundle as write_bundle
