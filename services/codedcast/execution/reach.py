"""Find the objects that a function can reach: its globals, its closure, and whatever they hold."""

import contextlib
import dis
import functools
import gc
import importlib.util
import io
import itertools
import logging
import random
import sys
import threading
import types
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence

ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range})
# Through these the search would come to most of the program.
OPAQUE = (logging.Logger, logging.Handler, io.IOBase, threading.Thread, types.FrameType)
GENERATORS = (Generator, BitGenerator, RandomState, SeedSequence, random.Random)
_LEAVES = (*OPAQUE, *GENERATORS, np.generic, types.CodeType, types.ModuleType, Iterator)
# What these libraries put around a function leads into the whole of their compiler.
_COMPILERS = "numba", "jax"
_MOST_OBJECTS, _MOST_ITEMS = 20_000, 2_000
_ITEM_BYTES = 64


def is_users_module(module: object, home: str = "") -> bool:
    """Whether a module is the user's own, not a library's. The package `home` is, if installed."""
    names = getattr(module, "__dict__", {})
    package, path = str(names.get("__name__")).partition(".")[0], str(names.get("__file__"))
    if package == "__main__":
        return True
    if package in sys.stdlib_module_names or package in ("codedcast", "numpy"):
        return False
    return path.endswith(".py") and ("-packages" not in path or package == home)


class Names(NamedTuple):
    """The names that a function's code uses, those of the functions inside it included."""

    globals: dict[str, None]
    after: dict[str, dict[str | None, None]]
    """The attributes that are read from each name, and None where it is used by itself."""
    imports: dict[str, None]
    """Relative ones begin with a dot."""
    all: dict[str, None]


@functools.lru_cache(4096)
def _names_in(code: types.CodeType) -> Names:
    names, pending = Names({}, defaultdict(dict), {}, {}), [code]
    while pending:
        code = pending.pop()
        pending += [it for it in code.co_consts if isinstance(it, types.CodeType)]
        names.all.update(dict.fromkeys(code.co_names))
        steps = [it for it in dis.get_instructions(code) if it.opname != "EXTENDED_ARG"]
        for at, (step, following) in enumerate(itertools.pairwise(steps)):
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names.globals[step.argval] = None
            elif step.opname == "IMPORT_NAME":
                level = steps[at - 2].argval
                names.imports["." * level + step.argval] = None
            if step.opname.startswith("LOAD_") and isinstance(step.argval, str):
                is_attribute = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
                names.after[step.argval][following.argval if is_attribute else None] = None
    return names


class Reach:
    """One search from a function or a value. Equal programs give their objects in equal order.

    It reads the user's code, but not that of libraries. Unless it is `complete`, it only samples
    long containers and stops after many objects.
    """

    def __init__(self, root: Any, *, complete: bool = False) -> None:
        module = root.__module__ if isinstance(root, types.FunctionType) else ""
        self.root, self.home = root, str(module).partition(".")[0]
        self.objects: list[Any] = []
        self.variables: list[tuple[str, Any]] = []
        """The globals, closure variables and defaults that the user's code refers to."""
        self.code: list[Names] = []
        self.size = 0
        """Roughly how many bytes a copy would take."""
        self._most_items = None if complete else _MOST_ITEMS
        seen, pending = set[int](), deque([root])
        while pending and (complete or len(seen) < _MOST_OBJECTS):
            if type(item := pending.popleft()) in ATOMS:
                self.size += len(item) if isinstance(item, str | bytes) else 0
            elif id(item) not in seen:
                seen.add(id(item))
                self.objects.append(item)
                pending.extend(self.parts_of(item))
        self.size += _ITEM_BYTES * len(seen)

    def parts_of(self, item: Any) -> Iterable[Any]:
        """The objects that `item` holds."""
        kind = type(item)
        if issubclass(kind, dict):
            keys, values = self._sample(dict.keys(item)), self._sample(dict.values(item))
            return [*keys, *values, *getattr(item, "__dict__", {}).values(), kind]
        if kind in (list, tuple, set, frozenset, deque):
            return self._sample(item)
        if kind is types.FunctionType:
            return self._parts_of_function(item)
        if issubclass(kind, type):
            return [*vars(item).values(), *item.__bases__] if self.is_users(item) else ()
        if issubclass(kind, np.ndarray):
            self.size += item.nbytes
            return self._sample(item.ravel()) if item.dtype == object else ()
        if issubclass(kind, _LEAVES) and not self.is_users(kind):
            return ()
        module = str(kind.__module__)
        if module.startswith("torch") and hasattr(kind, "nbytes") and not item.is_sparse:
            self.size += item.nbytes
        if module.startswith("codedcast.") and ".examples." not in module:
            return ()
        # Asking for `__dict__` makes the object hold its attributes there, in every Python.
        attributes = getattr(item, "__dict__", None) if kind.__dictoffset__ else None
        if (
            type(attributes) is dict
            and "__wrapped__" in attributes
            and module.startswith(_COMPILERS)
        ):
            return [attributes["__wrapped__"]]
        return [attributes, *(it for it in gc.get_referents(item) if it is not attributes)]

    def is_users(self, item: object) -> bool:
        """Whether a function or a class is the user's own."""
        module = sys.modules.get(getattr(item, "__module__", None) or "")
        return module is None or is_users_module(module, self.home)

    def _sample(self, items: Any) -> list[Any]:
        self.size += _ITEM_BYTES * len(items)
        return list(itertools.islice(items, self._most_items))

    def _parts_of_function(self, function: types.FunctionType) -> list[Any]:
        code, defaults = function.__code__, function.__defaults__ or ()
        named = dict(zip(code.co_varnames[: code.co_argcount][::-1], defaults[::-1], strict=False))
        named |= function.__kwdefaults__ or {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with contextlib.suppress(ValueError):  # The variable has no value yet.
                named[name] = cell.cell_contents
        # A decorator's wrapper has the name of what it wraps, but its own module's globals.
        module = sys.modules.get(function.__globals__.get("__name__", ""))
        if module is not None and not is_users_module(module, self.home):
            return [*named.values(), vars(function)]
        names, scope = _names_in(code), function.__globals__
        self.code.append(names)
        named |= {name: scope[name] for name in names.globals if name in scope}
        if not names.globals.keys().isdisjoint(("globals", "eval", "exec")):
            named |= _public(scope)
        found = [it for pair in named.items() for it in self._follow(*pair, names.after)]
        for imported in names.imports:
            if imported.startswith(".") and scope.get("__package__"):
                imported = importlib.util.resolve_name(imported, scope["__package__"])
            # The code may give an imported module any name, so any attribute may be the module's.
            anything = dict.fromkeys([*names.all, ""], names.all)
            for name in imported.partition(".")[0], imported:
                found += self._follow("", sys.modules.get(name), anything)
        self.variables += found
        return [*(value for _, value in found), vars(function)]

    def _follow(
        self, name: str, value: object, after: Any, within: tuple[object, ...] = ()
    ) -> Iterator[tuple[str, Any]]:
        """A variable, and if it is a module, those of its variables that the code reads."""
        yield name, value
        if issubclass(type(value), types.ModuleType) and value not in within:
            scope, read = vars(value), after.get(name, ())
            if None in read and is_users_module(value, self.home):
                read = _public(scope)
            for attribute in [it for it in read if it in scope]:
                yield from self._follow(attribute, scope[attribute], after, (*within, value))


def _public(scope: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in list(scope.items()) if not name.startswith("__")}
