"""What a caller says about how to read its table of weights."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from numbers import Integral
from typing import Any, TypeGuard

from codedcast.data.names import MAX_NAMES, folded, quoted
from codedcast.errors import InputError

Long = tuple[str, ...] | tuple[int, ...]
"""The user, file and weight columns of a long table: their titles, or their positions from 0."""


@dataclass(frozen=True)
class Choices:
    """The options `long`, `skip_rows` and `sheet`, checked."""

    long: Long | None = None
    skip_rows: frozenset[int] = frozenset()
    sheet: str | None = None

    def refuse_unused(self, *, has_rows: bool) -> None:
        """For a source that is not a workbook, and perhaps not a table of text either."""
        if self.sheet is not None:
            raise InputError(
                "--sheet (sheet=) picks a sheet of a workbook, and these demands are not one"
            )
        if self.skip_rows and not has_rows:
            raise InputError(
                "--skip-rows (skip_rows=) is for a text file or a workbook, and these demands "
                "are neither; remove the rows from them instead"
            )


def check_choices(long: object = None, skip_rows: object = None, sheet: object = None) -> Choices:
    if not isinstance(sheet, str | None):
        raise InputError(f"--sheet (sheet=) takes a sheet's name as text, not {quoted(sheet)}")
    return Choices(
        None if long is None else _columns(long),
        frozenset(() if skip_rows is None else _rows(skip_rows)),
        sheet,
    )


def are_positions(long: Long | None) -> TypeGuard[tuple[int, ...]]:
    return long is not None and isinstance(long[0], int)


def _columns(long: object) -> Long:
    parts = _parts(long, 3)
    by_position = all(map(_is_integer, parts))
    if len(parts) != 3 or len(set(map(folded, parts))) != 3 or (by_position and min(parts) < 0):
        raise InputError(
            "--long (long=) takes three different columns, USER,FILE,WEIGHT, as titles or as "
            f"positions from 0, not {quoted(long)}"
        )
    return tuple(map(int, parts)) if by_position else tuple(map(str, parts))


def _rows(skip_rows: object) -> list[int]:
    parts = _parts(skip_rows, MAX_NAMES)
    if len(parts) > MAX_NAMES or not all(_is_integer(part) and part > 0 for part in parts):
        raise InputError(
            f"--skip-rows (skip_rows=) takes up to {MAX_NAMES:,} row numbers, counted from 1, "
            f"such as 2,40, not {quoted(skip_rows)}"
        )
    return list(map(int, parts))


def _parts(value: object, most: int) -> list[Any]:
    """The items of an option, and one more if there are too many. A flag gives them as text."""
    if not isinstance(value, str):
        return list(islice(value, most + 1)) if isinstance(value, Iterable) else [value]
    words = value.split(",")
    numeric = all(word.strip().isdecimal() and len(word) < 20 for word in words)
    return [int(word) if numeric else word for word in words]


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)
