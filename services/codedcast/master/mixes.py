"""An attempt at weighted sums: workers publish the mixes of one plan for one cohort of users."""

import functools
from collections.abc import Sequence
from typing import Protocol

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import Array, finishing_error
from codedcast.master.attempt import Attempt, Phase, lacking_among
from codedcast.master.cohort import Cohort
from codedcast.master.dispatch import Dispatcher
from codedcast.master.evidence import Evidence, OutputsDifferError
from codedcast.master.plans import Measurement
from codedcast.master.pool import Worker, link_rate, place
from codedcast.master.prepared import Prepared, Share
from codedcast.master.task import Owner, Task
from codedcast.planning.checks import magnitudes
from codedcast.runtime.machine import Effects
from codedcast.wire import pb
from codedcast.wire.addresses import label_of
from codedcast.wire.arrays import (
    dense_rows,
    pack_matrix,
    pack_outline,
    pack_vector,
    raw_bytes,
    unpack_vector,
)
from codedcast.wire.parts import whole_of


class Supervisor(Owner, Protocol):
    """What an attempt needs of its job."""

    effects: Effects
    dispatcher: Dispatcher
    file_count: int
    report: pb.Report
    to_evaluate: int
    tolerance: float

    def workers(self) -> list[Worker]: ...

    def has_worker(self, address: str) -> bool:
        """Whether the worker is alive, even if it is leaving."""

    def fresh_attempt_id(self) -> int: ...

    def assignment(self, files: Array) -> tuple[pb.Assign, list[bytes]]:
        """The part of a task that names these files, the function and the job's options."""

    def measured(self, measurement: Measurement) -> None: ...

    def report_for(self, receiver: str) -> pb.Report | None: ...

    def redo(self, attempt: "SumAttempt", users: Array, cause: str) -> None:
        """Serve the users of a mask again, since this attempt's sums can't be trusted for them."""

    def on_mismatch(self, attempt: "SumAttempt", error: OutputsDifferError) -> None:
        """This attempt has met two outputs that can't be added, so it can't go on."""

    def on_decoded(self, receiver: str, users: list[int], receipt: pb.Receipt) -> None:
        """The receiver has these users' results, unless the receipt has a problem."""


