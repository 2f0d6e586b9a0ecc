"""One fault-free job at several sizes: `python -m tests.simulation.scale`."""

import argparse
import gc
import random
import time
from collections import Counter

import numpy as np
from tabulate import tabulate
from threadpoolctl import threadpool_limits

from codedcast.api import requests
from codedcast.client.machine import Submit
from codedcast.options import OpenOptions, complete
from codedcast.runtime.machine import Completed, Compute
from codedcast.runtime.settings import Settings
from codedcast.storage.journal import Journal
from codedcast.transport.base import Received
from codedcast.wire import pb
from codedcast.wire.arrays import Rows, pack_matrix
from tests.simulation.nodes import Client, Gateway, Master, User, Worker
from tests.simulation.world import World

_USERS_PER_WORKER = _FILES_PER_WORKER = 10
_TERMS = 8
_LENGTH = 16


class TimedMaster(Master):
    """Keeps the CPU seconds of each kind of event. Frames are parsed outside them."""

    seconds_per_packet = 0.0001

    def __init__(self, world, journal):
        super().__init__(world, journal)
        self.events, self.seconds = Counter(), Counter()
        handle = self.machine.handle

        def timed_handle(event, now):
            kind = type(event.packet.header if isinstance(event, Received) else event).__name__
            return self._timed(
                "Dispatch" if isinstance(event, Completed) else kind, handle, event, now
            )

        self.machine.handle = timed_handle
        self.performers[Compute] = lambda it: self._compute(
            it._replace(work=lambda: self._timed("Planning", it.work))
        )

    def _timed(self, kind, work, *arguments):
        started = time.process_time()
        result = work(*arguments)
        self.events[kind] += 1
        self.seconds[kind] += time.process_time() - started
        return result


class Run:
    """Each user wants a few files near its own place in the library."""

    def __init__(self, workers, *, private=False, killed=0.0):
        self.published, self.copies, self.bytes = Counter(), Counter(), Counter()
        self._files, self._private = workers * _FILES_PER_WORKER, private
        self._rows, self._right = {}, set()
        world = World(0, Settings())
        world.watchers.append(self._count)
        journal = Journal()
        self.master, client = TimedMaster(world, journal), Client(world, "ann")
        Gateway(world)
        functions = {"sim:ramp": lambda _, file: np.arange(_LENGTH) * (file + 1.0)}
        staff = [Worker(world, number, functions) for number in range(workers)]
        names = [f"user-{number}" for number in range(workers * _USERS_PER_WORKER)]
        for number, name in enumerate(names):
            self._start_user(world, name, number)
        request = requests.invited_request(
            names, list(range(self._files)), True, complete(OpenOptions)
        )
        request.spec.functions.add(name="sim:ramp")
        world.run(world.settings.discovery)
        for worker in staff[: int(killed * workers)]:
            worker.before_report = worker.kill
        for counter in self.published, self.copies, self.bytes:
            counter.clear()
        self.master.events.clear()
        self.master.seconds.clear()
        opened = world.now
        client.feed(Submit(request.spec, request.blobs, request.weights))
        assert world.run_until(lambda: client.finished, timeout=60), "hang"
        journal.database.close()
        (self.finished,) = client.finished.values()
        assert not self.finished.error, self.finished.error
        assert len(self._right) == len(names)
        self.virtual_seconds = world.now - opened

    def _start_user(self, world, name, number):
        rng = random.Random(number)
        files = sorted((number + it) % self._files for it in rng.sample(range(2 * _TERMS), _TERMS))
        weights = [rng.randint(1, 9) for _ in files]
        row = Rows(
            np.array(weights, float), np.array(files), np.array([0, _TERMS]), (1, self._files)
        )
        slope = sum(weight * (file + 1) for weight, file in zip(weights, files, strict=True))

        def save(received):
            result = received.value
            assert np.abs(result - np.arange(_LENGTH) * slope).max() <= 1e-12 * _LENGTH * slope
            self._right.add(name)

        demand = pb.Demand(weights=pack_matrix(row))
        User(world, name, lambda _: demand, save, shared=not self._private)

    def _count(self, _sender, to, packet):
        kind = type(packet.header).__name__
        self.published[kind] += 1
        self.copies[kind] += len(to)
        self.bytes[kind] += len(to) * len(packet.frame())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.scale")
    parser.add_argument("workers", type=int, nargs="*", default=[100, 300, 1000])
    parser.add_argument("--private", action="store_true", help="every user is private")
    parser.add_argument("--killed", type=float, default=0, help="the share of workers that die")
    options = parser.parse_args()
    threadpool_limits(1)
    gc.disable()  # Or the master would pay for sweeping the whole simulation's objects.
    Run(10)  # Imports and caches are not the job's cost.
    for workers in options.workers:
        gc.collect()
        run = Run(workers, private=options.private, killed=options.killed)
        master, report = run.master, run.finished.report
        print(
            f"\n{workers:,} workers ({report.workers:,} used), {workers * _USERS_PER_WORKER:,} "
            f"users: {master.seconds.total():.2f} s of the master's CPU and "
            f"{run.copies.total():,} messages in {run.virtual_seconds:.1f} virtual seconds\n"
        )
        columns = run.published, run.copies, run.bytes, master.events
        rows = [
            [kind, *(it[kind] for it in columns), round(1000 * master.seconds[kind])]
            for kind in sorted({*run.published, *master.events})
        ]
        headers = "kind", "published", "delivered", "bytes", "handled by master", "master's ms"
        print(tabulate(rows, headers, intfmt=","))


if __name__ == "__main__":
    main()
