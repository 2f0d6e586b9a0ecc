"""What services count. No job, chunk or user is ever a label, so the series stay few."""

from collections.abc import Iterable

COUNTERS: dict[str, tuple[str, ...]] = {
    "transmissions": ("Mixes that workers published for a plan",),
    "retransmissions": ("Mixes that workers published as repairs",),
    "transmitted_bytes": ("Payload bytes that workers published",),
    "deliveries": ("Transmissions received, once for each user or node that heard one",),
    "delivered_bytes": ("Payload bytes received",),
    "evaluations": ("Calls of subfunctions and mappers",),
    "file_bytes": ("Bytes of files that the master shipped to workers",),
    "planned_transmissions": ("The rates of the chosen plan and of each alternative", "scheme"),
    "forwarded_results": ("Results that gateways sent to private users",),
    "forwarded_bytes": ("Payload bytes that gateways sent to private users",),
    "jobs": ("Jobs that ended", "outcome"),
    "repairs": ("Times that the master had work done again", "cause"),
    "trims": ("Times that files were taken from a task that was behind, for idle workers",),
    "malformed_messages": ("Corrupt, forged or senseless messages that were dropped",),
    "internal_errors": ("Exceptions in codedcast's own code, each with a traceback in the log",),
    "storage_errors": ("Writes to the master's state that failed",),
}
GATEWAY_GAUGES: dict[str, tuple[str, ...]] = {
    "gateway_spilled_bytes": ("Bytes of sums that are on disk, because they are past the budget",),
}
MASTER_GAUGES = GATEWAY_GAUGES | {
    "gateways": ("Live gateway services, apart from the master's own",),
    "workers": ("Live workers",),
    "backlog": ("Tasks that are running or wait for a worker, and jobs that wait for one",),
    "active_jobs": ("Jobs that have not ended", "state"),
    "stalled_seconds": ("The longest that a running job has gone without progress",),
}


class Meter:
    """Counts nothing. Services that are scraped use `PrometheusMeter`."""

    def count(self, name: str, amount: float = 1, label: str | None = None) -> None:
        pass

    def gauge(self, name: str, value: float, label: str | None = None) -> None:
        pass

    def list_workers(self, speeds: Iterable[tuple[str, float]]) -> None:
        """Give the name and the uplink's speed of each live worker. Others lose their series."""

    def credit_worker(self, name: str, sent_bytes: int) -> None:
        pass

    def time_job(self, seconds: float) -> None:
        pass
