"""Growing a tree from a table."""

from graftwood.trees.growing.greedy.assemble import assemble
from graftwood.trees.growing.greedy.columns import make_columns, make_rules, sort_cases
from graftwood.trees.growing.greedy.crew import Crew
from graftwood.trees.growing.greedy.subtree import Subtree
from graftwood.trees.monitor import Monitor
from graftwood.trees.options.growth import Growth
from graftwood.trees.table import Table
from graftwood.trees.threads import thread_count, thread_pool
from graftwood.trees.tree import Tree


def grow(
    table: Table, growth: Growth, monitor: Monitor | None = None, threads: int | None = None
) -> Tree:
    monitor, threads = monitor or Monitor(), thread_count(table.cells.size, threads)
    columns = make_columns(table, growth, monitor)
    with thread_pool(threads) as pool:
        sorting = monitor.part(0, 0.1)
        root = Subtree(sort_cases(table, columns, pool, sorting), table.class_totals(), 0, None)
        crew = Crew(root, columns, make_rules(growth), monitor.part(0.1, 1))
        for worker in [pool.submit(crew.work) for _ in range(threads)]:
            worker.result()
        return assemble(crew.subtrees, table, growth, pool)
