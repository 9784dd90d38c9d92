"""Coding a long Arrow column of few texts, faster than Arrow's own encoder."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from graftwood.trees.kernels.compiler import inline, kernel
from graftwood.trees.table import Ints

Array = NDArray[Any]
MOST_VALUES = 1024
_SLOT_BITS = 12  # four slots a value, so that few collide
_LAST_SLOT = 2**_SLOT_BITS - 1
_SLOT = np.dtype(
    [("key", "u8"), ("start", "i8"), ("size", "i8"), ("code", "i2"), ("taken", "?")], align=True
)
_WORD = 8
_MASKS = np.tril(np.full((_WORD + 1, _WORD), 255, np.uint8), -1).view(np.uint64).ravel()
"""By a number of bytes, what keeps just that many of a word."""
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def code_text(text: Any) -> tuple[Ints, Ints] | None:
    """Each value's first row and each row's code, -1 for null; None if there are too many values.

    `text` is a pyarrow array of the type large_string.
    """
    _, bounds, content = text.buffers()
    offsets = np.frombuffer(bounds, np.int64, len(text) + 1, text.offset * _WORD)
    padded = np.append(
        np.frombuffer(content, np.uint8)[offsets[0] : offsets[-1]], np.zeros(_WORD, np.uint8)
    )
    words = np.ndarray(len(padded) - _WORD + 1, np.uint64, padded, strides=(1,))
    codes = np.zeros(len(text), np.int16)
    if text.null_count:
        codes -= text.is_null().to_numpy(zero_copy_only=False)
    slots, firsts = np.zeros(2**_SLOT_BITS, _SLOT), np.empty(MOST_VALUES, np.int64)
    count = _code_rows(words, offsets, slots, firsts, codes)
    return None if count < 0 else (firsts[:count], codes)


@inline
def _word(words: Array, start: int, size: int, at: int) -> Any:
    """Eight bytes from `at` in a text, with zeros past its end."""
    return words[np.uint64(start + at)] & _MASKS[np.uint64(min(size - at, _WORD))]


@inline
def _key(words: Array, start: int, size: int) -> Any:
    """A hash. Texts of one size that fit in a word have the same key only if they are equal."""
    key, at = (_word(words, start, size, 0) + np.uint64(size)) * _MIXER, _WORD
    while at < size:
        key, at = (key ^ _word(words, start, size, at)) * _MIXER, at + _WORD
    return key


@inline
def _are_equal(words: Array, start: int, other: int, size: int) -> bool:
    at = 0
    while at < size and _word(words, start, size, at) == _word(words, other, size, at):
        at += _WORD
    return at >= size


@kernel
def _code_rows(words: Array, offsets: Array, slots: Array, firsts: Array, codes: Array) -> int:
    """Fill `firsts`, and the `codes` that are not -1. Return the number of values, or -1.

    words: uint64, one starting at every byte. slots: a hash table of `_SLOT`, all zeros.
    """
    count = 0
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        start = offsets[row] - offsets[0]
        size = offsets[row + 1] - offsets[row]
        key = _key(words, start, size)
        place = np.int64(key >> np.uint64(64 - _SLOT_BITS))
        while True:
            slot = slots[place & _LAST_SLOT]
            if not slot.taken:
                if count == len(firsts):
                    return -1
                slot.taken, slot.key, slot.start, slot.size = True, key, start, size
                slot.code, firsts[count] = count, row
                count += 1
            is_alike = slot.key == key and slot.size == size
            if is_alike and (size <= _WORD or _are_equal(words, start, slot.start, size)):
                break
            place += 1
        codes[row] = slot.code
    return count
