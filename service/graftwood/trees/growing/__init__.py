"""Growing a tree from a table. `learners` is the table of the algorithms."""
