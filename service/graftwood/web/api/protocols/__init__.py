"""Routes for the clients of other model servers."""
