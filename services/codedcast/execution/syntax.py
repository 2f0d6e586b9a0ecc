"""Read a module's top-level statements, in a form that is the same in every version of Python."""

import ast
import functools
import itertools
import linecache
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codedcast.data.retrying import retry_parser_race

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_READING_METHODS = frozenset({"get", "items", "keys", "values", "copy", "index", "count"})


class Statement(NamedTuple):
    """One top-level statement, with the names that it has to do with."""

    text: str
    lines: range
    binds: set[str]
    """The name that it defines or assigns, if that is all that it binds."""
    is_inert: bool
    """It does nothing but bind that name, so it can't matter unless the name is used."""
    is_definition: bool
    constant: str | None
    """The `repr` of the literal that it assigns."""
    uses: set[str]
    """The variables and attributes that it mentions, and the names that it imports."""
    changes: set[str]
    """The variables that it rebinds as globals, or may change in place."""
    rebinds: set[str]
    imports: list[ast.Import | ast.ImportFrom]


def statements_of(path: Path) -> list[Statement]:
    """All but those that only run in a script, and so never on a worker."""
    linecache.checkcache(str(path))
    return _parse("".join(linecache.getlines(str(path))))


@functools.lru_cache(256)
@retry_parser_race
def _parse(source: str) -> list[Statement]:
    try:
        body = ast.parse(source).body
    except SyntaxError:  # A notebook's cell may hold commands that are not Python.
        return []
    return [_statement(it) for node in body for it in _unless_main_guard(node)]


def _unless_main_guard(node: ast.stmt) -> list[ast.stmt]:
    guards = "__name__ == '__main__'", "'__main__' == __name__"
    return node.orelse if isinstance(node, ast.If) and ast.unparse(node.test) in guards else [node]


def _statement(node: ast.stmt) -> Statement:
    parts = list(ast.walk(node))
    binds, constant, is_inert = set[str](), None, False
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            # Any other decorator may register the function, and a default may call anything.
            others = [it for it in node.decorator_list if "subfunction" not in ast.unparse(it)]
            calls = any(isinstance(it, ast.Call) for it in ast.walk(node.args))
            binds, is_inert = {node.name}, not (others or calls)
        case ast.ClassDef():
            binds = {node.name}
        case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, value):
            binds, constant = {name}, _literal(value)
            is_inert = constant is not None
    rebinds = {name for it in parts if isinstance(it, ast.Global) for name in it.names}
    return Statement(
        text=_canonical(node),
        lines=range(node.lineno, (node.end_lineno or node.lineno) + 1),
        binds=binds,
        is_inert=is_inert,
        is_definition=isinstance(node, _DEFINITIONS),
        constant=constant,
        uses=set(_mentioned(node)),
        changes=rebinds.union(*map(_changed_by, parts)),
        rebinds=rebinds,
        imports=[it for it in parts if isinstance(it, ast.Import | ast.ImportFrom)],
    )


def _literal(value: ast.expr | None) -> str | None:
    try:
        return None if value is None else ascii(ast.literal_eval(value))
    except (ValueError, TypeError):
        return None


def _mentioned(node: ast.AST) -> Iterator[str]:
    for part in ast.walk(node):
        match part:
            case ast.Name(name) | ast.Attribute(_, name) | ast.alias(name):
                yield name


def _changed_by(node: ast.AST) -> set[str]:
    match node:
        case ast.Subscript(ctx=ast.Store() | ast.Del()):
            return set(_mentioned(node.value))
        case ast.Attribute(ctx=ast.Store() | ast.Del()):
            return set(_mentioned(node))
        case ast.Call(ast.Attribute(value, method)) if method not in _READING_METHODS:
            # In `settings.table.append(x)` it is `table` that may change.
            while isinstance(value, ast.Subscript):
                value = value.value
            return set(itertools.islice(_mentioned(value), 1))
    return set()


def _canonical(node: object) -> str:
    """Like `ast.dump`, without what differs between Pythons: empty fields, and f-strings' parts."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        parts: list[str] = []
        for is_text, run in itertools.groupby(node.values, lambda it: isinstance(it, ast.Constant)):
            if not is_text:
                parts += map(_canonical, run)
            elif text := "".join(vars(it)["value"] for it in run):
                parts.append(ascii(text))
        return f"f({','.join(parts)})"
    if isinstance(node, ast.AST):
        fields = [(name, it) for name, it in ast.iter_fields(node) if it is not None and it != []]
        fields = [it for it in fields if it != ("is_lazy", 0)]  # Imports have it from Python 3.15.
        return f"{type(node).__name__}({','.join(f'{k}={_canonical(it)}' for k, it in fields)})"
    if isinstance(node, list):
        return f"[{','.join(map(_canonical, node))}]"
    return ascii(node)
