"""Goes when nothing imports it."""

from graftwood.registry.datasets import DATASET_OPTIONS as DATASET_OPTIONS
from graftwood.registry.datasets import Uses as Uses
from graftwood.registry.datasets import VersionName as VersionName
from graftwood.registry.datasets import datasets_of as datasets_of
from graftwood.registry.datasets import datasets_used_for as datasets_used_for
from graftwood.registry.datasets import jobs_given as jobs_given
from graftwood.registry.datasets import uses_of as uses_of
