"""Uncoded jobs on unequal and failing workers. Times are simulated, so they never vary."""

import contextlib
import functools
import heapq
import random
from collections import Counter, defaultdict

import numpy as np
import pytest

from codedcast.master.balancing.attempt import BalancedAttempt
from codedcast.runtime.settings import Settings
from codedcast.tasks.mixing import _Mixer
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from tests.simulation.cluster import Cluster
from tests.simulation.jobs import Uncoded
from tests.simulation.world import Weather, World

CALL = 0.2


class Fleet:
    """One job whose users want every file, on workers whose calls take the given times."""

    def __init__(self, call_seconds, files=48, users=4, seed=0, costs=None, density=1, **options):
        rng, size = random.Random(seed + 1), (files, (3,), density)
        draw = functools.partial(Uncoded, rng, "job", size, **options)
        self.job = next(job for job in iter(draw, None) if len(job.weights) == users)
        self.world = World(seed, Settings())
        self.world.latency = 0.002, 0.003
        self.cluster = Cluster(self.world, [self.job])
        self._costs = costs or [1] * files
        self.workers = [self.add_worker(seconds) for seconds in call_seconds]
        self.assigned = defaultdict(dict)
        self.world.watchers.append(self._note_assign)
        self.world.run(3)

    def add_worker(self, call_seconds):
        worker = self.cluster.start_worker()
        worker.pace, worker.call_seconds = 0.001, call_seconds
        worker.cost_of = lambda file: self._costs[file[0]]
        return worker

    def _note_assign(self, _sender, to, packet):
        if isinstance(packet.header, pb.Assign):
            self.assigned[to[0]][packet.header.task] = unpack_vector(packet.header.streams)

    def run(self):
        """Gives the job's report, once its result has been checked."""
        self.cluster.submit(self.job)
        self.cluster.drain()
        assert self.cluster.check_ending(self.job) == "right"
        return self.cluster.ask(pb.Query(jobs=["job"])).report

    def status_after(self, seconds):
        self.cluster.submit(self.job)
        self.world.run(seconds)
        return self.cluster.ask(pb.Query(jobs=["job"]))


@pytest.fixture
def fleet():
    with contextlib.ExitStack() as stack:

        def fleet(*arguments, **options):
            made = Fleet(*arguments, **options)
            stack.enter_context(made.cluster)
            return made

        yield fleet


@pytest.mark.parametrize(
    ("fast", "files", "slowness"),
    [(2, 48, 10), (2, 48, 3), (2, 20, 10), (2, 24, 1000), (1, 30, 10), (4, 100, 10), (10, 240, 10)],
)
def test_one_more_slow_worker_does_no_harm(fleet, fast, files, slowness):
    without = fleet([CALL] * fast, files).run().seconds
    assert fleet([CALL] * fast + [slowness * CALL], files).run().seconds < 1.1 * without


@pytest.mark.parametrize(("workers", "files"), [(2, 48), (3, 10), (5, 7), (11, 24), (8, 200)])
def test_a_healthy_fleet_sends_only_what_was_planned(fleet, workers, files):
    speeds = random.Random(files)
    report = fleet([CALL * speeds.uniform(0.9, 1.1) for _ in range(workers)], files).run()
    assert (report.counts.transmissions, report.counts.retransmissions) == (report.rate, 0)
    assert report.counts.evaluations == files


def one_by_one(costs, workers):
    """The seconds that it takes if each file goes to the first worker that is free."""
    ends = [0] * workers
    for cost in costs:
        heapq.heapreplace(ends, ends[0] + cost)
    return max(ends)


