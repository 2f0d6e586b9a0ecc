"""One attempt at MapReduce: map, shuffle and reduce tasks. Any blob that is lost is made again."""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from codedcast.errors import JobError
from codedcast.fields import Array
from codedcast.master.attempt import Attempt, Phase, lacking_among
from codedcast.master.job import Job
from codedcast.master.pool import place
from codedcast.master.takeovers import Takeovers
from codedcast.master.task import Task
from codedcast.planning.shuffle import Layout, Multicast, Shuffle, group_sizes, plan_shuffle
from codedcast.wire import pb
from codedcast.wire.blobs import multicast_key
from codedcast.wire.problems import to_error
from codedcast.wire.shuffles import pack_table, unpack_table

_MOST_INLINE_VALUES = 200


class Nodes(NamedTuple):
    """A layout, the batch of each file, and the worker that plays each node at first."""

    layout: Layout
    batch_of: Array
    addresses: list[str]


class ShuffleAttempt(Attempt):
    """Three stages of tasks, and the sizes and keys of the blobs that they have made.

    Its job owns it. A node belongs to whichever worker finished the node's latest task.
    """

    def __init__(self, job: Job[Any], nodes: Nodes, map_once: Callable[[], None]) -> None:
        """`map_once` replaces this attempt with one that maps each file on one node."""
        super().__init__(job.fresh_attempt_id(), job.effects, job.dispatcher, [job.client])
        self._job, layout = job, nodes.layout
        self._map_once = map_once
        self._layout, self._batch_of, self._addresses = nodes
        self._packed_layout = pb.MapReduce(**vars(layout), keyed=job.spec.mapreduce.keyed)
        self._nodes = range(layout.nodes)
        self._files_of = [layout.files_of(node, nodes.batch_of) for node in self._nodes]
        held = job.holders.holdings
        self.holdings_of = [[held[file] for file in files if held] for files in self._files_of]
        """The files of the job's dataset that each node's worker must hold."""
        self._mapped: dict[int, bytes] = {}
        self._sizes, self._form_of = np.zeros((2, job.file_count, layout.partitions), np.int64)
        self._forms: dict[str, int] = {}
        self._by_group = self._sizes
        self._takeovers = Takeovers(job.dispatcher)
        self._coded = False
        self._multicasts: dict[bytes, Multicast] = {}
        self._heard_by: dict[int, list[bytes]] = defaultdict(list)
        self._results: dict[int, bytes] = {}

    def start(self) -> None:
        tasks = [self._map_task(node, files) for node, files in enumerate(self._files_of) if files]
        self.run(tasks, self._plan_shuffle)

    def tick(self) -> None:
        super().tick()
        # Workers in one process are equally fast, and none comes late.
        if math.isfinite(self.effects.settings.straggler):
            mapping = [task for task in self._tasks if task.assign.HasField("map")]
            self._takeovers.consider(mapping, self._job.workers() if mapping else ())

    def _task(
        self,
        node: int | None,
        assign: pb.Assign,
        absorb: Callable[[pb.Outcome], None] = lambda _: None,
        files: list[int] | None = None,
    ) -> Task:
        def done(worker: str, outcome: pb.Outcome) -> None:
            if node is not None:
                self._addresses[node] = worker
            if files:
                self._takeovers.note_finished(worker, len(files), outcome.seconds)
            absorb(outcome)

        assign.chunk_bytes = self.effects.settings.piece_bytes
        preferred = "" if node is None else self._addresses[node]
        task = Task(self._job, assign, list(assign.inputs), done, files, preferred=preferred)
        task.supply = self._supply
        if self._job.spec.dataset and node is not None:
            # Whoever takes a node over must be able to map its files again.
            task.held = self.holdings_of[node]
        return task

    def _map_task(self, node: int | None, files: list[int]) -> Task:
        assign = pb.Assign(
            function=self._job.functions[0],
            inputs=[self._job.files[file] for file in files],
            dataset=self._job.spec.dataset,
            map=pb.Map(layout=self._packed_layout),
        )
        absorb = functools.partial(self._absorb_mapped, files)
        return self._task(node, assign, absorb, files)

    def _absorb_mapped(self, files: list[int], outcome: pb.Outcome) -> None:
        """Copies are compared before anything is sent, so garbage is never decoded."""
        mapped = outcome.mapped
        numbers = np.array([self._forms.setdefault(it, len(self._forms)) for it in mapped.forms])
        sizes = unpack_table(mapped.sizes, len(files))
        form_of = numbers[unpack_table(mapped.form_of, len(files))]
        alike = ((sizes == self._sizes[files]) & (form_of == self._form_of[files])).all(axis=1)
        for file, key, same in zip(files, outcome.keys, alike.tolist(), strict=True):
            if file in self._mapped and not (same and self._mapped[file] == key):
                # Each holder of a dataset has its own random draws. Pairs that are mapped only
                # once are not sorted, so a repair may give them in another order.
                unsorted = self._packed_layout.keyed and self._layout.redundancy == 1
                if self._job.spec.dataset or unsorted:
                    self._map_once()
                    return
                raise JobError(
                    f"the mapper {self._job.functions[0].name} gave different values for "
                    f"{self._job.name_of_file(file)} on two nodes; it must be deterministic"
                )
            self._mapped[file] = key
        self._sizes[files], self._form_of[files] = sizes, form_of

    def _plan_shuffle(self) -> None:
        layout, scheme = self._layout, self._job.spec.scheme
        self._by_group = group_sizes(layout, self._sizes)

        def plan() -> tuple[Shuffle, dict[bytes, Multicast]]:
            shuffle = plan_shuffle(layout, self._by_group, self._batch_of, scheme)
            return shuffle, {multicast_key(self.id, it.name): it for it in shuffle.multicasts}

        slow = self._by_group.size > _MOST_INLINE_VALUES
        self._job.compute(plan, lambda made: self._start_shuffle(*made), slow=slow)

    def _start_shuffle(self, shuffle: Shuffle, by_key: dict[bytes, Multicast]) -> None:
        if self.phase is Phase.CLOSED:
            return
        self._coded, self._multicasts = shuffle.coded, by_key
        for key, multicast in by_key.items():
            for node in multicast.receivers:
                self._heard_by[node].append(key)
        self._note_plan(shuffle)
        self._move_lost_nodes()
        senders = sorted({it.sender for it in shuffle.multicasts})
        tasks = [self._shuffle_task(node, self._addresses, []) for node in senders]
        everything = range(self._layout.partitions)
        self.run(tasks, lambda: self.run(self._reduce_tasks(everything, repair=False)))

    def _move_lost_nodes(self) -> None:
        """Dead workers' nodes move before the shuffle, so that their data is sent only once."""
        job = self._job
        live = {worker.address: worker for worker in job.workers()}
        lost = [node for node in self._nodes if self._addresses[node] not in live]
        if job.spec.dataset:
            for node in lost:
                for holder in job.holders.of(self.holdings_of[node])[:1]:
                    self._addresses[node] = holder.address
        elif live and lost:
            successors = place([()] * len(lost), list(live.values()))
            for node, worker in zip(lost, successors, strict=True):
                self._addresses[node] = worker.address

    def _note_plan(self, shuffle: Shuffle) -> None:
        count, report = self.effects.meter.count, self._job.report
        report.scheme = "coded" if shuffle.coded else "uncoded"
        report.rate = sum(len(it.rows) for it in shuffle.multicasts)
        report.padding_bytes = sum(it.padding for it in shuffle.multicasts)
        report.intermediate_bytes = int(self._sizes.sum())
        report.uncoded_bytes = shuffle.uncoded_bytes
        count("planned_transmissions", report.rate, "chosen")
        # Multicasts differ in size, so the uncoded shuffle is counted in those of mean size.
        uncoded = report.rate * shuffle.uncoded_bytes / (shuffle.size or 1)
        for scheme in "unicast", "broadcast":
            count("planned_transmissions", uncoded, scheme)

    def _view(self, node: int) -> pb.ShuffleView:
        return pb.ShuffleView(
            layout=self._packed_layout,
            node=node,
            coded=self._coded,
            sizes=pack_table(self._by_group[self._files_of[node]]),
            wanted=pack_table(self._by_group[:, self._layout.groups_of(node)]),
            batch_of=pack_table(self._batch_of),
            attempt=self.id,
        )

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
        nodes = deliver if repair else [it for it in self._nodes if layout.groups_of(it)]
        return [self._reduce_task(node, deliver[node]) for node in nodes]

    def _reduce_task(self, node: int, deliver: list[int]) -> Task:
        partitions = self._layout.partitions_of(node)
        assign = pb.Assign(
            function=self._job.functions[1],
            dataset=self._job.spec.dataset,
            inputs=self._mapped_of(node) + self._heard_by[node],
            reduce=pb.Reduce(
                view=self._view(node),
                forms=self._forms,
                form_of=pack_table(self._form_of[:, partitions]),
                sizes=pack_table(self._sizes[:, partitions]),
                client=self._job.client,
                deliver=deliver,
            ),
        )
        return self._task(
            node, assign, lambda it: self._results.update(zip(deliver, it.keys, strict=True))
        )

    def _supply(self, keys: list[bytes], worker: str) -> list[Task]:
        """Tasks that map a node's files again on `worker`, and send it what the node heard."""
        if not keys:
            return []
        lacking = set(keys)
        own = self._job.spec.dataset and self._job.holders.files_on(worker)
        unmapped = {
            key: file
            for file, key in self._mapped.items()
            if key in lacking and (not own or self._job.holders.holdings[file] in own)
        }
        unsent: dict[int, list[bytes]] = defaultdict(list)
        for key in keys:
            if multicast := self._multicasts.get(key):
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
