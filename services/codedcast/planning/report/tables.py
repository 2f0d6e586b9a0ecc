"""A table of what a plan costs, and what the classic schemes would."""

from tabulate import tabulate

from codedcast.planning.plan import Plan
from codedcast.planning.schemes.classic import CLASSIC


def explain(plan: Plan) -> str:
    """The plan beside the classic schemes under the same limits, and beside the bounds."""
    problem = plan.problem
    users, files = problem.matrix.shape
    rows = [_row(f"{plan.scheme} (chosen)", plan)]
    for name, scheme in CLASSIC.items():
        row = _row(name, Plan(problem, name, scheme(problem)))
        if name != plan.scheme or row[1:] != rows[0][1:]:
            rows.append(row)
    headers = ("scheme", "transmissions", "deliveries", "evaluations", "servers")
    lines = [
        f"{users:,} users, {files:,} subfunctions, {problem.matrix.nnz:,} weights over "
        f"{plan.field}; capacity {plan.capacity:,}, fanout {plan.fanout:,}",
        "",
        tabulate(rows, headers, intfmt=","),
        "",
        f"Lower bound for this matrix: {_distance(plan.rate, plan.lower_bound)}",
        f"Converse, for the worst matrix of this shape: {_distance(plan.rate, plan.converse)}",
        plan.reason,
    ]
    return "\n".join(lines).rstrip()


def _row(label: str, plan: Plan) -> tuple[str, int, int, int, int]:
    return label, plan.rate, plan.deliveries, plan.evaluations, plan.server_count


def _distance(rate: int, bound: int) -> str:
    if rate == bound:
        return f"{bound:,} (the plan meets it)"
    return f"{bound:,} (the plan sends {rate / bound:.3g} times that)"
