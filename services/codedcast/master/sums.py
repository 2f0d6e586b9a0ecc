"""A job of weighted sums: plan for cohorts of users, and redo uncoded whatever fails a check."""

import functools
import math
from collections.abc import Hashable

import numpy as np

from codedcast.errors import Error, InputError, JobError
from codedcast.fields import CHECKED_INTEGERS, Array, Field, parse_field
from codedcast.master.balancing.attempt import BalancedAttempt, can_balance
from codedcast.master.cohort import Cohort
from codedcast.master.evidence import OutputsDifferError
from codedcast.master.job import Job, Scheduling
from codedcast.master.mixes import SumAttempt
from codedcast.master.outputs import output_names
from codedcast.master.plans import Measurement, PlanCache
from codedcast.master.prepared import Prepared, Share
from codedcast.master.striping.attempt import StripedAttempt
from codedcast.master.striping.choice import History, Striping, may_stripe, striping_for
from codedcast.planning import timing
from codedcast.planning.limits import Limits, check_scheme
from codedcast.planning.plan import Plan
from codedcast.planning.planner import make_plan, plan_each_file_once
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector
from codedcast.wire.blobs import content_key

MOST_ATTEMPTS = 6
# Planning for more weights than this would hold up other jobs.
_MOST_INLINE = {"limits": 1_000, "time": 100_000}
_LEAST_SPREAD_SECONDS = 0.5
_FAILURES_BEFORE_HALVING = 2


