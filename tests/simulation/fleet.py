"""A schedule's workers, whose speeds, links and parts of datasets all differ."""

from tests.simulation.nodes import Worker
from tests.simulation.uplinks import Uplink
from tests.support.recipes import VERSION

UPLINK_RATES = 100, 300, 1000, 1e6


class Fleet:
    """A worker that has the name of one of the `sites` offers that site's part of each dataset."""

    def __init__(self, cluster, sites, empty_folder):
        self._cluster, self._rng, self._empty = cluster, cluster.world.random, empty_folder
        self._on_datasets = [job for job in cluster.jobs.values() if job.case.is_on_dataset]
        self.sites = sites if self._on_datasets else []
        self._lost = set()

    def start(self, version=VERSION, name="", mounted=True):
        rng, settings = self._rng, (job.case.setting for job in self._on_datasets)
        parts = {
            setting.dataset: setting.sites[name] if mounted else self._empty
            for setting in settings
            if name in self.sites
        }
        budget, slots = rng.choice([0, 1 << 30, 1 << 30]), rng.randint(1, 2)
        worker = self._cluster.start_worker(
            version=version, slots=slots, budget=budget, name=name, parts=parts
        )
        worker.pace = rng.choice([0.02, 0.1, 0.4])
        worker.call_seconds, worker.least_share = rng.choice([0, 0.02, 0.1, 0.1, 0.5]), rng.random()
        worker.link_rates = [0, 400, 800, 1e9]
        if self._cluster.world.narrow:
            Uplink(worker, rng.choice(UPLINK_RATES))
        return worker

    def any_holder(self):
        holders = [worker for worker in self._cluster.live(Worker) if worker.name in self.sites]
        return self._rng.choice(holders or [None])

    def note_loss(self, name):
        """A job may fail for lack of a file only if all the file's sites have gone for good."""
        self._lost.add(name)
        for job in self._on_datasets:
            holders = enumerate(job.case.holders)
            job.endangered = {file for file, sites in holders if self._lost.issuperset(sites)}
            if job.endangered:
                naming = job.judge.naming(sorted(job.endangered))
                job.excuses[f"no running worker.*{naming}|{naming}.*no running"] = "lost holder"
            if self._lost.issuperset(self.sites):
                job.excuses["no running worker offers dataset"] = "lost holder"
