"""What random schedules do not pin down. These run on the default clocks."""

import random

import numpy as np
import pytest

from codedcast.runtime.machine import Bug
from codedcast.storage import journal
from codedcast.transport.base import Received, Rejected
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector
from codedcast.wire.blobs import digest_in
from codedcast.wire.packet import Packet
from tests.simulation.jobs import DEADLINE, STALE, MapReduce
from tests.simulation.nodes import Client, Gateway, User, Worker
from tests.simulation.steps import SETTINGS, ends_right, linear, run, status


def test_status_follows_a_job_and_says_whom_it_waits_for(deploy):
    job = linear(users=["ann", "bob", "cy"])
    cluster = deploy(job, workers=0, users=["bob"])
    assert status(cluster, job) == ("UNKNOWN",)
    cluster.submit(job)
    cluster.world.run(2)
    assert status(cluster, job) == ("WAITING", "ann", "cy")
    ann, _ = cluster.start_user("ann"), cluster.start_user("cy")
    cluster.world.run(2)
    assert status(cluster, job) == ("WAITING", "workers")
    cluster.start_worker().pace = 3
    cluster.world.run(1)
    assert status(cluster, job) == ("RUNNING",)
    ann.kill()
    cluster.world.run(4)
    assert status(cluster, job) == ("WAITING", "ann")
    cluster.start_user("ann")
    assert ends_right(cluster, job)
    assert status(cluster, job) == ("DONE",)


def test_status_tells_failed_from_cancelled(deploy):
    failing, waiting = linear("a", temper="failing"), linear("b", ["ann"])
    cluster = deploy(failing, waiting)
    assert "out of luck" in str(run(cluster, failing).error)
    cluster.submit(waiting)
    cluster.world.run(1)
    cluster.ask(pb.Cancel(job=waiting.id))
    assert status(cluster, failing) == ("FAILED",)
    assert status(cluster, waiting) == ("CANCELLED",)


@pytest.mark.parametrize("how", ["cancel", "timeout"])
def test_running_tasks_stop_at_once_and_for_good(deploy, how):
    job = linear(users=["ann"])
    job.request.spec.timeout = 2.2 if how == "timeout" else 0
    cluster = deploy(job, users=["ann"])
    for worker in cluster.live(Worker):
        worker.pace = 1000
    cluster.submit(job)
    cluster.world.run(2)
    assert any(worker.runs for worker in cluster.live(Worker))
    if how == "cancel":
        cluster.ask(pb.Cancel(job=job.id))
    cluster.world.run(1)
    assert not any(worker.runs for worker in cluster.live(Worker))
    cluster.kill_master()
    cluster.start_master()
    cluster.master.feed(Received(cluster.client.address, Packet(job.request.spec)))
    cluster.world.run(5)
    assert not cluster.leftovers()


def test_an_account_neither_sees_nor_cancels_the_job_of_another(deploy):
    job = linear(users=["ann"])
    cluster = deploy(job, operators=["root"])
    stranger, operator = Client(cluster.world, "mallory"), Client(cluster.world, "root")
    cluster.submit(job)
    cluster.world.run(1)
    assert status(cluster, job, stranger) == ("UNKNOWN",)
    assert cluster.ask(pb.Cancel(job=job.id), stranger).state == pb.Status.UNKNOWN
    assert not cluster.ask(pb.Query(), stranger).jobs
    assert status(cluster, job, operator) == status(cluster, job) == ("WAITING", "ann")
    cluster.start_user("ann")
    assert ends_right(cluster, job)
    assert status(cluster, job, stranger) == ("UNKNOWN",)
    assert not cluster.ask(pb.Query(), stranger).jobs
    assert [it.job for it in cluster.ask(pb.Query(), operator).jobs] == [job.id]


def test_a_job_whose_id_another_account_has_used_fails_at_once(deploy):
    job = linear()
    cluster = deploy(job)
    cluster.ask(pb.Cancel(job=job.id, opening=True), Client(cluster.world, "mallory"))
    assert "another account" in str(run(cluster, job).error)