class SumJob(Job[SumAttempt]):
    """The base class of jobs of weighted sums. The master's machine owns them.

    A subclass says who the users are, and what becomes of each one that is served or fails.
    """

    def __init__(
        self, scheduling: Scheduling, client: str, spec: pb.Open, plans: PlanCache
    ) -> None:
        super().__init__(scheduling, client, spec)
        linear = spec.linear
        check_scheme(spec.scheme)
        self.field = parse_field(linear.field)
        self.limits = Limits(linear.capacity or None, linear.fanout or None, linear.servers or None)
        self.tolerance = linear.tolerance
        self.keeps_going = linear.keep_going
        self.params_bytes = 0
        self._plans = plans
        self._failed_files = 0

    def fail_users(self, users: list[int], error: Error) -> None:
        raise NotImplementedError

    def on_decoded(self, receiver: str, users: list[int], receipt: pb.Receipt) -> None:
        raise NotImplementedError

    def report_for(self, receiver: str) -> pb.Report | None:
        """Only the job's own client may see its report."""
        return self.report_so_far() if receiver == self.client else None

    @functools.cached_property
    def _cost_key(self) -> Hashable:
        """Jobs with the same function, files and size of params should cost about the same."""
        named = tuple((it.name, it.version) for it in self.functions)
        return named, content_key(b"".join(self.files)), self.params_bytes

    def has_worker(self, address: str) -> bool:
        return address in self._pool.workers

    def measured(self, measurement: Measurement) -> None:
        # Outputs from the cache say nothing about what the function costs.
        if not (self._output_names and self._cost_key in self._plans.measurements):
            self._plans.measurements[self._cost_key] = measurement
            self._plans.measurements[self._cost_key, self.spec.params] = measurement

    def assignment(self, files: Array) -> tuple[pb.Assign, list[bytes]]:
        linear = self.spec.linear
        mix = pb.Mix(tolerance=self.tolerance)
        blobs = files
        if per_bundle := linear.bundling.files_per_bundle:
            blobs, bundle_of = np.unique(files // per_bundle, return_inverse=True)
            mix.bundle_of.CopyFrom(pack_vector(bundle_of.astype(np.int32)))
            mix.place_of.CopyFrom(pack_vector(files % per_bundle))
        keys = [self.files[blob] for blob in blobs.tolist()]
        self.to_evaluate += len(files)
        function = self.functions[0] if self.functions else None
        assign = pb.Assign(function=function, params=self.spec.params, inputs=keys, mix=mix)
        if self.spec.file_params:
            assign.file_params.extend(map(self.spec.file_params.__getitem__, files.tolist()))
        if self._output_names:
            assign.outputs.extend(map(self._output_names.__getitem__, files.tolist()))
        return assign, keys

    @functools.cached_property
    def _output_names(self) -> list[bytes]:
        """Empty with no cache. A function with no version might have changed unnoticed."""
        linear, versioned = self.spec.linear, self.functions and self.functions[0].version
        keeps = linear.cache and versioned and not linear.bundling.files
        return output_names(self.owner, self.functions[0], self.spec) if keeps else []

    def serve(self, cohort: Cohort) -> None:
        parts = cohort.by_kind_of_weight()
        if self.spec.linear.plan and len(parts) > 1:
            raise InputError(
                "a given plan would make every result complex, but only some users' weights are; "
                "leave the plan out, or run those users apart"
            )
        for part in parts:
            self._plan(part, self.spec.linear.plan)

    def _plan(self, cohort: Cohort, saved: bytes) -> None:
        plans, field, demands, workers = self._plans, self.field, cohort.demands, self.workers()
        rate, count = self.effects.settings.delivery_rate, len(workers) or 1
        costs = plans.costs(self._cost_key, workers, rate, one_receiver=len(cohort.receivers) == 1)
        for_time = self.spec.scheme == "auto" and self.limits == Limits() and not saved

        def prepare() -> tuple[Prepared, list[Share], str]:
            reason = ""
            if for_time:
                prepared, reason = plans.fastest(demands, field, costs)
            elif saved:
                prepared = plans.saved(demands, field, saved)
            else:
                prepared = plans.limited(demands, field, self.limits, self.spec.scheme)
            _ = prepared.plan.alternatives  # They are slow too, so they are worked out here.
            split = 1 if for_time or self.limits.servers else _spread(prepared.plan, costs)
            return prepared, prepared.shares(count, split), reason

        def start(made: tuple[Prepared, list[Share], str]) -> None:
            prepared, shares, self.report.reason = made
            self._note_plan(prepared.plan, len(shares))
            self._start(cohort, prepared, shares, cohort.least_dtype, 0)

        # The first use of a finite field loads its kernels, which takes a while.
        slow = demands.nnz > _MOST_INLINE["time" if for_time else "limits"] or field.order
        self.compute(prepare, start, slow=bool(slow))

    def _serve_uncoded(self, cohort: Cohort, field: Field, dtype: str, tries: int) -> None:
        demands, workers = cohort.demands, len(self.workers()) or 1
        capacity = self.limits.capacity or math.ceil(self.file_count / workers)

        def prepare() -> tuple[Prepared, list[Share]]:
            if field is CHECKED_INTEGERS:
                plan = make_plan(demands, field, Limits(capacity), "broadcast")
            else:
                plan = plan_each_file_once(demands, field, capacity)
            prepared = Prepared(plan, demands, field)
            return prepared, prepared.shares(workers)

        slow = demands.nnz > _MOST_INLINE["limits"]
        self.compute(prepare, lambda made: self._start(cohort, *made, dtype, tries), slow=slow)

    def _start(
        self, cohort: Cohort, prepared: Prepared, shares: list[Share], dtype: str, tries: int
    ) -> None:
        attempt: SumAttempt
        if can_balance(self.spec, prepared, tries):
            attempt = BalancedAttempt(self, cohort, prepared, dtype, self.limits)
        elif may_stripe(self.spec) and (striping := self._striping(prepared.plan)):
            attempt = StripedAttempt(self, cohort, prepared, dtype, tries, striping)
        else:
            attempt = SumAttempt(self, cohort, prepared, dtype, tries)
        self.attempts[attempt.id] = attempt
        attempt.start(shares)

    def _striping(self, plan: Plan) -> Striping | None:
        keys, known = (self._cost_key, (self._cost_key, self.spec.params)), self._plans.measurements
        seen = History(*(known.get(key, Measurement()).vector_bytes for key in keys))
        chunk_bytes = self.effects.settings.chunk_bytes
        return striping_for(plan, self.workers(), self.limits.servers, seen, chunk_bytes)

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

    def redo(self, attempt: SumAttempt, users: Array, cause: str) -> None:
        self.effects.meter.count("repairs", label=cause)
        prepared, evidence, tries = attempt.prepared, attempt.evidence, attempt.tries + 1
        cohort = attempt.cohort.select(users)
        if tries >= MOST_ATTEMPTS:
            name = self.functions[0].name if self.functions else "the subfunction"
            suspect = evidence.suspect
            where = "" if suspect is None else f" for {self.name_of_file(suspect)}"
            raise JobError(
                f"{name} gives a different output each time{where}, and no one run of it got "
                f"through in {tries} attempts; make it deterministic"
            )
        if cause == "wider_outputs" and users.all():
            shares = prepared.shares(len(self.workers()) or 1)
            self._start(cohort, prepared, shares, evidence.dtype, tries)
        else:
            field = CHECKED_INTEGERS if cause == "overflow" else prepared.field
            self._serve_uncoded(cohort, field, evidence.dtype, tries)

    def on_failure(self, error: Error, file: int | None = None, attempt: int = 0) -> None:
        """To keep going, each attempt that evaluates the file starts afresh without its users."""
        self.with_file(file, error)
        attempts = [it for it in self.attempts.values() if it.unfinished.any()]
        needing = [] if file is None else [(it, it.cohort.needs(file)) for it in attempts]
        # Users with no weights need no file, but wait for one that shows the shape of their zeros.
        needing = [
            (it, needs if needs.any() or it.id != attempt else ~needs) for it, needs in needing
        ]
        affected = [(it, needs) for it, needs in needing if needs.any()]
        if not (self.keeps_going and affected):
            self.end(error)
            return
        self._failed_files += 1
        for each, needs in affected:
            # If each of many failures started all users afresh, the cost would be quadratic.
            halved = self._failed_files > _FAILURES_BEFORE_HALVING
            first_half = np.arange(len(needs)) < len(needs) // 2
            self._go_on_without(each, needs, error, apart=first_half & halved)

    def on_mismatch(self, attempt: SumAttempt, error: OutputsDifferError) -> None:
        """To keep going, only the users who need both outputs fail."""
        one, other = map(attempt.cohort.needs, error.files)
        if not (self.keeps_going and one.any() and other.any()):
            raise error
        self._go_on_without(attempt, one & other, error, apart=one)

    def _go_on_without(
        self, attempt: SumAttempt, failing: Array, error: Error, *, apart: Array
    ) -> None:
        """The attempt's other users start afresh, with those of the mask `apart` by themselves."""
        cohort, unfinished = attempt.cohort, attempt.unfinished.copy()
        attempt.leave_out(unfinished)
        for group in unfinished & ~failing & apart, unfinished & ~failing & ~apart:
            if group.any() and not self.closed.is_set():
                self._plan(cohort.select(group), b"")
        self.fail_users(cohort.users[unfinished & failing].tolist(), error)


def _spread(plan: Plan, costs: timing.Costs) -> int:
    """Over how many workers to split each server, where its uplink would be the bottleneck."""
    if not (plan.rate and costs.link_rate and costs.vector_bytes):
        return 1
    publishing = plan.rate / plan.server_count * costs.vector_bytes / costs.link_rate
    computing = plan.evaluations / plan.server_count * (costs.evaluation_seconds or 0)
    narrow = publishing > max(computing, _LEAST_SPREAD_SECONDS)
    return max(1, costs.workers // plan.server_count) if narrow else 1
