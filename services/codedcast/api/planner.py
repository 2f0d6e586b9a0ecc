"""Planning alone, which needs no cluster."""

import os
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self, Unpack

import numpy as np

from codedcast.data.demands import load_demands
from codedcast.data.matrix import Demands
from codedcast.data.names import MAX_NAMES, at_most
from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.options import PlanOptions, accepts
from codedcast.planning.limits import Limits
from codedcast.planning.plan import Plan as BasePlan
from codedcast.planning.planner import make_plan
from codedcast.planning.report.plots import Names, plot_plan
from codedcast.planning.report.sweep import Sweep, make_sweep
from codedcast.planning.validation import checked_plan, plan_of_factors
from codedcast.storage.plans import load_plan, save_plan

if TYPE_CHECKING:
    from matplotlib.figure import Figure

__all__ = ["Plan", "Sweep", "plan", "sweep"]


class Plan(BasePlan):
    """A factorisation D = C·A of the demands, and the server of each transmission.

    It belongs to the caller, and `run` or `submit` uses it as it is when it is given as `plan=`.
    """

    _names: tuple[Names, Names] = None, None

    @classmethod
    def _of(cls, made: BasePlan, demands: Demands | None = None) -> Self:
        public = cls.__new__(cls)
        vars(public).update(vars(made))
        if demands is not None:
            public._names = demands.users, demands.files
        return public

    @classmethod
    def from_factors(
        cls,
        C: object,
        A: object,
        *,
        capacity: int | None = None,
        fanout: int | None = None,
        field: object = None,
        server_of: Sequence[int] | None = None,
        demands: object = None,
    ) -> Self:
        """Check a scheme of your own: C is users × transmissions, and A is transmissions × files.

        `server_of` gives each transmission's server; by default, those that fit one share it.
        C·A is compared with `demands` if they are given, and always with those of a job.
        """
        limits = Limits(capacity, fanout)
        decoding = _factor("C", C, field)
        encoding = _factor("A", A, field or decoding.field)
        servers = None if server_of is None else _servers(server_of, encoding.matrix.shape[0])
        made = plan_of_factors(decoding.matrix, encoding.matrix, encoding.field, limits, servers)
        if demands is None:
            return cls._of(made)
        loaded = load_demands(demands, encoding.field)
        return cls._of(checked_plan(made, loaded.matrix, loaded.field), loaded)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a plan that `save` or `codedcast plan --save` wrote, and check it."""
        return cls._of(load_plan(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the plan as an .npz file, which appears whole or not at all."""
        save_plan(self, path)

    def plot(self) -> "Figure":
        """Draw D, C and A side by side, as a Matplotlib figure."""
        return plot_plan(self, *self._names)


def _factor(name: str, matrix: object, field: object) -> Demands:
    try:
        return load_demands(matrix, field)
    except InputError as error:
        raise InputError(f"{name} is not a valid matrix: {error}") from error


def _servers(server_of: Sequence[int], rate: int) -> Array:
    servers = np.asarray(server_of)
    if (
        servers.shape != (rate,)
        or servers.dtype.kind not in "iu"
        or not 0 <= servers.min() <= servers.max() < rate
    ):
        raise InputError(f"server_of must have a number from 0 to {rate - 1} for each row of A")
    return servers.astype(np.int64)


@accepts(PlanOptions)
def plan(demands: object, **options: Unpack[PlanOptions]) -> Plan:
    """Factor the demands as D = C·A with the fewest transmissions. See `run` for their forms."""
    limits = Limits(options["capacity"], options["fanout"], options["servers"])
    table = options["long"], options["skip_rows"], options["sheet"]
    loaded = load_demands(demands, options["field"], *table)
    return Plan._of(make_plan(loaded.matrix, loaded.field, limits, options["scheme"]), loaded)


def sweep(
    demands: object,
    capacities: Iterable[int] | None = None,
    fanouts: Iterable[int] | None = None,
    *,
    scheme: str = "auto",
    field: object = None,
    long: str | Sequence[str] | Sequence[int] | None = None,
    skip_rows: str | Sequence[int] | None = None,
    sheet: str | None = None,
) -> Sweep:
    """Plan under every pair of limits. By default they are the powers of two up to 32."""
    loaded = load_demands(demands, field, long, skip_rows, sheet)
    if isinstance(capacities, Iterable):
        capacities = at_most(capacities, MAX_NAMES, "capacities")
    if isinstance(fanouts, Iterable):
        fanouts = at_most(fanouts, MAX_NAMES, "fanouts")
    return make_sweep(loaded.matrix, loaded.field, capacities, fanouts, scheme)
