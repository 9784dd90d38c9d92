"""The pruners by name. Each is a function from a `PruningProblem` to an `Outcome`."""

from collections.abc import Callable

from graftwood.trees.pruning.methods import ccp, cvp, ebp, mep, pep, rep
from graftwood.trees.pruning.outcome import NodeCosts, Outcome
from graftwood.trees.pruning.problem import PruningProblem

PRUNERS: dict[str, Callable[[PruningProblem], Outcome]] = {
    "ebp": ebp.prune,
    "pep": pep.prune,
    "ccp": ccp.prune,
    "rep": rep.prune,
    "mep": mep.prune,
    "cvp": cvp.prune,
    "none": lambda problem: Outcome(problem.tree, NodeCosts.of(problem.tree.errors)),
}
