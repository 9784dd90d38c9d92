"""One version's answers: predicting, adding grounds and segments, and encoding them."""
