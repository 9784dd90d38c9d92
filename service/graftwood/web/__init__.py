"""The Flask application: the HTTP API, who may call it, and how it refuses."""
