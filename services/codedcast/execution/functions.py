"""Functions are known by name and version, because no code travels over the broker."""

import functools
import importlib
import inspect
import itertools
import operator
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, overload

from codedcast.errors import InputError
from codedcast.execution.syntax import statements_of
from codedcast.execution.versions import Source, is_installed

UserFunction = Callable[..., Any]
F = TypeVar("F", bound=UserFunction)


class AbsentModuleError(InputError):
    """This machine lacks a module, or something that it imports."""


class Registered(NamedTuple):
    """A function that workers can run. The registry keeps it for the life of the process."""

    name: str
    function: UserFunction
    source: Source | str
    """Or the version that was declared."""
    is_reducer: bool

    @property
    def version(self) -> str:
        return self.source if isinstance(self.source, str) else self.source.version()


REGISTRY: dict[str, Registered] = {}


@overload
def subfunction(function: F, /) -> F: ...
@overload
def subfunction(*, version: str | None = None, reducer: bool | None = None) -> Callable[[F], F]: ...
def subfunction(
    function: Any = None, /, *, version: str | None = None, reducer: bool | None = None
) -> Any:
    """Let workers that are started with this function's module run it.

    A job runs only on workers that have the caller's version of the function. By default that is
    a digest of its module and of your modules which that imports. Give `version` if it also
    depends on something else that changes, such as a library.

    A `reducer` is never given a dataset's file, which it might hand back as it is. By default, a
    function is one if it has a parameter called `values`.
    """
    if function is None:
        return functools.partial(subfunction, version=version, reducer=reducer)
    frame = sys._getframe(1)
    scope, name = frame.f_globals, name_of(function)
    paths = [Path(frame.f_code.co_filename)]
    inner = inspect.unwrap(function)
    variable = getattr(function, "__qualname__", "").partition(".")[0]
    is_plain = getattr(inner, "__code__", None) and "<" not in name and not inspect.ismethod(inner)
    if is_plain and not is_installed(home := Path(inner.__code__.co_filename)):
        scope, paths = inner.__globals__, [home, *paths]
    elif not is_plain:
        # A lambda, a partial or an object has no name of its own that tells it from others.
        line = frame.f_lineno
        statements = [it for it in statements_of(paths[0]) if line in it.lines]
        assigned = [it.binds for it in statements if it.binds and not it.is_definition]
        variable = min(assigned[0]) if assigned else variable
        name = _unused(f"{_module_name(scope['__name__'])}:{variable or 'function'}", function)
    source = str(version) if version else Source(paths, variable, scope)
    REGISTRY[name] = Registered(
        name, function, source, _takes_values(function) if reducer is None else reducer
    )
    return function


def _takes_values(function: UserFunction) -> bool:
    try:
        return "values" in inspect.signature(function).parameters
    except ValueError:  # Some built-in functions have no signature.
        return False


def _unused(name: str, function: UserFunction) -> str:
    """Functions that one statement registers are numbered in their order."""
    names = itertools.chain([name], (f"{name}#{number}" for number in itertools.count(2)))
    return next(it for it in names if it not in REGISTRY or REGISTRY[it].function is function)


def registration_of(function: UserFunction) -> Registered | None:
    # Each use of a method makes a new object, which is equal to the last.
    same = operator.eq if inspect.ismethod(function) else operator.is_
    return next((entry for entry in REGISTRY.values() if same(entry.function, function)), None)


def _module_name(module: str) -> str:
    """A script has the name under which a worker would import it."""
    if module == "__main__":
        main = sys.modules[module]
        if main.__spec__:
            return main.__spec__.name
        if path := getattr(main, "__file__", None):
            return Path(path).stem
    return module


def name_of(function: UserFunction) -> str:
    """`module:name`."""
    module = _module_name(getattr(function, "__module__", None) or "builtins")
    return f"{module}:{getattr(function, '__qualname__', type(function).__name__)}"


def import_module(name: str) -> ModuleType:
    """Import a module by name, also from the current folder, or by the path of its file."""
    folder, path = Path.cwd(), None
    if name.endswith(".py"):
        path = Path(name).resolve()
        if not path.is_file():
            raise AbsentModuleError(f"can't import {name}: there is no such file")
        folder, name = path.parent, path.stem
    if os.fspath(folder) not in sys.path:
        sys.path.insert(0, os.fspath(folder))
    try:
        module = importlib.import_module(name)
    except Exception as error:
        kind = AbsentModuleError if isinstance(error, ModuleNotFoundError) else InputError
        raise kind(f"can't import {name}: {type(error).__name__}: {error}") from error
    if path and Path(getattr(module, "__file__", None) or "").resolve() != path:
        raise InputError(f"can't import {path}: another module is called {name!r}; rename the file")
    return module


def import_function(name: str) -> UserFunction:
    module, separator, attribute = name.rpartition(":")
    if not (module and separator and attribute):
        raise InputError(f"a function is named as MODULE:NAME, not {name!r}")
    try:
        found: object = functools.reduce(getattr, attribute.split("."), import_module(module))
    except AttributeError:
        raise InputError(f"unknown function: {module} has nothing called {attribute!r}") from None
    if not callable(found):
        raise InputError(f"{name} is not a function")
    return found
