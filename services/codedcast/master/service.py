"""A master on its folder of state."""

import contextlib
import secrets
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from codedcast.errors import InputError, JobError
from codedcast.master.machine import MasterMachine
from codedcast.runtime.metrics import Meter
from codedcast.runtime.service import Service
from codedcast.runtime.settings import Settings
from codedcast.storage.journal import Journal
from codedcast.storage.library import DurableStore
from codedcast.transport.base import Transport, run_loop


class MasterService(Service):
    """Also runs the standby gateway, in a thread of its own so that decoding delays no job."""

    def __init__(self, machine: MasterMachine, transport: Transport, gateway: Service) -> None:
        super().__init__(machine, transport)
        self._gateway = threading.Thread(target=lambda: run_loop(gateway.run()), daemon=True)

    def tick(self) -> None:
        super().tick()
        if self.machine.connected and not self._gateway.ident:
            self._gateway.start()


def fresh_first_id() -> int:
    return 1 + secrets.randbits(62)


@contextlib.contextmanager
def durable_master(
    state: Path, meter: Meter, budget: int, operators: Collection[str]
) -> Iterator[MasterMachine]:
    lock = FileLock(state / "lock", blocking=False)
    try:
        state.mkdir(mode=0o700, parents=True, exist_ok=True)
        (state / "files").mkdir(mode=0o700, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise JobError(f"another master is already running on the state in {state}") from None
    except OSError as error:
        raise InputError(f"can't keep the master's state in {state}: {error}") from error
    try:
        journal = Journal(state / "jobs.sqlite")
        with contextlib.closing(journal.database):
            files = DurableStore(journal, state / "files", budget)
            yield MasterMachine(Settings(), meter, journal, files, fresh_first_id(), operators)
    finally:
        lock.release()
