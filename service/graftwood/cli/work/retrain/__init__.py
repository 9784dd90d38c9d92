"""What `graftwood retrain` does."""
