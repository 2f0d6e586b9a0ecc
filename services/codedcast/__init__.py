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
from codedcast.release import __version__

if TYPE_CHECKING:
    from codedcast.api.cluster import Cluster, connect, join
    from codedcast.api.job import Job
    from codedcast.api.oneshot import mapreduce, run
    from codedcast.api.planner import Plan, Sweep, plan, sweep
    from codedcast.api.results import Report, Result, Status
    from codedcast.api.user import Invitation, User
    from codedcast.data.datasets import dataset
    from codedcast.data.per_file import per_file
    from codedcast.execution.functions import subfunction
    from codedcast.user.machine import Received

__all__ = [
    "BrokerError",
    "Cluster",
    "Error",
    "InputError",
    "Invitation",
    "Job",
    "JobCancelledError",
    "JobError",
    "JobTimeoutError",
    "Plan",
    "Received",
    "Report",
    "Result",
    "Status",
    "Sweep",
    "User",
    "__version__",
    "connect",
    "dataset",
    "join",
    "mapreduce",
    "per_file",
    "plan",
    "run",
    "subfunction",
    "sweep",
]

# Imported on first use, so that the CLI and workers' child processes start quickly.
_NAMES = {
    "api.cluster": ("Cluster", "connect", "join"),
    "api.job": ("Job",),
    "api.oneshot": ("mapreduce", "run"),
    "api.planner": ("Plan", "Sweep", "plan", "sweep"),
    "api.results": ("Report", "Result", "Status"),
    "api.user": ("Invitation", "User"),
    "data.datasets": ("dataset",),
    "data.per_file": ("per_file",),
    "execution.functions": ("subfunction",),
    "user.machine": ("Received",),
}
_HOMES = {name: f"codedcast.{module}" for module, names in _NAMES.items() for name in names}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'codedcast' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(_HOMES[name]), name)
        return value

    def __dir__() -> list[str]:
        return __all__
