"""Drawn jobs on a real broker, while services are killed at random: `python -m tests.soak`.

It fails unless every result is right, every pair of features was seen, and what the services hold
has stopped growing. Workers' uplinks are narrow and keep changing, and chunk sizes follow them.
"""

import collections
import concurrent.futures
import contextlib
import sys
import tempfile
import threading
import time

import click
import numpy as np
from tabulate import tabulate

import codedcast
from tests.soak.growth import GLIBC, M_ARENA_MAX, judge, sample
from tests.soak.jobs import Jobs
from tests.soak.services import JOBS_AT_ONCE, Services, kill_at_random
from tests.support import features
from tests.support.brokers import own_broker

# What the services hold is sampled between rounds, when no job is running.
ROUNDS = 20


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
        outcomes, drawn = collections.Counter(), Jobs(cluster, services, seed)
        for turn, numbers in enumerate(np.array_split(np.arange(jobs), ROUNDS)):
            outcomes.update(threads.map(drawn.run, numbers.tolist()))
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
    click.echo(", ".join(f"{name}: {count}" for name, count in sorted(drawn.endings.items())))
    covered = features.report_pairs(
        drawn.pairs, expected=jobs >= drawn.fewest_to_cover, without=features.OF_THE_CLUSTER
    )
    sys.exit(0 if judge(samples) and right == jobs and covered and not bugs else 1)


if __name__ == "__main__":
    main()
