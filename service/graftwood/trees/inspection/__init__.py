"""Explaining a tree to people: its predictions, its splits, its drift and its changes."""
