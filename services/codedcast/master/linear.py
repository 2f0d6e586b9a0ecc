"""A job of weighted sums: plan it, run attempts, and redo uncoded whatever fails a check."""

import functools
import math
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.sparse import csr_array

from codedcast.errors import JobError
from codedcast.fields import CHECKED_INTEGERS, Array, Field, parse_field
from codedcast.master.attempt import Attempt
from codedcast.master.job import Job, Office
from codedcast.master.plans import Measurement, checked_matrix
from codedcast.master.pool import Worker
from codedcast.master.prepared import Prepared, Share
from codedcast.planning import timing
from codedcast.planning.limits import Limits, check_scheme
from codedcast.planning.plan import Plan
from codedcast.planning.planner import make_plan
from codedcast.planning.storage import check_plan, plan_from_bytes
from codedcast.wire import pb
from codedcast.wire.blobs import content_key
from codedcast.wire.counts import add_counts
from codedcast.wire.packet import Buffer

MOST_ATTEMPTS = 6
# Planning for more weights than this would hold up other jobs.
_MOST_INLINE = {"limits": 1_000, "time": 100_000}
_LEAST_SPREAD_SECONDS = 0.5


class LinearJob(Job):
    """As it stands, the job of a client that sends the whole matrix and hosts its users."""

    def __init__(self, office: Office, client: str, spec: pb.Open, weights: Buffer = b"") -> None:
        super().__init__(office, client, spec)
        self._weights = weights
        linear = spec.linear
        check_scheme(spec.scheme)
        self.field = parse_field(linear.field)
        self.limits = Limits(linear.capacity or None, linear.fanout or None, linear.servers or None)
        self.attempts: dict[int, Attempt] = {}
        self.unsettled = set(range(len(linear.users) or linear.demands.rows))

    def hosts_of(self, users: Array) -> Sequence[str]:
        return [self.client]

    def begin(self, workers: list[Worker]) -> None:
        demands = checked_matrix(
            self.spec.linear.demands, self.file_count, self.field, self._weights
        )
        self.serve_together(np.arange(demands.shape[0]), demands, workers)

    @functools.cached_property
    def _work(self) -> Hashable:
        """Jobs with the same function, library and size of params should cost about the same."""
        named = tuple((it.name, it.version) for it in self.functions)
        files, params = self.office.files, self.spec.params
        size = files.size_of([params]) if params in files else 0
        return named, content_key(b"".join(self.files)), size

    def measured(self, measurement: Measurement) -> None:
        self.office.plans.measurements[self._work] = measurement

    def serve_together(self, users: Array, demands: csr_array, workers: list[Worker]) -> None:
        plans, field, saved = self.office.plans, self.field, self.spec.linear.plan
        rate = self.effects.settings.delivery_rate
        costs = plans.costs(self._work, workers, rate, hosted=self.hosted)
        for_time = self.spec.scheme == "auto" and self.limits == Limits() and not saved

        def prepare() -> tuple[Prepared, list[Share], str]:
            reason = ""
            if for_time:
                prepared, reason = plans.fastest(demands, field, costs)
            elif saved:
                load = functools.partial(_load, saved, demands, field)
                prepared = plans.made(demands, field, content_key(saved), load)
            else:
                how = self.limits, self.spec.scheme
                prepared = plans.made(demands, field, how, lambda: make_plan(demands, field, *how))
            _ = prepared.plan.alternatives
            split = 1 if for_time or self.limits.servers else _spread(prepared.plan, costs)
            return prepared, prepared.shares(len(workers), split), reason

        def start(made: tuple[Prepared, list[Share], str]) -> None:
            prepared, shares, self.report.reason = made
            self.report.scheme = prepared.plan.scheme
            self._start(prepared, shares, users)

        # The first use of a finite field loads its kernels, which takes a while.
        slow = demands.nnz > _MOST_INLINE["time" if for_time else "limits"] or field.order
        self.compute(prepare, start, aside=bool(slow))

    def serve_uncoded(
        self, users: Array, demands: csr_array, field: Field, dtype: str = "", tries: int = 0
    ) -> None:
        workers = len(self.workers()) or 1
        limits = Limits(self.limits.capacity or math.ceil(self.file_count / workers))
        scheme = "broadcast" if field is CHECKED_INTEGERS else "unicast"

        def prepare() -> tuple[Prepared, list[Share]]:
            prepared = Prepared(make_plan(demands, field, limits, scheme), demands, field)
            return prepared, prepared.shares(workers)

        aside = demands.nnz > _MOST_INLINE["limits"]
        self.compute(prepare, lambda made: self._start(*made, users, dtype, tries), aside=aside)

    def _start(
        self, prepared: Prepared, shares: list[Share], users: Array, dtype: str = "", tries: int = 0
    ) -> None:
        if not tries:
            self._note_plan(prepared.plan, len(shares))
        dtype = dtype or ("<c8" if prepared.demands.dtype.kind == "c" else "")
        attempt = Attempt(self, self, prepared, users, self.hosts_of(users), dtype, tries)
        self.attempts[attempt.id] = attempt
        attempt.start(shares)

    def _note_plan(self, plan: Plan, workers: int) -> None:
        report = self.report
        report.scheme = report.scheme or plan.scheme
        report.rate += plan.rate
        report.servers += plan.server_count
        report.workers += workers
        self.effects.meter.count("planned_transmissions", plan.rate, "chosen")
        for scheme, rate in plan.alternatives.items():
            report.alternatives[scheme] += rate
            self.effects.meter.count("planned_transmissions", rate, scheme)

    def redo(self, attempt: Attempt, users: Array, cause: str) -> None:
        self.effects.meter.count("repairs", label=cause)
        prepared, tries = attempt.prepared, attempt.tries + 1
        if tries >= MOST_ATTEMPTS:
            name = self.functions[0].name if self.functions else "the subfunction"
            where = "" if attempt.suspect is None else f" for {self.name_of_file(attempt.suspect)}"
            raise JobError(
                f"{name} gives a different output each time{where}, and no one run of it got "
                f"through in {tries} attempts; make it deterministic"
            )
        if cause == "wider_outputs":
            self.attempts.pop(attempt.id).abandon()
            shares = prepared.shares(len(self.workers()) or 1)
            self._start(prepared, shares, users, attempt.dtype, tries)
            return
        demands = prepared.demands[np.searchsorted(attempt.users, users)]
        field = CHECKED_INTEGERS if cause == "overflow" else prepared.field
        self.serve_uncoded(users, demands, field, attempt.dtype, tries)

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        attempt = self.attempts.get(receipt.attempt)
        if attempt is None or sender not in attempt.hearings:
            return
        if receipt.lacks_decoding or receipt.HasField("lacking"):
            attempt.on_shortage(sender, receipt)
            return
        if receipt.HasField("problem"):
            self.on_host_failed(sender, receipt.problem)
            return
        served = attempt.on_decoded(sender, receipt)
        add_counts(self.report.counts, receipt.counts)
        if self.hosted:
            # A client is not scraped, so its deliveries are counted here.
            self.effects.meter.count("deliveries", receipt.counts.deliveries)
            self.effects.meter.count("delivered_bytes", receipt.counts.delivered_bytes)
        self.settle(served)

    def settle(self, users: list[int]) -> None:
        self.unsettled.difference_update(users)
        if not self.unsettled:
            self.end(None)

    def tick(self) -> None:
        super().tick()
        for attempt in list(self.attempts.values()):
            if not self.ending:
                attempt.tick()
            if not (self.ending or attempt.hearings):
                self.attempts.pop(attempt.id).abandon()

    def wind_up(self, status: pb.Status) -> None:
        # They refer to this job, and would keep its plans until the collector's next full run.
        self.attempts.clear()


def _load(saved: bytes, demands: csr_array, field: Field) -> Plan:
    plan = plan_from_bytes(saved)
    check_plan(plan, demands, field)
    return plan


def _spread(plan: Plan, costs: timing.Costs) -> int:
    """Over how many workers to split each server, where its uplink would be the bottleneck."""
    if not (plan.rate and costs.link_rate and costs.vector_bytes):
        return 1
    publishing = plan.rate / plan.server_count * costs.vector_bytes / costs.link_rate
    computing = plan.evaluations / plan.server_count * (costs.evaluation_seconds or 0)
    narrow = publishing > max(computing, _LEAST_SPREAD_SECONDS)
    return max(1, costs.workers // plan.server_count) if narrow else 1
