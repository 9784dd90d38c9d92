"""Growing a tree from a table."""

from graftwood.trees.growing.greedy.assemble import assemble
from graftwood.trees.growing.greedy.columns import encode_table, make_rules, sort_cases
from graftwood.trees.growing.greedy.parallel import ParallelGrower
from graftwood.trees.growing.greedy.subtree import Subtree
from graftwood.trees.options.growth import Growth
from graftwood.trees.resources.monitor import Monitor
from graftwood.trees.resources.threads import thread_count, thread_pool
from graftwood.trees.table import Table
from graftwood.trees.tree import Tree


def grow(
    table: Table, growth: Growth, monitor: Monitor | None = None, threads: int | None = None
) -> Tree:
    """Grow a tree from the top down, giving each node the test that is best for it alone."""
    monitor, threads = monitor or Monitor(), thread_count(table.cells.size, threads)
    columns = encode_table(table, growth, monitor)
    with thread_pool(threads) as pool:
        sorting = monitor.part(0, 0.1)
        root = Subtree(sort_cases(table, columns, pool, sorting), table.class_totals(), 0, None)
        grower = ParallelGrower(root, columns, make_rules(growth), monitor.part(0.1, 1))
        for worker in [pool.submit(grower.work) for _ in range(threads)]:
            worker.result()
        return assemble(grower.subtrees, table, growth, pool)
