"""The faults that a schedule draws from."""

from tests.simulation.fleet import UPLINK_RATES
from tests.simulation.nodes import Gateway, User, Worker


class Storm:
    """Each public method is a fault that lasts for `seconds`."""

    def __init__(self, cluster, fleet):
        self._fleet = fleet
        self._cluster, self._world, self._random = cluster, cluster.world, cluster.world.random

    def _any(self, kind=object):
        return self._random.choice(self._cluster.live(kind) or [None])

    def _replace(self, worker, seconds):
        self._world.after(seconds, self._fleet.start, worker.version, worker.name)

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
            worker.uplink.rate = self._random.choice(UPLINK_RATES)

    def holder_restarts(self, seconds):
        if holder := self._fleet.any_holder():
            holder.kill()
            self._replace(holder, seconds)

    def holder_dies(self, _seconds):
        """A worker with none of its files takes its place."""
        if holder := self._fleet.any_holder():
            holder.kill()
            self._fleet.note_loss(holder.name)
            self._fleet.start()

    def holder_returns_empty(self, seconds):
        """Its mount may be mended, with another restart."""
        if holder := self._fleet.any_holder():
            holder.kill()
            empty = self._fleet.start(name=holder.name, mounted=False)
            if self._random.random() < 0.5:
                self._world.after(seconds, empty.kill)
                self._replace(empty, seconds)
            else:
                self._fleet.note_loss(holder.name)

    def late_worker(self, _seconds):
        self._fleet.start()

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
HOLDER_FAULTS = [name for name in FAULTS if name.startswith("holder")]
