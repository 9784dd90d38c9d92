"""Classes as the target. Code that is not listed in pyproject.toml may not import this."""
