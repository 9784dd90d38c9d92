"""What a tree does, for people: explanations, why this split, and differences."""
