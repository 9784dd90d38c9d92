"""Telling others what happened: webhooks, their deliveries, and the alerts that they carry."""
