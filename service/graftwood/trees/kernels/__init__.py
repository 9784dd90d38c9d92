"""The loops that Numba compiles. Nothing here imports the rest of Graftwood; see `compiler`.

Some habits recur, all for speed:

- A kernel cannot allocate, so it fills arrays that its caller brings, with the loops in `vectors`.
- `x != x` is true only of NaN, which is a missing cell, or the threshold of a category's test.
- `index & POSITIVE`, or another mask, changes no index. It spares a check for a negative one.
- `count += condition` counts without a jump that the processor could mispredict.
"""
