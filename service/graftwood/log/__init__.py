"""The prediction log: what was answered, what came of it, and what that says of a version."""
