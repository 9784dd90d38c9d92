"""Growing a tree: scoring the features at a node, choosing a test, dividing the cases."""
