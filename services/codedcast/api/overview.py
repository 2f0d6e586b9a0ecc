"""What a cluster consists of, as `Cluster.overview` gives it."""

from dataclasses import astuple, dataclass

from codedcast.api.results import Status, unpack_status
from codedcast.wire import pb


@dataclass(frozen=True)
class WorkerInfo:
    """One live worker."""

    name: str
    release: str
    functions: dict[str, str]
    """The version of each function that it can run."""


@dataclass(frozen=True)
class DatasetPart:
    """One worker's part of a dataset, as of that worker's latest scan."""

    dataset: str
    worker: str
    files: int | None
    """None until a scan has succeeded."""
    bytes: int
    problem: str | None

    def __str__(self) -> str:
        state = self.problem or "being listed"
        if self.files is not None:
            state = f"{self.files:,} files, {self.bytes:,} bytes"
        return f"{self.dataset} on worker {self.worker}: {state}"


@dataclass(frozen=True)
class Member:
    """The workers of one account and name that offer a dataset, or that once did."""

    dataset: str
    account: str
    name: str
    state: str
    """One of present, away, waiting (to be added) and removed."""
    files: int
    """How many of its files the master remembers."""
    unheld: int
    """How many of those no running worker holds. Until that is 0, a total fails."""


def _unpack_member(member: pb.Member) -> Member:
    state = pb.Member.State.Name(member.state).lower()
    if member.state == pb.Member.ADDED:
        state = "present" if member.present else "away"
    return Member(member.dataset, member.account, member.name, state, member.files, member.unheld)


@dataclass(frozen=True)
class Overview:
    """A cluster at one moment."""

    release: str
    """The master's."""
    workers: list[WorkerInfo]
    datasets: list[DatasetPart]
    jobs: list[Status]
    """This account's active jobs, then the last few that ended."""
    mismatches: list[str]
    """The nodes that were refused lately, because they speak another protocol."""
    members: list[Member]


def unpack_overview(overview: pb.Overview) -> Overview:
    workers = [
        WorkerInfo(it.name, it.release, {known.name: known.version for known in it.functions})
        for it in overview.workers
    ]
    parts = (
        DatasetPart(
            it.name,
            worker.name,
            it.files if it.HasField("files") else None,
            it.size,
            it.problem or None,
        )
        for worker in overview.workers
        for it in worker.datasets
    )
    datasets = sorted(parts, key=lambda part: (part.dataset, part.worker))
    jobs = list(map(unpack_status, overview.jobs))
    members = sorted(map(_unpack_member, overview.members), key=astuple)
    return Overview(overview.release, workers, datasets, jobs, list(overview.mismatches), members)
