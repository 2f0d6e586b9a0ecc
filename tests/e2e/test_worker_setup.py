"""Workers whose own machines differ: a failing disk, and the user's thread settings."""

import os
import shutil

import numpy as np
import pytest

import codedcast
from codedcast.examples import wordcount
from tests.support import habits
from tests.support.processes import running_first
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker

MODULES = habits.__name__, wordcount.__name__
# Writes then fail as they do on a full disk, with an OSError.
FULL = """
import resource, sys, threading, time, os
def fill():
    while not os.path.exists(os.environ["FULL_WHEN"]):
        time.sleep(0.02)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    os.remove(os.environ["FULL_WHEN"])
if "worker" in sys.orig_argv:
    threading.Thread(target=fill, daemon=True).start()
"""


def assert_sums_right(cluster, **options):
    files, weights = np.random.default_rng().random((8, 50_000)), np.ones((2, 8))
    result = cluster.submit(weights, files, habits.scale, params=2, **options).result(100)
    np.testing.assert_allclose(result, 2 * weights @ files)


def test_a_worker_with_a_full_disk_fails_only_jobs_that_no_other_can_do(deployment, tmp_path):
    flag = tmp_path / "full"
    deployment.master()
    environment = running_first(FULL, tmp_path) | {"FULL_WHEN": str(flag)}
    environment["PYTHONPATH"] += os.pathsep + os.environ.get("PYTHONPATH", "")
    deployment.worker(modules=MODULES, environment=environment).ready()
    flag.touch()
    wait_for(lambda: not flag.exists(), "the disk to fill")
    with codedcast.connect(deployment.url) as cluster:
        with pytest.raises(codedcast.JobError, match="can't write to its disk"):
            assert_sums_right(cluster)
        deployment.worker(modules=MODULES).ready()
        deployment.wait_for_workers(2)
        assert_sums_right(cluster, capacity=2)
        assert_sums_right(cluster, capacity=2, cache=True)
        texts = [" ".join(f"{file}w{it}" for it in range(40_000)).encode() for file in range(2)]
        job = cluster.mapreduce(texts, wordcount.words, wordcount.total, nodes=2, by_key=True)
        assert len(job.result(100)) == 80_000


def test_a_lone_worker_survives_its_lost_folder_and_keeps_its_thread_settings(deployment, tmp_path):
    (folder := tmp_path / "own").mkdir()
    deployment.master()
    settings = {"TMPDIR": str(folder), "OMP_NUM_THREADS": "3", "OPENBLAS_NUM_THREADS": "2"}
    deployment.worker(modules=MODULES, environment=settings).ready()
    files = np.random.default_rng(0).random((2, 50_000))
    with codedcast.connect(deployment.url) as cluster:
        for _ in range(2):  # The second time, the worker believes that it has the files.
            result = cluster.submit([[1, 1]], files, habits.scale, params=1).result(100)
            np.testing.assert_allclose(result[0], files.sum(axis=0))
            shutil.rmtree(folder)
        assert_sums_right(cluster)
        names = [f"{it}_NUM_THREADS" for it in ("OMP", "OPENBLAS", "MKL")]
        result = cluster.submit(np.eye(3), names, habits.setting).result(100)
        assert np.asarray(result).tolist() == [3, 2, 3]
