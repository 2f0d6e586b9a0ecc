"""The live workers, and which of them suit a job."""

import itertools
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from cachetools import FIFOCache

from codedcast.wire import pb
from codedcast.wire.addresses import WORKER, label_of, role_of
from codedcast.wire.packet import PROTOCOL

_MOST_REMEMBERED_FILES = 1_000_000
_MISMATCH_SECONDS = _FAULT_SECONDS = 30
_SAMPLED_FILES = 8
MISSED_HEARTBEATS = 2
"""After this many, a worker counts as silent."""


@dataclass(eq=False)
class Worker:
    """What the master knows of one worker. The pool owns it, and the dispatcher its tasks."""

    address: str
    heard: float = 0.0
    heartbeat: pb.Heartbeat = field(default_factory=pb.Heartbeat)
    versions: dict[str, str] = field(default_factory=dict)
    tasks: set[int] = field(default_factory=set)
    files: set[bytes] = field(default_factory=set)
    """What it probably has. Only the worker knows."""
    shipped: dict[bytes, int] = field(default_factory=dict)
    """The serial at which each file that may still be on its way was sent."""
    datasets: dict[str, frozenset[bytes]] = field(default_factory=dict)
    """Its files in each dataset of which it is a member, once it has listed them."""
    memberships: set[str] = field(default_factory=set)
    """The datasets of which it is a member, even if it has not listed them yet."""
    faulted: float | None = None
    """When it last failed a task through a fault of its own, if that was recently."""
    silent: bool = False
    """It has missed heartbeats. Its lease may not be over, but nobody should wait for it."""
    observed_rate: float = 0.0
    """The bytes a second at which it sent its stripes in the last job that had enough of them."""

    @property
    def uplink_rate(self) -> float:
        """In bytes a second, or 0 if not known."""
        return self.observed_rate or self.heartbeat.link_rate

    @property
    def is_idle(self) -> bool:
        """Whether it is free and healthy, and so can take work over from others."""
        return not (self.tasks or self.silent) and self.faulted is None

    def can_run(self, functions: Iterable[pb.Function]) -> bool:
        if self.heartbeat.leaving:
            return False
        return self.heartbeat.runs_anything or all(
            it.name in self.versions and it.version in ("", self.versions[it.name])
            for it in functions
        )

    def holds(self, dataset: str, files: Sequence[bytes]) -> bool:
        """Even a task that reads no file is only for members, since it gets what others mapped."""
        return not dataset or (
            dataset in self.datasets and self.datasets[dataset].issuperset(files)
        )

    def remember(self, files: Iterable[bytes]) -> None:
        if len(self.files) > _MOST_REMEMBERED_FILES:
            self.files.clear()
        self.files.update(files)


