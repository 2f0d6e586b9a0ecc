"""A job of weighted sums whose client sends the whole matrix, and receives for every user."""

import numpy as np

from codedcast.errors import Error, JobError
from codedcast.fields import Array
from codedcast.master.cohort import Cohort
from codedcast.master.job import Scheduling
from codedcast.master.mixes import SumAttempt
from codedcast.master.plans import PlanCache, checked_matrix
from codedcast.master.pool import Worker
from codedcast.master.sums import SumJob
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_error


class HostedJob(SumJob):
    """A job from `submit`. It is not journalled, since its client opens it again if it is lost."""

    def __init__(
        self, scheduling: Scheduling, client: str, opening: Packet, plans: PlanCache
    ) -> None:
        super().__init__(scheduling, client, opening.header, plans)
        self._weights = opening.payload
        self._unserved = self.spec.linear.demands.rows
        self._first_error: Error | None = None
        self._checked: dict[SumAttempt, None] = {}

    def start_work(self, workers: list[Worker]) -> None:
        packed = self.spec.linear.demands
        demands = checked_matrix(packed, self.file_count, self.field, self._weights)
        users = np.arange(packed.rows)
        self.serve(Cohort(users, demands, [self.client], np.zeros_like(users)))

    def on_checked(self, attempt: SumAttempt) -> None:
        """Users who are served by different attempts must still get one value of each file."""
        for earlier in self._checked:
            differs = attempt.evidence.contradicted(earlier.evidence)
            if differs.any() and (differs := differs & _used(attempt) & _used(earlier)).any():
                raise self.with_file(file := int(differs.argmax()), self._two_values(file))
        self._checked[attempt] = None

    def _two_values(self, file: int) -> JobError:
        return JobError(
            f"{self.functions[0].name} gives a different output each time for "
            f"{self.name_of_file(file)}, and some users had one before it had to be called again. "
            "Make it deterministic, or give cache=True"
        )

    def end(self, error: Error | None) -> None:
        super().end(error)
        self._checked.clear()  # Attempts refer to their job, and would keep its plans.

    def on_decoded(self, receiver: str, users: list[int], receipt: pb.Receipt) -> None:
        if receipt.HasField("problem"):
            self.fail_users(users, to_error(receipt.problem))
            return
        failed = receipt.failures.keys() & set(users)
        self.settle([user for user in users if user not in failed], receiver, receipt)
        for user in sorted(failed):
            self.fail_users([user], to_error(receipt.failures[user]))

    def settle(self, users: list[int], receiver: str, receipt: pb.Receipt) -> None:
        self.add_counts(receipt.counts)
        # A client is not scraped, so its deliveries are counted here.
        self.effects.meter.count("deliveries", receipt.counts.deliveries)
        self.effects.meter.count("delivered_bytes", receipt.counts.delivered_bytes)
        self._count_as_finished(users)

    def fail_users(self, users: list[int], error: Error) -> None:
        self._first_error = self._first_error or error
        self._count_as_finished(users)

    def _count_as_finished(self, users: list[int]) -> None:
        self._unserved -= len(users)
        if not self._unserved or (self._first_error and not self.keeps_going):
            self.end(self._first_error)


def _used(attempt: SumAttempt) -> Array:
    """A mask of the files in the results that an attempt has delivered, or is delivering."""
    demands = attempt.cohort.demands[np.flatnonzero(attempt.unfinished | attempt.served)]
    return np.asarray(np.bincount(demands.indices, minlength=demands.shape[1]) > 0)
