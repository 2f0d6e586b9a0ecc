"""The clocks and sizes that all roles agree on. Times are in seconds."""

from dataclasses import dataclass

_CHUNK_SECONDS = 0.04


@dataclass(frozen=True)
class Settings:
    """Fixed for a machine's life. Only embedded clusters and tests use other values."""

    tick: float = 0.25
    heartbeat: float = 1.0
    """Workers, users and clients speak this often."""
    retry: float = 2.0
    """An unanswered message is first repeated after this long."""
    lease: float = 10.0
    """A worker that is silent this long is lost."""
    discovery: float = 1.5
    """A master that has just connected waits this long to hear from all workers."""
    straggler: float = 3.0
    """A task is copied once it has run this much more than three times its slowest sibling."""
    first_worker: float = 8.0
    """How long a job waits for a worker that can run it."""
    first_answer: float = 20.0
    """How long a client waits for the master to take a job, or to answer a question."""
    gathering: float = 2.0
    """How long a user who has sent its demand waits for the others, to be coded with them."""
    outage: float = 120.0
    """How long a job that has begun waits for its broker, master, client or workers to return."""
    chunk_bytes: int = 1 << 20
    """Where the uplinks' rate is not known."""
    piece_bytes: int = 1 << 20
    delivery_rate: float = 700e6
    """The bytes a second that the transport is expected to deliver, to all users together."""

    def wait_for_workers(self, *, begun: bool) -> float:
        return self.outage if begun else self.first_worker

    def chunk_bytes_at(self, link_rate: float | None) -> int:
        """Large chunks cost less to handle, but users can't begin on one until all of it is up."""
        if not link_rate:
            return self.chunk_bytes
        least, *larger = (self.chunk_bytes * quarters // 4 for quarters in (1, 2, 4, 8, 16))
        return max([least, *(it for it in larger if it <= link_rate * _CHUNK_SECONDS)])