class Pool:
    """The workers that have sent a heartbeat within their lease."""

    def __init__(self) -> None:
        self.workers: dict[str, Worker] = {}
        self.complete_from = 0.0
        """The uptime by which every live worker has been heard."""
        self._mismatches: FIFOCache[str, tuple[str, float]] = FIFOCache(64)

    def hear(self, address: str, heartbeat: pb.Heartbeat, now: float) -> Worker:
        worker = self.workers.get(address) or self.workers.setdefault(address, Worker(address))
        worker.heard, worker.heartbeat, worker.silent = now, heartbeat, False
        worker.versions = {it.name: it.version for it in heartbeat.functions}
        if worker.faulted is not None and now - worker.faulted > _FAULT_SECONDS:
            worker.faulted = None
        return worker

    def note_mismatch(self, address: str, protocol: str, now: float) -> None:
        text = f"{role_of(address)} {label_of(address)} speaks protocol {protocol}, not {PROTOCOL}"
        self._mismatches[address] = text, now

    def mismatches(self, now: float, role: str = "") -> list[str]:
        return [
            text
            for address, (text, at) in self._mismatches.items()
            if now - at < _MISMATCH_SECONDS and role in ("", role_of(address))
        ]

    def able(self, suits: Callable[[Worker], bool]) -> list[Worker]:
        """Oldest first. Workers with a fault of their own are used only if there are no others."""
        suitable = list(filter(suits, self.workers.values()))
        return [worker for worker in suitable if worker.faulted is None] or suitable

    def eligible(self, functions: Sequence[pb.Function]) -> list[Worker]:
        return self.able(lambda worker: worker.can_run(functions))

    def why_none(self, functions: Sequence[pb.Function], now: float) -> tuple[str, bool]:
        """Why no worker is eligible, and whether the job's own function is to blame."""
        workers = self.eligible(())
        if not workers:
            if mismatches := self.mismatches(now, WORKER):
                return f"version mismatch: no worker can join, as {mismatches[0]}", False
            return "no workers are running; start one with `codedcast worker`", False
        for function in functions:
            versions = {
                it.versions[function.name] for it in workers if function.name in it.versions
            }
            if not versions:
                known = sorted({name for worker in workers for name in worker.versions})
                module = function.name.partition(":")[0]
                return (
                    f"unknown function {function.name}: the workers have "
                    f"{', '.join(known[:20]) or 'no functions'}. Mark it with "
                    f"@codedcast.subfunction, and start them with `--module {module}` "
                    "or `make up MODULE=...`"
                ), True
            if function.version and function.version not in versions:
                return (
                    f"version mismatch: this job needs version {function.version} of "
                    f"{function.name}, but the workers run {', '.join(sorted(versions))}. "
                    "Restart them with the same code, as `make up MODULE=...` does"
                ), False
        return f"no one worker has all of {', '.join(it.name for it in functions)}", True


def disagreement(functions: Sequence[pb.Function], workers: Sequence[Worker]) -> str:
    """Why these workers can't settle the version of a function that a job names without one."""
    for function in functions:
        found = {worker.versions.get(function.name, ""): worker.address for worker in workers}
        if len(found) > 1 and not function.version:
            each = (
                f"{label_of(worker)} has {version}" for version, worker in sorted(found.items())
            )
            return (
                f"version mismatch: the workers disagree on {function.name}, since worker "
                f"{' and worker '.join(each)}. Stop the old ones, or run the job where its module "
                "can be imported, so that it names its version"
            )
    return ""


def link_rate(workers: Iterable[Worker]) -> float | None:
    """A typical uplink's bytes a second, if any is known."""
    rates = [it.heartbeat.link_rate for it in workers if it.heartbeat.link_rate]
    return statistics.median(rates) if rates else None


def place(shares: Sequence[Sequence[bytes]], workers: Sequence[Worker]) -> list[Worker]:
    """A worker for each share of files: a different one while they last, idle, and with them."""
    workers = [it for it in workers if not it.silent] or workers
    by_load = sorted(workers, key=lambda it: (len(it.tasks), it.address))
    tiers = itertools.cycle(
        list(tier) for _, tier in itertools.groupby(by_load, lambda it: len(it.tasks))
    )
    placed: list[Worker] = []
    while len(placed) < len(shares):
        tier = next(tiers)
        placed += _match(shares[len(placed) : len(placed) + len(tier)], tier)
    return placed


def _match(shares: Sequence[Sequence[bytes]], workers: list[Worker]) -> Iterator[Worker]:
    """Only workers that hold one of a few of a share's files are compared."""
    samples = [files[:: 1 + len(files) // _SAMPLED_FILES] for files in shares]
    sampled = set().union(*samples)
    holders = defaultdict(list)
    for worker in workers:
        for file in sampled & worker.files:
            holders[file].append(worker)
    free = dict.fromkeys(workers)
    for files, sample in zip(shares, samples, strict=True):
        wanted, best, most, seen = set(files), next(iter(free)), 0, set()
        for worker in itertools.chain.from_iterable(holders[file] for file in sample):
            if worker in free and worker not in seen:
                seen.add(worker)
                if (held := len(wanted & worker.files)) > most:
                    best, most = worker, held
                if most == len(wanted):
                    break
        del free[best]
        yield best
