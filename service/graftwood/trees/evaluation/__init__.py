"""How good a tree is, on cases that it has not seen."""
