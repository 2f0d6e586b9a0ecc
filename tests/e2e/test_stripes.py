"""On a real broker, a coded job takes its stripes from whichever workers answer."""

import contextlib
import signal

import numpy as np
import pytest

import codedcast
from tests.support.functions import noise, sawtooth
from tests.support.processes import Deployment

pytestmark = pytest.mark.broker

# One tile, which any two of the workers can send.
WEIGHTS = {"ana": [1, 2, 3], "bo": [2, 7, 1]}
DEMANDS = np.array(list(WEIGHTS.values()))
LIMITS = {"capacity": 2, "fanout": 2}
LENGTH = 300_001


@codedcast.subfunction
def layers(seed, length):
    values = noise(seed, length)
    return {"large": values.astype(np.float32) * 1e6, "small": values[::-1] * 1e-6}


@pytest.fixture(scope="module")
def fleet(broker, tmp_path_factory):
    with Deployment(broker.url, tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.master()
        modules = "tests.support.functions", __name__
        fleet.workers = [fleet.worker(modules=modules) for _ in range(3)]
        for process in fleet.processes:
            process.ready()
        fleet.wait_for_workers(3)
        yield fleet


@pytest.fixture(scope="module")
def cluster(fleet):
    with contextlib.closing(codedcast.connect(fleet.url)) as cluster:
        yield cluster


def assert_within(results, outputs, share):
    allowed = share * abs(DEMANDS) @ abs(outputs).max(axis=1)
    assert (abs(np.array(results) - DEMANDS @ outputs.astype(float)) <= allowed[:, None]).all()


def noises():
    return np.array([noise(seed, LENGTH) for seed in range(3)])


def test_a_frozen_worker_costs_no_repair(fleet, cluster):
    master, frozen = fleet.processes[0], fleet.workers[0]
    frozen.popen.send_signal(signal.SIGSTOP)
    try:
        result = cluster.submit(DEMANDS, range(3), noise, params=LENGTH, **LIMITS).result(120)
    finally:
        frozen.popen.send_signal(signal.SIGCONT)
    assert_within(result, noises(), 1e-12)
    report = result.report
    assert (report.transmissions, report.retransmissions, report.evaluations) == (2, 0, 4)
    assert report.transmitted_bytes == 2 * 8 * LENGTH
    assert master.metric("codedcast_repairs_total") == 0


@pytest.mark.parametrize("kind", ["--private", "--shared"])
def test_user_services_get_their_stripes(fleet, cluster, kind):
    names = [name + kind for name in WEIGHTS]
    users = [fleet.user(*user, kind) for user in zip(names, WEIGHTS.values(), strict=True)]
    for user in users:
        user.ready()
    job = cluster.open(names, range(3), noise, params=LENGTH, **LIMITS)
    assert job.result(120).report.transmissions == 2
    assert_within([fleet.result(name, job.id) for name in names], noises(), 1e-12)
    for user in users:
        user.kill()


@pytest.mark.parametrize("field", ["int", "GF(65537)"])
def test_exact_fields(cluster, field):
    params = {"dtype": "int64", "length": LENGTH}
    job = cluster.submit(DEMANDS, range(3), sawtooth, params=params, field=field, **LIMITS)
    expected = DEMANDS @ np.array([sawtooth(seed, params) for seed in range(3)])
    assert np.array_equal(job.result(120), expected)


@pytest.mark.parametrize("tolerance", [None, 1e-3])
def test_each_leaf_of_a_tree_keeps_its_own_error(cluster, tolerance):
    options = LIMITS | {"params": LENGTH, "tolerance": tolerance}
    result = cluster.submit(DEMANDS, range(3), layers, **options).result(120)
    for leaf, share in ("large", 1e-5), ("small", 1e-12):
        outputs = np.array([layers(seed, LENGTH)[leaf] for seed in range(3)])
        assert result[0][leaf].dtype == outputs.dtype
        assert_within([it[leaf] for it in result.values()], outputs, tolerance or share)
    bits = 8 * result.report.transmitted_bytes / (2 * 2 * LENGTH)
    assert bits < (13 if tolerance else 53)
    assert not result.report.retransmissions
