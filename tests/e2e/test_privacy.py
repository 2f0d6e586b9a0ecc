"""What reaches a user's queue, as recorded on its connection to a real broker."""

import contextlib

import numpy as np
import pytest

import codedcast
from codedcast.wire import pb
from tests.e2e.forwarder import Forwarder
from tests.e2e.jobs import assert_right
from tests.support.functions import noise
from tests.support.processes import Deployment
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker

FILES, LENGTH = list(range(7)), 20_000
PLAN = {"capacity": 4, "fanout": 4, "scheme": "nullspace", "params": LENGTH}
NAMES = "private-paula", "private-pedro", "shared-sonia", "shared-simon"
WEIGHTS = dict(zip(NAMES, np.random.default_rng(1).normal(size=(4, 7)), strict=True))
OUTPUTS = np.array([noise(file, LENGTH) for file in FILES])


@pytest.fixture(scope="module")
def services(broker, tmp_path_factory):
    with Deployment(broker.url, tmp_path_factory.mktemp("privacy")) as deployment:
        for process in deployment.master(), deployment.worker(), deployment.worker():
            process.ready()
        deployment.wait_for_workers(2)
        yield deployment


def run(url, weights, watched=None, shared=lambda name: name.startswith("shared")):
    """The report, each user's result, and all that was delivered to the `watched` user."""
    with contextlib.ExitStack() as stack:
        link = stack.enter_context(Forwarder(url))
        users = [
            stack.enter_context(
                codedcast.join(link.url if name == watched else url, name, row, shared=shared(name))
            )
            for name, row in weights.items()
        ]
        cluster = stack.enter_context(codedcast.connect(url))
        report = cluster.open(weights, FILES, noise, **PLAN).result(90).report
        results = {user.name: user.receive(90).value for user in users}
    for name, result in results.items():
        np.testing.assert_allclose(result, weights[name] @ OUTPUTS, atol=1e-10)
    return report, results, link


def test_a_private_user_gets_its_result_alone_and_no_other_name(services):
    _, results, link = run(services.url, WEIGHTS, "private-paula")
    packets = list(link.delivered())
    assert b"".join(bytes(it.payload) for it in packets) == results["private-paula"].tobytes()
    kinds = {type(it.header) for it in packets}
    assert kinds <= {pb.Admission, pb.Invitation, pb.Pieces, pb.Delivery, pb.Release}
    everything = link.downstream()
    assert b"paula" in everything
    assert [name for name in NAMES[1:] if name[-5:].encode() in everything] == []
    assert len(everything) < 1.05 * results["private-paula"].nbytes
    assert not any(it.header.users for it in packets if isinstance(it.header, pb.Invitation))


def without_ids(packet):
    """Ids are random, and differ between any two jobs."""
    for name in {"job", "attempt"} & set(packet.header.DESCRIPTOR.fields_by_name):
        packet.header.ClearField(name)
    return packet.header.SerializeToString(), bytes(packet.payload)


def test_a_private_users_weights_change_nothing_that_a_shared_user_gets(services):
    heard = []
    for changed in WEIGHTS["private-paula"], np.array([0, 0, 5, 0, 0, 0, 1e-9]):
        weights = WEIGHTS | {"private-paula": changed}
        link = run(services.url, weights, "shared-sonia")[2]
        packets = list(link.delivered())
        assert any(isinstance(it.header, pb.Chunk) for it in packets)
        assert b"private" not in link.downstream()
        # How often a message is repeated depends on timing alone.
        heard.append({without_ids(it) for it in packets if not isinstance(it.header, pb.Release)})
    assert heard[0] == heard[1]


def test_private_users_cost_the_workers_no_more_than_shared_ones(services):
    private, shared = (run(services.url, WEIGHTS, shared=lambda _, it=it: it)[0] for it in (0, 1))
    assert private.transmitted_bytes == shared.transmitted_bytes == 4 * OUTPUTS[0].nbytes


def test_gateways_share_the_users_and_one_that_dies_is_replaced(services, gate):
    master = services.processes[0]
    gateways = [services.start("gateway", "--memory-gib", 0).ready() for _ in range(2)]
    wait_for(lambda: master.metric("codedcast_gateways") == 2, "both gateways")
    run(services.url, WEIGHTS, shared=lambda _: False)
    assert [it.metric("codedcast_forwarded_results_total") for it in gateways] == [2, 2]

    with contextlib.ExitStack() as stack:
        cluster = stack.enter_context(codedcast.connect(services.url))
        rows = {"ana": [1, 2, 3, 4, 5, 6], "bo": [2, -1, 7, 1, 8, 3]}
        users = [stack.enter_context(cluster.join(*it)) for it in rows.items()]
        job = gate.invite(cluster)
        gate.wait_for_calls(2)
        for gateway in gateways:
            gateway.kill()
        gate.open()
        job.result(90)
        assert_right([user.receive(90).value for user in users])
    assert master.metric("codedcast_repairs_total", cause="lost_gateway")