UNEVEN = {
    "costly first": lambda _, files: [2] * (files // 3) + [0.08] * (files - files // 3),
    "costly last": lambda _, files: [0.08] * (files - files // 3) + [2] * (files // 3),
    "falling": lambda _, files: [3 * 0.85**file + 0.02 for file in range(files)],
    "rising": lambda _, files: [0.05 + 1.5 * file / files for file in range(files)],
    "long tail": lambda rng, files: [min(0.3 * rng.paretovariate(1.2), 4) for _ in range(files)],
    "few costly": lambda rng, files: [rng.choice([0.05] * 4 + [2]) for _ in range(files)],
}


@pytest.mark.parametrize("shape", UNEVEN)
def test_uneven_files_take_about_as_long_as_if_they_were_handed_out_singly(fleet, shape):
    """Which costly file comes last is luck in any scheme, so this compares sums over some jobs."""
    ours = singly = 0
    for workers, files in (2, 22), (2, 40), (3, 22), (4, 40):
        costs = UNEVEN[shape](random.Random(workers + files), files)
        ours += fleet([1] * workers, files, costs=costs).run().seconds
        singly += max(one_by_one(costs, workers), one_by_one(costs[::-1], workers))
    assert ours < 1.05 * singly


def test_workers_that_join_are_used(fleet):
    growing = fleet([CALL], 60)
    for _ in range(3):
        growing.world.after(2, growing.add_worker, CALL)
    report = growing.run()
    assert len(report.shares) == 4
    assert report.seconds < 1.2 * (2 + (60 * CALL - 2) / 4)


@pytest.mark.parametrize("fault", ["kill", "freeze"])
def test_a_lost_share_is_spread_long_before_its_lease_ends(fleet, fault):
    failing = fleet([CALL] * 4, 80)
    lost = failing.workers[1]
    failing.world.after(1, lost.kill if fault == "kill" else lambda: lost.freeze(30))
    assert failing.run().seconds < 1.15 * 80 * CALL / 3


def test_a_named_scheme_is_run_as_it_is(fleet):
    named = fleet([CALL, CALL, 3 * CALL], 24, scheme="unicast", capacity=8)
    report = named.run()
    assert report.counts.transmissions == report.rate
    assert not named.cluster.master.counts["trims"]


@pytest.mark.parametrize("spares", [0, 1, 3])
def test_nobody_takes_more_files_than_its_capacity(fleet, spares):
    limited = fleet([CALL, 4 * CALL] + [CALL] * (2 + spares), 32, users=1, capacity=8)
    report = limited.run()
    assert max(share.evaluations for share in report.shares.values()) <= 8
    assert bool(limited.cluster.master.counts["trims"]) == bool(spares)


def test_no_more_workers_are_used_than_the_servers_allowed(fleet):
    limited = fleet([CALL, 4 * CALL, CALL, CALL, CALL], 32, users=1, capacity=16, servers=3)
    limited.run()
    assert len(limited.assigned) == 3


def test_the_report_has_each_workers_share_and_speed(fleet):
    report = fleet([CALL, 3 * CALL], 40).run()
    fast, slow = report.shares["w0"], report.shares["w1"]
    assert fast.evaluations + slow.evaluations == report.counts.evaluations == 40
    assert fast.transmitted_bytes + slow.transmitted_bytes == report.counts.transmitted_bytes
    assert fast.seconds / fast.evaluations == pytest.approx(CALL, rel=0.05)
    assert slow.seconds / slow.evaluations == pytest.approx(3 * CALL, rel=0.05)


def test_status_names_the_workers_that_a_job_waits_for(fleet):
    status = fleet([CALL, 50], 2, scheme="unicast", capacity=1).status_after(2)
    assert (list(status.busy_workers), list(status.silent_workers)) == (["w1"], [])
    frozen = fleet([5, 5], 8)
    frozen.world.after(1, frozen.workers[1].freeze, 30)
    status = frozen.status_after(5)
    assert (list(status.busy_workers), list(status.silent_workers)) == (["w1", "w0"], ["w1"])


def run_storm(seed):
    """Workers fall silent and come back while their tasks are cut, and many messages go astray."""
    rng = random.Random(seed)
    speeds, density = [rng.choice([0.1, 0.1, 0.3, 1]) for _ in range(4)], 1 if seed % 4 else 0.15
    stormy = Fleet(speeds, 40, users=2 if seed % 4 else 5, seed=seed, density=density)
    world = stormy.world
    world.weather = Weather(dropped=0.2, duplicated=0.1, overtaken=0.1)
    world.after(20, setattr, world, "weather", None)
    for worker in rng.sample(stormy.workers, 2):
        world.after(rng.uniform(0.5, 3), worker.freeze, rng.uniform(2, 4))
    with stormy.cluster:
        stormy.run()
    return stormy.cluster.master.counts


def test_cuts_never_spoil_a_result_whatever_is_lost_repeated_or_late():
    seen = sum(map(run_storm, range(40)), Counter())
    assert min(seen["trims"], seen["repairs:clash"], seen["repairs:lost_data"]) > 0


def stamp_no_terms(self, *arguments, mix=_Mixer._mix_block):
    self._outputs.digests = np.zeros(self._weights.shape[0], np.uint64)
    return mix(self, *arguments)


BUGS = {
    "a whole sum passes for a trimmed one": (_Mixer, "_mix_block", stamp_no_terms),
    "nobody waits for further parts": (BalancedAttempt, "_parts_for", lambda *_: np.zeros(0, int)),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    monkeypatch.setattr(*BUGS[bug])
    with pytest.raises(AssertionError, match="wrong result"):
        any(not run_storm(seed) for seed in range(1000))
