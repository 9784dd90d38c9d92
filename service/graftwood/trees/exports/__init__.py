"""Exporting a tree in the formats that other tools read. `formats` lists them."""
