"""Demands and limits in, a plan out."""

from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields.base import Field
from codedcast.planning.auto import MOST_TIED, candidates
from codedcast.planning.limits import Limits, check_scheme
from codedcast.planning.packing import fewest_servers
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import CLASSIC
from codedcast.planning.schemes.pool import pooled


def make_plan(matrix: csr_array, field: Field, limits: Limits, scheme: str = "auto") -> Plan:
    """Plan a canonical L × K matrix of checked weights."""
    check_scheme(scheme)
    return plan_problem(Problem.of(matrix, field, limits), scheme, limits.servers)


def plan_problem(
    problem: Problem, scheme: str = "auto", servers: int | None = None, *, strict: bool = True
) -> Plan:
    """If no plan fits the servers and not `strict`, give the one that needs the fewest."""
    if scheme == "auto" and problem.matrix.nnz:
        plan, what = _auto(problem, servers), "the plan"
    else:
        name = "unicast" if scheme == "auto" else scheme
        plan, what = Plan(problem, name, CLASSIC[name](problem)), f"the {name} scheme"
    if strict and servers is not None and plan.server_count > servers:
        raise too_few_servers(problem, what, plan.server_count, servers)
    return plan


def _auto(problem: Problem, servers: int | None) -> Plan:
    found = candidates(problem)
    rate = min(factors.rate for _, factors in found)
    best = _best([Plan(problem, name, factors) for name, factors in found if factors.rate == rate])
    if servers is None or _fits(best, servers):
        return best

    built = {name for name, _ in found}
    found += [(name, scheme(problem)) for name, scheme in CLASSIC.items() if name not in built]
    plans = [Plan(problem, name, factors) for name, factors in found]
    plans += pooled(problem, servers)
    for rate in sorted({plan.rate for plan in plans}):
        fitting = [plan for plan in plans if plan.rate == rate and _fits(plan, servers)]
        if fitting:
            return _best(fitting)
    return min(plans, key=lambda plan: plan.server_count)


def _fits(plan: Plan, servers: int) -> bool:
    fewest = fewest_servers(plan.listeners, plan.encoding, plan.capacity, plan.fanout)
    return fewest <= servers and plan.server_count <= servers


def _best(tied: list[Plan]) -> Plan:
    """Among plans of one rate: the fewest evaluations, then deliveries, then the first."""
    if len(tied) == 1:
        return tied[0]
    # Counting evaluations means packing servers, which is slow for a very large plan.
    return min(
        tied[:2] if tied[0].rate > MOST_TIED else tied,
        key=lambda plan: (plan.evaluations, plan.deliveries),
    )


def too_few_servers(problem: Problem, what: str, needed: int, servers: int) -> InputError:
    return InputError(
        f"with capacity {problem.capacity} and fanout {problem.fanout}, {what} needs {needed} "
        f"servers, but servers is {servers}; allow more servers, or raise capacity or fanout"
    )
