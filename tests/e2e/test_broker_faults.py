"""A job ends right, whatever becomes of the broker and of the messages on it."""

import contextlib
import queue
import random

import pika
import pytest

import codedcast
from codedcast.runtime.settings import Settings
from codedcast.transport.topology import MASTER_QUEUE, exchange_of
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from tests.e2e.jobs import (
    FILES,
    PLAN,
    WEIGHTS,
    assert_right,
    assert_users_right,
    assert_works,
    by_url,
)
from tests.support.functions import noise, ramp
from tests.support.processes import is_gone
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker


@pytest.fixture(scope="module")
def broker(own_broker):
    return own_broker


@contextlib.contextmanager
def channel_to(broker):
    connection = pika.Connection(pika.URLParameters(broker.url))
    try:
        yield connection.channel()
    finally:
        connection.close()
        connection._connection.ioloop.close()  # pika 1.5 leaves its loop's sockets open.


def queues_of(broker, address):
    return [name for name in broker.queues() if name.startswith(f"codedcast.{address}")]


def test_services_ride_out_a_restart_and_wait_for_a_late_broker(broker, crew, cluster, gate):
    hosted, invited = gate.submit(cluster), gate.invite(cluster)
    gate.wait_for_calls(4)
    broker.kill()
    try:
        gate.open()
        for name in "second", "bo":
            crew.restart(name)
        services = [crew[name] for name in ("master", "first", "second", *WEIGHTS)]
        for service in services:
            service.said("waiting: can't reach the broker")
            assert service.get("/readyz").status_code == 503
            assert service.get("/healthz").status_code == service.get("/metrics").status_code == 200
    finally:
        broker.start()
        broker.wait()
    assert_right(hosted.result(120))
    assert_users_right(crew, invited)
    for service in services:
        service.ready()


def test_a_memory_alarm_only_delays_jobs(broker, crew, cluster, gate):
    running = gate.invite(cluster)
    gate.wait_for_calls(2)
    broker.control("set_vm_memory_high_watermark", "absolute", "1MB")
    try:
        for name in "master", "first", "ana":
            crew[name].said("memory or disk alarm")
        gate.open()
        new = gate.submit(cluster)
        joining = crew.restart("bo")
        newcomer = codedcast.connect(broker.url)
        newest = gate.submit(newcomer)
        joining.said("memory or disk alarm")
        assert not running.done()
    finally:
        broker.control("set_vm_memory_high_watermark", "0.6")
    with contextlib.closing(newcomer):
        assert_right(newest.result(120))
    assert_users_right(crew, running)
    assert_right(new.result(120))
    assert joining.log.read_text().count("is ready") == 1


def test_every_queue_is_deleted(broker, crew, cluster, gate):
    hosted, invited = gate.submit(cluster), gate.invite(cluster)
    gate.wait_for_calls(4)
    names = broker.queues()
    (leader_queue,) = [name for name in names if name.startswith(MASTER_QUEUE)]
    with channel_to(broker) as channel:
        for name in set(names) - {leader_queue}:
            channel.queue_delete(name)
    for name in "first", "second", *WEIGHTS:
        crew[name].said("queue was deleted")
    # No client may delete an exclusive queue.
    name = f'rabbit_misc:r(<<"/">>, queue, <<"{leader_queue}">>)'
    delete = 'rabbit_amqqueue:delete(Q, false, false, <<"test">>)'
    broker.control("eval", f"{{ok, Q}} = rabbit_amqqueue:lookup({name}), {{ok, _}} = {delete}.")
    crew["master"].said("queue was deleted")
    gate.open()
    assert_right(hosted.result(120))
    assert_users_right(crew, invited)


def address_of(queue):
    return queue.removeprefix("codedcast.").rpartition(".")[0]


