"""Demands and limits in, a plan out."""

from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields.base import Field
from codedcast.planning.classic import CLASSIC
from codedcast.planning.limits import Limits, check_scheme
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem


def make_plan(matrix: csr_array, field: Field, limits: Limits, scheme: str = "auto") -> Plan:
    """Plan a canonical L × K matrix of checked weights."""
    check_scheme(scheme)
    problem = Problem.of(matrix, field, limits)
    names = list(CLASSIC) if scheme == "auto" else [scheme]
    plans = [Plan(problem, name, CLASSIC[name](problem)) for name in names]
    if limits.servers is not None:
        fewest = min(plan.server_count for plan in plans)
        if fewest > limits.servers:
            raise InputError(f"these limits need {fewest} servers, not {limits.servers}")
        plans = [plan for plan in plans if plan.server_count <= limits.servers]
    return min(plans, key=lambda plan: plan.rate)
