"""Idle workers take an uncoded job's files over from a worker that is stuck or lost."""

import signal

import numpy as np
import pytest

from tests.e2e.jobs import WEIGHTS
from tests.support.functions import gated, ramp
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker

FILES = range(24)
DEMANDS = np.random.default_rng(0).standard_normal((3, len(FILES)))
EXPECTED = DEMANDS @ np.array([ramp(file) for file in FILES])


def test_a_stuck_workers_files_go_to_the_others(crew, cluster, gate):
    stuck = crew.add_worker()
    job = cluster.submit(DEMANDS, FILES, gated, params=gate.path)
    gate.wait_for_calls(3)
    assert "waiting for workers" in str(cluster.status(job.id))
    gate.open(but_for=stuck)
    result = job.result(120)
    np.testing.assert_allclose(np.array(result), EXPECTED, rtol=1e-12, atol=1e-9)
    assert crew["master"].metric("codedcast_trims_total")
    assert len([call for call in gate.calls() if call.worker == stuck.pid]) == 1
    # Only the call that it is stuck in is made twice.
    assert len(gate.calls()) == len(FILES) + 1
    shares = result.report.shares.values()
    assert sum(it.evaluations for it in shares) == len(FILES)
    assert sorted(it.evaluations > 0 for it in shares) == [False, True, True]


def test_a_worker_that_joins_is_used_for_user_services(crew, cluster, gate):
    files = range(len(WEIGHTS["ana"]))
    job = cluster.open(WEIGHTS, files, gated, params=gate.path)
    gate.wait_for_calls(2)
    newcomer = crew.add_worker()
    wait_for(lambda: newcomer.pid in {call.worker for call in gate.calls()}, "its first call")
    gate.open()
    job.result(120)
    for name, weights in WEIGHTS.items():
        expected = weights @ np.array([ramp(file) for file in files])
        np.testing.assert_allclose(crew.result(name, job.id), expected, rtol=1e-12)


def test_status_names_a_frozen_worker_whose_share_is_then_spread(crew, cluster, gate):
    frozen = crew.add_worker()
    job = cluster.submit(DEMANDS, FILES, gated, params=gate.path)
    gate.wait_for_calls(3)
    frozen.popen.send_signal(signal.SIGSTOP)
    wait_for(lambda: len(cluster.status(job.id).silent_workers) == 1, "it to be missed")
    gate.open()
    np.testing.assert_allclose(np.array(job.result(120)), EXPECTED, rtol=1e-12, atol=1e-9)
