"""What each kind of job does, and the ledger that sees it done exactly once."""
