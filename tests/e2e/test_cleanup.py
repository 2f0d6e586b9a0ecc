"""What services keep has bounds."""

import contextlib

import numpy as np
import pytest

import codedcast
from codedcast.storage.journal import KEPT_JOBS
from tests.support.processes import bytes_in
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker

MIB = 1 << 20


def test_old_files_and_old_jobs_are_forgotten(deployment):
    cache = "--cache-gib", 4 / 1024
    deployment.start("master", "--state", deployment.folder / "state", *cache)
    deployment.worker(*cache).ready()
    files = np.random.default_rng(1).integers(100, size=(12, MIB // 8)).astype(float)
    with contextlib.closing(codedcast.connect(deployment.url)) as cluster:
        first = cluster.submit([np.ones(12)], files)
        assert np.array_equal(first.result(120)[0], files.sum(axis=0))
        for folder in deployment.folder / "state" / "files", deployment.folder / "tmp":
            wait_for(lambda it=folder: MIB < bytes_in(it) <= 4 * MIB, f"{folder} to shrink")

        wait_for(lambda: cluster.status(first.id).state == "done")
        later = [cluster.submit([[number]], [np.ones(1)]) for number in range(KEPT_JOBS)]
        assert [job.result(120)[0][0] for job in later] == list(range(KEPT_JOBS))
        wait_for(lambda: cluster.status(first.id).state == "unknown", "the job to be forgotten")
