"""A job ends right, whatever becomes of the master or of a user."""

import os
import signal

import numpy as np
import pytest

import codedcast
from tests.e2e.forwarder import Forwarder
from tests.e2e.jobs import (
    FILES,
    PLAN,
    WEIGHTS,
    assert_right,
    assert_users_right,
    by_url,
)
from tests.support.functions import ramp, sawtooth
from tests.support.processes import running_first
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker


def test_a_killed_master_goes_on_from_its_state(crew, cluster, gate):
    earlier = cluster.open(WEIGHTS, FILES, ramp)
    earlier.result(120)
    with codedcast.connect(crew.url) as passing:
        unattended = gate.invite(passing).id
    hosted = gate.submit(cluster)
    gate.wait_for_calls(4)
    crew.restart("master").ready()
    gate.open()
    assert_right(hosted.result(120))
    assert_right([crew.result(name, unattended) for name in WEIGHTS])
    wait_for(lambda: cluster.status(unattended).state == "done")
    assert cluster.status(earlier.id).state == "done"


@pytest.mark.parametrize("shape", [(600, 4), (3, 50_000)], ids=["bundled", "on disk"])
def test_a_job_whose_client_has_gone_keeps_its_files_through_a_restart(crew, shape):
    rng = np.random.default_rng(shape)
    files, weights = rng.normal(size=shape), rng.normal(size=shape[0])
    with codedcast.connect(crew.url) as passing:
        job = passing.open(["late"], files).id
    crew.restart("master").ready()
    crew.user("late", weights, "--once").exit_status()
    assert np.allclose(crew.result("late", job), weights @ files)


def test_a_master_outwaits_one_that_vanished_without_a_word(crew, cluster, gate):
    """The broker keeps the old master's queue until it has missed that master's heartbeats."""
    with Forwarder(crew.url) as link:
        crew.restart("master", url=by_url(link.url, heartbeat=5)).ready()
        crew.wait_for_workers(2)
        job = gate.invite(cluster)
        gate.wait_for_calls(2)
        link.cut()
        crew.restart("master").ready()
    gate.open()
    assert_users_right(crew, job)


@pytest.mark.parametrize(("state", "place"), [("state", "the state"), ("other", "the broker")])
def test_a_second_master_gives_up_and_does_no_harm(crew, cluster, gate, state, place):
    job = gate.invite(cluster)
    gate.wait_for_calls(2)
    second = crew.master(state, url=by_url(crew.url, heartbeat=1))
    assert second.exit_status() == 1
    assert f"Error: another master is already running on {place}" in second.log.read_text()
    gate.open()
    assert_users_right(crew, job)


def test_a_user_that_is_killed_and_absent_holds_up_nobody(crew, cluster, gate):
    job = gate.invite(cluster)
    gate.wait_for_calls(2)
    crew["ana"].kill()
    gate.open()
    crew.result("bo", job.id)
    wait_for(lambda: cluster.status(job.id).waiting_for == ("ana",), "the job to wait for ana")
    crew.restart("ana")
    assert_users_right(crew, job)


def test_a_user_may_come_after_the_job_has_opened(crew, cluster):
    job = cluster.open(["ana", "late"], FILES, ramp, **PLAN)
    wait_for(lambda: cluster.status(job.id).waiting_for == ("late",), "the job to wait")
    late = crew.user("late", WEIGHTS["bo"], "--once", "--shared")
    assert late.exit_status() == 0
    assert f"invited to job {job.id} with 'ana'\n" in late.log.read_text()
    assert str(crew.results_of("late") / f"{job.id}.npy") in late.log.read_text().splitlines()
    assert_right([crew.result(name, job.id) for name in ("ana", "late")])


def test_a_user_that_never_comes_is_left_out_at_the_deadline(crew, cluster):
    job = cluster.open([*WEIGHTS, "nobody"], FILES, ramp, deadline=6, **PLAN)
    with pytest.raises(codedcast.JobError, match=r"1 of 3 users .* 'nobody': .* deadline"):
        job.result(120)
    assert_right([crew.result(name, job.id) for name in WEIGHTS])


def test_a_user_killed_as_it_saves_leaves_no_partial_file(crew, cluster, tmp_path):
    folder, params = crew.results_of("big"), {"dtype": "float64", "length": 500_000}
    # The kernel kills a process that writes past this limit, unless Python is told to go on.
    limited = (
        "import resource, signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL);"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0));"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))"
    )
    user = crew.user("big", [3], environment=running_first(limited, tmp_path))
    job = cluster.open(["big"], [1], sawtooth, params=params)
    assert user.exit_status() == -signal.SIGXFSZ
    assert [path.suffix for path in folder.iterdir()] == [".part"]
    crew.user("big", [3])
    job.result(120)
    assert np.array_equal(crew.result("big", job.id), 3 * sawtooth(1, params))
    assert [path.name for path in folder.iterdir()] == [f"{job.id}.npy"]


def test_two_users_may_not_share_a_folder(crew):
    other = crew.user("other", WEIGHTS["bo"], "--out", crew.results_of("ana"))
    assert other.exit_status() == 2
    assert "another user service" in other.log.read_text()


def test_a_second_service_of_one_name_is_refused(crew, cluster):
    twin = crew.user("ana", WEIGHTS["ana"], "--out", crew.folder / "twin")
    assert twin.exit_status() == 2
    assert "already taking part as the user 'ana'" in twin.log.read_text()
    assert_users_right(crew, cluster.open(WEIGHTS, FILES, ramp))


def damage_new_file(crew, known):
    (path,) = set((crew.folder / "state" / "files").iterdir()) - known
    with path.open("r+b") as file:
        file.seek(1000)
        file.write(b"damage")


def test_a_damaged_file_of_the_master_is_sent_again_or_named(crew, cluster):
    known, files = set((crew.folder / "state" / "files").iterdir()), {"big": np.arange(1e5)}
    waiting = cluster.open(["keen"], files)
    damage_new_file(crew, known)
    with cluster.join("keen", [2]) as keen:
        assert np.array_equal(keen.receive(90).value, 2 * files["big"])
    waiting.result(90)

    known, files = set((crew.folder / "state" / "files").iterdir()), {"big": -np.arange(1e5)}
    with codedcast.connect(crew.url) as passing:
        unattended = passing.open(["keen"], files).id
    damage_new_file(crew, known)
    with cluster.join("keen", [2]) as keen, pytest.raises(codedcast.JobError):
        keen.receive(90)
    assert "copy of file 'big' was damaged" in cluster.status(unattended).error


def test_a_user_keeps_only_its_newest_results_if_told_to(crew, cluster):
    crew.user("tidy", WEIGHTS["bo"], "--keep", 2).ready()
    (crew.results_of("tidy") / "notes.npy").touch()
    # A copied file may seem newer than any result.
    copied = crew.results_of("tidy") / "20200101-000000-000000000000.npy"
    copied.touch()
    os.utime(copied, (2**32, 2**32))
    jobs = []
    for _ in range(4):
        jobs.append(cluster.open(["tidy"], FILES, ramp))
        jobs[-1].result(120)
    kept = {path.stem for path in crew.results_of("tidy").iterdir()}
    assert kept == {"notes", jobs[2].id, jobs[3].id}


def test_terminated_services_exit_cleanly(crew):
    for name in "ana", "master":
        crew[name].popen.terminate()
        assert crew[name].exit_status() == 0
        assert "Traceback" not in crew[name].log.read_text()
