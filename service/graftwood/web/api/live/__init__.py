"""The routes that follow a model in production: its log, its challengers, and being told."""
