"""A user service reads its demand from a file, and writes each job's result into a folder."""

import contextlib
import fcntl
import os
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from codedcast.data.alignment import align
from codedcast.data.demands import load_user_demand
from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.runtime.metrics import Meter
from codedcast.runtime.service import Service, log
from codedcast.runtime.settings import Settings
from codedcast.storage.results import atomic_write, check_writable
from codedcast.transport.base import Transport
from codedcast.user.machine import Ended, Invited, UserMachine
from codedcast.wire import pb
from codedcast.wire.addresses import check_job_id, owner_of
from codedcast.wire.arrays import pack_matrix

_RESULT_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{12}\.npy")


@contextlib.contextmanager
def results_folder(out: Path) -> Iterator[None]:
    """Have `out` alone, since two users' results of one job have the same name."""
    try:
        out.mkdir(parents=True, exist_ok=True)
        folder = os.open(out, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"can't keep results in {out}: {error.strerror}") from error
    try:
        check_writable(out / "result.npy")
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another user service keeps its results in {out}") from None
        except OSError:  # A network file system may not lock folders.
            log.warning("can't lock %s; let no other user service write there", out)
        for draft in out.glob(".codedcast-*.part"):  # A killed service left it.
            draft.unlink(missing_ok=True)
        yield
    finally:
        os.close(folder)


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
        keep: int | None = None,
    ) -> None:
        self._name = owner_of(transport.address)
        self._demand, self._out, self._long = demand, out, long
        self._private, self._once, self._keep = private, once, keep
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
        if self._keep:
            with contextlib.suppress(OSError):  # The result is safe, and the next save tries again.
                self._prune(self._keep)

    def _prune(self, keep: int) -> None:
        results = [path for path in self._out.iterdir() if _RESULT_NAME.fullmatch(path.name)]
        for path in sorted(results, key=lambda it: (it.stat().st_mtime_ns, it))[:-keep]:
            path.unlink(missing_ok=True)

    def _on_invited(self, action: Invited) -> None:
        invitation = action.invitation
        others = [repr(name) for name in invitation.users if name != self._name]
        named = ", ".join(others) or "nobody else"
        unnamed = invitation.user_count - 1 - len(others)
        more = f" and {unnamed} more" if unnamed > 0 else ""
        function = invitation.function or "no function"
        log.info("%r: invited to job %s with %s%s", function, invitation.job, named, more)

    def _on_ended(self, action: Ended) -> None:
        if action.error:
            log.warning("job %s failed: %s", action.job, action.error)
        else:
            log.info("job %s is done: %s", action.job, self.path_of(action.job))
        if self._once and not self.ended:
            self.ended = action
            self.stopping.set()