def test_chunks_are_dropped_corrupted_repeated_and_reordered(broker, crew, cluster):
    length, exchange, chance = 400_000, exchange_of("worker"), random.Random(1)
    (inbox,) = queues_of(broker, "user.ana.")
    ana = address_of(inbox)
    taken, confirms = queue.SimpleQueue(), queue.SimpleQueue()
    malformed = crew["ana"].metric("codedcast_malformed_messages_total")
    with channel_to(broker) as channel:
        channel.confirm_delivery(confirms.put)
        channel.queue_declare("detour", exclusive=True)
        channel.queue_bind("detour", exchange, ana)
        channel.queue_unbind(inbox, exchange, ana)
        channel.queue_bind(inbox, exchange, "after the detour")
        channel.basic_consume("detour", lambda *it: taken.put(it[2:]), auto_ack=True)
        job = cluster.open(WEIGHTS, FILES, noise, params=length, **PLAN)
        _, (about, spoilt), *others = [taken.get(timeout=90) for _ in range(10)]
        mangled = [(about, spoilt[:-1] + bytes([spoilt[-1] ^ 1])), *others, *others]
        chance.shuffle(mangled)
        for about, body in mangled:
            channel.basic_publish(exchange, "after the detour", body, about)
        wait_for(lambda: confirms.get(timeout=90).method.delivery_tag == len(mangled))
        channel.queue_bind(inbox, exchange, ana)
    report = job.result(120).report
    results = [crew.result(name, job.id) for name in WEIGHTS]
    assert_right(results, [noise(seed, length) for seed in FILES])
    assert report.retransmissions
    assert crew["ana"].metric("codedcast_malformed_messages_total") == malformed + 1


def test_malformed_messages_are_counted_and_dropped(broker, crew, cluster):
    signed = {"reply_to": "worker.test.1", "user_id": "test"}
    senseless = Packet(pb.Overview()).frame()
    messages = [
        ({}, senseless),
        (signed | {"reply_to": "master"}, senseless),
        *((signed, body) for body in (b"", b"nonsense", senseless[:-1], senseless)),
    ]
    (inbox,) = queues_of(broker, "user.ana.")
    for name, address in ("master", "master"), ("ana", address_of(inbox)):

        def counted(service=crew[name]):
            return service.metric("codedcast_malformed_messages_total")

        expected = counted() + len(messages)
        with channel_to(broker) as channel:
            for about, body in messages:
                properties = pika.BasicProperties(**about)
                channel.basic_publish(exchange_of("worker"), address, body, properties)
            wait_for(lambda expected=expected: counted() == expected, f"{name} to count them")
    assert_users_right(crew, cluster.open(WEIGHTS, FILES, ramp, **PLAN))


def test_a_call_outlasts_the_heartbeat_the_lease_and_the_ack_timeout(broker, crew, cluster, gate):
    def set_timeouts(ack, tick):
        timeouts = f"[{{consumer_timeout, {ack}}}, {{channel_tick_interval, {tick}}}]"
        broker.control("eval", f"application:set_env([{{rabbit, {timeouts}}}]).")

    set_timeouts(5000, 500)
    try:
        crew.add_worker(url=by_url(broker.url, heartbeat=3))
        job = gate.submit(cluster)
        gate.wait_for_calls(3)
        with channel_to(broker) as holder:
            holder.queue_declare("never acknowledged", exclusive=True)
            holder.basic_consume("never acknowledged", lambda *_: None)
            holder.basic_publish("", "never acknowledged", b"")
            wait_for(lambda: holder.is_closed, "the broker's ack time-out to strike")
        wait_for(lambda: crew["master"].metric("codedcast_stalled_seconds") > Settings().lease + 1)
    finally:
        set_timeouts(1_800_000, 60_000)
    assert len(gate.calls()) == 3
    assert not any(is_gone(call.process) for call in gate.calls())
    gate.open()
    assert_right(job.result(120))
    assert len(gate.calls()) == job.result().report.evaluations
    assert job.result().report.retransmissions == 0


def test_no_queue_outlives_its_process(broker, crew, cluster):
    assert_works(cluster)
    assert len(broker.queues()) >= 6
    cluster.close()
    crew.dismiss(everyone=True)
    wait_for(lambda: not broker.queues(), "the queues to go")
