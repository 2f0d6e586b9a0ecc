"""Planning alone, which needs no cluster."""

from collections.abc import Sequence

from codedcast.data.demands import load_demands
from codedcast.planning.limits import Limits
from codedcast.planning.plan import Plan
from codedcast.planning.planner import make_plan


def plan(
    demands: object,
    *,
    capacity: int | None = None,
    fanout: int | None = None,
    servers: int | None = None,
    field: object = None,
    scheme: str = "auto",
    long: str | Sequence[str] | None = None,
) -> Plan:
    """Factor the demands as D = C·A with the fewest transmissions. See `run` for the arguments."""
    limits = Limits(capacity, fanout, servers)
    loaded = load_demands(demands, field, long)
    return make_plan(loaded.matrix, loaded.field, limits, scheme)
