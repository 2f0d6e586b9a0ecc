"""Tables that show what a plan costs, and what other schemes or limits would."""

from collections.abc import Iterable
from dataclasses import dataclass

from scipy.sparse import csr_array
from tabulate import tabulate

from codedcast.fields.base import Field
from codedcast.planning.limits import Limits
from codedcast.planning.plan import Plan
from codedcast.planning.planner import make_plan
from codedcast.planning.schemes.classic import CLASSIC

_SWEPT = (1, 2, 4, 8, 16, 32)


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


@dataclass(frozen=True)
class Sweep:
    """What `auto` costs under each pair of limits. Tables have a row for each capacity."""

    capacities: list[int]
    fanouts: list[int]
    rates: list[list[int]]
    deliveries: list[list[int]]
    evaluations: list[list[int]]

    def table(self) -> str:
        rows = [[limit, *rates] for limit, rates in zip(self.capacities, self.rates, strict=True)]
        headers = ["capacity", *(f"fanout {fanout}" for fanout in self.fanouts)]
        return f"Transmissions\n\n{tabulate(rows, headers, intfmt=',')}"

    __str__ = table


def sweep(
    matrix: csr_array,
    field: Field,
    capacities: Iterable[int] | None = None,
    fanouts: Iterable[int] | None = None,
) -> Sweep:
    """Plan under every pair of limits: by default powers of two, up to 32 or the matrix's size."""
    users, files = map(int, matrix.shape)
    down = sorted(set(capacities or ())) or sorted({min(limit, files) for limit in _SWEPT})
    across = sorted(set(fanouts or ())) or sorted({min(limit, users) for limit in _SWEPT})
    limits = [[Limits(capacity, fanout) for fanout in across] for capacity in down]
    costs = [[_row("", make_plan(matrix, field, each)) for each in row] for row in limits]
    return Sweep(
        capacities=[int(capacity) for capacity in down],
        fanouts=[int(fanout) for fanout in across],
        rates=[[cost[1] for cost in row] for row in costs],
        deliveries=[[cost[2] for cost in row] for row in costs],
        evaluations=[[cost[3] for cost in row] for row in costs],
    )
