"""The version of an embedded function: a digest of its code and of all the state that it reaches.

Only `cache=True` needs this, to tell whether the outputs of an earlier job still hold.
"""

import functools
import marshal
import pickle
import threading
import types
from typing import Any

import numpy as np
import xxhash
from cachetools import LRUCache

from codedcast.execution.functions import UserFunction
from codedcast.execution.generators import kind_of
from codedcast.execution.reach import ATOMS, OPAQUE, Reach

_MOST_REMEMBERED = 1024
_CONTAINERS = (dict, list, tuple, set, frozenset)
_WRAPPERS = (types.MethodType, functools.partial, property, staticmethod, classmethod)
_HEAP_TYPE = 1 << 9


def _is_written_in_python(kind: type) -> bool:
    """The search sees all that an object of such a class holds."""
    makers = [vars(kind)[name] for name in ("__new__", "__init__") if name in vars(kind)]
    is_plain = all(isinstance(it, types.FunctionType | staticmethod) for it in makers)
    return is_plain and bool(kind.__flags__ & _HEAP_TYPE)


def _own_content(item: Any, reach: Reach) -> bytes | memoryview:
    """What an object holds beside the other objects that the search finds."""
    kind = type(item)
    if kind is types.FunctionType and reach.is_users(item):
        # Later formats depend on how often each constant is referred to.
        return marshal.dumps(item.__code__, 2)
    if issubclass(kind, type | types.ModuleType | types.FunctionType | types.BuiltinFunctionType):
        return f"{getattr(item, '__module__', '')}.{item.__name__}".encode()
    if issubclass(kind, np.ndarray) and not item.dtype.hasobject:
        return repr((item.dtype, item.shape, xxhash.xxh3_128_digest(item.tobytes()))).encode()
    # A generator moves on with each job, but cached draws are as good as new ones.
    if kind_of(item) or issubclass(kind, (*_CONTAINERS, *OPAQUE, np.random.Generator)):
        return b""
    if issubclass(kind, _WRAPPERS) or all(map(_is_written_in_python, kind.__mro__[:-1])):
        return b""
    if kind.__module__.startswith("torch") and hasattr(kind, "nbytes"):
        item = item.detach().cpu().flatten().view(__import__("torch").uint8).numpy(), item.shape
    try:
        return pickle.dumps(item, protocol=5)
    except Exception:  # It may be a lock or a connection, or hold one.
        return b"%d" % id(item)


def fingerprint(function: UserFunction) -> str:
    reach, digest = Reach(function, complete=True), xxhash.xxh3_128()
    places = {id(item): place for place, item in enumerate(reach.objects)}
    for item in reach.objects:
        parts = [it if type(it) in ATOMS else [places.get(id(it))] for it in reach.parts_of(item)]
        content = _own_content(item, reach)
        digest.update(f"{type(item).__qualname__}{len(content)}".encode())
        digest.update(content)
        digest.update(repr(parts).encode(errors="backslashreplace"))
    return digest.hexdigest()


class Versions:
    """Gives one embedded cluster's functions their versions.

    A function's own calls may change its state, as a counter or a reused buffer does. That does
    not make it another function, so the state that its calls leave has the same version.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._known: LRUCache[str, str] = LRUCache(_MOST_REMEMBERED)

    def of(self, function: UserFunction) -> str:
        state = fingerprint(function)
        with self._lock:
            return self._known.get(state, state)

    def note_after_calls(self, function: UserFunction, version: str) -> None:
        state = fingerprint(function)
        with self._lock:
            self._known[state] = version