@pytest.mark.parametrize(("version", "cause"), [(None, "no workers"), (STALE, "version mismatch")])
def test_the_caller_soon_learns_that_no_worker_suits(deploy, version, cause):
    job = linear()
    cluster = deploy(job, workers=0)
    if version:
        cluster.start_worker(version=version)
    started = cluster.world.now
    assert cause in str(run(cluster, job).error)
    assert cluster.world.now - started < SETTINGS.first_worker + 2


def test_a_user_who_never_comes_holds_up_nobody_past_the_deadline(deploy):
    job = linear(users=["ann", "bob"])
    cluster = deploy(job, users=["bob"])
    started = cluster.world.now
    assert "'ann': this user sent no demand" in str(run(cluster, job).error)
    assert list(cluster.saved) == [(job.id, "bob")]
    assert cluster.world.now - started < DEADLINE + 3


def test_a_job_whose_client_has_gone_is_cancelled(deploy):
    job = linear()
    cluster = deploy(job)
    cluster.submit(job)
    assert cluster.world.run_until(lambda: cluster.master.machine.jobs)
    cluster.client.kill()
    cluster.world.run(SETTINGS.outage + 2)
    assert status(cluster, job, Client(cluster.world, "ann")) == ("CANCELLED",)


def test_a_task_that_kills_each_worker_fails_its_job(deploy):
    job = linear()
    cluster = deploy(job, workers=0)
    for _ in range(80):
        worker = cluster.start_worker()
        worker.before_report = worker.kill
    assert "10 workers were lost while they ran sim:job" in str(run(cluster, job).error)


def test_workers_that_were_already_dead_do_not_count_against_a_task(deploy):
    job = linear()
    cluster = deploy(job, workers=80)
    for worker in cluster.live(Worker):
        worker.kill()
    cluster.submit(job)
    cluster.world.after(20, cluster.start_worker)
    assert ends_right(cluster, job)


@pytest.mark.parametrize("kind", ["hosted", "invited", "mapreduce"])
def test_a_job_ends_even_if_no_payload_ever_arrives(deploy, kind, monkeypatch):
    job = linear(users=["ann"] * (kind == "invited"))
    job = MapReduce(random.Random(0), "job", "steady") if kind == "mapreduce" else job
    cluster = deploy(job, users=job.users)
    publish = cluster.world.publish

    def lose_results(sender, to, *message):
        if not (isinstance(sender, Worker) and to[0].startswith(("user", "client", "gateway"))):
            publish(sender, to, *message)

    monkeypatch.setattr(cluster.world, "publish", lose_results)
    assert "did not get through in 40 tries" in str(run(cluster, job).error)


def test_a_random_function_that_never_gets_through_is_named(deploy, monkeypatch):
    job = linear(temper="random")
    job.odd = range(len(job.files))
    cluster = deploy(job)
    publish, damaged = cluster.world.publish, set()

    def lose_each_first_chunk(sender, to, packet, *urgent):
        if isinstance(packet.header, pb.Chunk):
            key = packet.header.attempt, packet.header.transmissions.data
            if key not in damaged:
                return damaged.add(key)
        return publish(sender, to, packet, *urgent)

    monkeypatch.setattr(cluster.world, "publish", lose_each_first_chunk)
    assert "sim:job gives a different output each time for file" in str(run(cluster, job).error)


def test_a_repair_whose_outputs_have_grown_wider_starts_afresh(deploy):
    job = linear(temper="by worker")
    job.odd = [5]
    for variants in job.outputs:
        variants[0] = variants[0].astype(np.float32)
    cluster = deploy(job, workers=1)
    (first,) = cluster.live(Worker)

    def lose_the_sums_and_the_worker(_sender, _to, packet):
        if isinstance(packet.header, pb.Verdict) and first.alive:
            first.kill()
            cluster.client.machine._receiver.forget(job.id)
            cluster.start_worker()

    cluster.world.watchers.append(lose_the_sums_and_the_worker)
    assert run(cluster, job).results[0].dtype == np.float64
    assert ends_right(cluster, job)


def test_a_slow_workers_task_is_started_elsewhere(deploy):
    job = linear()
    cluster = deploy(job)
    cluster.live(Worker)[0].pace = 10_000
    assert run(cluster, job).report.seconds < 15
    assert ends_right(cluster, job)
    assert cluster.master.counts["repairs:slow_worker"]


