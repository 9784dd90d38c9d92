"""Goes when nothing imports it."""

from graftwood.registry.files.storage import MARK as MARK
from graftwood.registry.files.storage import mark_folder as mark_folder
from graftwood.registry.files.storage import sync as sync
from graftwood.registry.installation import UNMARKED_STREAM as UNMARKED_STREAM
from graftwood.registry.installation import SpoolFolder as SpoolFolder
