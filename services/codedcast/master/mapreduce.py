"""A MapReduce job: map, shuffle and reduce tasks. Any blob that is lost is made again."""

import functools
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from codedcast.errors import InputError, JobError
from codedcast.master.job import Job, Office
from codedcast.master.pool import Worker, place
from codedcast.master.task import Task
from codedcast.planning.shuffle import SHUFFLE_SCHEMES, Multicast, multicasts, uncoded_bytes
from codedcast.runtime.machine import Retry
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.blobs import multicast_key
from codedcast.wire.shuffles import pack_table, unpack_layout, unpack_table

_MOST_INLINE_VALUES = 200


class _Shuffle(NamedTuple):
    coded: bool
    multicasts: dict[bytes, Multicast]
    uncoded_bytes: int


class MapReduceJob(Job):
    def __init__(self, office: Office, client: str, spec: pb.Open) -> None:
        super().__init__(office, client, spec)
        self._layout = unpack_layout(spec.mapreduce)
        self._layout.check(len(self.files))
        if spec.scheme not in SHUFFLE_SCHEMES or len(self.functions) != 2:
            raise InputError("a MapReduce job needs a mapper, a reducer and a known scheme")
        self._attempt = next(office.ids)
        self._nodes = range(self._layout.nodes)
        self._files_of = [self._layout.files_of(node, len(self.files)) for node in self._nodes]
        self._placement: list[str] = []
        self._mapped: dict[int, bytes] = {}
        shape = len(self.files), self._layout.partitions
        self._sizes, self._form_of = np.zeros(shape, np.int64), np.zeros(shape, np.int64)
        self._forms: dict[str, int] = {}
        self._shuffle = _Shuffle(False, {}, 0)
        self._heard_by: dict[int, list[bytes]] = defaultdict(list)
        self._results: dict[int, bytes] = {}
        self._stage: set[Task] = set()
        self._next: Callable[[], None] = self._plan_shuffle
        self._serial = 0
        self._retry = Retry(self.effects)

    def begin(self, workers: list[Worker]) -> None:
        shares = [[self.files[file] for file in files] for files in self._files_of]
        self._placement = [worker.address for worker in place(shares, workers)]
        self.report.servers, self.report.workers = len(shares), len(set(self._placement))
        self.to_evaluate = sum(map(len, shares))
        held = [(node, files) for node, files in enumerate(self._files_of) if files]
        self._run((self._map_task(node, files) for node, files in held), self._plan_shuffle)

    def _run(self, tasks: Iterable[Task], then: Callable[[], None]) -> None:
        listed = list(tasks)
        self._stage, self._next = set(listed), then
        self.office.dispatcher.submit(listed)
        if not listed:
            then()

    def _task(
        self,
        node: int | None,
        assign: pb.Assign,
        absorb: Callable[[pb.Outcome], None] = lambda _: None,
        name_of: Callable[[int], str] = "partition {}".format,
    ) -> Task:
        def done(task: Task, worker: str, outcome: pb.Outcome) -> None:
            if node is not None:
                self._placement[node] = worker
            absorb(outcome)
            if task in self._stage:
                self._stage.remove(task)
                if not self._stage:
                    self._next()

        assign.chunk_bytes = self.effects.settings.piece_bytes
        preferred = "" if node is None else self._placement[node]
        return Task(self, assign, list(assign.inputs), done, name_of, preferred=preferred)

    def _map_task(self, node: int | None, files: list[int]) -> Task:
        assign = pb.Assign(
            function=self.functions[0],
            inputs=[self.files[file] for file in files],
            map=pb.Map(layout=self.spec.mapreduce),
        )
        absorb = functools.partial(self._absorb_mapped, files)
        return self._task(node, assign, absorb, lambda position: self.name_of_file(files[position]))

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
                    f"the mapper {self.functions[0].name} gave different values for "
                    f"{self.name_of_file(file)} on two nodes; it must be deterministic"
                )
            self._mapped[file] = key
        self._sizes[files], self._form_of[files] = sizes, form_of

    def _plan_shuffle(self) -> None:
        layout, sizes, scheme = self._layout, self._sizes.copy(), self.spec.scheme

        def plan() -> _Shuffle:
            plain = uncoded_bytes(layout, sizes)
            coded = scheme != "uncoded"
            listed = list(multicasts(layout, sizes, coded=coded))
            if scheme == "auto" and sum(sum(it.rows) for it in listed) >= plain:
                coded, listed = False, list(multicasts(layout, sizes, coded=False))
            named = {multicast_key(self._attempt, it.name): it for it in listed}
            return _Shuffle(coded, named, plain)

        self.compute(plan, self._start_shuffle, aside=sizes.size > _MOST_INLINE_VALUES)

    def _start_shuffle(self, shuffle: _Shuffle) -> None:
        self._shuffle, report = shuffle, self.report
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
        live = {worker.address: worker for worker in self.workers()}
        homeless = [node for node in self._nodes if self._placement[node] not in live]
        if live and homeless:
            homes = place([()] * len(homeless), list(live.values()))
            for node, worker in zip(homeless, homes, strict=True):
                self._placement[node] = worker.address
        senders = sorted({it.sender for it in shuffle.multicasts.values()})
        tasks = (self._shuffle_task(node, self._placement, []) for node in senders)
        self._run(tasks, lambda: self._start_reduce(range(self._layout.partitions), repair=False))

    def _count_plan(self, planned_bytes: int) -> None:
        """Multicasts differ in size, so the uncoded shuffle is counted in those of mean size."""
        count, rate = self.effects.meter.count, self.report.rate
        count("planned_transmissions", rate, "chosen")
        uncoded = rate * self.report.uncoded_bytes / (planned_bytes or 1)
        for scheme in "unicast", "broadcast":
            count("planned_transmissions", uncoded, scheme)

    def _view(self, node: int) -> pb.ShuffleView:
        return pb.ShuffleView(
            layout=self.spec.mapreduce,
            node=node,
            coded=self._shuffle.coded,
            sizes=self._tables[0],
            attempt=self._attempt,
        )

    @functools.cached_property
    def _tables(self) -> tuple[pb.Vector, pb.Vector]:
        return pack_table(self._sizes), pack_table(self._form_of)

    def _mapped_of(self, node: int) -> list[bytes]:
        return [self._mapped[file] for file in self._files_of[node]]

    def _shuffle_task(self, node: int, addresses: list[str], only: list[bytes]) -> Task:
        shuffle = pb.Shuffle(view=self._view(node), addresses=addresses, only=only)
        return self._task(node, pb.Assign(inputs=self._mapped_of(node), shuffle=shuffle))

    def _start_reduce(self, partitions: Iterable[int], *, repair: bool) -> None:
        layout = self._layout
        deliver: dict[int, list[int]] = defaultdict(list)
        for partition in partitions:
            reducers = layout.reducers_of(partition)
            deliver[reducers[partition % len(reducers)]].append(partition)
        nodes = deliver if repair else [it for it in self._nodes if layout.partitions_of(it)]
        self._serial = 0
        self._run([self._reduce_task(node, deliver[node]) for node in nodes], self._announce)

    def _reduce_task(self, node: int, deliver: list[int]) -> Task:
        assign = pb.Assign(
            function=self.functions[1],
            inputs=self._mapped_of(node) + self._heard_by[node],
            reduce=pb.Reduce(
                view=self._view(node),
                forms=self._forms,
                form_of=self._tables[1],
                client=self.client,
                deliver=deliver,
            ),
        )
        return self._task(
            node, assign, lambda it: self._results.update(zip(deliver, it.keys, strict=True))
        )

    def supply(self, keys: list[bytes], worker: str) -> list[Task]:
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

    def _announce(self) -> None:
        self._serial = next(self.office.ids)
        self._retry.reset()
        self._send_outputs()

    def _send_outputs(self) -> None:
        keys = [self._results[partition] for partition in range(self._layout.partitions)]
        outputs = pb.Outputs(
            job=self.id, serial=self._serial, keys=keys, report=self.report_so_far()
        )
        self.effects.send(self.client, outputs)

    def on_receipt(self, sender: str, receipt: pb.Receipt) -> None:
        if sender != self.client:
            return
        if not receipt.HasField("lacking"):
            self.end(None)
        elif self._serial and receipt.serial == self._serial and self.may_send_again(sender):
            self.effects.meter.count("repairs", label="lost_data")
            lacking = np.intersect1d(unpack_vector(receipt.lacking), range(self._layout.partitions))
            self._start_reduce(lacking.tolist(), repair=True)

    def tick(self) -> None:
        super().tick()
        if self._serial and not self.ending and self._retry.is_due():
            self._send_outputs()
