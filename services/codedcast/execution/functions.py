"""Functions are known by name and version, because no code travels over the broker."""

import functools
import importlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, overload

from codedcast.errors import InputError
from codedcast.execution.versions import source_digest

UserFunction = Callable[..., Any]
F = TypeVar("F", bound=UserFunction)


class AbsentModuleError(InputError):
    """This machine lacks a module, or something that it imports."""


class Registered(NamedTuple):
    name: str
    version: str
    function: UserFunction


REGISTRY: dict[str, Registered] = {}


@overload
def subfunction(function: F, /) -> F: ...
@overload
def subfunction(*, version: str | None = None) -> Callable[[F], F]: ...
def subfunction(function: Any = None, /, *, version: str | None = None) -> Any:
    """Let workers that are started with this function's module run it.

    A job runs only on workers that have the caller's version of the function. By default that is
    a digest of its source, and of what it uses of its module and of the modules beside that. Give
    `version` if it also depends on something else that changes, such as a library.
    """
    if function is None:
        return functools.partial(subfunction, version=version)
    name = name_of(function)
    REGISTRY[name] = Registered(name, str(version or source_digest(function)), function)
    return function


def registration_of(function: UserFunction) -> Registered | None:
    return next((entry for entry in REGISTRY.values() if entry.function is function), None)


def name_of(function: UserFunction) -> str:
    """`module:name`, where a script has the name under which a worker would import it."""
    module = getattr(function, "__module__", None) or "builtins"
    if module == "__main__":
        main = sys.modules[module]
        if main.__spec__:
            module = main.__spec__.name
        elif path := getattr(main, "__file__", None):
            module = Path(path).stem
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
