"""Sample what the services hold, and judge whether it has stopped growing."""

import contextlib
import ctypes
import platform
import statistics

import click
import numpy as np
import psutil
import requests
from tabulate import tabulate

from tests.soak.services import GATEWAYS, SERVICE_USERS, WORKERS
from tests.support.processes import bytes_in

# This process is the client, but it also makes inputs and expected results on many threads. glibc
# would keep what they free, in an arena for each, and that would hide what the client holds.
GLIBC, M_ARENA_MAX = platform.libc_ver()[0] == "glibc" and ctypes.CDLL(None), -8
# How far the last quarter's median may lie above the first two's: a part of it, and an amount.
SLACK = {
    "MiB": (0.1, 4),
    "descriptors": (0, 6),
    "threads": (0, 4),
    "queues": (0, 2),
    "series": (0, 4),
}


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
        for name in ("master", WORKERS[-1], GATEWAYS[-1], list(SERVICE_USERS)[-1])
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
