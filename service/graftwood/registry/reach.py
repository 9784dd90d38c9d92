"""Goes when nothing imports it."""

from graftwood.registry.models import KeyScope as KeyScope
from graftwood.registry.models import is_within_reach as is_within_reach
from graftwood.registry.models import reach as reach
from graftwood.registry.models import within_reach as within_reach
