"""Whether to stripe an attempt, and how to begin it, from what earlier jobs have shown."""

import functools
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from codedcast.master.pool import Worker
from codedcast.planning.plan import Plan
from codedcast.planning.windows import Code, codes_of
from codedcast.wire import pb

# A vector that is sent within this time is not worth other workers' evaluations.
QUICK_SECONDS = 0.3
# A link that has never been measured is taken to be narrow. These are in chunks a second.
_ASSUMED_RATE, _FAST_RATE = 2, 50
# A vector is short if it is sent within this time, or has at most this many chunks.
_SHORT_SECONDS, _ALWAYS_SHORT = 0.05, 1 / 16
# Codes are dense matrices, and the master handles a message for each part of each stripe.
_MOST_TRANSMISSIONS, _MOST_CELLS = 512, 2_000_000
_MOST_ROLES_EACH = 4


class History(NamedTuple):
    """The bytes of an output in earlier jobs with this function and these files, if any."""

    similar: int | None
    """With params of the same size."""
    same: int | None
    """With the very same params."""


class Striping(NamedTuple):
    """How a striped attempt begins."""

    codes: list[Code]
    rate: float
    """The bytes a second that are expected of the slowest of the first workers."""
    with_spares: bool
    """Whether spare workers start at once, rather than when the first ones prove slow."""
    short_bytes: int
    """A vector up to this size is sent whole, with no grants."""
    most_workers: int | None


def may_stripe(spec: pb.Open) -> bool:
    """Other jobs have their plan given, or their workers fixed by where files or outputs are."""
    return spec.scheme == "auto" and not (spec.linear.plan or spec.linear.cache or spec.dataset)


def striping_for(
    plan: Plan, workers: Sequence[Worker], servers: int | None, seen: History, chunk_bytes: int
) -> Striping | None:
    """None if the plan is to run as it is.

    With workers to spare, even a job that should be quick is striped, since its size or the links'
    speeds may have changed. If they have not, its vectors go whole or in a few long stripes.
    """
    users, files = plan.problem.matrix.shape
    always_short = int(_ALWAYS_SHORT * chunk_bytes)
    if (
        plan.uncoded
        or (seen.same is not None and seen.same <= always_short)
        or any(it.heartbeat.runs_anything for it in workers)
        or plan.rate > _MOST_TRANSMISSIONS
        or (users + plan.rate) * files > _MOST_CELLS
        or plan.server_count > _MOST_ROLES_EACH * len(workers)
    ):
        return None
    rate = _slowest_needed(workers, plan.server_count) or _ASSUMED_RATE * chunk_bytes
    slow = seen.similar is not None and seen.similar > rate * QUICK_SECONDS
    has_spares = len(workers) > plan.server_count
    may_be_slow = seen.similar is None and rate < _FAST_RATE * chunk_bytes
    if not (has_spares or slow or (may_be_slow and plan.server_count <= 2 * len(workers))):
        return None
    codes = _codes(plan)
    # Workers that are too few to decode a tile without doubling up have nothing to choose from.
    if any(len(code.first_roles) > len(workers) for code in codes):
        return None
    short_bytes = min(max(int(rate * _SHORT_SECONDS), always_short), chunk_bytes)
    return Striping(codes, rate, slow, short_bytes, servers)


def _slowest_needed(workers: Sequence[Worker], servers: int) -> float:
    """The rate of the last of the fastest workers. Any that is not measured yet is typical."""
    typical = statistics.median([it.uplink_rate for it in workers if it.uplink_rate] or [0])
    rates = sorted((it.uplink_rate or typical for it in workers), reverse=True)
    return rates[:servers][-1]


_codes = functools.lru_cache(4)(codes_of)
