"""The planner's entry points, which turn demands and limits into a plan."""

import numpy as np
from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields.base import Field
from codedcast.planning.auto import MOST_TIED, candidates, construct
from codedcast.planning.factors import UNCODED, Factors, Lines, join
from codedcast.planning.limits import Limits, check_scheme
from codedcast.planning.packing import fewest_servers
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import CLASSIC
from codedcast.planning.schemes.pool import pooled

_NEARLY_AS_GOOD = 1.005


def make_plan(matrix: csr_array, field: Field, limits: Limits, scheme: str = "auto") -> Plan:
    """Plan a canonical L × K matrix of checked weights."""
    check_scheme(scheme)
    return plan_problem(Problem.of(matrix, field, limits), scheme, limits.servers)


def plan_each_file_once(matrix: csr_array, field: Field, capacity: int) -> Plan:
    """Plain sums from servers that share no file, so that a random function has one value each."""
    problem = Problem.of(matrix, field, Limits(capacity))
    block = ((np.cumsum(problem.column_sizes > 0) - 1) // capacity)[problem.files]
    starts = np.flatnonzero(np.diff(problem.users, prepend=-1) | np.diff(block, prepend=-1))
    values = problem.matrix.data
    factors = Factors(
        heard=Lines.units(problem.users[starts], like=values),
        mixed=Lines(np.diff(starts, append=len(values)), problem.files, values),
        piece=np.full(len(starts), UNCODED),
    )
    return Plan(problem, "unicast", factors, block[starts])


def plan_problem(
    problem: Problem, scheme: str = "auto", servers: int | None = None, *, strict: bool = True
) -> Plan:
    """If no plan fits the servers and not `strict`, give the one that needs the fewest."""
    if not problem.matrix.nnz:
        return Plan(problem, "unicast" if scheme == "auto" else scheme, join([]))
    if scheme in CLASSIC:
        plan = Plan(problem, scheme, CLASSIC[scheme](problem))
    elif scheme == "pooled":
        plan = _best_within(_pooled(problem, servers or problem.matrix.nnz), servers)
    elif scheme == "auto":
        plan = _auto(problem, servers)
    else:
        plan = Plan(problem, scheme, construct(problem, scheme))
    what = "the plan" if scheme == "auto" else f"the {scheme} scheme"
    if strict and servers is not None and plan.server_count > servers:
        raise too_few_servers(problem, what, plan.server_count, servers)
    return plan


def replan(problem: Problem, earlier: Plan, scheme: str, servers: int | None) -> Plan:
    """Plan fresh weights with an earlier plan's construction, and search only if it does worse.

    Both matrices have the same zeros and pass `looks_generic`, so the alternatives still hold.
    """
    plan = plan_problem(problem, earlier.scheme, servers, strict=False)
    if plan.rate > earlier.rate * _NEARLY_AS_GOOD or not _fits(plan, servers):
        plan = plan_problem(problem, scheme, servers)
    plan.alternatives = earlier.alternatives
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
    return _best_within([*plans, *_pooled(problem, servers)], servers)


def _pooled(problem: Problem, servers: int) -> list[Plan]:
    return [Plan(problem, "pooled", *way) for way in pooled(problem, servers)]


def _best_within(plans: list[Plan], servers: int | None) -> Plan:
    """The best plan that fits the servers, or else the one that needs the fewest."""
    for rate in sorted({plan.rate for plan in plans}):
        if fitting := [plan for plan in plans if plan.rate == rate and _fits(plan, servers)]:
            return _best(fitting)
    return min(plans, key=lambda plan: plan.server_count)


def _fits(plan: Plan, servers: int | None) -> bool:
    if servers is None:
        return True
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
