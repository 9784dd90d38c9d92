"""How a tree is shown in a notebook. The client uses this too, so it must stay light."""

import base64
import re

LEAVES = 16
"""A larger tree is folded to this many leaves, since nobody reads more in a cell."""
SMALLEST = 0.7
"""A wide picture shrinks to fit the cell, but below this scale it scrolls, to stay readable."""


def in_cell(svg: str) -> str:
    """A picture as HTML.

    It goes in as an image, since Jupyter strips inline SVG from a notebook that is not yet trusted,
    and MathJax would set a label's text between two dollar signs as a formula.
    """
    width = int(re.findall(r'<svg [^>]*?width="(\d+)"', svg)[0])
    source = f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
    style = f"max-width: 100%; min-width: {SMALLEST * width:.0f}px"
    image = f'<img alt="A decision tree" style="{style}" src="{source}">'
    return f'<div style="overflow-x: auto">{image}</div>'
