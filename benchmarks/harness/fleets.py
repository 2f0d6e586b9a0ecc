"""codedcast on workers whose uplinks differ, and what those links could do at best."""

import contextlib
import signal
import threading

import psutil

import codedcast
from benchmarks.harness.services import Services

UNEQUAL = 5, 5, 10, 10, 10, 15, 15, 20, 20, 20, 20, 20
"""Mbit/s."""


def limit(mbits, transmissions, vector_bytes, each=1):
    """The seconds for all links together, if none may send more than `each` whole vectors."""
    rates = sorted((mbit * 1e6 / 8 for mbit in mbits), reverse=True)
    return max(
        (transmissions - full * each) * vector_bytes / sum(rates[full:])
        for full in range(len(rates))
    )


class Fleet:
    """Services with a worker on each of some hosts. No worker is told its link's speed."""

    def __init__(self, site, mbits):
        self.hosts = site.new_hosts(len(mbits))
        self.shape(mbits)
        self.services = Services(site)
        self.services.add_workers(self.hosts)
        self.report = None
        """That of the last job."""

    def shape(self, mbits):
        self.mbits = mbits
        for host, mbit in zip(self.hosts, mbits, strict=True):
            host.shape_uplink(mbit)

    def trial(self, work, capacity, **how):
        """One client submits the job and collects every result."""

        def run(work, weights):
            limits = {"capacity": capacity, "fanout": work.users}
            job = self.services.cluster.submit(weights, **work.arguments(), **limits, **how)
            result = job.result()
            self.report = result.report
            return result.values()

        return work.trial(run)

    def limit(self, work, capacity, without=()):
        plan = codedcast.plan(work.draw(), capacity=capacity, fanout=work.users)
        mbits = [mbit for number, mbit in enumerate(self.mbits) if number not in without]
        each = -(-plan.rate // min(plan.server_count, len(mbits)))
        return limit(mbits, plan.rate, work.vector_bytes, each)

    @contextlib.contextmanager
    def losing(self, numbers, how, after):
        """Freeze or kill some workers, at once or after some seconds. Then bring them back."""
        workers = [psutil.Process(self.services.workers[number].pid) for number in numbers]
        family = [it for worker in workers for it in (worker, *worker.children(recursive=True))]

        def send(sent):
            for process in family:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.send_signal(sent)

        timer = threading.Timer(after, send, [how])
        timer.start()
        if not after:
            timer.join()
        try:
            yield
        finally:
            timer.join()
            send(signal.SIGCONT)
        if how == signal.SIGKILL:
            self.services.restart_workers({number: self.hosts[number] for number in numbers})
