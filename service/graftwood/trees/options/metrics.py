"""What trees may be ranked by. It imports no NumPy, so that `graftwood --help` stays quick."""

METRICS = ("error", "auc", "log_loss", "cost")
