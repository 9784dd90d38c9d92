"""A tree as a picture, in SVG or for Graphviz."""
