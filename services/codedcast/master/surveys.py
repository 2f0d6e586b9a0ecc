"""Hold back a job on a dataset until the workers have said which files they have."""

import functools
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from dataclasses import dataclass

from cachetools import LRUCache

from codedcast.data.datasets import NEEDS_FUNCTION, check_dataset_name
from codedcast.data.names import listed
from codedcast.errors import Error, InputError, JobError, JobTimeoutError
from codedcast.master.listings import UNHELD, Listing, UnheldError, choose_files
from codedcast.master.members import Member, Members, Names, describe, identity_of
from codedcast.master.pool import Pool, Worker
from codedcast.master.records import Records, failed_status
from codedcast.runtime.machine import Effects, Retry, outcome_of
from codedcast.wire import pb
from codedcast.wire.addresses import label_of, owner_of
from codedcast.wire.blobs import content_key
from codedcast.wire.limits import check_open, check_room_for_job
from codedcast.wire.packet import MalformedError, Packet
from codedcast.wire.problems import to_problem

_MOST_INLINE_FILES = 2000
_REMEMBERED_JOBS = 64
Files = tuple[list[str], list[bytes]]


@dataclass
class _Holder:
    """What the master knows of one worker's copy of one dataset."""

    worker: Worker
    retry: Retry
    asked: int = 0
    answered: int = 0
    """The serials of the latest survey, and of the latest that the worker has answered."""
    listing: Listing | None = None
    digest: bytes = b""


@dataclass
class _Pending:
    """A job that waits for listings which are newer than its `Open`."""

    client: str
    opening: Packet
    serial: int
    since: float
    choosing: bool = False


