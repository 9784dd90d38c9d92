"""Training a version: what to expect of it, its figures, advice on it, and its draft."""
