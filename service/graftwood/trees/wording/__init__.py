"""Parts of a tree in words, for pages, exports and refusals."""
