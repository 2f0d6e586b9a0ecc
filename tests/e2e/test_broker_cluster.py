import contextlib

import pytest

import codedcast
from tests.e2e.crew import Crew
from tests.e2e.forwarder import Forwarder
from tests.e2e.jobs import WEIGHTS, assert_right, assert_users_right
from tests.support.brokers import own_cluster

pytestmark = pytest.mark.broker


def test_the_node_with_all_the_queues_is_lost(tmp_path, gate):
    with contextlib.ExitStack() as stack:
        doomed, *others = nodes = stack.enter_context(own_cluster(3))
        balancer = stack.enter_context(Forwarder(*(node.url for node in nodes)))
        crew = stack.enter_context(Crew(balancer.url, tmp_path))
        crew.gather()
        # These two keep their connections, and lose only their queues.
        for name, node in zip(("second", "bo"), others, strict=True):
            crew.restart(name, url=node.url)
        crew.assemble()
        cluster = stack.enter_context(contextlib.closing(codedcast.connect(balancer.url)))
        hosted, invited = gate.submit(cluster), gate.invite(cluster)
        gate.wait_for_calls(4)
        homes = doomed.control("list_queues", "--no-table-headers", "name", "pid").splitlines()
        for name in "master", *(f"user.{it}" for it in WEIGHTS):
            assert any(f"codedcast.{name}" in it and doomed.node in it for it in homes), homes

        doomed.kill()
        del balancer.targets[0]
        gate.open()

        assert_right(hosted.result(120))
        assert_users_right(crew, invited)
        assert_users_right(crew, gate.invite(cluster))
