"""The prediction log: each answer given, its true outcome, and the live accuracy that follows."""
