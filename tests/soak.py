"""Mixed jobs on a real broker, while services are killed at random: `python -m tests.soak`.

It fails unless every result is right, and what the services hold has stopped growing.
"""

import collections
import concurrent.futures
import contextlib
import ctypes
import itertools
import platform
import random
import statistics
import sys
import tempfile
import threading
import time

import click
import galois
import numpy as np
import psutil
import requests
from tabulate import tabulate

import codedcast
from codedcast.examples import terasort, wordcount
from tests.e2e.crew import MODULES
from tests.support.brokers import own_broker
from tests.support.functions import noise
from tests.support.processes import Deployment, bytes_in

FIELDS = "real", "int", "GF(11)", "GF(2^8)", "GF(2305843009213693951)"
USERS = {
    "ana": [1, 2, 3, 4, 5, 6],
    "bo": [2, 0, 7, 1, 8, 3],
    "cy": [9, 9, 0, 0, 1, 5],
    "di": [4, 1, 0, 2, 2, 6],
}
# The last of each kind is never killed, or a restart would hide its leaks.
WORKERS = "worker 1", "worker 2", "worker 3"
GATEWAYS = "gateway 1", "gateway 2"
SHARED = "ana", "cy"
VICTIMS = "master", GATEWAYS[0], *WORKERS[:-1], *list(USERS)[:-1]
JOBS_AT_ONCE = 12
# What the services hold is sampled between rounds, when no job is running.
ROUNDS = 20
# This process is the client, but it also makes inputs and expected results on many threads. glibc
# would keep what they free, in an arena for each, and that would hide what the client holds.
GLIBC, M_ARENA_MAX = platform.libc_ver()[0] == "glibc" and ctypes.CDLL(None), -8
# Small enough to fill early in the run.
CACHE = "--cache-gib", 0.005
# How far the last quarter's median may lie above the first two's: a part of it, and an amount.
SLACK = {
    "MiB": (0.1, 4),
    "descriptors": (0, 6),
    "threads": (0, 4),
    "queues": (0, 2),
    "series": (0, 4),
}


class Services(Deployment):
    def __init__(self, url, folder):
        super().__init__(url, folder)
        self.named = {}
        for name in "master", *WORKERS, *GATEWAYS, *USERS:
            self.launch(name)

    def launch(self, name):
        if name in USERS:
            self.named[name] = self.user(
                name, USERS[name], "--keep", 50, *["--shared"] * (name in SHARED)
            )
        elif name in GATEWAYS:
            self.named[name] = self.start("gateway", "--memory-gib", 0.004)
        elif name in WORKERS:
            self.named[name] = self.worker(*CACHE, modules=MODULES)
        else:
            self.named[name] = self.start("master", "--state", self.folder / "state", *CACHE)


def exact(demands, files, field):
    if field == "GF(2^8)":
        array = galois.GF(2**8, compile="python-calculate")
        return (array(demands) @ array(files)).tolist()
    sums = demands.astype(object) @ files.astype(object)
    return (sums if field == "int" else sums % int(field[3:-1])).tolist()


def linear_job(cluster, services, chance, invited):
    field = FIELDS[chance.integers(len(FIELDS))]
    shape = chance.integers(1, 9, 2)
    demands = np.array(list(USERS.values())) if invited else chance.integers(0, 11, shape)
    count = demands.shape[1]
    how = {"field": field}
    if scheme := chance.choice(["", "auto", "nullspace", "tessellated", "unicast", "broadcast"]):
        how |= {"scheme": str(scheme), "capacity": int(chance.integers(2, 5))}
        how |= {"fanout": int(chance.integers(1, 4))}
    function = None
    if field != "real":
        largest = {"int": 2**50, "GF(2^8)": 256}.get(field) or int(field[3:-1])
        files = chance.integers(0, largest, (count, chance.integers(1, 200)))
    elif chance.integers(2):
        files = outputs = chance.standard_normal((count, 50_000))
    else:
        files, function = chance.integers(0, 2**32, count).tolist(), noise
        how["params"] = int(chance.integers(1, 300_000))
        outputs = np.array([noise(seed, how["params"]) for seed in files])
    if invited:
        job = cluster.open(USERS, files, function, **how)
        job.result(300)
        results = np.array([services.result(name, job.id) for name in USERS])
    else:
        results = np.array(cluster.submit(demands, files, function, **how).result(300))
    if field != "real":
        return results.tolist() == exact(demands, files, field)
    errors = abs(results - demands @ outputs).max(axis=1)
    return (errors <= 1e-12 * (demands @ abs(outputs).max(axis=1))).all()


def mapreduce_job(cluster, chance, keyed):
    nodes = int(chance.integers(2, 5))
    redundancy, replicas = chance.integers(1, nodes + 1, 2).tolist()
    layout = {"nodes": nodes, "redundancy": redundancy, "replicas": replicas, "partitions": 6}
    sizes = chance.integers(0, 1000, 12)
    if keyed:
        texts = [[f"w{it}" for it in chance.integers(0, 300, size)] for size in sizes]
        files = [" ".join(text).encode() for text in texts]
        job = cluster.mapreduce(files, wordcount.words, wordcount.total, by_key=True, **layout)
        return dict(job.result(300)) == collections.Counter(itertools.chain(*texts))
    files = [chance.bytes(100 * size) for size in sizes]
    result = cluster.mapreduce(files, terasort.split, terasort.sort, **layout).result(300)
    expected = np.sort(np.frombuffer(b"".join(files), "S100")).tobytes()
    return b"".join(part.tobytes() for part in result.values()) == expected


