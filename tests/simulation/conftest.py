import contextlib

import pytest

from tests.simulation.cluster import Cluster
from tests.simulation.steps import SETTINGS
from tests.simulation.world import World


@pytest.fixture
def deploy():
    with contextlib.ExitStack() as stack:

        def deploy(*jobs, workers=3, users=(), **options):
            cluster = stack.enter_context(Cluster(World(0, SETTINGS), jobs, **options))
            for _ in range(workers):
                cluster.start_worker()
            for user in users:
                cluster.start_user(user)
            cluster.world.run(3)
            return cluster

        yield deploy
