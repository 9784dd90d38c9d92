"""Making a grown tree smaller. `pruners` is the table of the methods."""
