"""The training options. Each is declared once, and checked without loading the kernels."""
