"""The learners, which grow a tree from a table."""
