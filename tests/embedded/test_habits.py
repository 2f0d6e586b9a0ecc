"""The API behaves as a Python programmer expects."""

import asyncio
import concurrent.futures
import gc
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pandas as pd
import psutil
import pytest

import codedcast
from codedcast.master.hosted import HostedJob
from codedcast.master.mixes import SumAttempt
from tests.support.waiting import wait_for

FILES = {"b": np.array([0.0, 1.0]), "unused": None, "a": np.array([1.0, 0.0])}


@pytest.mark.parametrize(
    "demands",
    [
        {"ana": {"a": 2, "b": 3}, "bo": {"b": 5}},
        pd.DataFrame([[2, 3], [0, 5]], index=["ana", "bo"], columns=["a", "b"]),
    ],
)
def test_labelled_demands_give_labelled_results(run, demands):
    result = run(demands, FILES)
    assert {user: sums.tolist() for user, sums in result.items()} == {"ana": [2, 3], "bo": [0, 5]}
    assert "'ana', 'bo'" in repr(result)
    assert "cy" not in result
    with pytest.raises(codedcast.Error, match="no 'cy'; it has 'ana', 'bo'"):
        result["cy"]


@pytest.mark.parametrize(
    "output",
    [
        np.arange(24.0).reshape(2, 3, 4)[:, ::2, ::-1],
        np.asfortranarray(np.arange(6.0).reshape(2, 3)),
        np.arange(4, dtype=">f8"),
        np.arange(4, dtype=">i2"),
        np.array([True, False]),
        np.array([1 + 2j]),
        np.zeros((0, 3)),
        np.float32(1.5),
        2.5,
        [[1, 2], [3, 4]],
    ],
    ids=repr,
)
@pytest.mark.parametrize("function", [None, lambda file: file], ids=["plain", "lambda"])
def test_any_layout_gives_ordinary_writable_arrays(run, output, function):
    result = run([[1, 2, 0], [3, 1, 1], [0, 0, 0]], [output] * 3, function, capacity=2, fanout=2)
    for user, factor in enumerate([3, 5, 0]):
        assert type(result[user]) is np.ndarray
        assert result[user].shape == np.shape(output)
        np.testing.assert_allclose(result[user], factor * np.asarray(output), rtol=1e-6)
        result[user][...] = 7


def test_complex_weights_mix_real_outputs(run):
    result = run([[1j, 2], [1, -1j]], [[1.0], [10.0]], capacity=1, fanout=2)
    np.testing.assert_allclose(result, [[20 + 1j], [1 - 10j]])


def test_bytes_are_padded_over_gf_256(run):
    assert (
        run([[1, 1]], [b"\x01\x02\x04", b"\x03"], field="GF(256)")[0].tobytes() == b"\x02\x02\x04"
    )


def test_rounds_reuse_a_library_and_a_plan_with_new_params(run):
    demands = np.random.default_rng(0).normal(size=(4, 7))
    plan = codedcast.plan(demands, capacity=4, fanout=4)
    for step in range(3):
        params = {"scale": np.full(2, step + 1.0)}
        result = run(demands, range(70, 77), lambda k, p: k * p["scale"], params=params, plan=plan)
        np.testing.assert_allclose(np.asarray(result)[:, 0], demands @ range(70, 77) * (step + 1))
        assert result.report.transmissions == plan.rate
    with pytest.raises(codedcast.InputError, match="other weights"):
        run(demands + 1, range(7), plan=plan)


def test_a_job_is_a_future_that_can_be_awaited(cluster):
    async def both():
        return await asyncio.gather(*(cluster.submit([[n]], [2.0]) for n in (1, 2)))

    assert [float(result[0]) for result in asyncio.run(both())] == [2, 4]
    job = cluster.submit([[1]], [1.0])
    assert concurrent.futures.wait([job]).done == {job}
    assert wait_for(lambda: cluster.status(job.id).state == "done")


def test_threads_share_one_cluster(run):
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda n: float(run([[n, 1]], [1.0, 0.5])[0]), range(100))
    assert list(results) == [n + 0.5 for n in range(100)]


