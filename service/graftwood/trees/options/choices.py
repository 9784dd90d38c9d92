"""`max_leaves` and the metrics. This imports no NumPy, so `graftwood --help` stays quick."""

from graftwood.trees.options.declaration import Option

COMPACT_LEAVES, MOST_COMPACT_LEAVES = 12, 64
MAX_LEAVES = Option(
    "integer",
    f"The most leaves that the tree may have; for compact, up to {MOST_COMPACT_LEAVES}.",
    least=1,
    most=1_000,
    default_for={"compact": COMPACT_LEAVES},
)


# What a comparison may rank trees by.

METRICS = ("error", "auc", "log_loss", "cost")
