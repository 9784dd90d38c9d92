"""Coding a long column of few texts, faster than Arrow's own encoder."""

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
_VIEW, _LENGTH = 16, 4
"""The bytes of one of Arrow's string views, and of the length that it starts with."""
_NO_OFFSETS = np.frombuffer(b"", np.int64)
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def code_text(text: Any) -> tuple[Ints, Ints] | None:
    """Each value's first row and each row's code, -1 for null; None if there are too many values.

    `text` is a pyarrow array of the type large_string or string_view.
    """
    valid, bounds, *contents = text.buffers()
    codes = np.zeros(len(text), np.int16)
    if text.null_count:
        bits = np.unpackbits(np.frombuffer(valid, np.uint8), bitorder="little")
        codes += bits[text.offset : text.offset + len(text)].view(np.int8) - 1
    if text.type == "string_view":
        views = np.frombuffer(bounds, np.uint8, len(text) * _VIEW, text.offset * _VIEW)
        size = _LENGTH + int(views.view(np.uint32)[:: _VIEW // _LENGTH].max())
        # A view holds a short text itself, and only points to a longer one.
        return _code(views, _NO_OFFSETS, _VIEW, size, codes) if size <= _VIEW else None
    offsets = np.frombuffer(bounds, np.int64, len(text) + 1, text.offset * _WORD)
    content = np.frombuffer(contents[0], np.uint8)[offsets[0] : offsets[-1]]
    return _code(np.append(content, np.zeros(_WORD, np.uint8)), offsets, 0, 0, codes)


def code_addresses(objects: Array) -> tuple[Ints, Ints] | None:
    """The same for an array of objects, which are told apart by identity."""
    addresses = np.frombuffer(objects.tobytes(), np.uint8)
    width = objects.itemsize
    return _code(addresses, _NO_OFFSETS, width, width, np.zeros(len(objects), np.int16))


def _code(
    content: Array, offsets: Array, stride: int, width: int, codes: Array
) -> tuple[Ints, Ints] | None:
    words = np.ndarray(len(content) - _WORD + 1, np.uint64, content, strides=(1,))
    words.flags.writeable = offsets.flags.writeable = False  # so that one compiled form serves all
    slots, firsts = np.zeros(2**_SLOT_BITS, _SLOT), np.empty(MOST_VALUES, np.int64)
    count = _code_rows(words, offsets, stride, width, slots, firsts, codes)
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
def _code_rows(
    words: Array, offsets: Array, stride: int, width: int, slots: Array, firsts: Array, codes: Array
) -> int:
    """Fill `firsts`, and the `codes` that are not -1. Return the number of values, or -1.

    words: uint64, one starting at every byte. slots: a hash table of `_SLOT`, all zeros.
    The texts lie between `offsets` or, given a `stride`, are that far apart and `width` long.
    """
    count = 0
    for row in range(len(codes)):
        if codes[row] < 0:
            continue
        start = row * stride if stride else offsets[row] - offsets[0]
        size = width if stride else offsets[row + 1] - offsets[row]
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
