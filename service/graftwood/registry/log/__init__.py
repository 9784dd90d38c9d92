"""The prediction log: each answer that was given, its outcome, and the tallies of both."""
