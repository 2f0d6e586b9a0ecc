"""Recognise a caller's type without importing its library."""

import importlib
from collections.abc import Callable
from typing import Any, NamedTuple, NoReturn

from codedcast.errors import InputError


class Codec(NamedTuple):
    """How the values of one type are split into simpler values, and joined from those again."""

    split: Callable[[Any], list[Any]]
    join: Callable[..., Any]


def library_of(value: object) -> str:
    """The top-level package that defines the value's type."""
    return type(value).__module__.partition(".")[0]


def type_name(value: object) -> str:
    """Such as "pandas.Series". A subclass has a name of its own, so it never passes as its base."""
    return f"{library_of(value)}.{type(value).__qualname__}"


def library(name: str) -> Any:
    """Import a library that codedcast does not require."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"this value needs {name}, which can't be imported: {error}") from None


def refuse(what: str, advice: str) -> NoReturn:
    raise InputError(f"{what} can't be sent to workers: {advice}")
