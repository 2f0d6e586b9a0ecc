"""Many weighted sums of the same costly vectors, in the fewest bytes."""

import importlib
from typing import TYPE_CHECKING

from codedcast.errors import (
    BrokerError,
    Error,
    InputError,
    JobCancelledError,
    JobError,
    JobTimeoutError,
)
from codedcast.node.release import __version__

if TYPE_CHECKING:
    from codedcast.client.cluster import Cluster, connect
    from codedcast.client.job import Job
    from codedcast.client.oneshot import mapreduce, run
    from codedcast.client.planner import plan
    from codedcast.client.results import Report, Result, Status
    from codedcast.node.functions import subfunction
    from codedcast.planning.plan import Plan

__all__ = [
    "BrokerError",
    "Cluster",
    "Error",
    "InputError",
    "Job",
    "JobCancelledError",
    "JobError",
    "JobTimeoutError",
    "Plan",
    "Report",
    "Result",
    "Status",
    "__version__",
    "connect",
    "mapreduce",
    "plan",
    "run",
    "subfunction",
]

# Imported on first use, so that the CLI and workers' child processes start quickly.
_HOMES = {
    "Cluster": "client.cluster",
    "connect": "client.cluster",
    "Job": "client.job",
    "mapreduce": "client.oneshot",
    "run": "client.oneshot",
    "plan": "client.planner",
    "Report": "client.results",
    "Result": "client.results",
    "Status": "client.results",
    "subfunction": "node.functions",
    "Plan": "planning.plan",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'codedcast' has no attribute {name!r}")
        value = globals()[name] = getattr(
            importlib.import_module(f"codedcast.{_HOMES[name]}"), name
        )
        return value

    def __dir__() -> list[str]:
        return __all__
