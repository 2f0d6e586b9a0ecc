"""When two names of users or files are the same, and how messages quote them."""

import difflib
import sys
import unicodedata
from collections.abc import Hashable, Iterable, Sequence, Sized
from functools import cached_property
from itertools import islice
from typing import TypeVar

from codedcast.errors import InputError, shortened

T = TypeVar("T")
Labels = tuple[Hashable, ...]

MAX_NAMES = 1_000_000
"""The most users, and the most files, in demands, in a plan and in a job."""

MAX_NAME_LENGTH = 10_000
"""The most characters in a name. Any such name fits in the 65,535 bytes of a key in a .npz."""

_LONGEST_QUOTE = 80
_MOST_COMPARED = 20_000  # difflib takes microseconds for each name.


def as_text(label: object) -> str:
    """The form in which names are compared: no outer spaces, and accents composed."""
    return unicodedata.normalize("NFC", str(label).strip())


def folded(label: object) -> str:
    """The form in which names are compared where their case does not matter."""
    return as_text(label).casefold()


def quoted(value: object) -> str:
    """The value's repr, with its middle left out if it is too long for a message."""
    return shortened(repr(value), _LONGEST_QUOTE)


def positions(labels: Iterable[object], kind: str) -> dict[str, int]:
    """Each name's position, by its text. A name that is repeated or too long is an error."""
    found: dict[str, int] = {}
    for position, label in enumerate(labels):
        if found.setdefault(as_text(label), position) != position:
            raise InputError(
                f"the {kind} {quoted(label)} is repeated; each {kind} needs its own name"
            )
    if len(longest := max(found, key=len, default="")) > MAX_NAME_LENGTH:
        raise InputError(
            f"the name of the {kind} {quoted(longest)} has {len(longest):,} characters; "
            f"the limit is {MAX_NAME_LENGTH:,}"
        )
    return found


class FileFinder:
    """Finds the file that a name means. It may add an extension, or differ in case."""

    def __init__(self, names: Iterable[object]) -> None:
        self.known = positions(names, "file")

    @cached_property
    def _in_any_case(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for name, position in self.known.items():
            found.setdefault(name.casefold(), []).append(position)
        return found

    def fits(self, name: object) -> list[int]:
        """The positions of the files that fit best. Only one of them is a match."""
        if (text := as_text(name)) in self.known:
            return [self.known[text]]
        if (stem := _stem(text)) in self.known:
            return [self.known[stem]]
        return self._in_any_case.get(text.casefold()) or self._in_any_case.get(stem.casefold(), [])


def _stem(name: str) -> str:
    """The name without its extension. In "model.v2" and "run.1", the end is not an extension."""
    import mimetypes

    stem, dot, end = name.rpartition(".")
    suffix = dot + end.lower()
    known = suffix in mimetypes.types_map or suffix in (".npy", ".npz", ".dat", ".parquet", ".md")
    return stem if known else name


def count_of(items: Sized) -> int:
    """`len`, also of a range that is too long for it."""
    try:
        return len(items)
    except OverflowError:
        return sys.maxsize


def at_most(items: Iterable[T], most: int, what: str) -> list[T]:
    """The items as a list. Too many, or no end of them, is an error before it fills the memory."""
    too_many = isinstance(items, Sized) and count_of(items) > most
    if too_many or len(taken := list(islice(items, most + 1))) > most:
        raise InputError(f"there are more than {most:,} {what}, which is the limit")
    return taken


def listed(labels: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    shown = ", ".join(map(quoted, labels[:most]))
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or else the first few."""
    loose = name.casefold().lstrip("0")
    near = [other for other in known if other.casefold().lstrip("0") == loose]
    if not near and len(name) <= _LONGEST_QUOTE:
        near = difflib.get_close_matches(name, known[:_MOST_COMPARED])
    return f"Did you mean {listed(near)}?" if near else f"The names are {listed(known)}."
