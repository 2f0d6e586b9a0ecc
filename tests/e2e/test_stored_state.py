"""A state folder that release 0.2.0 wrote opens whole, and its open jobs finish.

The folder has two ended jobs, one that has ana's demand and waits for bo's, and one of bundled
files that waits for cy.
"""

import json
import shutil

import numpy as np
import pytest

import codedcast
from tests.support.processes import ROOT
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker

FIXTURES = ROOT / "tests" / "fixtures"
OUTPUTS = 2 * np.array([[0, 1, 2], [4, 5, 6], [7, 8, 9]])


def test_the_state_of_0_2_0_opens_and_its_jobs_finish(deployment):
    shutil.unpack_archive(FIXTURES / "state-0.2.0.zip", deployment.folder)
    jobs = json.loads((deployment.folder / "state" / "jobs.json").read_text())
    master = deployment.master().ready()
    deployment.worker(modules=[FIXTURES / "stored_jobs.py"])
    url = deployment.url
    with codedcast.connect(url) as cluster:
        done, failed = cluster.status(jobs["done"]), cluster.status(jobs["failed"])
        assert (done.state, done.report.evaluations) == ("done", 3)
        assert "'nobody': this user sent no demand" in failed.error
        assert cluster.status(jobs["waiting"]).waiting_for == ("bo",)
        with (
            codedcast.join(url, "ana", [9, 9, 9]) as ana,
            codedcast.join(url, "bo", {"wheat": -1}) as bo,
            codedcast.join(url, "cy", np.ones(600, int)) as cy,
        ):
            assert np.allclose(ana.receive(90).value, [1, 2, 3] @ OUTPUTS)
            assert np.allclose(bo.receive(90).value, -OUTPUTS[2])
            assert cy.receive(90).value.tolist() == [599 * 600 % 65537, 600 * 600 % 65537]
        wait_for(lambda: cluster.status(jobs["waiting"]).state == "done")
    # Ana's stored demand did not ask for privacy, and she gets it all the same.
    assert master.metric("codedcast_forwarded_results_total") == 3
