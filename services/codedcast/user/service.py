"""A user service reads its demand from a file, and writes each job's result into a folder."""

from pathlib import Path

import numpy as np

from codedcast.fields import Array
from codedcast.inputs.alignment import align
from codedcast.inputs.demands import load_user_demand
from codedcast.inputs.saving import atomic_write
from codedcast.node.metrics import Meter
from codedcast.node.service import Service, log
from codedcast.node.settings import Settings
from codedcast.transport.base import Transport
from codedcast.user.machine import Ended, Invited, UserMachine
from codedcast.wire import pb
from codedcast.wire.addresses import check_job_id, owner_of
from codedcast.wire.arrays import pack_matrix

_NAMES_LOGGED = 20


class UserService(Service):
    def __init__(
        self,
        transport: Transport,
        meter: Meter,
        demand: Path,
        out: Path,
        *,
        long: str | None = None,
        private: bool = False,
        once: bool = False,
    ) -> None:
        self._name = owner_of(transport.address)
        self._demand, self._out, self._long = demand, out, long
        self._private, self._once = private, once
        self.ended: Ended | None = None
        """With `once`, the job that stopped the service."""
        super().__init__(UserMachine(Settings(), meter, self._read, self._save), transport)
        self.performers |= {Invited: self._on_invited, Ended: self._on_ended}

    def path_of(self, job: str) -> Path:
        return self._out / f"{check_job_id(job)}.npy"

    def _read(self, invitation: pb.Invitation) -> pb.Demand:
        """The file is read for each job, so that it can be edited in between."""
        demands = load_user_demand(self._demand, self._name, invitation.field, self._long)
        weights = align(demands, list(invitation.file_names) or None, invitation.files)
        return pb.Demand(weights=pack_matrix(weights), private=self._private)

    def _save(self, job: str, result: Array) -> None:
        with atomic_write(self.path_of(job)) as file:
            np.save(file, result)

    def _on_invited(self, action: Invited) -> None:
        invitation = action.invitation
        others = [repr(name) for name in invitation.users if name != self._name]
        named = ", ".join(others[:_NAMES_LOGGED]) or "nobody else"
        more = f" and {len(others) - _NAMES_LOGGED} more" if len(others) > _NAMES_LOGGED else ""
        log.info("invited to job %s with %s%s", invitation.job, named, more)

    def _on_ended(self, action: Ended) -> None:
        if action.error:
            log.warning("job %s failed: %s", action.job, action.error)
        else:
            log.info("job %s is done: %s", action.job, self.path_of(action.job))
        if self._once and not self.ended:
            self.ended = action
            self.stopping.set()
