"""What a cluster consists of, as `Cluster.overview` gives it."""

from dataclasses import dataclass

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
    return Overview(overview.release, workers, datasets, jobs, list(overview.mismatches))
