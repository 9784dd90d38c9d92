"""The log in the database: entries, outcomes, their tallies, expiry and erasure."""
