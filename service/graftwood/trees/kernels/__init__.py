"""The loops that Numba compiles. Nothing here imports the rest of Graftwood; see `compiler`."""
