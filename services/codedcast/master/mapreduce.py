"""A MapReduce job: choose its layout, and which worker plays each node."""

import itertools
from dataclasses import replace

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.master.holders import Placement
from codedcast.master.job import Job, Scheduling
from codedcast.master.pool import Worker, link_rate, place
from codedcast.master.shuffling import Nodes, ShuffleAttempt
from codedcast.planning.shuffle import SHUFFLE_SCHEMES, Layout
from codedcast.wire import pb
from codedcast.wire.shuffles import unpack_layout

# A mapper by key packs about 12 MB of pairs a second. Mapping each file twice saves half a byte of
# uplink for each byte that is packed again, so it pays only on uplinks slower than this.
_NARROW_BYTES_PER_SECOND = 6e6


class MapReduceJob(Job[ShuffleAttempt]):
    """A job whose receiver is the client. It has one attempt at a time."""

    def __init__(self, scheduling: Scheduling, client: str, spec: pb.Open) -> None:
        super().__init__(scheduling, client, spec)
        self._asked = replace(
            unpack_layout(spec.mapreduce), redundancy=spec.mapreduce.redundancy or 1
        )
        self._asked.check(self.file_count)
        self._losses, self._maps_once = 0, False
        if spec.scheme not in SHUFFLE_SCHEMES or len(self.functions) != 2:
            raise InputError("a MapReduce job needs a mapper, a reducer and a known scheme")

    def start_work(self, workers: list[Worker]) -> None:
        if self.spec.dataset:
            self.holders.when_held(np.arange(self.file_count), self._start_on, self._fail)
        else:
            self._start(self._deal(workers))

    def _fail(self, missing: Array) -> None:
        self.end(self.holders.error_for(int(missing[0]), len(missing)))

    def _layout(self, workers: list[Worker]) -> Layout:
        """The layout that was asked for, with a redundancy if it had none."""
        given, twice = self.spec.mapreduce, replace(self._asked, redundancy=2)
        if self._maps_once:
            return replace(self._asked, redundancy=1)
        if given.redundancy or given.nodes < 3 or not twice.fits:
            return self._asked
        narrow = (link_rate(workers) or np.inf) < _NARROW_BYTES_PER_SECOND
        return self._asked if given.keyed and self.spec.scheme == "auto" and not narrow else twice

    def _deal(self, workers: list[Worker]) -> Nodes:
        """Nodes for workers that can each map any file."""
        layout = self._layout(workers)
        batch_of = layout.deal(self.file_count)
        files_of = (layout.files_of(node, batch_of) for node in range(layout.nodes))
        shares = [[self.files[file] for file in files] for files in files_of]
        return Nodes(layout, batch_of, [worker.address for worker in place(shares, workers)])

    def _start_on(self, placement: Placement) -> None:
        """Where the holders of a dataset have different parts, each of them is one node."""
        useful = np.asarray(placement.holds.any(axis=1))
        workers = list(itertools.compress(placement.workers, useful.flat))
        holds = placement.holds[useful]
        if holds.all():
            self._start(self._deal(workers))
            return
        layout = self._layout(workers).within(len(workers), int(holds.sum(axis=0).min()))
        layout.check(self.file_count)
        self._start(Nodes(layout, layout.deal_to_holders(holds), [it.address for it in workers]))

    def _start(self, nodes: Nodes) -> None:
        attempt = ShuffleAttempt(self, nodes, self._map_once)
        self.attempts[attempt.id] = attempt
        self.report.servers, self.report.workers = nodes.layout.nodes, len(set(nodes.addresses))
        self.to_evaluate += self.file_count * nodes.layout.redundancy
        attempt.start()

    def tick(self) -> None:
        super().tick()
        if not (self.spec.dataset and self.dispatcher.has_unplaced(self)):
            return
        if not all(
            self.holders.of(keys) for it in self.attempts.values() for keys in it.holdings_of
        ):
            self._start_again()

    def _map_once(self) -> None:
        self._maps_once = True
        self._start_again()

    def _start_again(self) -> None:
        """What was lost can't be made again as it was, so all the files are mapped anew."""
        self._losses = self.holders.count_loss(self._losses)
        self.attempts.popitem()[1].close()
        if self.spec.dataset or self.workers():
            self.start_work(self.workers())
        else:
            self.begun = False
