"""A version as one file that moves it to another server."""
