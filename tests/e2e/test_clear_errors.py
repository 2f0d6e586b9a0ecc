"""A job that can't end right says why, and stops."""

import concurrent.futures
import contextlib
import gc
import json
import queue
import re
import weakref

import numpy as np
import psutil
import pytest

import codedcast
from codedcast.runtime.machine import outcome_of
from codedcast.wire.limits import MOST_USER_SERVICES
from tests.e2e.jobs import DEMANDS, FILES, WEIGHTS, assert_right, assert_works
from tests.support.functions import gated_with_helper, misbehave, noise, ramp, sees_variable
from tests.support.processes import ROOT, cli, is_gone
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.broker


@pytest.mark.parametrize(
    ("how", "cause"),
    [
        ("raise", r'(?s)Traceback.*functions.py", line \d+, in misbehave.*no such luck'),
        ("exit", r"(?s)Traceback.*in misbehave.*SystemExit: 7"),
        ("exhaust memory", r"(?s)Traceback.*in misbehave.*MemoryError"),
        ("exit at once", "exited with status 7"),
        ("fork and exit", "exited with status 7"),
        ("crash", r'(?s)killed by SIGSEGV.*functions.py", line \d+ in misbehave'),
        ("be killed for memory", "killed by SIGKILL, as when it runs out of memory"),
    ],
)
def test_a_failing_function_fails_its_own_job(cluster, gate, how, cause):
    other = gate.submit(cluster)
    gate.wait_for_calls(2)
    with pytest.raises(codedcast.JobError, match=cause) as caught:
        cluster.submit([[1, 1]], {"good": "behave", "bad": how}, misbehave).result(120)
    worker = re.search(r"on file 'bad' \(3 tries, the last by worker (\S+)\)", str(caught.value))
    assert worker[1] in [it.name for it in cluster.overview().workers]
    gate.open()
    assert_right(other.result(120))


@pytest.mark.parametrize("how", ["future", "command", "close", "timeout"])
def test_running_code_is_stopped_for_good(crew, cluster, gate, how):
    assert_works(cluster)  # Each worker now has a process ready, well before the time-out.
    with contextlib.closing(codedcast.connect(crew.url)) as own:
        job = gate.submit(own, gated_with_helper, timeout=8 if how == "timeout" else None)
        calls = gate.wait_for_calls(2)
        running = [psutil.Process(call.process) for call in calls]
        running += [helper for process in running for helper in process.children()]
        if how == "future":
            assert job.cancel()
        elif how == "command":
            assert "cancelled" in cli("cancel", job.id, "--broker", crew.url).stdout
        elif how == "close":
            own.close()
        error = codedcast.JobTimeoutError if how == "timeout" else codedcast.JobCancelledError
        with pytest.raises(error):
            job.result(120)
        wait_for(lambda: all(is_gone(it.pid) for it in running), "the code to stop")
    assert_works(cluster)
    assert cluster.status(job.id).state == ("failed" if how == "timeout" else "cancelled")
    assert gate.calls() == calls


def test_status_tells_the_states_apart(crew, cluster, gate):
    done, failed = (cluster.submit([[1]], [it], misbehave) for it in ("behave", "raise"))
    running = gate.submit(cluster)
    waiting, cancelled = (cluster.open(["ana", "nobody"], FILES, ramp) for _ in range(2))
    cluster.cancel(cancelled.id)
    concurrent.futures.wait([done, failed])
    gate.wait_for_calls(2)
    wait_for(lambda: cluster.status(waiting.id).waiting_for == ("nobody",))
    status = "status", "--broker", crew.url

    listed = {it["job"]: it["state"] for it in json.loads(cli(*status, "--json").stdout)["jobs"]}

    states = [listed[job.id] for job in (waiting, running, done, failed, cancelled)]
    assert states == ["waiting", "running", "done", "failed", "cancelled"]
    assert "waiting: for 'nobody'" in cli(*status, waiting.id).stdout
    assert "no such luck" in cli(*status, "--watch", failed.id, status=1).stdout
    assert "done" in cli(*status, "--watch", done.id).stdout
    assert "unknown" in cli(*status, "never-opened").stdout
    cluster.cancel(waiting.id)


