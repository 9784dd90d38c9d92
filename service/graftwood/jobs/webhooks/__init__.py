"""Sending deliveries to their receivers."""