@pytest.mark.parametrize("users", [[], ["ann"]])
def test_a_restarted_master_waits_for_workers_to_return(deploy, users):
    job = linear(users=users)
    cluster = deploy(job, workers=0, users=users)
    cluster.submit(job)
    cluster.world.run(2)
    cluster.kill_master()
    cluster.start_master()
    cluster.world.after(SETTINGS.outage / 2, cluster.start_worker)
    assert ends_right(cluster, job)


def test_a_job_outlives_a_long_outage_that_lost_a_users_receipt(deploy):
    job = linear(users=["ann"])
    cluster = deploy(job, workers=0, users=["ann"])
    cluster.submit(job)
    cluster.world.run(2)
    cluster.start_worker()
    master = cluster.master
    cluster.world.watchers.append(
        lambda _sender, _to, packet: isinstance(packet.header, pb.Receipt) and master.kill()
    )
    cluster.world.run(SETTINGS.outage + 20)
    assert "does not answer" in str(cluster.client.finished[job.id].error)
    cluster.start_master()
    cluster.drain()
    assert status(cluster, job) == ("DONE",)


def test_a_result_that_is_long_not_taken_still_outlives_its_program(deploy, monkeypatch):
    monkeypatch.setattr("tests.simulation.jobs.DEADLINE", 3 * SETTINGS.outage)
    job = linear(users=["ann"])
    cluster = deploy(job, users=["ann"], programs=["ann"])
    with monkeypatch.context() as patch:
        patch.setattr(User, "_take", lambda *_: None)
        cluster.submit(job)
        cluster.world.run(SETTINGS.outage + 20)
    cluster.live(User)[0].kill()
    cluster.start_user("ann")
    cluster.world.run(30)
    assert (job.id, "ann") in cluster.saved


def test_only_the_latest_finished_jobs_are_kept(deploy, monkeypatch):
    monkeypatch.setattr(journal, "KEPT_JOBS", 3)
    jobs = [linear(f"j{number}", ["ann"]) for number in range(5)]
    cluster = deploy(*jobs, users=["ann"])
    for job in jobs:
        run(cluster, job)
    assert [status(cluster, job)[0] for job in jobs] == ["UNKNOWN"] * 2 + ["DONE"] * 3
    for table in "open_jobs", "demands", "settled":
        assert not cluster.journal.database.execute(f"SELECT * FROM {table}").fetchall()


@pytest.mark.parametrize("budget", [0, 1 << 20])
def test_files_stay_cached_as_far_as_the_budget_allows(deploy, budget):
    first, second = linear("a"), linear("b")
    cluster = deploy(first, second, workers=0, budget=budget)
    worker = cluster.start_worker(budget=budget)
    assert run(cluster, first).report.counts.file_bytes
    cluster.world.run(45)
    saved = cluster.journal.database.execute("SELECT * FROM small_files").fetchall()
    assert bool(saved) == bool(budget)
    for store in worker.store, cluster.master.files:
        assert set(map(digest_in, store._blobs)) == set(first.request.blobs if budget else ())
    assert bool(run(cluster, second).report.counts.file_bytes) == (not budget)


