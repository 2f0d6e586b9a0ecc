"""A function's version is a digest of the source that it depends on.

Comments, layout and unrelated lines, such as a broker's URL, make no difference.
"""

import ast
import functools
import hashlib
import inspect
import itertools
import linecache
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple


def source_digest(function: Callable[..., Any]) -> str:
    """Empty where there is no source."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function):
        return ""
    path = Path(function.__code__.co_filename)
    used = _needed_for(function.__qualname__.partition(".")[0], _statements_of(path))
    texts = [statement.text for statement in used]
    seen, pending = {path.resolve()}, [(path.resolve(), used)]
    while pending:
        for imported in _neighbours(*pending.pop()):
            if imported not in seen:
                seen.add(imported)
                pending.append((imported, _statements_of(imported)))
                texts += [statement.text for statement in pending[-1][1]]
    return hashlib.sha256("\n".join(texts).encode()).hexdigest()[:12] if texts else ""


def _needed_for(name: str, statements: "list[_Statement]") -> "list[_Statement]":
    wanted, used = {name}, set[int]()
    while found := {at for at, it in enumerate(statements) if it.binds & wanted} - used:
        used |= found
        wanted = wanted.union(*(statements[at].reads for at in found))
    return [statements[at] for at in sorted(used)]


def _neighbours(path: Path, statements: "list[_Statement]") -> Iterator[Path]:
    """The files that these statements import from their own package or folder."""
    packages = itertools.takewhile(lambda it: (it / "__init__.py").exists(), path.parents)
    top = [path, *packages][-1]
    installed = top.parent.name.endswith("-packages")
    for node in (node for statement in statements for node in statement.imports):
        level, names = getattr(node, "level", 0), [alias.name for alias in node.names]
        if isinstance(node, ast.ImportFrom):
            names = [node.module or "", *(f"{node.module or ''}.{name}" for name in names)]
        for name in names:
            package = name.partition(".")[0]
            if level or not (package == "codedcast" or (installed and package != top.stem)):
                base = path.parents[level - 1] if level else top.parent
                module = base.joinpath(*name.split("."))
                yield from filter(Path.is_file, (Path(f"{module}.py"), module / "__init__.py"))


def _statements_of(path: Path) -> "list[_Statement]":
    linecache.checkcache(str(path))
    return _statements("".join(linecache.getlines(str(path))))


class _Statement(NamedTuple):
    text: str
    binds: set[str]
    reads: set[str]
    imports: list[ast.Import | ast.ImportFrom]


@functools.lru_cache(256)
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
    imports = [it for it in parts if isinstance(it, ast.Import | ast.ImportFrom)]
    names = [it for it in parts if isinstance(it, ast.Name)]
    binds = {name.id for name in names if isinstance(name.ctx, ast.Store)}
    reads = {name.id for name in names} - binds
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        local = {it.arg for it in parts if isinstance(it, ast.arg)}
        return _Statement(ast.unparse(node), {node.name}, reads - local, imports)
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
    return _Statement(ast.unparse(node), binds, reads, imports)
