"""Whether to stripe an attempt, and how to begin it, from what earlier jobs have shown."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

from codedcast.master.pool import Worker
from codedcast.planning.plan import Plan
from codedcast.planning.windows import Code, codes_of
from codedcast.wire import pb

# A vector that the slowest link sends within this time is not worth another worker's evaluations.
QUICK_SECONDS = 0.1
# A link that has never been measured is taken to be narrow.
_ASSUMED_RATE, _FAST_RATE = 2e6, 50e6
# A vector that takes the slowest link no longer than this is sent whole, with no grants.
_SHORT_SECONDS = 0.01
# Codes are dense matrices, and the master handles a message for each part of each stripe.
_MOST_TRANSMISSIONS, _MOST_CELLS = 512, 2_000_000
_MOST_ROLES_EACH = 4


class Striping(NamedTuple):
    """How a striped attempt begins."""

    codes: list[Code]
    with_spares: bool
    """Whether spare workers start at once, rather than when the first ones prove slow."""
    short_bytes: float
    most_workers: int | None


def slowest_rate(workers: Sequence[Worker]) -> float:
    """In bytes a second. Workers that are not measured yet count only if none is."""
    return min((it.uplink_rate for it in workers if it.uplink_rate), default=_ASSUMED_RATE)


def may_stripe(spec: pb.Open) -> bool:
    """Other jobs have their plan given, or their workers fixed by where files or outputs are."""
    return spec.scheme == "auto" and not (spec.linear.plan or spec.linear.cache or spec.dataset)


def striping_for(
    plan: Plan, workers: Sequence[Worker], servers: int | None, vector_bytes: int | None
) -> Striping | None:
    """None if the plan is to run as it is. `vector_bytes` is that of a similar job, if any.

    With workers to spare the answer is always to stripe, because a size or a speed may have
    changed since it was seen, and a short vector then takes no more messages from workers.
    """
    users, files = plan.problem.matrix.shape
    if (
        plan.uncoded
        or any(it.heartbeat.runs_anything for it in workers)
        or plan.rate > _MOST_TRANSMISSIONS
        or (users + plan.rate) * files > _MOST_CELLS
        or plan.server_count > _MOST_ROLES_EACH * len(workers)
    ):
        return None
    rate = slowest_rate(workers)
    slow = vector_bytes is not None and vector_bytes > rate * QUICK_SECONDS
    has_spares = len(workers) > plan.server_count
    unknown = vector_bytes is None and plan.server_count <= 2 * len(workers)
    if not (has_spares or slow or (unknown and rate < _FAST_RATE)):
        return None
    codes = _codes(plan)
    # Workers that are too few to decode a tile without doubling up have nothing to choose from.
    if any(len(code.first_roles) > len(workers) for code in codes):
        return None
    return Striping(codes, slow, rate * _SHORT_SECONDS, servers)


_codes = functools.lru_cache(4)(codes_of)
