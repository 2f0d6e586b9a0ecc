"""Striped jobs on unequal and failing workers. Times are those of the simulated clock."""

import contextlib
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from benchmarks.harness.fleets import UNEQUAL, limit
from codedcast.api import requests
from codedcast.options import SubmitOptions, complete
from codedcast.runtime.settings import Settings
from codedcast.transport.base import Received
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from tests.simulation.cluster import Cluster
from tests.simulation.jobs import Tempered
from tests.simulation.uplinks import Uplink
from tests.simulation.world import World

# Vectors, chunks and links are all this many times smaller than in the benchmarks.
SCALE = 16
LENGTH = (4 << 20) // 8 // SCALE
BYTES = 8 * LENGTH
SETTINGS = Settings(chunk_bytes=Settings.chunk_bytes // SCALE)


class Sums(Tempered):
    def __init__(self, name, files=15, users=8, length=LENGTH, dtype="f8", **options):
        super().__init__(random.Random(0), name, files, "steady")
        draws = np.random.default_rng(list(name.encode()))
        self.weights = draws.standard_normal((users, files))
        self.outputs = draws.standard_normal((files, length)).astype(dtype)
        self.promised = options.get("tolerance") or {"f8": 1e-12, "f4": 1e-5}[dtype]
        self.evaluated = defaultdict(list)
        options = complete(SubmitOptions, **{"capacity": 8, "fanout": 8} | options)
        request = requests.hosted_request(self.weights, self.files, True, options)
        self.finish(request, {"sim:sums": self._evaluate})

    def _evaluate(self, worker, file):
        self.evaluated[worker.number].append(int(file[0]))
        return self.outputs[file[0]]

    def check_row(self, row, result):
        allowed = self.promised * abs(self.weights[row]) @ abs(self.outputs).max(axis=1, initial=0)
        assert (abs(result - self.weights[row] @ self.outputs) <= allowed).all()

    def check(self, results):
        for row in range(len(self.weights)):
            self.check_row(row, results[row])


class Fleet:
    def __init__(self, cluster, mbits):
        self.cluster, self.world, self.workers, self.job = cluster, cluster.world, [], None
        # With equal delays, nothing overtakes a chunk, which is as on a real broker.
        self.world.random.uniform = lambda least, most: (least + most) / 2
        for mbit in mbits:
            self.add(mbit)
        self.world.run(3)

    def add(self, mbit):
        worker = self.cluster.start_worker()
        worker.pace = 0.002
        worker._functions = {"sim:sums": lambda *given: self.job._evaluate(*given)}
        Uplink(worker, mbit * 1e6 / 8 / SCALE)
        self.workers.append(worker)

    def shape(self, mbits):
        for worker, mbit in zip(self.workers, mbits, strict=True):
            worker.uplink.rate = mbit * 1e6 / 8 / SCALE

    def run(self, job):
        """The report of a job whose results are right."""
        self.job = self.cluster.jobs[job.id] = job
        self.cluster.submit(job)
        assert self.world.run_until(lambda: job.id in self.cluster.client.finished, 60)
        assert self.cluster.check_ending(job) == "right"
        return self.cluster.client.finished[job.id].report

    def repairs(self):
        counts = self.cluster.master.counts
        return Counter({name: n for name, n in counts.items() if name.startswith("repairs") and n})


@pytest.fixture
def fleet():
    with contextlib.ExitStack() as stack:
        yield lambda mbits=UNEQUAL: Fleet(
            stack.enter_context(Cluster(World(0, SETTINGS), [Sums("any", length=1)])), mbits
        )


def least_seconds(mbits, transmissions=8, each=1):
    return limit(mbits, transmissions, BYTES * SCALE, each)


def test_unequal_links_finish_together_even_when_their_speeds_change(fleet):
    fleet = fleet()
    assert fleet.run(Sums("first")).seconds < 1.5 * least_seconds(UNEQUAL)
    before = [it.uplink.sent_bytes for it in fleet.workers]
    report = fleet.run(job := Sums("second"))
    assert report.seconds < 1.2 * least_seconds(UNEQUAL)
    sent = [it.uplink.sent_bytes - old for it, old in zip(fleet.workers, before, strict=True)]
    assert sent[-1] > 3 * sent[0] > 0
    assert 8 * BYTES <= report.counts.transmitted_bytes <= sum(sent) <= 1.1 * 8 * BYTES
    assert (report.counts.transmissions, report.counts.retransmissions) == (8, 0)
    assert (report.workers, report.counts.deliveries) == (12, 64)
    assert {len(files) for files in job.evaluated.values()} == {8}
    fleet.world.after(0.6, fleet.shape, UNEQUAL[::-1])
    assert fleet.run(Sums("third")).seconds < 1.3 * least_seconds(UNEQUAL)
    assert not fleet.repairs()
    fleet.cluster.drain()


@pytest.mark.parametrize("after", [0, 0.5, 1.4])
@pytest.mark.parametrize("fault", ["freeze", "kill"])
@pytest.mark.parametrize("first", [True, False])
def test_failed_workers_cost_no_time_out_and_no_evaluation(fleet, first, fault, after):
    fleet = fleet()
    if not first:
        fleet.run(Sums("first"))
    for worker in fleet.workers[1::4]:
        fleet.world.after(after, *((worker.freeze, 30) if fault == "freeze" else (worker.kill,)))
    report = fleet.run(job := Sums("job"))
    left = [mbit for number, mbit in enumerate(UNEQUAL) if number % 4 != 1]
    assert report.seconds < 1.4 * least_seconds(left)
    assert max(map(len, job.evaluated.values())) == 8
    fleet.cluster.drain()


def test_too_many_failures_are_repaired_by_evaluating_again(fleet):
    fleet = fleet()
    for worker in fleet.workers[::2]:
        fleet.world.after(0.8, worker.kill)
    fleet.run(Sums("job"))
    assert fleet.repairs()["repairs:lost_worker"]


def test_a_heartbeat_that_crosses_an_outcome_costs_no_mixes(fleet):
    fleet = fleet()

    def drop_finished_task(sender, _to, packet):
        if isinstance(packet.header, pb.Outcome):
            drop = Received("master", Packet(pb.Drop(tasks=[packet.header.task])))
            fleet.world.after(0.01, fleet.world.nodes[sender].feed, drop)

    fleet.world.watchers.append(drop_finished_task)
    assert fleet.run(Sums("job")).counts.evaluations == 8 * len(UNEQUAL)


def test_late_workers_are_used(fleet):
    fleet = fleet([2] * 4 + [20] * 4)
    for _ in range(4):
        fleet.world.after(1, fleet.add, 20)
    assert fleet.run(Sums("job")).seconds < least_seconds([2] * 8) / 3
    assert all(worker.uplink.sent_bytes for worker in fleet.workers)


def test_servers_caps_the_workers(fleet):
    fleet = fleet()
    for name in "first", "second":
        assert fleet.run(job := Sums(name, servers=10)).workers == len(job.evaluated) == 10


@pytest.mark.parametrize(
    ("files", "transmissions", "each", "most"),
    [(14, 8, 2, 1.2), (12, 8, 4, 1.2), (16, 9, 1, 1.3), (20, 11, 1, 1.1), (30, 16, 2, 1.2)],
)
def test_other_shapes_use_all_links(fleet, files, transmissions, each, most):
    fleet = fleet()
    fleet.run(Sums("first", files))
    report = fleet.run(job := Sums("second", files))
    assert report.counts.transmissions == transmissions
    assert report.seconds < most * least_seconds(UNEQUAL, transmissions, each)
    assert max(map(len, job.evaluated.values())) <= 8 * -(-report.servers // len(UNEQUAL))


@pytest.mark.parametrize(("tolerance", "bits"), [(1e-2, 8), (1e-3, 12)])
def test_a_tolerance_saves_bits(fleet, tolerance, bits):
    fleet = fleet()
    reports = [fleet.run(Sums(f"job{number}", tolerance=tolerance)) for number in range(4)]
    assert np.mean([it.counts.transmitted_bytes for it in reports[1:]]) / LENGTH <= bits
    assert not fleet.repairs()


def test_single_precision_needs_no_repair(fleet):
    fleet = fleet()
    for name in "first", "second":
        report = fleet.run(Sums(name, length=2 * LENGTH, dtype="f4"))
    assert report.seconds < 1.25 * least_seconds(UNEQUAL)
    assert not fleet.repairs()


@pytest.mark.parametrize("length", [0, 1, 500])
def test_a_short_vector_takes_only_the_plans_servers(fleet, length):
    fleet, kinds = fleet(), set()
    fleet.world.watchers.append(lambda _, __, packet: kinds.add(type(packet.header).__name__))
    report = fleet.run(Sums("job", length=length))
    assert (report.workers, report.counts.evaluations, report.counts.transmissions) == (8, 64, 8)
    assert report.counts.transmitted_bytes == 8 * 8 * length
    assert "Grant" not in kinds


def test_a_named_scheme_runs_as_it_is(fleet):
    fleet = fleet()
    report = fleet.run(Sums("job", scheme="nullspace"))
    assert (report.workers, report.counts.transmitted_bytes) == (8, 8 * BYTES)
    assert {worker.uplink.sent_bytes for worker in fleet.workers} == {0, BYTES}
