"""A tree as one SELECT: `cells` reads the columns, and `query` walks the tree."""
