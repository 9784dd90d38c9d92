from graftwood.ingest.names import suggestion
from graftwood.trees.wording import counted, shown

__all__ = ["counted", "shown", "suggestion"]
