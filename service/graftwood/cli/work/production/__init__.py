"""The commands for a server's models in use: their aliases, logs, outcomes and webhooks."""
