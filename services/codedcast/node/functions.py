"""Functions are known by name and version, because no code travels over the broker."""

import ast
import functools
import hashlib
import importlib
import inspect
import linecache
import os
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, TypeVar, overload

from codedcast.errors import InputError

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
    a digest of its source, and of the definitions in its module that it uses. Give `version` if
    it also depends on something else that changes.
    """
    if function is None:
        return functools.partial(subfunction, version=version)
    name = name_of(function)
    REGISTRY[name] = Registered(name, str(version or _source_digest(function)), function)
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


def _source_digest(function: UserFunction) -> str:
    """Comments, layout and unrelated lines, such as a broker's URL, make no difference."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    if code is None:
        return ""
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename))
    statements = _statements(source)
    wanted = {function.__qualname__.partition(".")[0]}
    used: set[int] = set()
    while found := {at for at, it in enumerate(statements) if it.binds & wanted} - used:
        used |= found
        wanted = wanted.union(*(statements[at].reads for at in found))
    text = "\n".join(statements[at].text for at in sorted(used))
    return hashlib.sha256(text.encode()).hexdigest()[:12] if text else ""


class _Statement(NamedTuple):
    text: str
    binds: set[str]
    reads: set[str]


@functools.lru_cache(8)
def _statements(source: str) -> list[_Statement]:
    """A module's top-level statements, with the names that each may change."""
    try:
        body = ast.parse(source).body
    except SyntaxError:  # A notebook's cell.
        return []
    return [_statement(node) for node in body if not _is_main_guard(node)]


def _is_main_guard(node: ast.stmt) -> bool:
    return isinstance(node, ast.If) and "__main__" in ast.unparse(node.test)


def _statement(node: ast.stmt) -> _Statement:
    parts = list(ast.walk(node))
    names = [it for it in parts if isinstance(it, ast.Name)]
    binds = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    reads = {name.id for name in names} - binds
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        local = {it.arg for it in parts if isinstance(it, ast.arg)}
        return _Statement(ast.unparse(node), {node.name}, reads - local)
    for part in parts:
        match part:
            case ast.alias():
                binds.add((part.asname or part.name).partition(".")[0])
            case ast.FunctionDef() | ast.ClassDef():
                binds.add(part.name)
            case (
                ast.Subscript(value=changed, ctx=ast.Store())
                | ast.Attribute(value=changed, ctx=ast.Store())
                | ast.Expr(value=ast.Call(func=ast.Attribute(value=changed)))
            ):
                binds |= {it.id for it in ast.walk(changed) if isinstance(it, ast.Name)}
    return _Statement(ast.unparse(node), binds, reads)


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
