"""A MapReduce job: map, shuffle and reduce tasks. Any blob that is lost is made again."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from codedcast.errors import InputError, JobError
from codedcast.master.attempt import Attempt, lacking_among
from codedcast.master.job import Job, Scheduling
from codedcast.master.pool import Worker, place
from codedcast.master.records import Records
from codedcast.master.task import Task
from codedcast.planning.shuffle import SHUFFLE_SCHEMES, Multicast, multicasts, uncoded_bytes
from codedcast.wire import pb
from codedcast.wire.blobs import multicast_key
from codedcast.wire.problems import to_error
from codedcast.wire.shuffles import pack_table, unpack_layout, unpack_table

_MOST_INLINE_VALUES = 200


class _Shuffle(NamedTuple):
    """The plan of a shuffle, with its multicasts by their keys."""

    coded: bool
    multicasts: dict[bytes, Multicast]
    uncoded_bytes: int


class MapReduceJob(Job[Attempt]):
    """A job with one attempt, whose receiver is the client."""

    def __init__(
        self, scheduling: Scheduling, records: Records, client: str, spec: pb.Open
    ) -> None:
        super().__init__(scheduling, records, client, spec)
        unpack_layout(spec.mapreduce).check(len(self.files))
        if spec.scheme not in SHUFFLE_SCHEMES or len(self.functions) != 2:
            raise InputError("a MapReduce job needs a mapper, a reducer and a known scheme")

    def start_work(self, workers: list[Worker]) -> None:
        attempt = ShuffleAttempt(self)
        self.attempts[attempt.id] = attempt
        self.to_evaluate = attempt.start(workers)


class ShuffleAttempt(Attempt):
    """Three stages of tasks, and the sizes and keys of the blobs that they have made."""

    def __init__(self, job: MapReduceJob) -> None:
        super().__init__(job.fresh_attempt_id(), job.effects, job.dispatcher, [job.client])
        self._job, self._layout = job, unpack_layout(job.spec.mapreduce)
        self._nodes = range(self._layout.nodes)
        self._files_of = [self._layout.files_of(node, len(self._job.files)) for node in self._nodes]
        self._placement: list[str] = []
        self._mapped: dict[int, bytes] = {}
        shape = len(self._job.files), self._layout.partitions
        self._sizes, self._form_of = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self._forms: dict[str, int] = {}
        self._shuffle = _Shuffle(False, {}, 0)
        self._heard_by: dict[int, list[bytes]] = defaultdict(list)
        self._results: dict[int, bytes] = {}

    def start(self, workers: list[Worker]) -> int:
        """Returns how many evaluations the mappers will make."""
        shares = [[self._job.files[file] for file in files] for files in self._files_of]
        self._placement = [worker.address for worker in place(shares, workers)]
        self._job.report.servers, self._job.report.workers = len(shares), len(set(self._placement))
        held = [(node, files) for node, files in enumerate(self._files_of) if files]
        self.run([self._map_task(node, files) for node, files in held], self._plan_shuffle)
        return sum(map(len, shares))

    def _task(
        self,
        node: int | None,
        assign: pb.Assign,
        absorb: Callable[[pb.Outcome], None] = lambda _: None,
        files: list[int] | None = None,
    ) -> Task:
        def done(worker: str, outcome: pb.Outcome) -> None:
            if node is not None:
                self._placement[node] = worker
            absorb(outcome)

        assign.chunk_bytes = self.effects.settings.piece_bytes
        preferred = "" if node is None else self._placement[node]
        inputs = list(assign.inputs)
        return Task(
            self._job, assign, inputs, done, files, preferred=preferred, supply=self._supply
        )

    def _map_task(self, node: int | None, files: list[int]) -> Task:
        assign = pb.Assign(
            function=self._job.functions[0],
            inputs=[self._job.files[file] for file in files],
            map=pb.Map(layout=self._job.spec.mapreduce),
        )
        absorb = functools.partial(self._absorb_mapped, files)
        return self._task(node, assign, absorb, files)

    def _absorb_mapped(self, files: list[int], outcome: pb.Outcome) -> None:
        """Copies are compared before anything is sent, so garbage is never decoded."""
        mapped, partitions = outcome.mapped, self._layout.partitions
        numbers = np.array([self._forms.setdefault(it, len(self._forms)) for it in mapped.forms])
        sizes = unpack_table(mapped.sizes, partitions)
        form_of = numbers[unpack_table(mapped.form_of, partitions)]
        alike = ((sizes == self._sizes[files]) & (form_of == self._form_of[files])).all(axis=1)
        for file, key, same in zip(files, outcome.keys, alike.tolist(), strict=True):
            if file in self._mapped and not (same and self._mapped[file] == key):
                raise JobError(
                    f"the mapper {self._job.functions[0].name} gave different values for "
                    f"{self._job.name_of_file(file)} on two nodes; it must be deterministic"
                )
            self._mapped[file] = key
        self._sizes[files], self._form_of[files] = sizes, form_of

    def _plan_shuffle(self) -> None:
        layout, sizes, scheme = self._layout, self._sizes.copy(), self._job.spec.scheme

        def plan() -> _Shuffle:
            plain = uncoded_bytes(layout, sizes)
            coded = scheme != "uncoded"
            listed = list(multicasts(layout, sizes, coded=coded))
            if scheme == "auto" and sum(sum(it.rows) for it in listed) >= plain:
                coded, listed = False, list(multicasts(layout, sizes, coded=False))
            named = {multicast_key(self.id, it.name): it for it in listed}
            return _Shuffle(coded, named, plain)

        self._job.compute(plan, self._start_shuffle, slow=sizes.size > _MOST_INLINE_VALUES)

    def _start_shuffle(self, shuffle: _Shuffle) -> None:
        self._shuffle, report = shuffle, self._job.report
        for key, multicast in shuffle.multicasts.items():
            for node in multicast.receivers:
                self._heard_by[node].append(key)
        report.scheme = "coded" if shuffle.coded else "uncoded"
        report.rate = sum(len(it.rows) for it in shuffle.multicasts.values())
        report.padding_bytes = sum(it.padding for it in shuffle.multicasts.values())
        report.intermediate_bytes = int(self._sizes.sum())
        report.uncoded_bytes = shuffle.uncoded_bytes
        self._count_plan(sum(sum(it.rows) for it in shuffle.multicasts.values()))
        # Dead workers' nodes move now, so that their data is sent only once.
        live = {worker.address: worker for worker in self._job.workers()}
        homeless = [node for node in self._nodes if self._placement[node] not in live]
        if live and homeless:
            homes = place([()] * len(homeless), list(live.values()))
            for node, worker in zip(homeless, homes, strict=True):
                self._placement[node] = worker.address
        senders = sorted({it.sender for it in shuffle.multicasts.values()})
        tasks = [self._shuffle_task(node, self._placement, []) for node in senders]
        everything = range(self._layout.partitions)
        self.run(tasks, lambda: self.run(self._reduce_tasks(everything, repair=False)))

    def _count_plan(self, planned_bytes: int) -> None:
        """Multicasts differ in size, so the uncoded shuffle is counted in those of mean size."""
        count, rate = self.effects.meter.count, self._job.report.rate
        count("planned_transmissions", rate, "chosen")
        uncoded = rate * self._job.report.uncoded_bytes / (planned_bytes or 1)
        for scheme in "unicast", "broadcast":
            count("planned_transmissions", uncoded, scheme)

    def _view(self, node: int) -> pb.ShuffleView:
        return pb.ShuffleView(
            layout=self._job.spec.mapreduce,
            node=node,
            coded=self._shuffle.coded,
            sizes=self._tables[0],
            attempt=self.id,
        )

    @functools.cached_property
    def _tables(self) -> tuple[pb.Vector, pb.Vector]:
        return pack_table(self._sizes), pack_table(self._form_of)

    def _mapped_of(self, node: int) -> list[bytes]:
        return [self._mapped[file] for file in self._files_of[node]]

    def _shuffle_task(self, node: int, addresses: list[str], only: list[bytes]) -> Task:
        shuffle = pb.Shuffle(view=self._view(node), addresses=addresses, only=only)
        return self._task(node, pb.Assign(inputs=self._mapped_of(node), shuffle=shuffle))

    def _reduce_tasks(self, partitions: Iterable[int], *, repair: bool) -> list[Task]:
        layout = self._layout
        deliver: dict[int, list[int]] = defaultdict(list)
        for partition in partitions:
            reducers = layout.reducers_of(partition)
            deliver[reducers[partition % len(reducers)]].append(partition)
        nodes = deliver if repair else [it for it in self._nodes if layout.partitions_of(it)]
        return [self._reduce_task(node, deliver[node]) for node in nodes]

    def _reduce_task(self, node: int, deliver: list[int]) -> Task:
        assign = pb.Assign(
            function=self._job.functions[1],
            inputs=self._mapped_of(node) + self._heard_by[node],
            reduce=pb.Reduce(
                view=self._view(node),
                forms=self._forms,
                form_of=self._tables[1],
                client=self._job.client,
                deliver=deliver,
            ),
        )
        return self._task(
            node, assign, lambda it: self._results.update(zip(deliver, it.keys, strict=True))
        )

    def _supply(self, keys: list[bytes], worker: str) -> list[Task]:
        if not keys:
            return []
        lacking = set(keys)
        unmapped = {key: file for file, key in self._mapped.items() if key in lacking}
        unsent: dict[int, list[bytes]] = defaultdict(list)
        for key in keys:
            if multicast := self._shuffle.multicasts.get(key):
                unsent[multicast.sender].append(key)
        everywhere = [worker] * self._layout.nodes
        tasks = [self._shuffle_task(node, everywhere, only) for node, only in unsent.items()]
        if unmapped:
            tasks.append(self._map_task(None, sorted(unmapped.values())))
            tasks[-1].preferred, tasks[-1].pinned = worker, True
        return tasks

    def verdict(self, receiver: str, serial: int) -> pb.Outputs:
        return pb.Outputs(
            job=self._job.id,
            attempt=self.id,
            serial=serial,
            keys=[self._results[partition] for partition in range(self._layout.partitions)],
            report=self._job.report_so_far(),
        )

    def shortage(self, receiver: str, receipt: pb.Receipt) -> list[int]:
        return lacking_among(range(self._layout.partitions), receipt)

    def repair_tasks(self, lacked_by: dict[int, list[str]]) -> list[Task]:
        return self._reduce_tasks(lacked_by, repair=True)

    def on_received(self, receiver: str, receipt: pb.Receipt) -> None:
        self._job.end(to_error(receipt.problem) if receipt.HasField("problem") else None)
