"""How an embedded cluster calls users' code in its own process and in helpers."""
# ruff: noqa: NPY002

import os
import random
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from numpy.random import normal

import codedcast
from codedcast.tasks.context import Progress
from tests.support.processes import cli
from tests.support.waiting import wait_for

HERE = os.getpid()


def test_calls_that_wait_move_to_processes_and_keep_their_draws(run):
    rng, buffer = np.random.default_rng(), np.empty(3)

    def wait(seed):
        np.random.seed(seed)
        buffer[:] = normal(), rng.random(), os.getpid()
        time.sleep(0.008)
        return buffer

    outputs = np.asarray(run(np.eye(240), range(240), wait, capacity=80))
    assert outputs[:, 0].tolist() == [np.random.RandomState(it).normal() for it in range(240)]
    assert len(set(outputs[:, 1])) == 240
    assert len(set(outputs[:, 2]) - {HERE}) > 1


def test_a_call_that_fails_in_a_process_is_not_made_again_here(run):
    def fails_elsewhere(file):
        time.sleep(0.05)
        return 1 / (os.getpid() == HERE)

    with pytest.raises(codedcast.JobError, match="ZeroDivisionError"):
        run(np.ones((1, 90)), range(90), fails_elsewhere)


def test_a_failure_in_a_batch_of_calls_names_its_file(run):
    def fails_late(file):
        time.sleep(0.004)
        return 1 / (file - 190)

    with pytest.raises(codedcast.JobError, match="on file 190") as caught:
        run(np.ones((1, 200)), range(200), fails_late, scheme="unicast")
    assert caught.value.file == 190


def test_a_function_that_cannot_move_is_still_called_alone(run):
    alone = threading.Lock()

    def exclusive(file):
        assert alone.acquire(blocking=False)
        time.sleep(0.01)
        alone.release()
        return file

    assert run(np.ones((1, 30)), range(30), exclusive, capacity=10)[0] == 435


def test_a_function_may_run_a_job_of_its_own(run):
    inner = lambda file: codedcast.run([[1, 1]], [file, 1], lambda it: it * 2.0)[0]  # noqa: E731
    assert run([[1, 10]], [1, 2], inner)[0] == 64


def test_a_call_that_never_ends_holds_up_no_other_job(cluster, run):
    began, release = threading.Event(), threading.Event()
    stuck = cluster.submit([[1]], [1], lambda _: (began.set(), release.wait())[1])
    began.wait()
    try:
        assert run([[2]], [3.0], lambda file: file + 1)[0] == 8
    finally:
        release.set()
    assert stuck.result()[0] == 1


def test_a_job_that_draws_nothing_leaves_the_callers_generators_alone(run):
    before = random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]
    run([[1, 1]], [1, 2], lambda file: np.random.default_rng(file).normal())
    assert (
        random.getstate(),
        np.random.get_state()[1].tolist(),
        np.random.get_state()[2],
    ) == before


def test_a_running_call_is_not_counted_as_finished():
    progress = Progress()
    for file in range(3):
        progress.begin_call(file)
        assert progress.finished == file
    progress.end_calls()
    assert progress.finished == 3


def test_status_counts_only_the_calls_that_have_ended(cluster):
    release = threading.Event()
    job = cluster.submit([[1] * 3], range(3), lambda it: it < 2 or release.wait(), scheme="unicast")
    try:
        assert wait_for(lambda: cluster.status(job.id).evaluated) == 2
    finally:
        release.set()


class Settings:
    def __init__(self):
        self.table, self.by, self.lock = np.ones(3), {"scale": 2}, threading.Lock()


def test_the_cache_follows_all_the_state_that_a_function_reaches(run):
    settings, calls, shift = Settings(), [], 0

    def helper(file):
        return file

    def function(file):
        calls.append(file)
        return helper(file) * settings.by["scale"] * settings.table.sum() + shift

    def job():
        result = run([[1, 1]], [1.0, 2.0], function, cache=True, scheme="broadcast")
        return float(result[0]), result.report.evaluations

    assert [job(), job(), job()] == [(18, 2), (18, 0), (18, 0)]
    assert len(calls) == 2
    settings.by["scale"] = 3
    assert job() == (27, 2)
    settings.table[0] = 2
    assert job() == (36, 2)
    shift = 1
    assert job() == (38, 2)
    helper.__code__ = (lambda file: -file).__code__
    assert [job(), job()] == [(-34, 2), (-34, 0)]


def test_run_keeps_its_cache_for_the_next_run():
    triple = lambda file: file * 3.0  # noqa: E731
    results = [codedcast.run([[1, weight]], [1, 2], triple, cache=True) for weight in (1, 2)]
    assert [(it[0], it.report.evaluations) for it in results] == [(9, 2), (15, 0)]


def test_the_cache_is_bounded(monkeypatch):
    monkeypatch.setattr("codedcast.api.backends._EMBEDDED_BUDGET", 1 << 20)
    large = lambda file: np.full(1 << 16, file, float)  # noqa: E731
    with codedcast.connect(workers=1) as cluster:
        job = lambda: cluster.submit([[1] * 8], range(8), large, cache=True).result()  # noqa: E731
        assert job().report.evaluations == 8
        # Outputs that a running task uses are spared, so it may take a few rounds.
        wait_for(lambda: job().report.evaluations >= 6, "all but two outputs to be dropped")
        assert set(job()[0]) == {28}


def test_the_command_takes_params_for_each_file(tmp_path):
    np.savez(tmp_path / "files.npz", a=[1.0], b=[2.0])
    (tmp_path / "weights.csv").write_text("user,a,b\nana,1,2\n")
    (tmp_path / "own.json").write_text('{"b": 100, "a": 10}')
    words = "run weights.csv --files files.npz --per-file own.json --out out.npz --function"
    cli(*words.split(), "operator:mul", cwd=tmp_path)
    assert np.load(Path(tmp_path, "out.npz"))["ana"].tolist() == [410]


@pytest.mark.parametrize("view", [False, True])
def test_a_large_reused_buffer_is_copied_before_the_next_call(run, view):
    buffer = np.empty(1 << 19)

    def refill(value):
        buffer[:] = value
        return buffer[:] if view else buffer

    result = np.asarray(run(np.eye(12), range(12), refill, capacity=4))
    assert (result == np.arange(12)[:, None]).all()


def test_a_helper_process_may_grow(cluster):
    kept = []

    def grow(file):
        time.sleep(0.4)
        if file == 2 and not kept:
            kept.append(np.ones(45_000_000))
        return file

    assert cluster.submit([[1] * 7], range(7), grow, capacity=7).result(120)[0] == 21


@pytest.mark.parametrize("cell", ["word", ["word"]])
def test_a_large_array_of_objects_is_copied_for_each_call(run, cell):
    def grow(_file, cells):
        cells[0] += cells[0]
        return len(cells[0])

    cells = np.empty(140_000, object)
    cells.fill(cell)
    assert run([[1] * 6], range(6), grow, params=cells)[0] == 12 * len(cell)
