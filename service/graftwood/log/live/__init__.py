"""Reading the log: lookups, outcomes, live performance, replays and datasets."""
