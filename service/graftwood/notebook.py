"""How a tree is shown in a notebook. The client uses this too, so it imports nothing."""

LEAVES = 24
"""A larger tree is folded to this many leaves, since nobody reads more in a cell."""


def in_cell(svg: str) -> str:
    """HTML that scrolls a wide picture, which would be too small to read if it were shrunk.

    The classes keep MathJax from setting the text between two dollar signs as a formula.
    """
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="overflow-x: auto">'
        f'<div style="width: max-content">{svg}</div></div>'
    )
