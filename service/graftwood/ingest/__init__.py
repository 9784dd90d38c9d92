"""Reading uploads and prediction requests: from bytes, to a grid of cells, to typed columns."""
