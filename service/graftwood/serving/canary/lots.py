"""Which rows go to a canary. The lot depends on no process, door or time."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from graftwood.serving.log.cells import RowWriter, Sent
from graftwood.trees.table import Flags, Floats


def falls_to_canary(model: str, canary: int, share: float, key: bytes) -> bool:
    """`key` is a row's id, or if it has none the row as the alias's own version reads it.

    A key's lot is fixed, so a larger share keeps every key that a smaller one had. Each canary
    draws afresh, so that it is not always the same people who get the untried version.
    """
    lot = blake2b(f"{model}/{canary}/".encode() + key, digest_size=6).digest()
    return int.from_bytes(lot) < share * 2**48


def canary_rows(
    model: str,
    canary: int,
    share: float,
    ids: Sequence[str | None],
    writer: RowWriter,
    cells: Floats,
    sent: Sent,
) -> Flags:
    """A flag for each row. The last three are the rows as the alias's own version reads them."""
    keys = (
        writer.write(cells[:, row].tolist(), sent, row) if id_ is None else id_.encode()
        for row, id_ in enumerate(ids)
    )
    lots = (falls_to_canary(model, canary, share, key) for key in keys)
    return np.fromiter(lots, np.bool_, len(ids))
