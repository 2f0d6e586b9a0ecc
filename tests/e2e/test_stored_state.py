"""The state folders that releases 0.2.0 and 0.3.0 wrote open whole, and their open jobs finish.

Each has two ended jobs, one that has ana's demand and waits for bo's, and one of bundled files
that waits for cy. That of 0.3.0 also has a job on a dataset, which waits for di.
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


@pytest.mark.parametrize("release", ["0.2.0", "0.3.0"])
def test_the_state_of_a_release_opens_and_its_jobs_finish(deployment, release):
    shutil.unpack_archive(FIXTURES / f"state-{release}.zip", deployment.folder)
    jobs = json.loads((deployment.folder / "state" / "jobs.json").read_text())
    master = deployment.master().ready()
    (goods := deployment.folder / "goods").mkdir()
    for name, output in zip(["oil", "gold", "wheat"], OUTPUTS, strict=True):
        np.save(goods / f"{name}.npy", output // 2)
    deployment.worker("--data", f"goods={goods}", modules=[FIXTURES / "stored_jobs.py"])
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
            # Its files are pairs in one state, and the numbers below 600 in the other.
            sums = {"0.2.0": np.array([599 * 600, 600 * 600]), "0.3.0": 599 * 300}
            assert np.array_equal(cy.receive(90).value, sums[release] % 65537)
        wait_for(lambda: cluster.status(jobs["waiting"]).state == "done")
    # Ana's stored demand did not ask for privacy, and she gets it all the same.
    assert master.metric("codedcast_forwarded_results_total") == 3
    if release == "0.3.0":
        with codedcast.join(url, "di", {"gold": 3}) as di:
            assert np.allclose(di.receive(90).value, 3 * OUTPUTS[1])
