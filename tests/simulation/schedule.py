"""One seeded schedule: a few jobs, a storm of faults, then calm in which all must end well."""

from collections import Counter

from codedcast.client.machine import Ask
from codedcast.runtime.settings import Settings
from codedcast.wire import pb
from tests.simulation.cluster import Cluster
from tests.simulation.jobs import STALE, Linear, MapReduce, Uncoded
from tests.simulation.nodes import Gateway, User, Worker
from tests.simulation.uplinks import Uplink
from tests.simulation.world import LONGEST_DELAY, Weather, World

# Every fault but a long outage is over before any time-out, so it excuses no failure.
SETTINGS = Settings(
    tick=0.5, lease=5, first_worker=35, first_answer=35, outage=45, chunk_bytes=48, piece_bytes=96
)
_LONGEST_FAULT = 8.0
_SHOWN = ("repairs", "trims")
_UPLINK_RATES = 100, 300, 1000, 1e6
_USERS = ("ann", "bob", "cy.d", "dee", "eve")


class Storm:
    """Each public method is a fault that lasts for `seconds`."""

    def __init__(self, cluster):
        self._cluster, self._world, self._random = cluster, cluster.world, cluster.world.random

    def _any(self, kind=object):
        return self._random.choice(self._cluster.live(kind) or [None])

    def _replace(self, worker, seconds):
        self._world.after(seconds, lambda: start_worker(self._cluster, worker.version))

    def kill_worker(self, seconds):
        if worker := self._any(Worker):
            worker.kill()
            self._replace(worker, seconds)

    def kill_all_workers(self, seconds):
        for _ in self._cluster.live(Worker):
            self.kill_worker(seconds)

    def kill_worker_before_report(self, seconds):
        if worker := self._any(Worker):
            worker.before_report = worker.kill
            self._replace(worker, seconds)

    def worker_leaves(self, seconds):
        if worker := self._any(Worker):
            worker.leave(self._random.choice([0, 0.1, seconds]))
            self._replace(worker, seconds)

    def slow_worker(self, seconds):
        if worker := self._any(Worker):
            self._world.after(seconds, setattr, worker, "pace", 0.05)
            worker.pace = 15

    def freeze_worker(self, seconds):
        if worker := self._any(Worker):
            worker.freeze(seconds)

    def change_speed(self, _seconds):
        if self._world.narrow and (worker := self._any(Worker)):
            worker.uplink.rate = self._random.choice(_UPLINK_RATES)

    def late_worker(self, _seconds):
        start_worker(self._cluster)

    def freeze_anyone(self, seconds):
        self._any().freeze(seconds)

    def cut_off(self, seconds):
        self._any().cut_until = self._world.now + seconds

    def delete_queue(self, _seconds):
        self._world.disconnect(self._any())

    def kill_master(self, seconds):
        if self._cluster.master.alive:
            self._cluster.kill_master()
            self._world.after(seconds, self._cluster.start_master)

    def fail_disk(self, seconds):
        self._cluster.master.disk_fails_until = self._world.now + seconds

    def kill_gateway(self, seconds):
        gateways = [it for it in self._cluster.live(Gateway) if not it.machine._standby]
        if gateways:
            self._random.choice(gateways).kill()
            self._world.after(seconds, self._cluster.start_gateway)

    def kill_user(self, seconds):
        if user := self._any(User):
            user.kill()
            self._world.after(seconds, self._cluster.start_user, user.name)

    def restart_broker(self, seconds):
        self._world.restart_broker(seconds)

    def raise_alarm(self, seconds):
        self._world.raise_alarm(seconds)


FAULTS = [name for name in vars(Storm) if not name.startswith("_")]


def start_worker(cluster, version="1"):
    rng = cluster.world.random
    budget = rng.choice([0, 1 << 30, 1 << 30])
    worker = cluster.start_worker(version=version, slots=rng.randint(1, 2), budget=budget)
    worker.pace = rng.choice([0.02, 0.1, 0.4])
    worker.call_seconds, worker.least_share = rng.choice([0, 0.02, 0.1, 0.1, 0.5]), rng.random()
    worker.link_rates = [0, 400, 800, 1e9]
    if cluster.world.narrow:
        Uplink(worker, rng.choice(_UPLINK_RATES))


def _striped_job(rng, name, _uncoded):
    """Dense weights and limits, so that `auto` codes it and spare workers can help."""
    users = rng.sample(_USERS, rng.randint(2, 5)) if rng.random() < 0.5 else ()
    shape = rng.choice([(0,), (2,), (17,), (17,), (5, 6)])
    job = Linear(rng, name, users, size=(rng.randint(3, 9), shape, rng.choice([0.8, 1, 1])))
    job.request.spec.scheme, limits = "auto", job.request.spec.linear
    limits.capacity, limits.fanout = rng.randint(2, 5), rng.randint(2, 5)
    return job


