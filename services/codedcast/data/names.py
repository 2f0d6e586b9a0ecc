"""When two names of users or files are the same, and how messages speak of them."""

import difflib
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

from codedcast.errors import InputError

Labels = tuple[Hashable, ...]

_MOST_COMPARED = 20_000  # difflib takes microseconds a name


def as_text(label: object) -> str:
    """The form in which names are compared: no outer spaces, and accents composed."""
    return unicodedata.normalize("NFC", str(label).strip())


def positions(labels: Iterable[object], kind: str) -> dict[str, int]:
    """Each name's position, by its text. A repeated name is an error."""
    found: dict[str, int] = {}
    for position, label in enumerate(labels):
        if found.setdefault(as_text(label), position) != position:
            raise InputError(f"the {kind} {label!r} is repeated; each {kind} needs its own name")
    return found


def listed(labels: Sequence[object], most: int = 5) -> str:
    """The first few names, for a message."""
    shown = ", ".join(repr(label) for label in labels[:most])
    return shown if len(labels) <= most else f"{shown} and {len(labels) - most:,} more"


def suggestion(name: str, known: Sequence[str]) -> str:
    """A sentence that offers the known names nearest to `name`, or else the first few."""
    loose = name.casefold().lstrip("0")
    near = [other for other in known if other.casefold().lstrip("0") == loose]
    near = near or difflib.get_close_matches(name, known[:_MOST_COMPARED])
    return f"Did you mean {listed(near)}?" if near else f"The names are {listed(known)}."
