"""Answering predictions from memory, whatever the protocol."""
