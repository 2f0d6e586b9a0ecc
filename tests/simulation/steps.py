"""The steps that directed tests are made of."""

import dataclasses
import random

from codedcast.runtime.settings import Settings
from codedcast.wire import pb
from tests.simulation.jobs import Linear

SETTINGS = dataclasses.replace(Settings(), chunk_bytes=48, piece_bytes=96)


def linear(name="job", users=(), temper="steady"):
    """Five users or fewer, who want all of seven files."""
    return Linear(random.Random(5), name, users, temper, size=(7, (9,), 1))


def status(cluster, job, client=None):
    found = cluster.ask(pb.Query(jobs=[job.id]), client)
    return pb.Status.State.Name(found.state), *found.waiting_for


def run(cluster, job):
    cluster.submit(job)
    cluster.drain()
    return cluster.client.finished[job.id]


def ends_right(cluster, job):
    cluster.drain()
    return cluster.check_ending(job) == "right"