class Surveys:
    """Owns the listings of all datasets, and the jobs that wait for them. The master has one."""

    def __init__(
        self,
        effects: Effects,
        pool: Pool,
        records: Records,
        serials: Iterator[int],
        take_in: Callable[[str, Packet], None],
        operators: Collection[str],
    ) -> None:
        """`take_in` gets each `Open` once its files have been filled in."""
        self._effects, self._pool, self._records = effects, pool, records
        self._serials, self._take_in = serials, take_in
        self._operators, self._members = operators, Members(records, operators)
        self._holders: dict[str, dict[str, _Holder]] = {}
        """By dataset and address, the running workers that are members."""
        self._pending: dict[str, _Pending] = {}
        # A client sends its `Open` again after it has uploaded the params.
        self._chosen: LRUCache[tuple[str, str], Files] = LRUCache(_REMEMBERED_JOBS)

    def on_open(self, client: str, opening: Packet) -> None:
        spec: pb.Open = opening.header
        if files := self._chosen.get((client, spec.job)):
            self._take_in(client, _filled(opening, *files))
        elif spec.job not in self._pending:
            pending = _Pending(client, opening, next(self._serials), self._effects.uptime)
            self._pending[spec.job] = pending
            self._run_or_refuse(pending, self._admit)

    def status(self, sender: str, job: str) -> pb.Status | None:
        pending = self._pending.get(job)
        if not pending or owner_of(sender) != owner_of(pending.client):
            return None
        return pb.Status(job=job, state=pb.Status.WAITING, listing=True, waiting_for=["workers"])

    def on_listing(self, sender: str, packet: Packet) -> None:
        answer: pb.Listing = packet.header
        holder = self._holders.get(answer.dataset, {}).get(sender)
        if not holder or not holder.answered < answer.serial <= holder.asked:
            return
        if answer.HasField("files"):
            try:
                holder.listing = Listing.unpack(label_of(sender), answer.files)
            except ValueError as error:
                raise MalformedError("a listing's names and keys do not match") from error
            holder.digest = answer.digest
            holder.worker.datasets[answer.dataset] = holder.listing.holdings()
            self._note_files(answer.dataset, holder, holder.listing)
        if answer.digest == holder.digest:
            holder.answered = answer.serial
            self._advance_all()

    def _note_files(self, dataset: str, holder: _Holder, listing: Listing) -> None:
        member = self._members.of(holder.worker, dataset)
        in_use = {
            other.listing.folder
            for other in self._live(dataset)
            if other.listing and identity_of(other.worker) == identity_of(holder.worker)
        }
        names = listing.file_names(member.remembered)
        self._members.note_listing(member, listing.folder, names, in_use)

    def on_change(self, sender: str, packet: Packet) -> None:
        """The answer waits until the change has been saved."""
        answer = pb.MemberChanged(serial=packet.header.serial)
        try:
            if owner_of(sender) not in self._operators:
                raise InputError(
                    "only an operator may add or remove members: use the master's own login, or "
                    "one that it was given with --trust"
                )
            self._members.change(packet.header, self._waiting_members())
        except InputError as error:
            answer.problem.CopyFrom(to_problem(error))
        self._find_holders()
        self._records.write(lambda: None, lambda: self._effects.send(sender, answer))

    def _offers(self) -> Iterator[tuple[Worker, Member]]:
        for worker in self._pool.workers.values():
            for offer in worker.heartbeat.datasets:
                yield worker, self._members.of(worker, offer.name)

    def _waiting_members(self) -> list[Member]:
        waiting = (member for _, member in self._offers() if member.state == pb.Member.WAITING)
        return list({(member.dataset, str(member)): member for member in waiting}.values())

    def members(self) -> Iterator[pb.Member]:
        present = {(member.dataset, str(member)) for _, member in self._offers()}
        held: dict[str, Names] = {}
        for dataset in self._holders:
            listings = (holder.listing for holder in self._live(dataset) if holder.listing)
            held[dataset] = frozenset[str]().union(*(listing.keys for listing in listings))
        for member in *self._members, *self._waiting_members():
            described, files = describe(member), member.remembered
            described.present = (member.dataset, str(member)) in present
            described.files, described.unheld = (
                len(files),
                len(files.difference(held.get(member.dataset, ()))),
            )
            yield described

    def tick(self) -> None:
        """New holders are surveyed at once, so that the jobs that are running can use them."""
        self._find_holders()
        for dataset in self._holders:
            for holder in self._live(dataset):
                if holder.answered < holder.asked and holder.retry.is_due():
                    self._send_survey(dataset, holder)
        self._advance_all()

    def _find_holders(self) -> None:
        earlier, self._holders = self._holders, {}
        for worker, member in self._offers():
            dataset = member.dataset
            if member.state != pb.Member.ADDED:
                worker.memberships.discard(dataset)
                worker.datasets.pop(dataset, None)
                continue
            holder = earlier.get(dataset, {}).get(worker.address)
            if holder is None or holder.worker is not worker:
                holder = _Holder(worker, Retry(self._effects))
                worker.memberships.add(dataset)
                self._ask(dataset, holder, next(self._serials))
            self._holders.setdefault(dataset, {})[worker.address] = holder

    def _live(self, dataset: str) -> list[_Holder]:
        return [
            holder
            for address, holder in self._holders.get(dataset, {}).items()
            if self._pool.workers.get(address) is holder.worker
            and not holder.worker.heartbeat.leaving
        ]

    def _ask(self, dataset: str, holder: _Holder, serial: int) -> None:
        holder.asked = serial
        holder.retry.reset()
        self._send_survey(dataset, holder)

    def _send_survey(self, dataset: str, holder: _Holder) -> None:
        survey = pb.Survey(dataset=dataset, serial=holder.asked, known=holder.digest)
        self._effects.send(holder.worker.address, survey, urgent=True)

    def _run_or_refuse(self, pending: _Pending, step: Callable[[_Pending], None]) -> None:
        job = pending.opening.header.job
        if job in self._records.endings:  # It has been cancelled.
            self._pending.pop(job, None)
            return
        try:
            step(pending)
        except Error as error:
            self._pending.pop(job, None)
            self._records.announce_ending(pending.client, failed_status(job, error))

    def _admit(self, pending: _Pending) -> None:
        spec: pb.Open = pending.opening.header
        check_open(spec)
        check_dataset_name(spec.dataset)
        if not spec.functions:
            raise InputError(NEEDS_FUNCTION)
        check_room_for_job(len(self._pending) - 1)
        self._find_holders()
        for holder in self._live(spec.dataset):
            if holder.asked < pending.serial:
                self._ask(spec.dataset, holder, pending.serial)

    def _advance_all(self) -> None:
        for pending in list(self._pending.values()):
            self._run_or_refuse(pending, self._advance)

    def _advance(self, pending: _Pending) -> None:
        spec, uptime = pending.opening.header, self._effects.uptime
        if spec.timeout and uptime - pending.since > spec.timeout:
            raise JobTimeoutError(
                f"the job timed out after {spec.timeout:g} s, while it waited for the workers to "
                f"list dataset {spec.dataset!r}"
            )
        live = self._live(spec.dataset)
        if not live and not self._may_wait(pending):
            raise self._nobody_offers(spec)
        if self._members.unsaved and self._records.fault:
            # A master that restarted now would not know of some files, and would not miss them.
            if uptime - pending.since > self._effects.settings.outage:
                fault = self._records.fault
                raise JobError(f"the master can't keep the datasets' members on its disk: {fault}")
            return
        answered = all(holder.answered >= pending.serial for holder in live)
        if pending.choosing or not (live and answered) or uptime < self._pool.complete_from:
            return
        pending.choosing = True
        listings = [it.listing for it in live if it.listing]
        members = self._members.added(spec.dataset)
        goes_on = _may_lack_files(spec) and not self._may_wait(pending)
        work = functools.partial(choose_files, spec, listings, members, goes_on=goes_on)

        def finish(chosen: Future[Files]) -> None:
            self._run_or_refuse(pending, functools.partial(self._finish, chosen, goes_on))

        if sum(len(member.remembered) for member in members) > _MOST_INLINE_FILES:
            self._effects.compute(work, finish)
        else:
            finish(outcome_of(work))

    def _nobody_offers(self, spec: pb.Open) -> InputError:
        known = [name for name in self._holders if self._live(name)]
        files = f", so none holds {listed(spec.file_names[:])}" if spec.file_names else ""
        outside = {str(member) for _, member in self._offers() if member.dataset == spec.dataset}
        remedy = f"Start one with `--data {spec.dataset}=FOLDER`"
        if outside:
            remedy = f"An operator can add {listed(sorted(outside))} with `codedcast datasets add`"
        return InputError(
            f"no running worker offers dataset {spec.dataset!r}{files}; they offer "
            f"{listed(known) or 'none'}. {remedy}"
        )

    def _with_waiting_members(self, dataset: str, error: InputError) -> InputError:
        """The files that a job misses may be those of a worker that has not been added."""
        waiting = [str(member) for member in self._waiting_members() if member.dataset == dataset]
        if not waiting:
            return error
        hint = f"{listed(waiting)} must first be added, with `codedcast datasets add`"
        named = InputError(f"{error} ({hint})")
        named.file = error.file
        return named

    def _may_wait(self, pending: _Pending) -> bool:
        """Whether there is still time for a holder to start, or to reach a new master."""
        longest = self._effects.settings.wait_for_workers(begun=pending.opening.header.resumed)
        return self._effects.uptime - pending.since <= longest

    def _finish(self, chosen: Future[Files], goes_on: bool, pending: _Pending) -> None:
        spec: pb.Open = pending.opening.header
        pending.choosing = False
        may_go_on = _may_lack_files(spec) and not goes_on
        if isinstance(chosen.exception(), UnheldError) and (may_go_on or self._may_wait(pending)):
            return
        is_new = not (spec.resumed or spec.dataset_digest)
        if is_new and isinstance(error := chosen.exception(), InputError):
            raise self._with_waiting_members(spec.dataset, error)
        filled = None if chosen.exception() else _filled(pending.opening, *chosen.result())
        # A job that an earlier master began must go on with the same files.
        if spec.dataset_digest and not (
            filled and filled.header.dataset_digest == spec.dataset_digest
        ):
            if self._may_wait(pending):
                return
            chosen.result()
            raise JobError(f"the files of dataset {spec.dataset!r} changed while the job ran")
        self._chosen[pending.client, spec.job] = chosen.result()
        del self._pending[spec.job]
        if filled:
            self._take_in(pending.client, filled)


def _may_lack_files(spec: pb.Open) -> bool:
    """A job that an earlier master began with all its files needs them all again."""
    return spec.linear.keep_going and not spec.dataset_digest


def _filled(opening: Packet, names: list[str], keys: list[bytes]) -> Packet:
    spec = pb.Open()
    spec.CopyFrom(opening.header)
    spec.file_names[:], spec.dataset_keys[:] = names, keys
    if UNHELD not in keys:
        spec.dataset_digest = content_key("\0".join(names).encode() + b"".join(keys))
    return Packet(spec, opening.payload)