def test_senseless_messages_are_counted_and_harm_no_job(deploy):
    job = linear(users=["ann", "bob"])
    cluster = deploy(job, workers=0, users=job.users, shared=job.users)
    worker = cluster.start_worker()
    worker.pace = 3
    cluster.submit(job)
    assert cluster.world.run_until(lambda: worker.runs)
    task, held = next(iter(worker.machine.tasks.items()))
    mix, ann = held.assign.mix, cluster.live(User)[0]
    (decoder,) = ann.machine._receiver._decoders.values()
    own = pack_vector(decoder.lacking()[:1])
    stamp, junk = pack_vector(np.zeros(1, np.uint64)), pb.Vector(dtype="?!", data=b"123")
    receipt = {"job": job.id, "attempt": mix.attempt}
    chunk = {"attempt": mix.attempt, "stamps": stamp, "dtype": "<f8", "length": 9}
    senseless = [
        (cluster.master, ann, pb.Cancel(job=job.id)),
        (cluster.master, ann, pb.Outcome(task=task)),
        (cluster.master, ann, pb.Receipt(**receipt)),
        (cluster.master, ann, pb.Receipt(**receipt, lacking=junk)),
        (cluster.master, ann, pb.Receipt(**receipt, clashed=junk)),
        (cluster.master, worker, pb.Outcome(task=task)),
        (cluster.master, cluster.client, pb.Pieces(keys=[b"not its key"], sizes=[8])),
        (cluster.master, cluster.client, pb.Pieces(keys=[b"a", b"b"], sizes=[8])),
        (worker, ann, pb.Drop(jobs=[job.id])),
        (worker, worker, pb.Pieces(keys=[b"a"])),
        (ann, worker, pb.Release(job=job.id)),
        (ann, worker, pb.Chunk(**chunk)),
        (ann, worker, pb.Chunk(**chunk, transmissions=junk)),
        (ann, worker, pb.Chunk(**chunk, transmissions=pack_vector(np.array([999])))),
        (ann, worker, pb.Chunk(**chunk, transmissions=own, start=9)),
    ]
    for node, sender, header in senseless:
        before = node.counts["malformed_messages"]
        node.feed(Received(sender.address, Packet(header, bytes(8))))
        node.feed(Rejected("its checksum is wrong"))
        assert node.counts["malformed_messages"] == before + 2, header
    assert ends_right(cluster, job)
    assert not any(count for name, count in cluster.master.counts.items() if "repairs" in name)


@pytest.mark.parametrize("users", [[], ["ann"]], ids=["hosted", "invited"])
@pytest.mark.parametrize("seconds", [6, 1000])
def test_a_fault_of_the_masters_disk_is_outwaited_or_named(deploy, users, seconds):
    job = linear(users=users)
    cluster = deploy(job, users=users)
    cluster.master.disk_fails_until = cluster.world.now + seconds
    cluster.submit(job)
    assert cluster.world.run_until(lambda: cluster.client.finished, 90)
    error = cluster.client.finished[job.id].error
    assert "No space left" in str(error) if seconds > 6 else ends_right(cluster, job)
    assert not cluster.master.counts["malformed_messages"]


@pytest.mark.parametrize(("timeout", "cause"), [(5, "timed out"), (0, "does not get through")])
def test_an_open_that_never_arrives_ends_in_an_error(deploy, monkeypatch, timeout, cause):
    job = linear()
    job.request.spec.timeout = timeout
    cluster = deploy(job)
    publish, started = cluster.world.publish, cluster.world.now

    def lose_opens(sender, to, packet, *urgent):
        if not isinstance(packet.header, pb.Open):
            publish(sender, to, packet, *urgent)

    monkeypatch.setattr(cluster.world, "publish", lose_opens)
    assert cause in str(run(cluster, job).error)
    assert cluster.world.now - started < (10 if timeout else 3 * SETTINGS.outage)


def test_an_internal_error_is_not_counted_as_a_malformed_message(deploy):
    master, bugs = deploy().master, []
    master.performers[Bug] = bugs.append
    master.machine.messages["client", pb.Query] = lambda *_: 1 / 0
    master.feed(Received("client.ann.c", Packet(pb.Query())))
    assert [type(bug.error) for bug in bugs] == [ZeroDivisionError]
    assert not master.counts["malformed_messages"]


def test_a_gateway_keeps_no_delivered_result_while_a_user_is_absent(deploy):
    job = linear(users=["ann", "late"])
    cluster = deploy(job, users=["ann"])
    cluster.submit(job)
    cluster.world.run(10)
    assert (job.id, "ann") in cluster.saved
    assert {len(gateway.machine.jobs()) for gateway in cluster.live(Gateway)} == {0}
    cluster.start_user("late")
    assert ends_right(cluster, job)


def test_those_who_have_answered_are_served_within_three_seconds(deploy):
    job = linear(users=["ann", "bob", "never"])
    cluster = deploy(job, users=["ann", "bob"], shared=["bob"])
    assigned = []
    cluster.world.watchers.append(
        lambda _sender, _to, packet: (
            isinstance(packet.header, pb.Assign) and assigned.append(packet)
        )
    )
    cluster.submit(job)
    cluster.world.run(3)
    assert len({it.header.mix.attempt for it in assigned}) == 2
