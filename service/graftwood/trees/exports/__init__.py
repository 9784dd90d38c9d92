"""A tree in the forms that other tools read. Each module has one `write`."""
