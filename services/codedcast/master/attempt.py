"""One run of one plan for some of a job's users.

Once every task has reported, the master checks the plan against what the workers saw, and sends
each host a verdict. The host answers with what it still lacks, and that is sent again.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.master.job import Job
from codedcast.master.plans import Measurement
from codedcast.master.pool import link_rate, place
from codedcast.master.prepared import Prepared, Share
from codedcast.master.task import Task
from codedcast.runtime.machine import Retry
from codedcast.wire import pb
from codedcast.wire.arrays import (
    Rows,
    dense_rows,
    pack_matrix,
    pack_outline,
    pack_vector,
    raw_bytes,
    unpack_vector,
)
from codedcast.wire.packet import MalformedError

_NO_INDICES = np.zeros(0, np.int64)


class Supervisor(Protocol):
    """What an attempt tells its job."""

    def redo(self, attempt: "Attempt", users: Array, cause: str) -> None: ...

    def measured(self, measurement: Measurement) -> None: ...


@dataclass
class _Hearing:
    """One host's part."""

    rows: Array
    transmissions: Array
    weights: Rows
    retry: Retry
    serial: int = 0
    lacking: Array | None = None


class Attempt:
    def __init__(
        self,
        job: Job,
        supervisor: Supervisor,
        prepared: Prepared,
        users: Array,
        hosts: Sequence[str],
        dtype: str,
        tries: int,
    ) -> None:
        """`hosts` has one address for all `users`, or one for each. `tries` came before this."""
        self.id = next(job.office.ids)
        self.prepared, self.users, self.dtype, self.tries = prepared, users, dtype, tries
        self.suspect: int | None = None
        """A file whose outputs have been seen to differ."""
        self._job, self._supervisor, self._hosts = job, supervisor, hosts
        # A repair must cut its chunks in the same places, or a user would add a stretch twice.
        self._chunk_bytes = job.effects.settings.chunk_bytes_at(link_rate(job.workers()))
        plan, files = prepared.plan, job.file_count
        self._peaks = np.full(files, np.inf)
        self._digests = np.zeros(files, np.uint64)
        self._seen, self._unsteady = np.zeros((2, files), bool)
        self._stamps = np.zeros(plan.rate, np.uint64)
        self._form: tuple[pb.Mixed, int] | None = None
        self._seconds, self._evaluations = 0.0, 0
        self._tasks: set[Task] = set()
        self._passed: Array | None = None
        self._clashed: list[int] = []
        self.hearings = {host: self._hearing(row) for row, host in enumerate(hosts)}

    def _hearing(self, row: int) -> _Hearing:
        hosted = self._job.hosted
        rows = np.arange(len(self.users)) if hosted else np.array([row])
        transmissions, weights = self.prepared.decoding(None if hosted else row)
        return _Hearing(rows, transmissions, weights, Retry(self._job.effects))

    def start(self, shares: list[Share]) -> None:
        for host in self.hearings:
            self._send_decoding(host)
        # With nothing to send, one file is evaluated to learn the shape of the zeros.
        probe = Share(_NO_INDICES, np.zeros(1, int), dense_rows(np.zeros((1, 0))))
        self._dispatch(shares or [probe], repair=self.tries > 0)

    def _send_decoding(self, host: str) -> None:
        hearing = self.hearings[host]
        decoding = pb.Decoding(
            job=self._job.id,
            attempt=self.id,
            field=self.prepared.field.name,
            users=pack_vector(self.users[hearing.rows]),
            transmissions=pack_vector(hearing.transmissions),
            weights=pack_matrix(hearing.weights),
        )
        self._job.effects.send(host, decoding)

    def _dispatch(
        self, shares: list[Share], *, repair: bool, only: dict[int, list[str]] | None = None
    ) -> None:
        job = self._job
        tasks = [self._task(share, repair, only) for share in shares]
        if workers := job.workers():
            placed = place([task.inputs for task in tasks], workers)
            for task, worker in zip(tasks, placed, strict=True):
                task.preferred = worker.address
        self._tasks.update(tasks)
        job.to_evaluate += sum(len(share.files) for share in shares)
        job.office.dispatcher.submit(tasks)

    def _task(self, share: Share, repair: bool, only: dict[int, list[str]] | None) -> Task:
        job, files = self._job, share.files
        audiences, audience_of = self._audiences(share.transmissions, only)
        inputs, bundle_of, place_of = _blobs_of(job, files)
        assign = pb.Assign(
            repair=repair,
            chunk_bytes=self._chunk_bytes,
            function=job.functions[0] if job.functions else None,
            params=job.spec.params,
            inputs=inputs,
            mix=pb.Mix(
                attempt=self.id,
                field=self.prepared.field.name,
                dtype=self.dtype,
                transmissions=pack_vector(share.transmissions),
                weights=pack_outline(share.weights),
                audiences=[pb.Audience(addresses=addresses) for addresses in audiences],
                audience_of=pack_vector(audience_of),
                checked=self.prepared.needs_checks,
                bundle_of=bundle_of,
                place_of=place_of,
            ),
        )
        done = functools.partial(self._on_done, share)
        weights = raw_bytes(share.weights.data)
        return Task(job, assign, inputs, done, lambda at: job.name_of_file(files.item(at)), weights)

    def _audiences(
        self, transmissions: Array, only: dict[int, list[str]] | None
    ) -> tuple[list[tuple[str, ...]], Array]:
        if self._job.hosted:
            return [tuple(self._hosts)], np.zeros(len(transmissions), np.uint8)
        listeners = self.prepared.plan.listeners
        numbers: dict[tuple[str, ...], int] = {}
        audience_of = []
        for number in transmissions.tolist():
            rows = listeners.indices[listeners.indptr[number] : listeners.indptr[number + 1]]
            audience = only[number] if only else [self._hosts[row] for row in rows.tolist()]
            audience_of.append(numbers.setdefault(tuple(audience), len(numbers)))
        return list(numbers), np.array(audience_of, np.uint32)

    def _on_done(self, share: Share, task: Task, _worker: str, outcome: pb.Outcome) -> None:
        self._tasks.remove(task)
        mixed = outcome.mixed
        if mixed.HasField("digests"):
            self._compare(share, mixed)
        if self._passed is None:
            if not self._agrees(share, mixed):
                self._supervisor.redo(self, self.users, "wider_outputs")
                return
            self._absorb(share, mixed)
            if not self._tasks:
                self._judge()
        elif mixed.must_widen:
            # The outputs have changed since they were judged, so these sums can't be completed.
            self.dtype = mixed.dtype
            self._clashed += [it for host in self.hearings for it in self._passed_users(host)]
            self.hearings.clear()
        elif not self._tasks:
            self._send_verdicts()

    def _compare(self, share: Share, mixed: pb.Mixed) -> None:
        differs = self._seen[share.files] & (
            self._digests[share.files] != unpack_vector(mixed.digests)
        )
        if differs.any():
            self._unsteady[share.files[differs]] = True
            self.suspect = int(share.files[differs][0])

    def _agrees(self, share: Share, mixed: pb.Mixed) -> bool:
        """Whether all outputs so far have one dtype. Raises if they differ in shape."""
        first, file = self._form = self._form or (mixed, int(share.files[0]))
        if mixed.must_widen or mixed.dtype != first.dtype:
            self.dtype = np.promote_types(mixed.dtype, first.dtype).str
            return False
        if mixed.shape != first.shape:
            name_of = self._job.name_of_file
            raise InputError(
                f"outputs differ in shape: that of {name_of(file)} is {tuple(first.shape)}, and "
                f"that of {name_of(int(share.files[0]))} is {tuple(mixed.shape)}"
            )
        self.dtype = mixed.dtype
        return True

    def _absorb(self, share: Share, mixed: pb.Mixed) -> None:
        files = share.files
        if self.prepared.needs_checks:
            earlier = np.where(self._seen[files], self._peaks[files], 0)
            self._peaks[files] = np.maximum(unpack_vector(mixed.peaks), earlier)
        if self.prepared.needs_checks or mixed.HasField("digests"):
            self._digests[files], self._seen[files] = unpack_vector(mixed.digests), True
        self._stamps[share.transmissions] = unpack_vector(mixed.stamps)
        self._seconds += mixed.seconds_evaluating
        self._evaluations += len(files)

    def _judge(self) -> None:
        size = int(np.prod(self._shape())) * np.dtype(self.dtype).itemsize
        self._supervisor.measured(Measurement(self._seconds / self._evaluations, size))
        overflowing = self.prepared.overflowing(self._peaks)
        unsound = self.prepared.unsound(self._peaks, self._unsteady, self.dtype) & ~overflowing
        passed = self._passed = ~(overflowing | unsound)
        self.hearings = {host: it for host, it in self.hearings.items() if passed[it.rows].any()}
        self._send_verdicts()
        for users, cause in (overflowing, "overflow"), (unsound, "failed_check"):
            if users.any():
                self._supervisor.redo(self, self.users[users], cause)

    def _shape(self) -> Sequence[int]:
        return self._form[0].shape if self._form else ()

    def _passed_users(self, host: str) -> Array:
        rows = self.hearings[host].rows
        return _NO_INDICES if self._passed is None else self.users[rows[self._passed[rows]]]

    def _send_verdicts(self) -> None:
        for host, hearing in self.hearings.items():
            if hearing.lacking is None:
                hearing.serial = next(self._job.office.ids)
                hearing.retry.reset()
                self._send_verdict(host)

    def _send_verdict(self, host: str) -> None:
        hearing = self.hearings[host]
        verdict = pb.Verdict(
            job=self._job.id,
            attempt=self.id,
            serial=hearing.serial,
            users=pack_vector(self._passed_users(host)),
            stamps=pack_vector(self._stamps[hearing.transmissions]),
            dtype=self.dtype,
            shape=self._shape(),
            report=self._job.report_so_far() if self._job.hosted else None,
        )
        self._job.effects.send(host, verdict)

    def on_shortage(self, host: str, receipt: pb.Receipt) -> None:
        hearing = self.hearings[host]
        current = receipt.serial and receipt.serial == hearing.serial
        if not (current and self._job.may_send_again(host)):
            return
        hearing.serial = 0
        if receipt.lacks_decoding:
            self._send_decoding(host)
            hearing.lacking = hearing.transmissions
        else:
            hearing.lacking = np.intersect1d(unpack_vector(receipt.lacking), hearing.transmissions)

    def on_decoded(self, host: str, receipt: pb.Receipt) -> list[int]:
        """Returns the users who now have their results."""
        if self._passed is None:
            raise MalformedError("a receipt came before its verdict")
        users = self._passed_users(host)
        clashed = np.isin(users, unpack_vector(receipt.clashed))
        self._clashed += users[clashed].tolist()
        del self.hearings[host]
        return list(users[~clashed].tolist())

    def nudge(self, host: str) -> None:
        """The host is back after an absence."""
        if host in self.hearings:
            self.hearings[host].retry.hasten()

    def tick(self) -> None:
        # Hosts' troubles are gathered over a tick, so that one repair serves them all.
        if self._clashed:
            clashed, self._clashed = np.sort(self._clashed), []
            self._supervisor.redo(self, clashed, "clash")
        if self._tasks or self._passed is None:
            return
        lacked_by: dict[int, list[str]] = {}
        short = False
        for host, hearing in self.hearings.items():
            if hearing.lacking is not None:
                for number in hearing.lacking.tolist():
                    lacked_by.setdefault(number, []).append(host)
                hearing.lacking, short = None, True
            elif hearing.retry.is_due():
                self._send_verdict(host)
        if lacked_by:
            self._job.effects.meter.count("repairs", label="lost_data")
            lost = np.array(sorted(lacked_by))
            lost = lost[np.argsort(self.prepared.plan.server_of[lost], kind="stable")]
            runs = np.array_split(lost, min(len(lost), len(self._job.workers()) or 1))
            self._dispatch([self.prepared.share(run) for run in runs], repair=True, only=lacked_by)
        elif short:
            self._send_verdicts()

    def abandon(self) -> None:
        for task in sorted(self._tasks, key=lambda it: it.assign.task):
            self._job.office.dispatcher.cancel(task)


def _blobs_of(job: Job, files: Array) -> tuple[list[bytes], pb.Vector | None, pb.Vector | None]:
    """The keys of these files or of their bundles, and where in those bundles each file is."""
    per_bundle = job.spec.linear.bundling.files_per_bundle
    if not per_bundle:
        return [job.files[file] for file in files.tolist()], None, None
    bundles, bundle_of = np.unique(files // per_bundle, return_inverse=True)
    keys = [job.files[bundle] for bundle in bundles.tolist()]
    return keys, pack_vector(bundle_of.astype(np.int32)), pack_vector(files % per_bundle)
