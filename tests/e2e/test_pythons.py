"""A client, a master and a worker need not run on the same Python, nor the same libraries."""

import os
import sys

import numpy as np
import pytest

import codedcast
from tests.support import processes
from tests.support.functions import noise

OTHER = os.environ.get("CODEDCAST_TEST_OTHER_PYTHON")


@pytest.mark.skipif(not OTHER, reason="CODEDCAST_TEST_OTHER_PYTHON names no second Python")
@pytest.mark.parametrize(
    "pythons",
    [(OTHER, OTHER), (OTHER, sys.executable), (sys.executable, OTHER)],
    ids=["client differs", "master differs", "worker differs"],
)
def test_a_coded_job_is_right(deployment, monkeypatch, pythons):
    for start, python in zip((deployment.master, deployment.worker), pythons, strict=True):
        monkeypatch.setattr(processes, "COMMAND", [python, "-W", "error", "-m", "codedcast"])
        start().ready()
    weights = np.random.default_rng(0).standard_normal((6, 10))
    with codedcast.connect(deployment.url) as cluster:
        result = cluster.submit(weights, range(10), noise, capacity=3, fanout=3).result(120)
    expected = weights @ [noise(seed) for seed in range(10)]
    np.testing.assert_allclose([result[user] for user in range(6)], expected, atol=1e-9)
    assert result.report.transmissions == 12
