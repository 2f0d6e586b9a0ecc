"""A job of weighted sums whose client sends the whole matrix, and receives for every user."""

import numpy as np

from codedcast.errors import Error
from codedcast.master.cohort import Cohort
from codedcast.master.job import Scheduling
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

    def start_work(self, workers: list[Worker]) -> None:
        packed = self.spec.linear.demands
        demands = checked_matrix(packed, self.file_count, self.field, self._weights)
        users = np.arange(packed.rows)
        self.serve(Cohort(users, demands, [self.client], np.zeros_like(users)))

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
