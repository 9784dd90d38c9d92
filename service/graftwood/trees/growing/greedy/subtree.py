"""A subtree that one thread grows, with the buffers that it fills."""

import numpy as np

from graftwood.trees.growing.greedy.scratch import Scratch
from graftwood.trees.kernels.arrays import Array
from graftwood.trees.kernels.growing.grow import grow_slice
from graftwood.trees.kernels.growing.state import (
    ARENA_WANTED,
    END,
    FRESH,
    NEXT_BRANCH,
    NODE,
    NODES,
    START,
    VALUES,
    WAITING,
    Arena,
    EncodedTable,
    Nodes,
    Rules,
)
from graftwood.trees.table import Floats

SLICE_CELLS = 2**19
"""About a millisecond of work, after which a thread reports progress and shares work."""

SHARE_CELLS = 2**13
"""A node with fewer cells than this is grown sooner than it is handed over."""

NODE_TYPES = {"test": np.int8, "gain": float, "low": float, "high": float, "group_start": np.int64}


class Subtree:
    """The part of a tree that one thread grows.

    Its root is node 0. `origin` is the subtree and node that it was taken from, if any.
    """

    def __init__(
        self, arena: Arena, counts: Floats, depth: int, origin: "tuple[Subtree, int] | None"
    ) -> None:
        self.arena, self.origin = arena, origin
        arrays = {name: np.zeros(1, NODE_TYPES.get(name, np.int32)) for name in Nodes._fields}
        self.nodes = Nodes(**arrays | {"counts": np.array([counts])})
        self.nodes.depth[0] = depth
        self.stack = np.array([[0, 0, len(arena.cases), FRESH]], np.int64)
        self.used = np.zeros(4, np.int64)
        self.used[WAITING] = self.used[NODES] = 1

    @property
    def done(self) -> bool:
        return not self.used[WAITING]

    @property
    def weight_waiting(self) -> float:
        return float(self.nodes.counts[self.stack[: self.used[WAITING], NODE]].sum())

    def advance(self, columns: EncodedTable, rules: Rules, scratch: Scratch) -> None:
        """Grow for about a millisecond."""
        self._make_room(len(scratch.tally.values))
        budget = SLICE_CELLS // max(len(columns.cells), 1) + 1
        grow_slice(budget, columns, rules, self.arena, self.nodes, self.stack, self.used, *scratch)
        if self.done:
            self.arena = Arena(*(array[..., :0].copy() for array in self.arena))

    def split_off(self, features: int) -> "Subtree | None":
        """Take out a waiting node for another thread: the largest that leaves this one enough."""
        stack = self.stack[: self.used[WAITING]]
        sizes = stack[:, END] - stack[:, START]
        sizes[(stack[:, NEXT_BRANCH] != FRESH) | (sizes > sizes.sum() / 2)] = 0
        if sizes.max(initial=0) * features < SHARE_CELLS:
            return None
        index = int(sizes.argmax())
        node, start, end, _ = stack[index].tolist()
        stack[index:-1] = stack[index + 1 :]
        self.used[WAITING] -= 1
        arena = Arena(*(array[..., start:end].copy() for array in self.arena))
        return Subtree(arena, self.nodes.counts[node], self.nodes.depth[node], (self, node))

    def release(self, name: str) -> Array:
        """Hand over the filled part of a node array and forget it, so that it can be freed."""
        array: Array = getattr(self.nodes, name)
        self.nodes = self.nodes._replace(**{name: array[:0].copy()})
        return array[: self.used[VALUES if name == "values" else NODES]]

    def _make_room(self, widest: int) -> None:
        """Lengthen any buffer that a test with `widest` branches could overflow."""
        self.stack = with_rows(self.stack, self.used[WAITING] + widest)
        *by_node, values = self.nodes
        self.nodes = Nodes._make(
            [with_rows(array, self.used[NODES] + widest) for array in by_node]
            + [with_rows(values, self.used[VALUES] + widest)]
        )
        if self.used[ARENA_WANTED] > len(self.arena.cases):
            size = self.used[ARENA_WANTED] * 3 // 2
            top = self.stack[self.used[WAITING] - 1, END]
            larger = Arena(*(np.empty((*a.shape[:-1], size), a.dtype) for a in self.arena))
            for old, new in zip(self.arena, larger, strict=True):
                new[..., :top] = old[..., :top]
            self.arena = larger


def with_rows(array: Array, rows: int) -> Array:
    """The array, or a longer one that starts with it, so that it has at least these rows."""
    if len(array) >= rows:
        return array
    longer = np.zeros((2 * rows + 256, *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer
