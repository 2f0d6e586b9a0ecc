"""A function's version is a digest of all the user's source that might affect it.

That is its module and the user's modules which that imports, less comments, layout, the main
guard, and functions and constants that nothing uses. Settings that the program has changed since
it imported those modules count too.
"""

import ast
import hashlib
import itertools
import sys
import sysconfig
from collections.abc import Iterable, Iterator
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from codedcast.execution.syntax import Statement, statements_of

# Code that uses these can reach a name without mentioning it.
_REFLECTION = frozenset({"globals", "vars", "getattr", "eval", "exec", "__dict__", "getmembers"})
_PLAIN = (type(None), bool, int, float, complex, str, bytes)


class Source:
    """The source behind one registered function, as it was read at registration."""

    def __init__(self, paths: Iterable[Path], name: str, scope: dict[str, Any]) -> None:
        """The first path is the module that registers the function, and `scope` its globals."""
        self._scope, self._modules = scope, _with_imports(paths)
        everything = [it for module in self._modules.values() for it in module]
        used = _closure({name}, everything, [it for it in everything if not it.is_inert])
        if any(it.uses & _REFLECTION for it in used):
            used = everything
        kept = set(map(id, used))
        self._text = "\n".join(it.text for it in everything if id(it) in kept)
        called = _closure({name}, everything, [])
        # What the function's own calls change, such as a counter, is not a setting.
        own = set[str]().union(*(it.changes for it in called if it.is_definition))
        self._settings = set[str]().union(*(it.uses for it in called)) - own

    def version(self) -> str:
        """Empty where there is no source."""
        text = "\n".join([self._text, *self._changed_settings()])
        return hashlib.sha256(text.encode()).hexdigest()[:12] if self._text else ""

    def _changed_settings(self) -> Iterator[str]:
        """Constants that have lost their literal's value, and globals that set-up code sets."""
        for number, (path, statements) in enumerate(self._modules.items()):
            scope = _scope_of(path) if number else self._scope
            literals = dict.fromkeys(set[str]().union(*(it.rebinds for it in statements)), "")
            for statement in statements:
                if statement.constant is not None:
                    literals |= dict.fromkeys(statement.binds, statement.constant)
            for name in sorted(literals.keys() & self._settings & scope.keys()):
                if (value := _describe(scope[name])) != _describe_literal(literals[name]):
                    yield f"{name}={value}"


def _describe_literal(text: str) -> str:
    try:
        return _describe(ast.literal_eval(text))
    except (ValueError, SyntaxError):
        return text


def _describe(value: Any, depth: int = 0) -> str:
    """Plain data by its value, and anything else by its type."""
    if isinstance(value, _PLAIN):
        return ascii(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tobytes") and value.dtype != object:
        return f"{value.dtype}{value.shape}{hashlib.sha256(value.tobytes()).hexdigest()}"
    if isinstance(value, dict | list | tuple | set) and depth < 8:
        items = value.items() if isinstance(value, dict) else value
        parts = [_describe(it, depth + 1) for it in items]
        return f"{type(value).__name__}({','.join(sorted(parts) if type(value) is set else parts)})"
    return getattr(value, "__qualname__", type(value).__name__)


def _scope_of(path: Path) -> dict[str, Any]:
    stem = path.parent.name if path.stem == "__init__" else path.stem
    for name, module in list(sys.modules.items()):
        scope = getattr(module, "__dict__", {}) if name.rpartition(".")[2] == stem else {}
        if scope.get("__file__") and Path(scope["__file__"]).resolve() == path:
            return scope
    return {}


def _closure(
    names: set[str], statements: list[Statement], start: list[Statement]
) -> list[Statement]:
    """`start`, and the statements that bind a name which is wanted or which any of those use."""
    found = {id(it): it for it in start}
    new = names.union(*(it.uses for it in start))
    while added := {id(it): it for it in statements if it.binds & new and id(it) not in found}:
        found |= added
        new = set[str]().union(*(it.uses for it in added.values()))
    return list(found.values())


def _with_imports(paths: Iterable[Path]) -> dict[Path, list[Statement]]:
    modules: dict[Path, list[Statement]] = {}
    pending = list(paths)
    while pending:
        if (path := pending.pop(0).resolve()) not in modules:
            modules[path] = statements_of(path)
            pending += _imported_by(path, modules[path])
    return modules


def is_installed(path: Path) -> bool:
    return "-packages" in str(path) or path.is_relative_to(sysconfig.get_path("stdlib"))


def _imported_by(path: Path, statements: list[Statement]) -> Iterator[Path]:
    """The user's files that these statements import, with the packages that hold them."""
    packages = itertools.takewhile(lambda it: (it / "__init__.py").exists(), path.parents)
    top = [path, *packages][-1]
    for node in (node for statement in statements for node in statement.imports):
        level, names = getattr(node, "level", 0), [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            names = [f"{node.module or ''}.{name}" for name in names]
        for name in names:
            parts = [it for it in name.split(".") if it]
            bases = [path.parents[level - 1]] if level else _folders_with(parts[0], top)
            for base, length in itertools.product(bases, range(not level, len(parts) + 1)):
                module = base.joinpath(*parts[:length])
                yield from filter(Path.is_file, (Path(f"{module}.py"), module / "__init__.py"))


def _folders_with(package: str, top: Path) -> list[Path]:
    """Where to look for a package that the package or module `top` imports, unless a library."""
    if package == "codedcast" or package in sys.stdlib_module_names:
        return []
    beside = [top.parent] if package == top.stem or not is_installed(top) else []
    spec = PathFinder.find_spec(package)
    places = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return beside + [Path(it).parent for it in places if not is_installed(Path(it))]
