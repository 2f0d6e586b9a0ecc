"""The soak's processes, and the faults that strike them."""

import collections
import random
import subprocess
import sys

from tests.soak.links import Uplink
from tests.soak.user import JOINED
from tests.support.cases import PRIVATE, SHARED, write_folder
from tests.support.processes import ROOT, Deployment, Process

JOBS_AT_ONCE = 12
DATASETS = [f"d{number}" for number in range(JOBS_AT_ONCE)]
USERS_OF_A_KIND = 2
PROGRAMS = *PRIVATE[:USERS_OF_A_KIND], *SHARED[:USERS_OF_A_KIND]
# The last of each kind is never killed, or a restart would hide its leaks.
SERVICE_USERS = {"ana": [1, 2, 3, 4, 5, 6], "di": [4, 1, 0, 2, 2, 6]}
WORKERS = "north", "south", "west"
GATEWAYS = "gateway 1", "gateway 2"
VICTIMS = "master", "master", GATEWAYS[0], *WORKERS[:-1] * 2, "ana", *PROGRAMS[::2]
_MODULES = "tests.support.recipes", "tests.support.functions"
# Small enough to fill early in the run.
_CACHE = "--cache-gib", 0.005
_UPLINK_RATES = 2e6, 8e6, 30e6, 1e9


class _Program(Process):
    def __init__(self, arguments, log):
        self.log = log
        command = [sys.executable, "-m", "tests.soak.user", *map(str, arguments)]
        with log.open("ab") as file:
            self.popen = subprocess.Popen(command, stdout=file, stderr=file, cwd=ROOT)

    def ready(self):
        self.said(JOINED)


class Services(Deployment):
    """Each job that is running has one of the `DATASETS` to itself."""

    def __init__(self, url, folder):
        super().__init__(url, folder)
        self.named, self.mailbox = {}, self.folder / "mailbox"
        self.mailbox.mkdir()
        (self.folder / "empty").mkdir()
        self.uplinks = {
            name: Uplink(url, rate) for name, rate in zip(WORKERS, _UPLINK_RATES, strict=False)
        }
        for dataset in DATASETS:
            for number, part in enumerate(self.sites(dataset).values()):
                write_folder(part, {f"f{number}.bin": b""})
        for name in "master", *WORKERS, *GATEWAYS, *SERVICE_USERS, *PROGRAMS:
            self.launch(name)

    def sites(self, dataset):
        return {name: self.folder / "sites" / name / dataset for name in WORKERS}

    def launch(self, name, mounted=True):
        if name in PROGRAMS:
            log = self.folder / f"program-{len(self.processes)}.log"
            self.processes.append(process := _Program([self.url, name, self.mailbox], log))
        elif name in SERVICE_USERS:
            shared = ["--shared"] * (name in VICTIMS)
            # After a restart, all the jobs that have waited for it end before any is checked.
            process = self.user(name, SERVICE_USERS[name], "--keep", JOBS_AT_ONCE, *shared)
        elif name in GATEWAYS:
            process = self.start("gateway", "--memory-gib", 0.004)
        elif name in WORKERS:
            process = self._holder(name, mounted)
        else:
            process = self.start("master", "--state", self.folder / "state", *_CACHE)
        self.named[name] = process

    def _holder(self, name, mounted):
        parts = [
            f"--data={dataset}={self.sites(dataset)[name] if mounted else self.folder / 'empty'}"
            for dataset in DATASETS
        ]
        how = {"url": self.uplinks[name].url, "environment": {"SITE": name}}
        return self.worker("--name", name, *_CACHE, *parts, modules=_MODULES, **how)

    def restart(self, name, mounted=True):
        self.named[name].kill()
        self.launch(name, mounted)
        # On a slow machine, kills could otherwise come faster than services start.
        self.named[name].ready()


def kill_at_random(services, seed, seconds, stop):
    chance, kills = random.Random(seed), collections.Counter()
    while not stop.wait(chance.uniform(0.5, 1.5) * seconds):
        services.uplinks[chance.choice(WORKERS)].rate = chance.choice(_UPLINK_RATES)
        name = chance.choice(VICTIMS)
        if name in WORKERS and chance.random() < 0.25:
            services.restart(name, mounted=False)
            kills[f"{name}, back with an empty mount"] += 1
            stop.wait(seconds)
        services.restart(name)
        kills[name] += 1
    return kills
