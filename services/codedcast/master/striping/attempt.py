"""An attempt at weighted sums that takes each stripe from whichever workers are ready.

Each worker runs one task and keeps its mixes. The master then grants stripes, and tells the
receivers how to decode each one once its mixes have left the workers' links.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import REAL, Array
from codedcast.master.attempt import Phase
from codedcast.master.cohort import Cohort
from codedcast.master.mixes import SumAttempt, Supervisor
from codedcast.master.pool import Worker
from codedcast.master.prepared import Prepared, Share
from codedcast.master.striping.choice import QUICK_SECONDS, Striping
from codedcast.master.striping.crew import Crew, Holder
from codedcast.master.striping.links import Grant, Stripe
from codedcast.master.striping.messages import Routes, Solved
from codedcast.master.striping.schedule import Schedule
from codedcast.master.task import Task
from codedcast.planning.checks import CodeBound
from codedcast.planning.subsets import Subsets
from codedcast.wire import pb
from codedcast.wire.arrays import Rows, pack_vector, unpack_vector
from codedcast.wire.stripes import position

# Recipes are sent together until their stripes hold this many bytes of each mix.
_RECIPES_BYTES = 256 << 10
# Spare workers are called once the first ones are this late, or have been sending for this long.
# A short vector's tasks are so quick that a late one has more often been paused than lost.
_GRACE_SECONDS, _SHORT_GRACE_SECONDS = 0.15, 0.5


class StripedAttempt(SumAttempt):
    """Joins a crew of workers to a schedule of stripes. Its job owns it, as it does any attempt."""

    def __init__(
        self,
        job: Supervisor,
        cohort: Cohort,
        prepared: Prepared,
        dtype: str,
        tries: int,
        striping: Striping,
    ) -> None:
        super().__init__(job, cohort, prepared, dtype, tries)
        self._codes, self._with_spares = striping.codes, striping.with_spares
        self._subsets = [Subsets(code, rounded=bool(job.tolerance)) for code in self._codes]
        self._routes = Routes(self._codes, cohort, self.rows)
        self._crew = Crew(job, self._codes, self._task_of, striping.most_workers)
        sends_unasked = not (striping.with_spares or job.tolerance)
        self._short_bytes = striping.short_bytes if sends_unasked else -1
        self._rate = striping.rate
        self._schedule = Schedule(self._subsets, self.effects.settings.chunk_bytes)
        self._seen = np.zeros(job.file_count, bool)
        self._unwatched = set(range(len(self._codes)))
        """The codes of which some output has not been reported yet."""
        self._unsound = np.zeros(len(cohort.users), bool)
        self._rounded_leaves: dict[int, Array] = {}
        """For each code that is held to the bound, the leaves that a tolerance applies to."""
        self._solved: list[Solved] = []
        """The stripes whose recipes have not been sent yet."""
        self._stripes: dict[int, Stripe] = {}
        """By position, every stripe that has been sent."""
        self._sending_since = math.inf
        self._workers: set[str] = set()
        self._workers_reported = 0

    def start(self, shares: list[Share]) -> None:
        self._workers_reported = len(shares)
        for receiver in self.deliveries:
            self._send_decoding(receiver)
        self._crew.start(with_spares=self._with_spares)

    def _send_decoding(self, receiver: str) -> None:
        self._heard[receiver], codes = np.zeros(0, np.intp), self._routes.codes_of(receiver)
        decoding = pb.Decoding(
            job=self.job.id,
            attempt=self.id,
            field=self.prepared.field.name,
            users=pack_vector(self.cohort.users[self.rows[receiver]]),
            codes=codes,
            terms=sum(self._codes[code].rank for code in codes) or 1,
        )
        self.effects.send(receiver, decoding)

    def _audiences(
        self, transmissions: Array, only: dict[int, list[str]] | None
    ) -> tuple[list[Sequence[str]], Array]:
        """A task's mixes go to nobody, so they stay with its worker."""
        return [()], np.zeros(len(transmissions), np.uint8)

    def _set_precision(self, mix: pb.Mix, transmissions: Array) -> None:
        """Mixes are rounded only as they are granted, once their subset is known."""
        mix.ClearField("tolerance")

    def _task_of(self, holder: Holder) -> Task:
        number, role, _ = holder.post
        code, mixes = self._codes[number], np.array(role.mixes)
        used = code.mixes[mixes].any(axis=0)
        rows = Rows.of(csr_array(code.mixes[mixes][:, used].T))
        task = self._task(Share(mixes, code.files[used], rows), self.tries > 0, None)
        task.done = functools.partial(self._on_ready, holder, code.files[used])
        task.assign.chunk_bytes = self.effects.settings.chunk_bytes
        holding = task.assign.mix.holding
        holding.code, holding.short_bytes = number, max(self._short_bytes, 0)
        if self._short_bytes >= 0 and not self._crew.has_spares:
            for mix in sorted(code.first_subset.intersection(role.mixes)):
                part = self._routes.add_part(holding.if_short, number, mix, self.deliveries)
                part.repair = self.tries > 0
        return task

    def _on_ready(self, holder: Holder, files: Array, worker: str, outcome: pb.Outcome) -> None:
        mixed = outcome.mixed
        if not self._accept(files, mixed):
            return
        self._crew.note_ready(holder, worker, unpack_vector(mixed.stamps).tolist())
        self._note_worker(worker)
        if not self._seen.any():
            self._schedule.measure(
                math.prod(mixed.shape), np.dtype(mixed.dtype).itemsize, self._rate
            )
            self._sending_since = self.effects.uptime
        self._seen[files] = True
        self._watch()
        self._schedule.add(worker, holder.post.code, holder.post.role.mixes)
        if self._is_short:
            self._take_short(holder.post.code)
            self._note_delay(worker, self.effects.uptime - holder.started - outcome.seconds)
        self._advance()

    def _note_worker(self, worker: str) -> None:
        self._workers.add(worker)
        if len(self._workers) > self._workers_reported:
            self._workers_reported += 1
            self.job.report.workers += 1

    def _watch(self) -> None:
        """Once all of a code's outputs have been seen, its subsets can be held to the bound."""
        for number in [it for it in self._unwatched if self._seen[self._codes[it].files].all()]:
            self._unwatched.remove(number)
            if self.prepared.field is REAL:
                code = self._codes[number]
                others = sum(it.rank for it in self._codes if it is not code)
                seen = self.evidence.peaks[code.files], self.evidence.leaf_dtypes()
                tolerances = self.evidence.tolerances(self.job.tolerance)
                self._rounded_leaves[number] = np.asarray(tolerances) > 0
                bound = CodeBound(code.demands, *seen, tolerances, others)
                self._unsound[self._subsets[number].watch(bound.slack)] = True

    @property
    def _is_short(self) -> bool:
        return self._schedule.vector_bytes <= self._short_bytes

    def _all_sent_unasked(self) -> bool:
        """Whether grants would only repeat what the workers that are ready have sent."""
        ready = [it.task.assign.mix.holding for it in self._crew.holders if it.stamps]
        return all(holding.if_short.parts for holding in ready) and not self._crew.has_lost_one

    def _note_delay(self, address: str, seconds: float) -> None:
        """A vector that passed for short has taken long, so later ones must not pass for that."""
        size = self._schedule.vector_bytes
        if seconds > QUICK_SECONDS and size > self._short_bytes / 8:
            for worker in self.job.workers():
                if worker.address == address:
                    worker.observed_rate = max(size / seconds, self._rate / 4)

    def _take_short(self, number: int) -> None:
        """Close a code if its first workers have all sent their whole vectors unasked."""
        own = [it for it in self._crew.holders if it.post.code == number]
        sent = {
            part.mix: holder.stamps[part.mix]
            for holder in own
            for part in (holder.task.assign.mix.holding.if_short.parts if holder.stamps else ())
        }
        if sent.keys() == self._codes[number].first_subset and self._schedule.is_untouched(number):
            self._solve(self._schedule.skip(number), sent)

    def on_served(self, worker: str, served: pb.Served) -> None:
        link = self._schedule.links.get(worker)
        grant = link and link.answer(served.serial, self.effects.uptime, served.bytes)
        counts = pb.Counts(transmitted_bytes=served.bytes)
        self.job.credit(worker, counts, grant.seconds if grant else 0)
        if grant and served.lacking:
            self._lose(worker)
        elif grant:
            for stripe in self._schedule.note_sent(grant):
                self._solve(stripe, {part.mix: part.stamp for part in stripe.parts})
        self._advance()

    def _solve(self, stripe: Stripe, stamps: dict[int, int]) -> None:
        code = self._codes[stripe.code]
        decoding = self._subsets[stripe.code].decoding(frozenset(stamps))
        if decoding is None:
            raise AssertionError("a stripe was opened with a subset that does not decode")
        self._solved.append(Solved(stripe, dict(sorted(stamps.items())), decoding))
        self._stripes[position(stripe.code, stripe.start)] = stripe
        stripe.parts, stripe.errors = [], {}
        if stripe.stop == self._schedule.length:
            again = self.tries or stripe.receivers is not None
            kind = "retransmissions" if again else "transmissions"
            self.job.add_counts(pb.Counts(**{kind: code.rank}))

    def _unfinished_codes(self) -> list[int]:
        return list(filter(self._schedule.is_unfinished, range(len(self._codes))))

    def _advance(self) -> None:
        if self.phase not in (Phase.COMPUTING, Phase.REPAIRING):
            return
        if not self._unfinished_codes():
            self._send_recipes()
            self._crew.cancel_waiting()
            self.run([])
            return
        if not self._crew.has_spares and self._needs_spares():
            self._add_spares()
        if self.phase is Phase.REPAIRING or not (self._is_short and self._all_sent_unasked()):
            for grant in self._schedule.grants(self.effects.uptime):
                self._send_grant(grant)
        lengths = sum(it.stripe.length for it in self._solved)
        if lengths * self._schedule.itemsize >= _RECIPES_BYTES:
            self._send_recipes()

    def _needs_spares(self) -> bool:
        """Whether they would be ready in time to shorten the job."""
        schedule, links = self._schedule, self._schedule.links.values()
        grace = _SHORT_GRACE_SECONDS if self._is_short else _GRACE_SECONDS
        if self._crew.lacks_workers(grace) or any(link.overdue for link in links):
            return True
        if not links or self._is_short:
            return False
        sending = self.effects.uptime - self._sending_since
        if sending > _GRACE_SECONDS and any(link.rate for link in links):
            return schedule.seconds_left() > self._crew.longest + _GRACE_SECONDS
        # Copies of a mix are of use only to slow workers, and those are not known yet.
        expected = schedule.vector_bytes / self._rate
        tiles = all(code.has_windows for code in self._codes)
        return tiles and expected > QUICK_SECONDS + self._crew.longest

    def _add_spares(self) -> None:
        links = self._schedule.links.items()
        seen = {worker: 0 if it.overdue else it.byte_rate for worker, it in links if it.rate}
        self._crew.add_spares(self._unfinished_codes(), seen)

    def _send_grant(self, grant: Grant) -> None:
        worker = grant.link.worker
        message = pb.Grant(job=self.job.id, attempt=self.id, serial=grant.serial)
        for part in grant.parts:
            stripe = part.stripe
            holder = self._crew.holder_of(worker, stripe.code, part.mix)
            among = (
                self.deliveries.keys() & stripe.receivers if stripe.receivers else self.deliveries
            )
            asked = self._routes.add_part(message, stripe.code, part.mix, among)
            asked.task, asked.stripe = holder.task.assign.task, stripe.number
            asked.start, asked.stop = stripe.start, stripe.stop
            asked.repair, asked.spare = bool(self.tries or stripe.receivers), part.replaces
            asked.stamp = part.stamp = holder.stamps[part.mix]
            if stripe.errors:
                errors = stripe.errors[part.mix] * self._rounded_leaves.get(stripe.code, 0)
                asked.errors.CopyFrom(pack_vector(errors))
        self.effects.send(worker, message, urgent=True)

    def _send_recipes(self) -> None:
        solved, self._solved = self._solved, []
        for receiver in self.deliveries if solved else ():
            if recipes := list(self._routes.recipes(solved, receiver)):
                dtype, length = self.evidence.dtype, self._schedule.length
                message = pb.Recipes(attempt=self.id, dtype=dtype, length=length, recipes=recipes)
                self.effects.send(receiver, message)

    def _unsound_users(self) -> Array:
        return self._unsound

    def shortage(self, receiver: str, receipt: pb.Receipt) -> list[int]:
        codes = self._routes.codes_of(receiver)
        own = np.array([at for at, it in self._stripes.items() if it.code in codes], np.int64)
        if receipt.lacks_decoding:
            self._send_decoding(receiver)
            return list(own.tolist())
        # The receipt lists where gaps begin and end, so an odd number of those precede a lost one.
        edges = np.sort(unpack_vector(receipt.lacking))
        return list(own[np.searchsorted(edges, own, "right") % 2 == 1].tolist())

    def repair(self, lacked_by: dict[int, list[str]]) -> None:
        for at, receivers in sorted(lacked_by.items()):
            self._schedule.send_again(self._stripes[at], frozenset(receivers))
        self._advance()

    def tick(self) -> None:
        super().tick()
        if self.phase not in (Phase.COMPUTING, Phase.REPAIRING):
            return
        for worker in [it for it in self._schedule.links if not self.job.has_worker(it)]:
            self._lose(worker)
        for probe in self._schedule.probes(self.effects.uptime, self.effects.settings.retry):
            self._send_grant(probe)
        self._advance()
        if self.phase in (Phase.COMPUTING, Phase.REPAIRING):
            if self._crew.has_spares:
                self._add_spares()
            for code in self._unfinished_codes():
                self._keep_decodable(code)
            self._send_recipes()

    def _lose(self, worker: str) -> None:
        self._schedule.remove(worker)
        self._crew.lose(worker)

    def _keep_decodable(self, number: int) -> None:
        """If even the spare workers are too few, have the missing mixes made again."""
        grace, links = self.effects.settings.straggler, self._schedule.links
        silent = {it for it in links if links[it].is_silent(self.effects.uptime, grace)}
        expected = dict.fromkeys(sorted(self._crew.expected_mixes(number, silent, grace)), 0.0)
        subsets = self._subsets[number]
        if subsets.choose(expected) is None:
            anew = dict.fromkeys(range(len(subsets.code.mixes)), 100.0)
            subset = subsets.choose(anew | expected) or subsets.code.first_subset
            self._crew.replace(number, subset.difference(expected), silent)

    def awaited_workers(self) -> list[Worker]:
        """Those that have stripes in hand, with the one that has had them longest first."""
        links = self._schedule.links
        sending = [it for it in self.job.workers() if it.address in links]
        sending = [it for it in sending if links[it.address].in_hand]
        return sorted(sending, key=lambda it: links[it.address].busy_since)

    def close(self) -> None:
        if self.phase is not Phase.CLOSED:
            rates = self._schedule.byte_rates()
            for worker in self.job.workers() if rates else ():
                worker.observed_rate = rates.get(worker.address, worker.observed_rate)
            holding = self._crew.disband()
            # Short mixes can wait for a heartbeat, at which those of ended jobs are dropped.
            for address in () if self._is_short else holding:
                self.effects.send(address, pb.Drop(attempts=[self.id]))
        super().close()
