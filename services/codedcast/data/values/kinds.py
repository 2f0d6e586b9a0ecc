"""Recognise a caller's type without importing its library."""

import importlib
import sys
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


def is_instance(value: object, library: str, kind: str) -> bool:
    # Whoever holds a library's object has imported it, and nobody else should pay for that.
    return isinstance(value, getattr(sys.modules.get(library), kind, ()))


def is_default_index(index: Any) -> bool:
    """Whether a pandas axis only counts from 0, and so has no labels."""
    return is_instance(index, "pandas", "RangeIndex") and (index.start, index.step) == (0, 1)


def library(name: str) -> Any:
    """Import a library that codedcast does not require."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InputError(f"this value needs {name}, which can't be imported: {error}") from None


def refuse(what: str, advice: str) -> NoReturn:
    raise InputError(f"{what} can't be sent to workers: {advice}")
