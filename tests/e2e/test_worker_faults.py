"""A job ends right, whatever becomes of a worker."""

import collections
import random
import signal

import numpy as np
import pytest

from codedcast.examples import terasort, wordcount
from tests.e2e.forwarder import Forwarder
from tests.e2e.jobs import FILES, PLAN, assert_right, assert_users_right
from tests.support.functions import gated_with_helper, ramp
from tests.support.processes import is_gone
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker


@pytest.fixture
def link(crew):
    with Forwarder(crew.url) as link:
        yield link


def lose_at_the_cut(worker, link):
    wait_for(lambda: link.is_cut, "the cut")
    worker.kill()
    link.__exit__()


def test_a_killed_worker_is_replaced_and_leaves_nothing_behind(crew, cluster, gate):
    folders = set((crew.folder / "tmp").iterdir())
    victim = crew.add_worker()
    (folder,) = set((crew.folder / "tmp").iterdir()) - folders
    job = gate.submit(cluster, gated_with_helper)
    gate.wait_for_calls(3)
    children = victim.children()
    assert "sleep" in [child.name() for child in children]
    victim.kill()
    wait_for(lambda: all(is_gone(child.pid) for child in children), "its children to end")
    gate.open()
    assert_right(job.result(120))
    assert job.result().report.retransmissions
    crew.worker()
    wait_for(lambda: not folder.exists(), "its files to be removed")


def test_a_frozen_worker_is_replaced_and_comes_back(crew, cluster, gate):
    job = gate.invite(cluster)
    gate.wait_for_calls(2)
    crew["first"].popen.send_signal(signal.SIGSTOP)
    gate.open()
    assert_users_right(crew, job)
    crew.wait_for_workers(1)
    crew["first"].popen.send_signal(signal.SIGCONT)
    crew.wait_for_workers(2)
    assert_users_right(crew, gate.invite(cluster))


def test_a_worker_is_cut_off_and_its_late_words_do_no_harm(crew, cluster, gate, link):
    crew.add_worker(url=link.url)
    job = gate.submit(cluster)
    gate.wait_for_calls(3)
    link.cut()
    gate.open()
    assert_right(job.result(120))
    link.mend()
    crew.wait_for_workers(3)
    assert_right(gate.submit(cluster).result(120))


def test_a_worker_dies_between_its_publish_and_its_report(crew, cluster, link):
    victim = crew.add_worker(url=link.url)
    receivers = crew["ana"], crew["master"]  # The master decodes for bo, who is private.

    def delivered():
        return sum(it.metric("codedcast_delivered_bytes_total") for it in receivers)

    before = delivered()
    link.cut_at("Outcome")
    job = cluster.open(["ana", "bo"], FILES, ramp, **PLAN)
    wait_for(lambda: link.is_cut, "the cut")
    assert victim.metric("codedcast_transmissions_total")
    lose_at_the_cut(victim, link)
    assert_users_right(crew, job)
    report = job.result().report
    assert delivered() - before > report.deliveries * ramp(0).nbytes, "nothing was heard twice"


def test_a_slow_workers_task_is_copied_and_the_first_copy_wins(crew, cluster, gate):
    slow = crew.add_worker()
    job = gate.submit(cluster)
    (stuck,) = [call for call in gate.wait_for_calls(3) if call.worker == slow.pid]
    gate.open(but_for=slow)
    assert_right(job.result(120))
    assert crew["master"].metric("codedcast_repairs_total", cause="slow_worker")
    wait_for(lambda: is_gone(stuck.process), "the slow copy to be stopped")


@pytest.mark.parametrize(("grace", "finishes"), [(600, True), (0, False)])
def test_a_terminated_worker_finishes_or_hands_back(crew, cluster, gate, grace, finishes):
    folders = set((crew.folder / "tmp").iterdir())
    leaving = crew.add_worker("--grace", grace)
    job = gate.submit(cluster, gated_with_helper)
    gate.wait_for_calls(3)
    children = leaving.children()
    leaving.popen.terminate()
    crew.wait_for_workers(2)
    if finishes:
        assert not leaving.is_ready()
    else:
        leaving.exit_status()
    gate.open()
    assert leaving.exit_status() == 0
    assert_right(job.result(120))
    calls = [call for call in gate.calls() if call.worker == leaving.pid]
    assert (len(calls) > 1) == finishes
    wait_for(lambda: all(is_gone(child.pid) for child in children), "its children to end")
    assert set((crew.folder / "tmp").iterdir()) <= folders


def count_words(cluster, **layout):
    chance = random.Random(1)
    vocabulary = [f"{chance.choice(['wörd', 'a', '語'])}{number}" for number in range(3000)]
    texts = [chance.choices(vocabulary, k=chance.randrange(4000)) for _ in range(24)]
    files = [" ".join(text).encode() for text in texts]
    job = cluster.mapreduce(files, wordcount.words, wordcount.total, by_key=True, **layout)
    expected = collections.Counter(word for text in texts for word in text)
    return job, lambda result: dict(result) == expected


def sort_records(cluster, **layout):
    files = [terasort.records(3000 + 100 * seed, seed) for seed in range(24)]
    job = cluster.mapreduce(files, terasort.split, terasort.sort, **layout)
    expected = np.sort(np.frombuffer(b"".join(files), "S100")).tobytes()
    return job, lambda result: b"".join(part.tobytes() for part in result.values()) == expected


@pytest.mark.parametrize("start", [count_words, sort_records])
@pytest.mark.parametrize("killed", [False, True], ids=["undisturbed", "killed mid-shuffle"])
def test_mapreduce_agrees_with_the_plain_way(crew, cluster, link, start, killed):
    if killed:
        victim = crew.add_worker(url=link.url)
        link.cut_at("Pieces", after=1)
    job, is_right = start(cluster, nodes=4, redundancy=2, scheme="coded")
    if killed:
        lose_at_the_cut(victim, link)
    result = job.result(120)
    assert is_right(result)
    assert result.report.scheme == "coded"
    assert result.report.retransmissions or not killed
