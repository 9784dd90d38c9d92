"""The Flask application: the HTTP API, the dashboard, access control and error responses."""
