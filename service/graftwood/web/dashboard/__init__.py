"""The dashboard. Its pages read through the use cases; its forms send changes to the API."""
