"""Starting and supervising the API and the worker."""
