"""A Python client of a Graftwood server.

The command line imports this to show its help, so anything slow to load is imported where it is
used. The API's records are named only in annotations, since their modules load the server.
"""

from graftwood.client.client import Client
from graftwood.client.results import GraftwoodWarning, Version
from graftwood.errors import GraftwoodError

__all__ = ["Client", "GraftwoodError", "GraftwoodWarning", "Version"]
