"""Arrow answers that leaves gave whole, filled into a stream that was written once before.

Such answers of one height differ only in their classes, probabilities and nodes, and writing
a stream takes longer than predicting does.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from graftwood.ingest.requests.bodies.arrow_sizes import buffer_starts
from graftwood.serving.answering.results import Results

_KEPT_FORMS, _CLASS_CHARACTERS = 16, 64
_FORMS: dict[tuple[tuple[str, ...], int], "_Form"] = {}


class _Form:
    """A blank stream to fill. It has the longest class in every row, so any others have room."""

    def __init__(self, results: Results, write: Callable[[Results], bytes]) -> None:
        names = [name.encode() for name in results.tree.classes]
        self._lengths = np.array(list(map(len, names)), "<i8")
        self._names = np.array(names, object)
        labels = np.full_like(results.predictions.labels, self._lengths.argmax())
        self._blank = write(
            replace(results, predictions=results.predictions._replace(labels=labels))
        )
        self._starts = buffer_starts(self._blank)

    def filled(self, results: Results) -> bytes:
        found, content = results.predictions, bytearray(self._blank)

        def put(start: int, values: bytes) -> None:
            content[start : start + len(values)] = values

        # A column starts with a buffer for nulls. Text then has its offsets, from 0, and bytes.
        put(self._starts[1] + 8, self._lengths.take(found.labels).cumsum().tobytes())
        put(self._starts[2], b"".join(self._names.take(found.labels).tolist()))
        numbers = (*found.probabilities.T, found.nodes)
        for start, column in zip(self._starts[4::2], numbers, strict=False):
            put(start, column.tobytes())
        return bytes(content)


def arrow_stream(results: Results, write: Callable[[Results], bytes]) -> bytes:
    """A stream of the same table as `write` gives."""
    has_more = results.reports_errors or results.segments is not None or results.version is not None
    if has_more or not len(results) or not results.is_one_part or results.unusual().any():
        return write(results)
    key = results.tree.classes, len(results)
    if (form := _FORMS.get(key)) is None:
        if max(map(len, results.tree.classes)) > _CLASS_CHARACTERS:
            return write(results)
        if len(_FORMS) >= _KEPT_FORMS:
            _FORMS.clear()
        form = _FORMS[key] = _Form(results, write)
    return form.filled(results)