def test_a_cancel_takes_effect_between_calls_and_other_jobs_go_on(cluster, run):
    started, release, calls = threading.Event(), threading.Event(), []

    def slow(file):
        calls.append(file)
        started.set()
        return release.wait()

    job = cluster.submit(np.ones((1, 50)), range(50), slow, scheme="unicast")
    started.wait()
    assert run([[2]], [3.0])[0] == 6
    with pytest.raises(codedcast.JobTimeoutError, match="not ended"):
        job.result(0.01)
    assert job.cancel()
    wait_for(lambda: cluster.status(job.id).state == "cancelled")
    release.set()
    with pytest.raises(codedcast.JobCancelledError):
        job.result()
    assert run([[2]], [3.0])[0] == 6
    assert len(calls) == 1


def test_an_ended_job_is_freed_without_the_collector(run):
    def live():
        return sum(type(it) in (SumAttempt, HostedJob) for it in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = live()
        for how in {}, {"capacity": 2}:
            run(np.ones((3, 5)), np.ones((5, 2)), **how)
        wait_for(lambda: live() <= before, "the master to let go", 10)
    finally:
        gc.enable()


def test_a_task_that_gets_no_thread_fails_instead_of_hanging(run, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    with pytest.raises(codedcast.JobError, match="can't start new thread"):
        run([[2]], [3.0])


def spin(file, seconds=0.05):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        pass
    return [os.getpid(), file]


def test_costly_calls_move_to_processes_which_a_time_out_ends():
    with codedcast.connect(workers=2) as cluster:
        result = np.asarray(cluster.submit(np.eye(20), range(20), spin).result())
        assert result[:, 1].tolist() == list(range(20))
        elsewhere = set(result[:, 0].astype(int).tolist()) - {os.getpid()}
        assert elsewhere
        endless = lambda file: spin(file, 0.05 if file % 10 == 0 else 600)  # noqa: E731
        with pytest.raises(codedcast.JobTimeoutError, match="timed out after 3 s"):
            cluster.submit(np.ones((1, 20)), range(20), endless, timeout=3).result()
        wait_for(lambda: not any(map(psutil.pid_exists, elsewhere)), "the processes to end")


def test_a_call_that_moves_to_a_process_gets_one_blas_thread():
    def threads(file):
        import threadpoolctl

        return [
            spin(np.int64(file))[0],
            max(it["num_threads"] for it in threadpoolctl.threadpool_info()),
        ]

    result = np.asarray(codedcast.run(np.eye(24), range(24), threads))
    moved = result[:, 0] != os.getpid()
    assert set(result[moved, 1].tolist()) == {1}


def test_a_script_needs_no_main_guard_and_floats_load_no_field_library(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import sys, codedcast\n"
        "print('once')\n"
        "slow = lambda n: sum(range(2_000_000)) % 7 * 0 + n\n"
        "print(codedcast.run([[1] * 40], range(40), slow, capacity=20)[0])\n"
        "print({'galois', 'numba', 'pika'} & set(sys.modules))\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.stdout.split(), done.stderr) == (["once", "780.0", "set()"], "")


MODEL = """
import functools, os, time
import settings

@functools.cache
def cached(_):
    return settings.SCALE

def spin(value):
    end = time.thread_time() + 0.05
    while time.thread_time() < end:
        pass
    return [value, os.getpid() != settings.PARENT]

def direct(file):
    return spin(settings.SCALE)

def through_a_cache(file):
    return spin(cached(file))

def importing_late(file):
    import settings as late
    return spin(late.SCALE)
"""


@pytest.mark.parametrize(
    ("name", "moves"), [("direct", True), ("through_a_cache", True), ("importing_late", False)]
)
def test_a_call_that_moves_to_a_process_sees_the_callers_state(tmp_path, name, moves):
    (tmp_path / "model.py").write_text(MODEL)
    (tmp_path / "settings.py").write_text("SCALE = PARENT = 1")
    script = (
        "import os, codedcast, model, settings\n"
        "settings.SCALE, settings.PARENT = 100, os.getpid()\n"
        f"print(*codedcast.run([[1] * 24], range(24), model.{name})[0])"
    )
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)
    total, moved = map(float, output.split())
    assert (total, moved > 0) == (2400, moves)


def test_a_costly_mapper_may_give_an_iterator_from_another_process():
    def mapper(file, partitions):
        return iter([np.array(spin(file)[0])] * partitions)

    result = codedcast.mapreduce(range(24), mapper, np.array, nodes=2, partitions=1)
    assert set(result[0].tolist()) - {os.getpid()}
