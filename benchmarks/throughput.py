"""The payload rate from one worker to user services, beside bare pika with as many processes.

Ours is a whole job: it also computes each vector, and each shared user sums and saves it.
"""

import functools

import pika

from benchmarks.harness.figures import Figure
from benchmarks.harness.measuring import MIB, fresh_process, race, timed
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site
from benchmarks.harness.workloads import Workload

EXCHANGE = "bare"
BODY = bytes(range(256)) * (MIB // 256)


@functools.cache
def _channel(url):
    channel = pika.BlockingConnection(pika.URLParameters(f"{url}?heartbeat=0")).channel()
    channel.exchange_declare(EXCHANGE, "fanout")
    return channel


def _subscribe(url):
    queue = _channel(url).queue_declare("", exclusive=True).method.queue
    _channel(url).queue_bind(queue, EXCHANGE)
    return queue


def _publish(url, count):
    """Transient and unconfirmed, which is the least that the broker can be asked to do."""
    for _ in range(count):
        _channel(url).basic_publish(EXCHANGE, "", BODY)


def _consume(url, queue, count):
    """The bytes received, and whether the last message is intact."""
    messages = _channel(url).consume(queue, auto_ack=True, inactivity_timeout=60)
    received = 0
    for _ in range(count):
        *_, body = next(messages)
        received += len(body)
    return received, body == BODY


def _bare_trial(url, publisher, consumers, size):
    def move():
        count = size // len(BODY)
        heard = [it.submit(_consume, url, queue, count) for queue, it in consumers.items()]
        publisher.submit(_publish, url, count).result()
        return [it.result() for it in heard]

    heard, seconds = timed(move)
    assert heard == [(size, True)] * len(consumers)
    return seconds


def measure(quick):
    with Site() as site:
        ours = Services(site)
        ours.add_workers([HERE])
        publisher, consumers = site.enter_context(fresh_process()), {}
        for users in 1, 4:
            while len(consumers) < users:
                consumer = site.enter_context(fresh_process())
                consumers[consumer.submit(_subscribe, site.url).result()] = consumer
            work = Workload(16 if quick else 256, users, MIB)
            size = work.files * work.vector_bytes
            trials = {
                "codedcast": ours.trial(work, shared=True, scheme="broadcast"),
                "bare pika": functools.partial(_bare_trial, site.url, publisher, consumers, size),
            }
            seconds = race(trials, 1 if quick else 5)
            assert ours.report.delivered_bytes >= users * size, "the job sent less than pika did"
            case = f"broadcast of {work}"
            for name, taken in seconds.items():
                yield Figure(case, f"{name}, published", size / taken / 1e6, "MB/s")
            share = seconds["bare pika"] / seconds["codedcast"]
            yield Figure(case, "rate over bare pika's", share, least=0.8)
