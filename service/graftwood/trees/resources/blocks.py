"""Working on a part of a large array at a time, so that no copy of the whole is made."""

BLOCK_CELLS = 2**20


def blocks(length: int, width: int) -> list[slice]:
    """Slices that cover `length` rows of `width` cells each. There is always at least one."""
    step = max(BLOCK_CELLS // max(width, 1), 1)
    return [slice(start, start + step) for start in range(0, max(length, 1), step)]
