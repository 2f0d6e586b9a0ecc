"""Planning alone, which needs no cluster."""

from typing import Unpack

from codedcast.data.demands import load_demands
from codedcast.options import PlanOptions, accepts
from codedcast.planning.limits import Limits
from codedcast.planning.plan import Plan
from codedcast.planning.planner import make_plan


@accepts(PlanOptions)
def plan(demands: object, **options: Unpack[PlanOptions]) -> Plan:
    """Factor the demands as D = C·A with the fewest transmissions. See `run` for their forms."""
    limits = Limits(options["capacity"], options["fanout"], options["servers"])
    loaded = load_demands(demands, options["field"], options["long"])
    return make_plan(loaded.matrix, loaded.field, limits, options["scheme"])
