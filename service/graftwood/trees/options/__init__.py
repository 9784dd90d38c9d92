"""What may be asked for. Each option is declared once, and checked without the kernels."""
