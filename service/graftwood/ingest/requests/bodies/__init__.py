"""The bytes of a request to predict as columns: CSV, Arrow, tensors, and plain numbers."""