def test_many_threads_share_one_client(cluster):
    def work(thread):
        for scale in range(5 * thread + 1, 5 * thread + 6):
            job = cluster.submit(DEMANDS * scale, FILES, noise, params=10 + thread)
            cluster.status(job.id)
            outputs = [noise(seed, 10 + thread) for seed in FILES]
            assert_right(np.array(job.result(120)) / scale, outputs)

    with concurrent.futures.ThreadPoolExecutor(16) as threads:
        list(threads.map(work, range(16)))


def test_a_callback_that_would_wait_for_ever_is_refused(cluster, gate):
    outcomes = queue.SimpleQueue()
    job = gate.submit(cluster)
    other = cluster.open(["nobody"], FILES, ramp)
    job.add_done_callback(
        lambda _: outcomes.put(list(map(outcome_of, [cluster.jobs, other.result])))
    )
    gate.open()
    for outcome in outcomes.get(timeout=90):
        with pytest.raises(codedcast.InputError, match="callback"):
            outcome.result()
    other.cancel()
    assert_works(cluster)


def test_a_dropped_result_is_freed_without_the_collector(cluster):
    gc.disable()
    try:
        result = weakref.ref(cluster.submit(DEMANDS, FILES, ramp).result(120)[0].base)
        wait_for(lambda: result() is None, "the result to be freed")
    finally:
        gc.enable()


def test_a_job_past_a_limit_is_refused_before_it_is_sent(cluster):
    with pytest.raises(codedcast.InputError, match=f"{MOST_USER_SERVICES:,} user services"):
        cluster.open(map(str, range(MOST_USER_SERVICES + 1)), FILES, ramp)


def test_a_function_is_not_given_the_brokers_password(cluster):
    result = cluster.submit(np.eye(2), ["CODEDCAST_BROKER", "TMPDIR"], sees_variable).result(120)
    assert np.array(result).tolist() == [[0], [1]]


def test_exit_statuses(crew, tmp_path):
    np.save(tmp_path / "demands.npy", DEMANDS)
    np.save(tmp_path / "files.npy", FILES)
    out = tmp_path / "out" / "results.npz"
    out.parent.mkdir()

    def run(function, status, *more, url=crew.url):
        job = tmp_path / "demands.npy", "--files", tmp_path / "files.npy", "--out", out
        named = "--function", f"tests.support.functions:{function}"
        done = cli("run", *job, *named, "--broker", url, *more, status=status, cwd=ROOT)
        assert list(out.parent.iterdir()) == ([] if status else [out])
        return done.stderr

    (tmp_path / "gate.json").write_text('"/no/such/folder"')
    assert "FileNotFoundError" in run("gated", 1, "--params", tmp_path / "gate.json")
    assert "capacity" in run("ramp", 2, "--capacity", 0)
    assert "can't reach" in run("ramp", 3, url=f"amqp://127.0.0.1:{free_port()}")
    run("ramp", 0)
    with np.load(out) as results:
        assert_right([results["0"], results["1"]])
    assert "no job" in cli("cancel", "never-opened", "--broker", crew.url, status=2).stderr


def test_a_user_with_a_bad_demand_fails_alone(crew, cluster):
    user = crew.user("short", [1, 2], "--once")
    job = cluster.open([*WEIGHTS, "short"], FILES, ramp)
    with pytest.raises(codedcast.InputError, match=r"1 of 3 users .* 'short'"):
        job.result(120)
    assert user.exit_status() == 2
    assert not list(crew.results_of("short").iterdir())
    assert_right([crew.result(name, job.id) for name in WEIGHTS])
