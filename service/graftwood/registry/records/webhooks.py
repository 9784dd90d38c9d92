"""The tables of webhooks, their deliveries, and alerts."""
