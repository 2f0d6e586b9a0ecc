"""Take a job in: check its `Open`, gather its files, and save it if it must outlive its client."""

from collections.abc import Callable, Iterable
from concurrent.futures import Future
from itertools import chain

from cachetools import LRUCache

from codedcast.errors import Error, JobError
from codedcast.master.records import Records, failed_status
from codedcast.runtime.machine import Effects
from codedcast.storage.blobs import BlobStore
from codedcast.storage.library import Arrivals, DurableStore
from codedcast.wire import pb
from codedcast.wire.blobs import digest_in, with_params
from codedcast.wire.limits import MOST_ACTIVE_JOBS, check_open
from codedcast.wire.packet import MalformedError, Packet


class Intake:
    """The only part of the master that changes its store of files.

    While the disk fails, an `Open` that needs it gets no answer, so the client sends it again. It
    is refused only if the fault lasts.
    """

    def __init__(
        self,
        effects: Effects,
        files: BlobStore,
        records: Records,
        admit: Callable[[str, Packet], None],
    ) -> None:
        """`admit` starts a job, or raises the reason to refuse it."""
        self._effects, self._files, self._records, self._admit = effects, files, records, admit
        self._saving: dict[str, list[bytes]] = {}
        self._syncing = False
        self._fault_of_client: LRUCache[str, BaseException] = LRUCache(MOST_ACTIVE_JOBS)
        self._stalled_since: LRUCache[str, float] = LRUCache(MOST_ACTIVE_JOBS)

    def on_pieces(self, client: str, packet: Packet) -> None:
        if not packet.header.job:
            self._effects.store(
                lambda: self._files.add(packet, self._effects.now),
                lambda outcome: self._note_fault(client, outcome.exception()),
            )

    def _note_fault(self, client: str, fault: BaseException | None) -> None:
        if isinstance(fault, MalformedError):
            raise fault
        if fault:
            self._fault_of_client[client] = fault
            self._effects.meter.count("storage_errors")

    def on_open(self, client: str, opening: Packet) -> None:
        self._run_or_refuse(client, opening, self._examine)

    def _run_or_refuse(
        self, client: str, opening: Packet, step: Callable[[str, Packet], None]
    ) -> None:
        job = opening.header.job
        try:
            step(client, opening)
        except Error as error:
            self._records.write(lambda: self._records.journal.closed(job))
            self._records.announce_ending(client, failed_status(job, error))

    def _examine(self, client: str, opening: Packet) -> None:
        spec: pb.Open = opening.header
        check_open(spec)
        keys = with_params(spec.files, spec)
        if spec.job in self._saving:
            self._refuse_if_fault_lasts(spec.job, self._records.fault)
        elif fault := self._fault_of_client.pop(client, None):
            self._refuse_if_fault_lasts(spec.job, fault)
        elif lacking := self._files.lacking(keys, self._effects.now):
            need = pb.Need(job=spec.job, serial=spec.serial, keys=map(digest_in, lacking))
            self._effects.send(client, need)
        elif spec.linear.users:
            # The client of user services may leave as soon as its job has been taken.
            self._save(client, opening, keys)
        else:
            self._admit(client, opening)

    def _refuse_if_fault_lasts(self, job: str, fault: BaseException | None) -> None:
        uptime, longest = self._effects.uptime, self._effects.settings.first_answer
        if fault and uptime - self._stalled_since.setdefault(job, uptime) > longest:
            raise JobError(f"the master can't keep this job on its disk: {fault}")

    def _save(self, client: str, opening: Packet, keys: list[bytes]) -> None:
        spec, records = opening.header, self._records

        def journal(fault: BaseException | None) -> None:
            self._note_fault(client, fault)
            if fault or spec.job in records.endings:
                del self._saving[spec.job]
            else:
                records.write(lambda: records.journal.opened(client, spec), admit)

        def admit() -> None:
            del self._saving[spec.job]
            if spec.job in records.endings:
                records.write(lambda: records.journal.closed(spec.job))
            else:
                self._run_or_refuse(client, opening, self._admit)

        self._saving[spec.job] = keys
        self._make_durable(lambda store: store.unsynced(keys), journal)

    def _make_durable(
        self,
        choose: Callable[[DurableStore], Arrivals],
        then: Callable[[BaseException | None], None],
    ) -> None:
        store = self._files
        if not (isinstance(store, DurableStore) and (files := choose(store))):
            then(None)
            return

        def commit(synced: Future[None]) -> None:
            if fault := synced.exception():
                then(fault)
            else:
                self._effects.store(lambda: store.commit(files), lambda it: then(it.exception()))

        self._effects.compute(lambda: store.sync(files), commit)

    def discard(self, key: bytes) -> None:
        """Drop a file that was found damaged, so that a client sends it again."""
        self._effects.store(lambda: self._files.remove([key]), self._count_fault)

    def tidy(self, in_use: Iterable[Iterable[bytes]]) -> None:
        """Get back within the budget, and make older files durable."""

        def synced(fault: BaseException | None) -> None:
            self._syncing = False
            self._effects.meter.count("storage_errors", bool(fault))

        now, kept = self._effects.now, chain(in_use, self._saving.values())
        self._effects.store(lambda: self._files.tidy(now, kept), self._count_fault)
        if not self._syncing:
            self._syncing = True
            self._make_durable(lambda store: store.settled(now), synced)

    def _count_fault(self, outcome: Future[None]) -> None:
        self._effects.meter.count("storage_errors", bool(outcome.exception()))
