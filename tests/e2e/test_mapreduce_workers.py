"""MapReduce on workers that are slow, late or lost."""

import contextlib

import pytest

import codedcast
from tests.support import holders
from tests.support.waiting import wait_for

WORDS = [f"w{number}" for number in range(50)]
TEXTS = [" ".join(WORDS)] * 24


@pytest.fixture
def cluster(deployment):
    deployment.master().ready()
    with contextlib.closing(codedcast.connect(deployment.url)) as cluster:
        yield cluster


def start(deployment, **environment):
    return deployment.worker(modules=[holders.__name__], environment=environment)


def count(cluster):
    return cluster.mapreduce(TEXTS, holders.paced, holders.waiting_total, by_key=True, nodes=2)


def test_a_late_worker_takes_over_nodes_that_would_take_hours(deployment, cluster):
    start(deployment, DELAY="3600")
    deployment.wait_for_workers(1)
    job = count(cluster)
    wait_for(lambda: job.status and job.status.state == "running")
    start(deployment)
    assert dict(job.result(90)) == dict.fromkeys(WORDS, len(TEXTS))


def test_a_repair_may_give_a_files_pairs_in_another_order(deployment, cluster, tmp_path):
    (stall := tmp_path / "stall").touch()
    doomed = start(deployment, STALL=str(stall), PYTHONHASHSEED="1")
    start(deployment, PYTHONHASHSEED="2")
    deployment.wait_for_workers(2)
    job = count(cluster)
    wait_for(stall.with_suffix(".reached").exists)
    doomed.kill()
    assert dict(job.result(90)) == dict.fromkeys(WORDS, len(TEXTS))
