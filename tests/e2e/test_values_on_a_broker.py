"""Structured and rounded results reach clients, private users and shared users alike."""

import contextlib

import numpy as np
import pytest

import codedcast
from tests.embedded.test_values import CODED, OUTPUTS, WEIGHTS, numbers
from tests.support.plain_loop import assert_same, weighted_sum
from tests.support.processes import Deployment

pytestmark = pytest.mark.broker


@codedcast.subfunction
def everything(k):
    return {name: OUTPUTS[name](k) for name in OUTPUTS}


@codedcast.subfunction
def layers(k):
    return {"large": numbers(k, 600_000, dtype="f4") * 1e6, "small": numbers(k, 50), "steps": k}


@codedcast.subfunction
def same(file):
    return file


@pytest.fixture(scope="module")
def url(broker, tmp_path_factory):
    with Deployment(broker.url, tmp_path_factory.mktemp("values")) as deployment:
        master = deployment.master()
        for _ in range(2):
            deployment.worker(modules=[__name__])
        master.ready()
        deployment.wait_for_workers(2)
        yield broker.url


@pytest.fixture
def cluster(url):
    with contextlib.closing(codedcast.connect(url)) as cluster:
        yield cluster


def test_every_kind_of_receiver_gets_every_kind_of_value(url, cluster):
    outputs = list(map(everything, range(5)))
    expected = [weighted_sum(weights, outputs) for weights in WEIGHTS]
    assert_same(
        list(cluster.submit(WEIGHTS, range(5), everything, **CODED).result(60).values()), expected
    )
    with (
        codedcast.join(url, name="ana", demand=WEIGHTS[0]) as ana,
        codedcast.join(url, name="bo", demand=WEIGHTS[1], shared=True) as bo,
    ):
        cluster.open(["ana", "bo"], range(5), everything, capacity=2).result(60)
        assert_same([it.receive(timeout=60).value for it in (ana, bo)], expected[:2])


def test_a_tolerance_holds_for_each_leaf_over_several_chunks(cluster):
    result = cluster.submit(WEIGHTS, range(5), layers, tolerance=1e-3, **CODED).result(60)
    assert result.report.transmitted_bytes < result.report.rate * 600_000 * 12 / 8
    for leaf in layers(0):
        outputs = np.array([layers(k)[leaf] for k in range(5)], float).reshape(5, -1)
        got = np.array([value[leaf] for value in result.values()]).reshape(3, -1)
        assert (1e-3 * WEIGHTS @ outputs.max(axis=1) >= abs(got - WEIGHTS @ outputs).T).all()


def test_partial_sums_do_not_overflow(cluster):
    job = cluster.submit([[2, -2, 1]], np.full((3, 1), 3e38, "f4"), same, capacity=1)
    assert job.result(60)[0] == pytest.approx(3e38)


def test_labels_that_differ_between_workers_are_an_error(cluster):
    series = OUTPUTS["series"](0)
    files = {"oil": series, "gold": series.rename({"west": "centre"})}
    with pytest.raises(codedcast.InputError, match=r"'oil' and .*'gold' differ in the labels"):
        cluster.submit([[1, 1]], files, same, capacity=1).result(60)
