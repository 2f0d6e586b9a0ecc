"""One port for Prometheus and for the health probes."""

import threading
from collections.abc import Callable, Iterable
from typing import Any
from wsgiref.simple_server import WSGIRequestHandler, make_server

import prometheus_client as prometheus
from prometheus_client.exposition import ThreadingWSGIServer

from codedcast.errors import InputError
from codedcast.runtime.metrics import COUNTERS, GATEWAY_GAUGES, MASTER_GAUGES, Meter

_JOB_BUCKETS = (0.01, 0.03, 0.1, 0.3, 1, 3, 10, 30, 100, 300, 1000, 3600, 10800)


class PrometheusMeter(Meter):
    """The metrics of one service's process."""

    def __init__(self, role: str) -> None:
        registry = self.registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        named: dict[str, Any] = {"namespace": "codedcast", "registry": registry}
        self._metrics: dict[str, Any] = {
            name: prometheus.Counter(name, text, labels, **named)
            for name, (text, *labels) in COUNTERS.items()
        }
        gauges = {"master": MASTER_GAUGES, "gateway": GATEWAY_GAUGES}.get(role, {})
        for name, (text, *labels) in gauges.items():
            self._metrics[name] = prometheus.Gauge(name, text, labels, **named)
        if role == "master":
            self._job_seconds = prometheus.Histogram(
                "job_seconds", "From a job's opening to its end", buckets=_JOB_BUCKETS, **named
            )
            # The master reports on the workers, since those at other sites can't be scraped.
            self._sent = prometheus.Counter(
                "worker_sent_bytes", "Payload that a live worker published", ["worker"], **named
            )
            self._speed = prometheus.Gauge(
                "worker_uplink_bytes_per_second", "As observed, or 0", ["worker"], **named
            )
            self._workers: dict[str, float] = {}

    def _series(self, name: str, label: str | None) -> Any:
        return self._metrics[name].labels(label) if label else self._metrics[name]

    def count(self, name: str, amount: float = 1, label: str | None = None) -> None:
        self._series(name, label).inc(amount)

    def gauge(self, name: str, value: float, label: str | None = None) -> None:
        self._series(name, label).set(value)

    def list_workers(self, speeds: Iterable[tuple[str, float]]) -> None:
        before, self._workers = self._workers, dict(speeds)
        for name in before.keys() - self._workers.keys():
            self._sent.remove(name)
            self._speed.remove(name)
        for name, speed in self._workers.items():
            if before.get(name) != speed:
                self._sent.labels(name)  # A series that starts at 0 shows its first increase.
                self._speed.labels(name).set(speed)

    def credit_worker(self, name: str, sent_bytes: int) -> None:
        if name in self._workers:
            self._sent.labels(name).inc(sent_bytes)

    def time_job(self, seconds: float) -> None:
        self._job_seconds.observe(seconds)


class _QuietHandler(WSGIRequestHandler):
    def log_message(self, format: str, *args: Any) -> None:
        pass


def serve(
    host: str, port: int, meter: PrometheusMeter, probes: dict[str, Callable[[], bool]]
) -> None:
    """Answer on a thread of its own until the process ends."""
    metrics = prometheus.make_wsgi_app(meter.registry)

    def application(environ: dict[str, Any], respond: Any) -> Iterable[bytes]:
        probe = probes.get(environ["PATH_INFO"])
        if probe is None:
            return metrics(environ, respond)  # type: ignore[no-any-return]
        status = "200 OK" if probe() else "503 Service Unavailable"
        respond(status, [("Content-Type", "text/plain")])
        return [status.encode()]

    try:
        server = make_server(host, port, application, ThreadingWSGIServer, _QuietHandler)
    except OSError as error:
        raise InputError(f"can't serve metrics on {host}:{port}: {error.strerror}") from error
    threading.Thread(target=server.serve_forever, daemon=True).start()
