"""What a scheme costs under each pair of limits of a grid."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array
from tabulate import tabulate

from codedcast.errors import InputError
from codedcast.fields.base import Field
from codedcast.planning.limits import Limits, is_count
from codedcast.planning.planner import make_plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_USUAL_LIMITS = (1, 2, 4, 8, 16, 32)


@dataclass(frozen=True)
class Sweep:
    """The costs of the plans on a grid. Each table has a row for each capacity."""

    capacities: list[int]
    fanouts: list[int]
    rates: list[list[int]]
    deliveries: list[list[int]]
    evaluations: list[list[int]]

    def __str__(self) -> str:
        rows = [[limit, *rates] for limit, rates in zip(self.capacities, self.rates, strict=True)]
        headers = ["capacity", *(f"fanout {fanout}" for fanout in self.fanouts)]
        return f"Transmissions\n\n{tabulate(rows, headers, intfmt=',')}"

    def plot(self) -> "Figure":
        """Draw each cost against the capacity, with a line for each fanout."""
        from matplotlib.figure import Figure
        from matplotlib.ticker import LogLocator

        figure = Figure(figsize=(14, 4.6), dpi=110, layout="constrained")
        panels = figure.subplots(1, 3)
        tables = self.rates, self.deliveries, self.evaluations
        titles = "transmissions", "deliveries", "evaluations"
        for axes, table, title in zip(panels, tables, titles, strict=True):
            axes.plot(self.capacities, table, marker="o")
            axes.set(title=title, xlabel="capacity", xscale="log")
            if np.all(table):
                axes.set_yscale("log")
                axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
                axes.yaxis.set_major_formatter("{x:,.0f}")
            axes.set_xticks(self.capacities, list(map(str, self.capacities)))
            axes.minorticks_off()
            axes.grid(alpha=0.3)
        labels = list(map(str, self.fanouts))
        figure.legend(panels[0].lines, labels, title="fanout", loc="outside right center")
        return figure


def make_sweep(
    matrix: csr_array,
    field: Field,
    capacities: Iterable[int] | None = None,
    fanouts: Iterable[int] | None = None,
    scheme: str = "auto",
) -> Sweep:
    down = _axis("capacities", capacities, int(matrix.shape[1]))
    across = _axis("fanouts", fanouts, int(matrix.shape[0]))
    plans = (make_plan(matrix, field, Limits(m, d), scheme) for m in down for d in across)
    costs = np.array([(plan.rate, plan.deliveries, plan.evaluations) for plan in plans])
    return Sweep(down, across, *costs.T.reshape(3, len(down), len(across)).tolist())


def _axis(name: str, limits: Iterable[int] | None, size: int) -> list[int]:
    """The caller's limits in ascending order, or else powers of two up to 32 or the size."""
    if limits is None:
        return sorted({min(limit, size) for limit in _USUAL_LIMITS})
    listed = list(limits) if isinstance(limits, Iterable) else [limits]
    if not listed or not all(map(is_count, listed)):
        raise InputError(f"{name} must be whole numbers from 1 up, not {limits!r:.80}")
    return sorted(set(map(int, listed)))
