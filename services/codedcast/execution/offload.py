"""Call a function in another process, exactly as it stands in this one.

A fresh import would miss whatever the caller has changed in its modules since. So those travel by
value, and the other process is barred from importing them. What then fails there stays here.
"""

import os
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import cloudpickle

from codedcast.execution.calls import guarded
from codedcast.runtime.cores import thread_variables

# This module imports little, since the other process starts by importing it.
UserFunction = Callable[..., Any]

_registry_lock = threading.Lock()
_current: list[UserFunction] = []


class Parcel(NamedTuple):
    pickled: bytes
    modules: list[str]
    directory: str
    environment: dict[str, str]


def _callers_modules(function: UserFunction) -> list[str]:
    """Those that are not installed, and the function's own package even if it is."""
    home = str(getattr(function, "__module__", "")).partition(".")[0]
    names = []
    for name, module in list(sys.modules.items()):
        package = name.partition(".")[0]
        path = str(getattr(module, "__dict__", {}).get("__file__"))
        shared = package in sys.stdlib_module_names or package in ("codedcast", "numpy", "__main__")
        installed = "-packages" in path and package != home
        if path.endswith(".py") and not (shared or installed) and module.__name__ == name:
            names.append(name)
    return names


def pack(function: UserFunction) -> Parcel | None:
    names = _callers_modules(function)
    with _registry_lock:
        added = [sys.modules[it] for it in set(names) - cloudpickle.list_registry_pickle_by_value()]
        for module in added:
            cloudpickle.register_pickle_by_value(module)
        try:
            return Parcel(cloudpickle.dumps(function), names, os.getcwd(), dict(os.environ))  # noqa: PTH109
        except Exception:  # Whatever it holds may refuse in its own way.
            return None
        finally:
            for module in added:
                cloudpickle.unregister_pickle_by_value(module)


def call(parcel: Parcel | None, arguments: tuple[object, ...]) -> object:
    """Runs in the other process. The parcel comes with a task's first call only."""
    if parcel:
        sys.modules.update(dict.fromkeys(parcel.modules))  # type: ignore[arg-type]
        os.chdir(parcel.directory)
        os.environ.clear()
        os.environ.update(parcel.environment | thread_variables(1))
        _current[:] = [cloudpickle.loads(parcel.pickled)]
    return guarded(_current[0], *arguments)
