"""What the loss of one holder costs a job on a dataset. These run on the default clocks."""

import numpy as np

import codedcast
from codedcast.api import requests
from codedcast.options import OpenOptions, SubmitOptions, complete
from tests.simulation.jobs import Job, pack_demand
from tests.simulation.steps import SETTINGS, ends_right
from tests.support.holders import array_of, write_part


class OnDataset(Job):
    """Row `n` wants file `n` alone."""

    def __init__(self, count, users=()):
        super().__init__("job")
        self.names, self.users = [f"f{number}" for number in range(count)], list(users)
        files = codedcast.dataset("data", self.names)
        if users:
            request = requests.invited_request(users, files, True, complete(OpenOptions))
        else:
            options = complete(SubmitOptions, keep_going=True)
            request = requests.hosted_request(np.eye(count), files, True, options)
        self.finish(request, {"sim:same": lambda _worker, file: file})

    def demand_of(self, user, _invitation):
        return pack_demand(np.eye(len(self.names))[self.users.index(user)])

    def check_row(self, row, result):
        assert np.array_equal(result, array_of(self.names[row]))

    def check(self, results):
        assert not results


def test_one_lost_holder_counts_once_however_many_late_users_it_served(deploy, tmp_path):
    job = OnDataset(12, users=[f"user{number}" for number in range(12)])
    cluster = deploy(job, workers=0)
    parts = {"data": write_part(tmp_path, job.names)}
    stuck = cluster.start_worker(name="north", parts=parts)
    stuck.call_seconds = 1e6
    cluster.submit(job)
    for user in job.users:
        cluster.start_user(user)
        cluster.world.run(2 * SETTINGS.gathering)
    assert len(cluster.master.machine.jobs[job.id].attempts) == 12
    stuck.kill()
    cluster.world.run(3)
    assert not cluster.master.machine.pool.workers
    cluster.start_worker(name="north", parts=parts)
    assert ends_right(cluster, job)


def test_a_job_that_keeps_going_waits_once_for_all_the_lost_files(deploy, tmp_path):
    job = OnDataset(12)
    cluster = deploy(job, workers=0)
    cluster.start_worker(name="north", parts={"data": write_part(tmp_path / "a", job.names[:1])})
    parts = {"data": write_part(tmp_path / "b", job.names[1:])}
    stuck = cluster.start_worker(name="south", parts=parts)
    stuck.call_seconds = 1e6
    cluster.world.run(3)
    cluster.submit(job)
    cluster.world.run(3)
    stuck.kill()
    cluster.world.run(2 * SETTINGS.first_worker)
    finished = cluster.client.finished[job.id]
    assert (finished.error.file, list(finished.results)) == ("f1", [0])
    job.check_row(0, finished.results[0])
