"""Call a function in a helper process, exactly as it stands in this one.

A fresh import would miss whatever the caller has changed in its modules since. So those travel by
value, and the helper is barred from importing them.
"""

import contextlib
import functools
import io
import os
import pickle
import sys
import threading
import time
import weakref
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle

from codedcast.errors import Error, InputError
from codedcast.execution.calls import Calls
from codedcast.execution.generators import (
    find_sequence,
    global_generator,
    global_name,
    scramble_global_generators,
)
from codedcast.execution.reach import Reach, is_users_module
from codedcast.runtime.cores import thread_variables
from codedcast.tasks.context import Call, Driver, Progress

BATCH_SECONDS = 0.05
# Code that uses these can import a module that its text does not name.
_IMPORTERS = frozenset({"import_module", "__import__", "eval", "exec", "pickle", "joblib"})

_CACHED = type(functools.cache(int))
_registry_lock = threading.Lock()
_callers_classes = weakref.WeakValueDictionary[int, type]()
_loaded: list[tuple[Calls, dict[type, int]]] = []


class PackedFunction(NamedTuple):
    """A function, and the surroundings in which it is to be called."""

    pickled: bytes
    modules: list[str]
    directory: Path
    environment: dict[str, str]


def _with_cache(function: Any, settings: dict[str, Any]) -> object:
    return functools.lru_cache(**settings)(function)


class _FunctionPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the caller's function for a helper."""

    def reducer_override(self, item: Any) -> Any:
        # A copy of a global generator would not be the one that `np.random.seed` seeds.
        if name := global_name(item):
            return global_generator, (name,)
        # What a cache holds can't be read, so only an empty one can be made again.
        is_empty_cache = type(item) is _CACHED and not item.cache_info().currsize
        if is_empty_cache and is_users_module(sys.modules.get(item.__module__)):
            return _with_cache, (item.__wrapped__, item.cache_parameters())
        return super().reducer_override(item)


class _OutputPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """A class that came back by value would overwrite the methods of the caller's own."""

    def __init__(self, file: io.BytesIO, classes: dict[type, int]) -> None:
        super().__init__(file, protocol=5)
        self._classes = classes

    def reducer_override(self, item: object) -> Any:
        if isinstance(item, type) and item in self._classes:
            return _callers_class, (self._classes[item],)
        return super().reducer_override(item)


def _callers_class(number: int) -> type:
    return _callers_classes[number]


def _may_import(reach: Reach, modules: list[str]) -> bool:
    """Whether a call might import one of the caller's modules, which a helper could not do."""
    packages = {name.partition(".")[0] for name in modules} | {"", "__main__", "pickle", "joblib"}
    return any(
        not packages.isdisjoint(name.partition(".")[0] for name in names.imports)
        or not _IMPORTERS.isdisjoint(names.globals)
        or "import_module" in names.all
        or "modules" in names.after.get("sys", ())
        for names in reach.code
    )


@functools.lru_cache(8)
def _users_modules(names: tuple[str, ...], home: str) -> list[str]:
    found = {name: sys.modules.get(name) for name in names if name != "__main__"}
    return [
        name
        for name, it in found.items()
        if is_users_module(it, home) and vars(it)["__name__"] == name
    ]


def pack(reach: Reach) -> PackedFunction | None:
    """None if the function can't leave this process."""
    loaded = sys.modules.copy()
    modules = {name: loaded[name] for name in _users_modules(tuple(loaded), reach.home)}
    if find_sequence(reach) or _may_import(reach, list(modules)):
        return None
    classes = {it: id(it) for it in reach.objects if type(it) is type and reach.is_users(it)}
    _callers_classes.update({number: it for it, number in classes.items()})
    with _registry_lock, contextlib.ExitStack() as registered:
        for name in modules.keys() - cloudpickle.list_registry_pickle_by_value():
            cloudpickle.register_pickle_by_value(modules[name])
            registered.callback(cloudpickle.unregister_pickle_by_value, modules[name])
        try:
            _FunctionPickler(file := io.BytesIO()).dump((reach.root, classes))
            return PackedFunction(file.getvalue(), list(modules), Path.cwd(), dict(os.environ))
        except Exception:  # Whatever the function holds may refuse in its own way.
            return None


def load(packed: PackedFunction, params: bytes | None, seed: bytes) -> bool:
    """Runs in the helper, before a task's first call there. Returns whether the function came."""
    while _loaded:
        _loaded.pop()[0].close()
    sys.modules.update(dict.fromkeys(packed.modules))  # type: ignore[arg-type]
    try:
        os.chdir(packed.directory)
        os.environ.clear()
        os.environ.update(packed.environment | thread_variables(1))
        function, classes = cloudpickle.loads(packed.pickled)
    except Exception:  # Some part of it can only be imported, such as a function with a cache.
        return False
    scramble_global_generators()
    _loaded.append((Calls(Reach(function), params, seed, Progress()), classes))
    return True


def call(batch: list[Call], through: Driver | None) -> tuple[list[bytes], Error | None]:
    """Runs in the helper. Gives the outputs of the first calls, and the error that ended them."""
    ((calls, classes),) = _loaded
    outputs, deadline = [], time.perf_counter() + 2 * BATCH_SECONDS
    try:
        for output in calls.each(batch, through):
            # The next call may change this output, so it is taken now.
            outputs.append(_pickled(output, classes))
            if time.perf_counter() > deadline:
                break
    except Error as error:
        return outputs, error
    return outputs, None


def _pickled(output: object, classes: dict[type, int]) -> bytes:
    try:
        _OutputPickler(file := io.BytesIO(), classes).dump(output)
    except (pickle.PicklingError, TypeError, AttributeError) as error:
        raise InputError(f"the output can't leave its process: {error}") from None
    return file.getvalue()
