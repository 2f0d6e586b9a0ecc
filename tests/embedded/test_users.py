"""Users who take part through `join`. tests/e2e/test_users.py runs these on a broker too."""

import asyncio
import math
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import codedcast
from tests.support.functions import ramp

FILES = {"oil": 1, "gold": 2, "wheat": 3}
KINDS = pytest.mark.parametrize("shared", [False, True], ids=["private", "shared"])


def expected(**weights):
    return sum(weight * ramp(FILES[name]) for name, weight in weights.items())


def assert_is(received, **weights):
    np.testing.assert_allclose(received.value, expected(**weights), rtol=1e-12)


@KINDS
def test_each_user_gets_its_own_result_with_the_jobs_label(cluster, shared):
    label = "../round 7 =1+1\n#*"
    with (
        cluster.join("ana", {"oil": 2, "gold": 1}, shared=shared) as ana,
        codedcast.join(cluster, name="b.o/#", demand=[1, 0, 4], shared=shared) as bo,
    ):
        job = cluster.open(["ana", "b.o/#"], FILES, ramp, label=label, capacity=2, fanout=2)
        job.result(60)
        received = ana.receive(60)
        assert_is(received, oil=2, gold=1)
        assert_is(bo.receive(60), oil=1, wheat=4)
    assert (received.job, received.label) == (job.id, label)
    received.value[0] = 0


def test_a_new_demand_is_for_jobs_that_are_opened_afterwards(cluster):
    with cluster.join("ana", {"oil": 1}) as ana:
        jobs = []
        for weight in range(1, 6):
            jobs.append(cluster.open(["ana"], FILES, ramp, label=str(weight)))
            ana.demand = {"oil": weight + 1}
        for _, received in zip(jobs, ana, strict=False):
            assert_is(received, oil=int(received.label))


def test_weights_count_as_they_were_when_they_were_given(cluster):
    weights = np.array([1.0, 0, 0])
    with cluster.join("ana", weights) as ana:
        weights[0] = 2
        cluster.open(["ana"], FILES, ramp)
        assert_is(ana.receive(math.inf), oil=1)
        ana.demand = weights
        weights[0] = 3
        cluster.open(["ana"], FILES, ramp)
        assert_is(ana.receive(60), oil=2)


async def never_awaited(_):
    pass


@pytest.mark.parametrize(
    "bad",
    [
        {"name": 3},
        {"shared": "no"},
        {"save": "folder"},
        {"save": never_awaited},
        {"demand": never_awaited},
    ],
)
def test_bad_arguments_of_join_are_refused_at_once(cluster, bad):
    with pytest.raises(codedcast.InputError, match=next(iter(bad))):
        cluster.join(**{"name": "ana", "demand": [1, 0, 0]} | bad)


def test_a_user_inspects_an_invitation_and_may_decline_it(cluster):
    seen = []

    def choose(invitation):
        seen.append(invitation)
        return {"gold": 3} if invitation.label == "yes" else None

    with cluster.join("ana", choose) as ana, cluster.join("bo", {"oil": 1}) as bo:
        declined = cluster.open(["ana", "bo"], FILES, ramp, label="no").result(60)
        cluster.open(["ana"], FILES, ramp, label="yes")
        assert_is(ana.receive(60), gold=3)
        assert_is(bo.receive(60), oil=1)
    assert declined.report.declined == ("ana",)
    assert (seen[0].files, seen[0].users) == (tuple(FILES), ())
    assert seen[0].function.endswith(":ramp")


def test_only_shared_users_see_each_others_names(cluster):
    seen = {}

    def join(name, shared):
        return cluster.join(name, lambda it: seen.update({name: it.users}), shared=shared)

    with join("ana", True), join("bo", True), join("cy", False):
        cluster.open(["ana", "bo", "cy"], FILES, ramp).result(60)
    assert seen == {"ana": ("bo",), "bo": ("ana",), "cy": ()}


@pytest.mark.parametrize(
    ("demand", "cause"),
    [
        ({"tin": 1}, "tin"),
        ([1, 2], "3"),
        (lambda _: 1 / 0, "ZeroDivision"),
        (lambda _: sys.exit(3), "SystemExit"),
    ],
)
def test_bad_weights_fail_their_own_user_alone(cluster, demand, cause):
    with cluster.join("ana", demand) as ana, cluster.join("bo", {"oil": 1}) as bo:
        job = cluster.open(["ana", "bo"], FILES, ramp)
        with pytest.raises(codedcast.InputError, match=cause) as raised:
            ana.receive(60)
        assert raised.value.job == job.id
        assert_is(bo.receive(60), oil=1)
        with pytest.raises(codedcast.InputError, match="1 of 2 users got no result"):
            job.result(60)


def test_one_users_complex_weight_leaves_the_others_real(cluster):
    with cluster.join("ana", {"oil": 1j}) as ana, cluster.join("bo", {"oil": 2}) as bo:
        cluster.open(["ana", "bo"], FILES, ramp)
        assert_is(ana.receive(60), oil=1j)
        assert bo.receive(60).value.dtype == np.float64
    hosted = cluster.submit([[1j, 1, 0], [2, 0, 1]], FILES, ramp).result(60)
    assert [hosted[user].dtype for user in hosted] == [np.complex128, np.float64]
    np.testing.assert_allclose(hosted[1], expected(oil=2, wheat=1))


def test_an_absent_user_holds_nobody_up_and_is_served_when_it_comes(cluster):
    with cluster.join("ana", {"oil": 1}) as ana:
        job = cluster.open(["ana", "late"], FILES, ramp)
        assert_is(ana.receive(60), oil=1)
        assert cluster.status(job.id).waiting_for == ("late",)
        with cluster.join("late", {"gold": 5}) as late:
            assert_is(late.receive(60), gold=5)
        job.result(60)


@KINDS
def test_a_program_that_restarts_gets_what_it_had_not_received(cluster, shared):
    with cluster.join("ana", {"oil": 1}, shared=shared) as ana:
        cluster.open(["ana"], FILES, ramp, label="taken").result(60)
        assert ana.receive(60).label == "taken"
        cluster.open(["ana"], FILES, ramp, label="missed").result(60)
    with cluster.join("ana", {"gold": 9}, shared=shared) as ana:
        received = ana.receive(60)
        assert received.label == "missed"
        assert_is(received, oil=1)
        with pytest.raises(codedcast.JobTimeoutError, match="no result has come"):
            ana.receive(0.3)


def test_a_second_user_of_one_name_is_refused_and_the_first_goes_on(cluster):
    with cluster.join("ana", {"oil": 1}) as ana:
        with pytest.raises(codedcast.InputError, match="already taking part as the user 'ana'"):
            cluster.join("ana", {"gold": 1})
        cluster.open(["ana"], FILES, ramp)
        assert_is(ana.receive(60), oil=1)


def test_results_can_be_awaited_and_a_cancelled_wait_loses_none(cluster):
    async def rounds(ana):
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(ana.receive_async(), 0.01)
        cluster.open(["ana"], FILES, ramp)
        return await anext(aiter(ana))

    with cluster.join("ana", {"oil": 1}) as ana:
        assert_is(asyncio.run(rounds(ana)), oil=1)


def test_closing_ends_a_loop_over_the_results(cluster):
    looping = threading.Event()
    with ThreadPoolExecutor(1) as pool, cluster.join("ana", {"oil": 1}) as ana:
        results = pool.submit(lambda: looping.set() or list(ana))
        looping.wait()
    assert results.result() == []
