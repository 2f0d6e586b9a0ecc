"""See that each private user gets its result from the gateway that decoded it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from codedcast.master.dispatch import MOST_SHORTAGES
from codedcast.runtime.machine import Effects, Retry
from codedcast.wire import pb


@dataclass
class _Pending:
    """One result that waits at a gateway."""

    gateway: str
    retry: Retry
    serial: int = 0
    """That of the latest delivery, and so also how often the result was sent."""


class Forwarding:
    """The results of one job that are on their way. The job owns it.

    It repairs as everything else does: a question follows the data into the user's queue, and the
    data is sent again only if the user answers that it lacks it.
    """

    def __init__(self, job: str, effects: Effects, addresses: Mapping[int, str]) -> None:
        """`addresses` is the job's own record of where each user is."""
        self._job, self._effects, self._addresses = job, effects, addresses
        self.pending: dict[int, _Pending] = {}

    def begin(self, users: list[int], gateway: str) -> None:
        self.pending |= {user: _Pending(gateway, Retry(self._effects)) for user in users}
        self.send(users)

    def send(self, users: Iterable[int], *, with_data: bool = True) -> None:
        targets = defaultdict(list)
        for user in users:
            pending = self.pending[user]
            pending.serial += with_data
            if with_data:
                pending.retry.reset()
            target = pb.Forward.Target(
                user=user, address=self._addresses[user], serial=pending.serial, with_data=with_data
            )
            targets[pending.gateway].append(target)
        for gateway, listed in targets.items():
            self._effects.send(gateway, pb.Forward(job=self._job, targets=listed))

    def on_shortage(self, user: int, serial: int) -> bool:
        """False once the result has been lost on its way too often."""
        if (pending := self.pending.get(user)) and pending.serial == serial:
            if serial > MOST_SHORTAGES:
                return False
            self.send([user])
        return True

    def tick(self) -> None:
        self.send([user for user, it in self.pending.items() if it.retry.is_due()], with_data=False)
