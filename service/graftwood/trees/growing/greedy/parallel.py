"""Threads that grow one tree together. A busy thread hands a waiting node to an idle one."""

import threading

from graftwood.trees.growing.greedy.scratch import make_scratch
from graftwood.trees.growing.greedy.subtree import Subtree
from graftwood.trees.kernels.growing.state import EncodedTable, Rules
from graftwood.trees.resources.monitor import Monitor


class ParallelGrower:
    """Grows one tree on several threads.

    Each thread calls `work`. `subtrees` lists every subtree after the one it came from.
    """

    def __init__(
        self, root: Subtree, columns: EncodedTable, rules: Rules, monitor: Monitor
    ) -> None:
        self.subtrees = [root]
        self._columns, self._rules, self._monitor = columns, rules, monitor
        self._weight = root.weight_waiting
        self._unfinished = {root: self._weight}
        self._offered = [root]
        self._idle = 0
        self._change = threading.Condition()

    def work(self) -> None:
        """Grow subtrees until the tree is whole, or another thread has failed."""
        try:
            scratch = make_scratch(self._columns, self.subtrees[0].nodes.counts.shape[1])
            while subtree := self._take():
                while not subtree.done and self._unfinished:
                    subtree.advance(self._columns, self._rules, scratch)
                    self._share_and_report(subtree)
        finally:
            with self._change:  # whether all is grown or this thread failed, the others may go
                self._unfinished.clear()
                self._change.notify_all()

    def _take(self) -> Subtree | None:
        """Wait for a subtree to grow. None means that there will be no more."""
        with self._change:
            self._idle += 1
            self._change.wait_for(lambda: self._offered or not self._unfinished)
            self._idle -= 1
            return self._offered.pop() if self._unfinished else None

    def _share_and_report(self, subtree: Subtree) -> None:
        """Between slices of work: hand waiting nodes to idle threads, and report progress."""
        with self._change:
            if not self._unfinished:
                return
            features = len(self._columns.cells)
            while self._idle > len(self._offered) and (taken := subtree.split_off(features)):
                self.subtrees.append(taken)
                self._offered.append(taken)
                self._unfinished[taken] = taken.weight_waiting
                self._change.notify()
            self._unfinished[subtree] = subtree.weight_waiting
            if subtree.done:
                del self._unfinished[subtree]
            self._monitor.report(1 - sum(self._unfinished.values()) / self._weight)