class SumAttempt(Attempt):
    """One run of a plan, owned by its job. It checks the plan before any sum may be used."""

    def __init__(
        self, job: Supervisor, cohort: Cohort, prepared: Prepared, dtype: str, tries: int
    ) -> None:
        """`dtype` is the least that outputs are widened to. `tries` attempts came before this."""
        super().__init__(job.fresh_attempt_id(), job.effects, job.dispatcher, cohort.receivers)
        self.job, self.cohort, self.prepared, self.tries = job, cohort, prepared, tries
        self.evidence = Evidence(job.file_count, dtype, job.name_of_file)
        self.rows = cohort.rows_by_receiver()
        self.unfinished = np.ones(len(cohort.users), bool)
        """The users who are neither served nor handed on to another attempt."""
        # A repair must cut its chunks in the same places, or a user would add a stretch twice.
        self.chunk_bytes = job.effects.settings.chunk_bytes_at(link_rate(job.workers()))
        self._heard: dict[str, Array] = {}
        self._stamps = np.zeros(prepared.plan.rate, np.uint64)
        self._clashed = np.zeros(len(cohort.users), bool)
        self._errors: Array | None = None
        """With a tolerance: transmissions × leaves, the most that workers' rounding has added."""

    def start(self, shares: list[Share]) -> None:
        for receiver in self.deliveries:
            self._send_decoding(receiver)
        # With nothing to send, one file is evaluated to learn the shape of the zeros.
        probe = Share(np.zeros(0, np.int64), np.zeros(1, int), dense_rows(np.zeros((1, 0))))
        self.run(self.tasks_for(shares or [probe], repair=self.tries > 0))

    def _send_decoding(self, receiver: str) -> None:
        rows = self.rows[receiver]
        self._heard[receiver], weights = self.prepared.decoding(rows)
        decoding = pb.Decoding(
            job=self.job.id,
            attempt=self.id,
            field=self.prepared.field.name,
            users=pack_vector(self.cohort.users[rows]),
            transmissions=pack_vector(self._heard[receiver]),
            weights=pack_matrix(weights),
        )
        self.effects.send(receiver, decoding)

    def tasks_for(
        self, shares: list[Share], *, repair: bool, only: dict[int, list[str]] | None = None
    ) -> list[Task]:
        """`only` has the receivers of each transmission, if they are not all who hear it."""
        tasks = [self._task(share, repair, only) for share in shares]
        if workers := self.job.workers():
            placed = place([task.inputs for task in tasks], workers)
            for task, worker in zip(tasks, placed, strict=True):
                task.preferred = worker.address
        return tasks

    def _task(self, share: Share, repair: bool, only: dict[int, list[str]] | None) -> Task:
        audiences, audience_of = self._audiences(share.transmissions, only)
        assign, inputs = self.job.assignment(share.files)
        assign.repair, assign.chunk_bytes = repair, self.chunk_bytes
        assign.mix.MergeFrom(
            pb.Mix(
                attempt=self.id,
                field=self.prepared.field.name,
                dtype=self.evidence.dtype,
                transmissions=pack_vector(share.transmissions),
                weights=pack_outline(share.weights),
                audiences=[pb.Audience(addresses=addresses) for addresses in audiences],
                audience_of=pack_vector(audience_of),
                checked=self.prepared.needs_checks,
                private=self.cohort.is_private,
            )
        )
        self._set_precision(assign.mix, share.transmissions)
        done = functools.partial(self._absorb, share)
        return Task(self.job, assign, inputs, done, share.files, raw_bytes(share.weights.data))

    def _set_precision(self, mix: pb.Mix, transmissions: Array) -> None:
        if self.job.tolerance and self.prepared.needs_checks:
            precision = self.job.tolerance * self.prepared.precisions[transmissions]
            mix.precision.CopyFrom(pack_vector(precision))

    def _audiences(
        self, transmissions: Array, only: dict[int, list[str]] | None
    ) -> tuple[list[Sequence[str]], Array]:
        """The different sets of receivers, and the index of each transmission's set."""
        receivers, listeners = self.cohort.receivers, self.prepared.plan.listeners
        if len(receivers) == 1:
            return [receivers], np.zeros(len(transmissions), np.uint8)
        indices: dict[Sequence[str], int] = {}
        audience_of = []
        for number, whole in zip(transmissions.tolist(), whole_of(transmissions), strict=True):
            rows = listeners.indices[listeners.indptr[whole] : listeners.indptr[whole + 1]]
            reached = dict.fromkeys(self.cohort.receiver_of[rows].tolist())
            audience = tuple(only[number] if only else (receivers[it] for it in reached))
            audience_of.append(indices.setdefault(audience, len(indices)))
        return list(indices), np.array(audience_of, np.uint32)

    def _absorb(self, share: Share, worker: str, outcome: pb.Outcome) -> None:
        mixed = outcome.mixed
        if self._is_reported_discreetly:
            # A sum that needs more or fewer bytes than usual would show how large a weight is.
            for tally in self.job.report.counts, self.job.report.shares[label_of(worker)]:
                tally.transmitted_bytes = max(0, tally.transmitted_bytes - mixed.telling_bytes)
        if self.phase is not Phase.COMPUTING:
            if mixed.must_widen or mixed.mismatch or self.evidence.disagrees(share.files, mixed):
                # The outputs have changed since the check, so these sums can't be completed.
                self.evidence.dtype = mixed.dtype or self.evidence.dtype
                self._serve_anew(self.unfinished.copy(), "clash")
        elif self._accept(share.files, mixed):
            self._note_stamps(share.transmissions, unpack_vector(mixed.stamps))
            if len(errors := unpack_vector(mixed.errors)):
                self._note_errors(share.transmissions, errors.reshape(len(share.transmissions), -1))

    def _accept(self, files: Array, mixed: pb.Mixed) -> bool:
        """Whether these outputs go with the others. If not, the job takes the users over."""
        disagrees = self.evidence.disagrees(files, mixed)
        try:
            fits = self.evidence.accept(files, mixed)
        except OutputsDifferError as error:
            self.job.on_mismatch(self, error)
            return False
        if fits and not disagrees:
            return True
        # A file must have one value for all users, so nobody is served from this attempt.
        cause = "failed_check" if fits else "wider_outputs"
        self._serve_anew(
            self.unfinished.copy(), cause if self.phase is Phase.COMPUTING else "clash"
        )
        return False

    def _note_stamps(self, transmissions: Array, stamps: Array) -> None:
        self._stamps[transmissions] = stamps

    def _note_errors(self, transmissions: Array, errors: Array) -> None:
        if self._errors is None:
            self._errors = np.zeros((self.prepared.plan.rate, errors.shape[1]))
        self._errors[transmissions] = errors

    def check(self) -> None:
        self.job.measured(self.evidence.measurement())
        overflowing, unsound = self.prepared.overflowing(self.evidence.peaks), self._unsound_users()
        if self._is_reported_discreetly:
            self._count_deliveries()
            self.cohort = self.cohort._replace(is_concealed=bool((overflowing | unsound).any()))
        self._serve_anew(overflowing, "overflow")
        self._serve_anew(unsound, "failed_check")

    @property
    def _is_reported_discreetly(self) -> bool:
        """Whether the job's report counts this work, and must not show its users' weights."""
        return self.cohort.is_private and not self.cohort.is_concealed

    def _count_deliveries(self) -> None:
        """Private users' deliveries are counted beforehand, so no failed check changes them."""
        structures, form_of = self.evidence.own_forms.of_sums(self.cohort.demands)
        sizes = np.array([structure.nbytes for structure in structures])
        counts = self.job.report.counts
        counts.deliveries += self.prepared.plan.listeners.nnz
        counts.delivered_bytes += int(sizes[form_of].sum())

    def _unsound_users(self) -> Array:
        seen = self.evidence
        tolerances = seen.tolerances(self.job.tolerance)
        return self.prepared.unsound(seen.peaks, seen.leaf_dtypes, tolerances, self._errors)

    def _serve_anew(self, users: Array, cause: str) -> None:
        if (users := users & self.unfinished).any():
            self.leave_out(users)
            self.job.redo(self, users, cause)

    def leave_out(self, users: Array) -> None:
        """Stop serving the users of a mask."""
        self.unfinished &= ~users
        for index in np.unique(self.cohort.receiver_of[users]).tolist():
            receiver = self.cohort.receivers[index]
            if not self.unfinished[self.rows[receiver]].any():
                self.dismiss(receiver)

    def unfinished_rows(self, receiver: str) -> Array:
        rows = self.rows[receiver]
        return np.asarray(rows[self.unfinished[rows]])

    def verdict(self, receiver: str, serial: int) -> pb.Verdict:
        rows = self.unfinished_rows(receiver)
        verdict = pb.Verdict(
            job=self.job.id,
            attempt=self.id,
            serial=serial,
            users=pack_vector(self.cohort.users[rows]),
            stamps=pack_vector(self._stamps[self._heard[receiver]]),
            dtype=self.evidence.dtype,
            shape=self.evidence.form.shape,
            structure=self.evidence.form.structure,
            report=self.job.report_for(receiver),
            integral=pack_vector(self.evidence.ever_integral),
        )
        if verdict.HasField("report"):
            verdict.digests.CopyFrom(pack_vector(self.evidence.digests))
        if self.cohort.is_private or self.prepared.is_coded_over_reals:
            self._describe_results(verdict, self.cohort.demands[rows])
        return verdict

    def _describe_results(self, verdict: pb.Verdict, demands: csr_array) -> None:
        """Say what form each user's result takes, and how far it may be moved to finish it."""
        dtypes, form_of = [self.evidence.leaf_dtypes()], np.zeros(demands.shape[0], np.uint32)
        if self.cohort.is_private:
            structures, form_of = self.evidence.own_forms.of_sums(demands)
            dtypes = [structure.dtypes for structure in structures]
            verdict.form_of.CopyFrom(pack_vector(form_of))
            for structure, own in zip(structures, dtypes, strict=True):
                widest = np.result_type(*set(own) or [self.evidence.dtype])
                verdict.forms.add(dtype=widest.str, structure=structure.pack())
        if self.prepared.is_coded_over_reals:
            shares = np.array([list(map(finishing_error, own)) for own in dtypes])
            reach = shares[form_of] * (magnitudes(demands) @ self.evidence.peaks)
            verdict.reach.CopyFrom(pack_vector(reach))

    def shortage(self, receiver: str, receipt: pb.Receipt) -> list[int]:
        if receipt.lacks_decoding:
            self._send_decoding(receiver)
            return list(self._heard[receiver].tolist())
        return lacking_among(self._heard[receiver], receipt)

    def repair_tasks(self, lacked_by: dict[int, list[str]]) -> list[Task]:
        lost = np.array(sorted(lacked_by))
        lost = lost[np.argsort(self.prepared.plan.server_of[lost], kind="stable")]
        runs = np.array_split(lost, min(len(lost), len(self.job.workers()) or 1))
        shares = [self.prepared.share(run) for run in runs]
        return self.tasks_for(shares, repair=True, only=lacked_by)

    def on_received(self, receiver: str, receipt: pb.Receipt) -> None:
        rows = self.unfinished_rows(receiver)
        clashed = np.isin(self.cohort.users[rows], unpack_vector(receipt.clashed))
        self._clashed[rows[clashed]] = True
        self.unfinished[rows[~clashed]] = False
        self.job.on_decoded(receiver, self.cohort.users[rows[~clashed]].tolist(), receipt)

    def tick(self) -> None:
        # Clashes are gathered over a tick, so that one new attempt serves them all.
        self._serve_anew(self._clashed, "clash")
        super().tick()
