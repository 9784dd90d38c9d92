"""Goes when nothing imports it."""

from graftwood.versions.bundle import read_bundle as read_bundle
from graftwood.versions.importing import import_version

import_bundle = import_version
