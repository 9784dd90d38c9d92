"""The pages that follow a model in production."""