def _draw_job(rng, name, uncoded):
    kind = rng.random()
    if kind < 0.25 and not uncoded:
        return MapReduce(rng, name)
    return (Uncoded if uncoded else Linear)(
        rng, name, rng.sample(_USERS, rng.randint(1, 5)) if kind < 0.65 else ()
    )


def _populate(cluster):
    """Start the workers and users, and give the users who never come or who go for good."""
    world, rng = cluster.world, cluster.world.random
    for _ in range(rng.choice([4, 5, 7, 9, 14] if world.narrow else [1, 2, 3, 3, 4, 4, 5, 14])):
        start_worker(cluster)
    if rng.random() < 0.15:
        start_worker(cluster, STALE)
    for _ in range(rng.choice([0, 1, 1, 2])):
        cluster.start_gateway()
    users = sorted({user for job in cluster.jobs.values() for user in job.users})
    absent = [user for user in users if rng.random() < 0.02]
    for user in users:
        world.after(rng.choice([0] * 15 + [5]), cluster.start_user, user)
        if user in absent:
            world.after(rng.choice([0, rng.uniform(0, 4)]), cluster.banish, user)
    return absent


def _submit(cluster, job, absent):
    world, rng = cluster.world, cluster.world.random
    start = rng.uniform(0, 2)
    world.after(start, cluster.submit, job)
    if set(absent) & set(job.users):
        job.excuses["this user (sent no demand|was absent)"] = "absent user"
    if rng.random() < 0.05:
        job.request.spec.timeout = rng.uniform(0.1, 4)
        # A client cancels a job that the master has not taken in time.
        job.excuses["the job timed out|cancelled$"] = "time-out"
    if rng.random() < 0.06:
        cancel = Ask(None, pb.Cancel(job=job.id, opening=True))
        world.after(start + rng.uniform(0, 3), cluster.client.feed, cancel)
        job.excuses["the job was cancelled$"] = "cancel"


def _brew(cluster):
    """Schedule the faults, and give the time by which they are over."""
    world, rng, storm = cluster.world, cluster.world.random, Storm(cluster)
    calm = window = rng.uniform(2, 9)
    world.weather = Weather(*(rng.choice([0, 0, 0.02, 0.08, 0.25]) for _ in range(4)))
    world.weather.delayed = rng.choice([0, 0, 0.02])
    world.after(window, setattr, world, "weather", None)
    faults = [
        (rng.choice(FAULTS), rng.uniform(0.5, window), _LONGEST_FAULT * rng.random() ** 2)
        for _ in range(rng.choice([0, 1, 2, 3, 4, 6, 9]))
    ]
    for fault in ("change_speed", "freeze_worker", "late_worker") if world.narrow else ():
        for _ in range(rng.randint(0, 2)):
            faults.append((fault, rng.uniform(1.5, 5), rng.uniform(0, 4)))
    if rng.random() < 0.03:
        faults.append(("kill_master", rng.uniform(1.5, window), SETTINGS.outage + 10))
        for job in cluster.jobs.values():
            job.excuses["does not answer|connection was lost|alarm|cancelled$"] = "long outage"
    for fault, start, seconds in faults:
        world.mishaps[fault] += 1
        world.after(start, getattr(storm, fault), seconds)
        calm = max(calm, start + seconds)
    return calm + LONGEST_DELAY


def is_uncoded(seed):
    """Such a schedule has only jobs that are balanced as they run."""
    return seed % 5 == 4


def run_schedule(seed, watcher=None):
    """Raises unless all went well. Gives counts of the faults, repairs and endings."""
    world = World(seed, SETTINGS)
    rng = world.random
    world.watchers += [lambda *sent: watcher(world.now, *sent)] if watcher else []
    world.narrow = seed % 5 == 3
    draw = _striped_job if world.narrow else _draw_job
    jobs = [draw(rng, f"j{number}", is_uncoded(seed)) for number in range(rng.choice([1, 1, 2, 3]))]
    sharing = rng.choice([0, 0.6, 0.6, 1])
    shared = [user for user in _USERS if rng.random() < sharing]
    programs = [user for user in _USERS if rng.random() < 0.3]
    with Cluster(world, jobs, shared, programs, budget=rng.choice([0, 1 << 30])) as cluster:
        absent = _populate(cluster)
        for job in jobs:
            _submit(cluster, job, absent)
        world.run(_brew(cluster))
        cluster.drain()
        seen = Counter(f"ended {cluster.check_ending(job, absent)}" for job in jobs)
        for node in cluster.everyone:
            seen.update({name: n for name, n in node.counts.items() if name.startswith(_SHOWN)})
        return seen + world.mishaps