def run_job(cluster, services, seed, number):
    chance = np.random.default_rng([seed, number])
    kind = str(chance.choice(["hosted", "invited", "sort", "count"], p=[0.4, 0.4, 0.1, 0.1]))
    try:
        if kind in ("sort", "count"):
            right = mapreduce_job(cluster, chance, keyed=kind == "count")
        else:
            right = linear_job(cluster, services, chance, invited=kind == "invited")
        outcome = "right" if right else "WRONG"
    except codedcast.Error as error:
        outcome = f"FAILED: {error}"
    if outcome != "right":
        click.echo(f"job {number}, {kind}: {outcome}", err=True)
    return kind, outcome


def kill_at_random(services, seed, seconds, stop):
    chance, kills = random.Random(seed), collections.Counter()
    while not stop.wait(chance.uniform(0.5, 1.5) * seconds):
        name = chance.choice(VICTIMS)
        services.named[name].kill()
        services.launch(name)
        # On a slow machine, kills could otherwise come faster than services start.
        services.named[name].ready()
        kills[name] += 1
    return kills


def sample(services, broker):
    """Yields what is measured, its unit and its value."""
    if GLIBC:
        GLIBC.malloc_trim(0)
    yield "broker", "queues", len(broker.queues())
    folders = {"master's disk": "state", "workers' disk": "tmp"}
    for name, folder in (folders | {"a user's disk": services.results_of("ana")}).items():
        yield name, "MiB", bytes_in(services.folder / folder) / 2**20
    watched = {
        name: services.named[name]
        for name in ("master", WORKERS[-1], GATEWAYS[-1], list(USERS)[-1])
    }
    for name, service in (watched | {"client": None}).items():
        with contextlib.suppress(psutil.Error, requests.RequestException):  # It was just killed.
            if service:
                lines = service.get("/metrics").text.splitlines()
                if not service.get("/readyz").ok:
                    continue
                yield name, "series", sum(not line.startswith("#") for line in lines)
            process = psutil.Process(service and service.pid)
            yield name, "MiB", process.memory_info().rss / 2**20
            yield name, "descriptors", process.num_fds()
            yield name, "threads", process.num_threads()
            if name in WORKERS:
                largest = max(it.memory_info().rss for it in process.children())
                yield f"{name}'s largest child", "MiB", largest / 2**20


def judge(samples):
    """Caches fill during the first half."""
    rows = []
    for (name, unit), quarters in sorted(samples.items()):
        medians = [statistics.median(quarters[it]) if quarters[it] else np.nan for it in range(4)]
        part, amount = SLACK[unit]
        flat = medians[3] <= max(medians[:2]) * (1 + part) + amount
        rows.append((name, unit, *medians, "flat" if flat else "NOT FLAT"))
    click.echo(
        tabulate(rows, ("", "", *(f"quarter {it}" for it in range(1, 5)), ""), floatfmt=".0f")
    )
    return all(row[-1] == "flat" for row in rows)


@click.command(help=__doc__)
@click.option("--jobs", default=1000, show_default=True)
@click.option("--kill-every", default=4.0, show_default=True, help="Seconds, on average.")
@click.option("--seed", default=1, show_default=True)
def main(jobs, kill_every, seed):
    if GLIBC:
        GLIBC.mallopt(M_ARENA_MAX, 1)
    samples = collections.defaultdict(lambda: collections.defaultdict(list))
    with contextlib.ExitStack() as stack:
        broker = stack.enter_context(own_broker())
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        services = stack.enter_context(Services(broker.url, folder))
        for service in services.named.values():
            service.ready()
        cluster = stack.enter_context(contextlib.closing(codedcast.connect(broker.url)))
        threads = stack.enter_context(concurrent.futures.ThreadPoolExecutor(1 + JOBS_AT_ONCE))
        stop, began = threading.Event(), time.monotonic()
        stack.callback(threads.shutdown, wait=False, cancel_futures=True)
        stack.callback(stop.set)
        killer = threads.submit(kill_at_random, services, seed, kill_every, stop)
        outcomes = collections.Counter()
        for turn, numbers in enumerate(np.array_split(np.arange(jobs), ROUNDS)):
            outcomes.update(threads.map(lambda it: run_job(cluster, services, seed, it), numbers))
            if killer.done():
                killer.result()
            for name, unit, value in sample(services, broker):
                samples[name, unit][4 * turn // ROUNDS].append(value)
            click.echo(f"{outcomes.total()} jobs have ended", err=True)
        stop.set()
        kills, seconds = killer.result(), time.monotonic() - began
        bugs = [it for it in services.processes if "Traceback" in it.log.read_text()]
        for process in bugs:
            click.echo(f"--- {process.log.name}\n{process.log.read_text()}", err=True)
    right = sum(count for (_, outcome), count in outcomes.items() if outcome == "right")
    click.echo(tabulate([(*key, count) for key, count in sorted(outcomes.items())]))
    click.echo(f"{right} of {jobs} right in {seconds:.0f} s, with {kills.total()} kills:")
    click.echo(", ".join(f"{name}: {count}" for name, count in sorted(kills.items())))
    sys.exit(0 if judge(samples) and right == jobs and not bugs else 1)


if __name__ == "__main__":
    main()
