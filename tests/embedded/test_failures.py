"""What a caller still gets when a file fails, and what it is told."""

import multiprocessing
import warnings

import numpy as np
import pytest

import codedcast
from tests.support.functions import ramp, reciprocal

DEMANDS = {"ana": {"a": 1, "b": 2}, "bo": {"b": 1, "zero": 1}, "cy": {"a": 3, "c": 1}}
FILES = {"a": 1, "b": 2, "zero": 0, "c": 4}
LIMITS = pytest.mark.parametrize(
    "limits", [{}, {"capacity": 2, "fanout": 3}], ids=["free", "coded"]
)


@LIMITS
def test_keep_going_finishes_the_users_who_do_not_need_the_failed_file(cluster, limits):
    job = cluster.submit(DEMANDS, FILES, reciprocal, keep_going=True, **limits)
    arrived = {}
    with pytest.raises(codedcast.JobError, match="ZeroDivisionError") as raised:
        arrived.update(job.as_completed(60))
    assert raised.value.file == "zero"
    for results in arrived, raised.value.results:
        assert {user: value[0] for user, value in results.items()} == pytest.approx(
            {"ana": 2, "cy": 3.25}
        )


def test_keep_going_passes_several_failed_files(cluster):
    job = cluster.submit(np.eye(5), [1, 0, 2, 0, 4], reciprocal, keep_going=True)
    error = job.exception(60)
    assert error.file in (1, 3)
    assert {user: value[0] for user, value in error.results.items()} == {0: 1, 2: 0.5, 4: 0.25}


def test_many_failed_files_do_not_each_start_all_users_afresh(cluster):
    files = [0, 1] * 64
    error = cluster.submit(np.eye(128), files, reciprocal, keep_going=True).exception(120)
    assert sorted(error.results) == list(range(1, 128, 2))
    assert error.results.report.rate < 20 * len(files)


@LIMITS
def test_outputs_that_differ_fail_only_the_users_who_need_both(cluster, limits):
    files = {"a": [1, 2], "b": [3, 4], "zero": [5, 6, 7], "c": [8, 9]}
    demands = DEMANDS | {"di": {"zero": 2}}
    error = cluster.submit(demands, files, keep_going=True, **limits).exception(60)
    assert "differ in shape" in str(error)
    assert sorted(error.results) == ["ana", "cy", "di"]
    for user, value in {"ana": [7, 10], "cy": [11, 15], "di": [10, 12, 14]}.items():
        np.testing.assert_allclose(error.results[user], value)
    with cluster.join("ana", demands["ana"]) as ana, cluster.join("bo", demands["bo"]) as bo:
        cluster.open(["ana", "bo"], files, **limits)
        np.testing.assert_allclose(ana.receive(60).value, [7, 10])
        with pytest.raises(codedcast.InputError, match="'b' and file 'zero' differ in shape"):
            bo.receive(60)


def test_without_keep_going_the_error_still_names_the_file(cluster):
    assert cluster.submit([[1, 1]], [1, 0], reciprocal).exception(60).file == 1


def test_a_failed_file_is_named_only_to_the_users_who_need_it(cluster):
    with cluster.join("ana", DEMANDS["ana"]) as ana, cluster.join("bo", DEMANDS["bo"]) as bo:
        job = cluster.open(["ana", "bo"], FILES, reciprocal)
        assert ana.receive(60).value[0] == 2
        with pytest.raises(codedcast.JobError, match="file 'zero'"):
            bo.receive(60)
        assert job.exception(60).file == "zero"


def test_as_completed_gives_every_user_once(cluster):
    job = cluster.submit(DEMANDS, FILES, ramp)
    for _ in range(2):
        pairs = list(job.as_completed(60))
        assert sorted(user for user, _ in pairs) == sorted(DEMANDS)
        assert all(value is job.result()[user] for user, value in pairs)


def test_a_cluster_and_its_jobs_refuse_to_wait_after_a_fork(cluster):
    done, waiting = cluster.submit([[1]], [1], ramp), cluster.open(["nobody"], [1], ramp)
    done.result(60)

    def in_child():
        assert done.result()[0][1] == 2
        for use in waiting.result, cluster.jobs, lambda: cluster.submit([[1]], [1], ramp):
            with pytest.raises(codedcast.Error, match="fork"):
                use()
        cluster.close()

    child = multiprocessing.get_context("fork").Process(target=in_child)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child.start()
    child.join(60)
    assert child.exitcode == 0
    assert cluster.cancel(waiting.id).state == "cancelled"


def test_a_user_with_no_weights_does_not_hang_a_job_whose_first_file_fails(cluster):
    files = {"zero": 0, "a": 1}
    with (
        cluster.join("none", [0, 0], shared=True) as none,
        cluster.join("ana", [0, 2]) as ana,
    ):
        job = cluster.open(["none", "ana"], files, reciprocal)
        assert ana.receive(60).value[0] == 2
        with pytest.raises(codedcast.JobError, match="file 'zero'"):
            none.receive(60)
        assert job.exception(60).file == "zero"
