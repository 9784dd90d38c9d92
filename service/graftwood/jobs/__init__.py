"""The ledger that sees each job done exactly once, its runner and its sweeper."""
