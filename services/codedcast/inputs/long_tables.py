"""Long tables, which have one row for each (user, file, weight)."""

import re
import shlex
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Field
from codedcast.fields.base import Array
from codedcast.inputs.matrix import Demands, check_size, from_pairs
from codedcast.inputs.names import Labels, as_text, listed
from codedcast.inputs.numerals import holds_names, is_name, is_whole
from codedcast.inputs.sheets import Sheet, cell_name

Columns = tuple[int, int, int]
"""Where the user, the file and the weight are."""

USER_HEADING = re.compile(r"users?([ _]?(id|name))?")
FILE_HEADING = re.compile(r"(file|subfunction)s?([ _]?(id|name))?")
WEIGHT_HEADING = re.compile(r"weights?|coef+(icient)?s?|w|val(ue)?|share|amount|score|count")
_BATCH_ROWS = 4096


def heading(cell: str) -> str:
    """The form in which a column's title is compared."""
    return as_text(cell).casefold()


def column_names(long: str | Sequence[str] | None) -> list[str] | None:
    """The three names that the `long` option gives."""
    if long is None:
        return None
    parts = long.split(",") if isinstance(long, str) else long
    names = [str(name) for name in parts] if isinstance(parts, Iterable) else []
    if len(names) != 3 or len(set(map(heading, names))) != 3:
        raise InputError(f"--long takes three different columns, USER,FILE,WEIGHT, not {long!r}")
    return names


def find_columns(
    header: list[str], sample: list[list[str]], long: Sequence[str] | None
) -> Columns | None:
    """The columns of a long table, or None for a wide one. Doubt is an error."""
    headings = [heading(cell) for cell in header]
    if long is not None:
        for name in long:
            if headings.count(heading(name)) != 1:
                fault = "is repeated in" if heading(name) in headings else "is not one of"
                raise InputError(f"--long: {name!r} {fault} the columns {listed(header, 10)}")
        user, file, weight = (headings.index(heading(name)) for name in long)
        return user, file, weight
    if len(header) < 3:
        return None
    users, files, weights = (
        [at for at, title in enumerate(headings) if pattern.fullmatch(title)]
        for pattern in (USER_HEADING, FILE_HEADING, WEIGHT_HEADING)
    )
    if len(users) == len(files) == len(weights) == 1:
        return users[0], files[0], weights[0]
    suspects = _suspects(headings, sample, weights)
    if suspects is None:
        return None
    first, second, weight = suspects
    if first in files or second in users:
        first, second = second, first
    option = shlex.quote(",".join(header[at] for at in (first, second, weight)))
    raise InputError(
        "this looks like a long table, with a row for each weight. Name its columns with "
        f"--long USER,FILE,WEIGHT (long= in Python): perhaps --long {option}, or with the first "
        "two swapped. If it has a row for each user, rename its columns"
    )


def _suspects(headings: list[str], sample: list[list[str]], weights: list[int]) -> Columns | None:
    """Two columns that could be ids and one that could be weights, given a sign that they are."""
    columns = list(zip(*sample, strict=True))
    ids = [at for at, cells in enumerate(columns) if all(is_whole(c) or is_name(c) for c in cells)]
    texts = [at for at in ids if holds_names(columns[at])]
    ids.sort(key=lambda at: at not in texts)
    others = [at for at in range(len(columns)) if at not in texts]
    if not others:
        return None
    weight = next((at for at in weights if at in others), None)
    if weight is None:
        weight = next((at for at in reversed(others) if at not in ids), others[-1])
    ids = [at for at in ids if at != weight and headings[at]]
    if len(ids) < 2:
        return None
    first, second = sorted(ids[:2])
    repeats = len(set(columns[first])) < len(sample)
    distinct = len(set(zip(columns[first], columns[second], strict=True))) == len(sample)
    if len(columns) == 3:
        titled = weight in weights or any(map(FILE_HEADING.fullmatch, headings))
        signs = titled or len(texts) == 2 or (repeats and distinct and not is_series(headings))
    else:
        signs = headings[weight].startswith("weight") or (len(texts) > 1 and repeats)
        signs = signs or (weight in weights and repeats and distinct)
    return (first, second, weight) if signs else None


def is_series(titles: Sequence[str]) -> bool:
    """Whether titles are plainly of one kind, as f1, f2, f3 and a, b, c are."""
    if all(len(title) == 1 for title in titles):
        return set(np.diff([ord(title) for title in titles])) == {1}
    return len({re.sub(r"\d+|(?<=[ _-])[a-zA-Z]$", "0", title) for title in titles}) == 1


def numbered(labels: Iterable[Hashable]) -> tuple[Array, Labels]:
    """Number labels as they first appear. Returns each one's number, and the distinct labels."""
    seen: dict[Hashable, int] = {}
    try:
        numbers = np.fromiter((seen.setdefault(label, len(seen)) for label in labels), np.int32)
    except TypeError as error:
        raise InputError(f"a name must be text or a number: {error}") from None
    return numbers, tuple(seen)


def read_long(sheet: Sheet, start: int, width: int, columns: Columns, field: Field) -> Demands:
    """Read the rows from `start` on, in batches. A user column of -1 means a single user."""
    user_at, file_at, weight_at = columns

    def batches() -> Iterator[tuple[tuple[int, ...], tuple[list[str], ...]]]:
        body = sheet.body(start, width)
        while batch := list(islice(body, _BATCH_ROWS)):
            numbers, rows = zip(*batch, strict=True)
            yield numbers, rows

    numerals = sheet.numerals(field, ([row[weight_at] for row in rows] for _, rows in batches()))
    users, files = _Ids("user", user_at), _Ids("file", file_at)
    weights, count = [], 0
    for numbers, rows in batches():
        users.add(numbers, rows)
        files.add(numbers, rows)
        cells = [row[weight_at] for row in rows]
        weights.append(numerals.weights(cells, lambda at: cell_name(numbers[at], weight_at)))  # noqa: B023
        count += len(rows)
        check_size(len(users.names), len(files.names), count)
    if not weights:
        raise InputError("the table has a header but no weights")
    rows_of, columns_of, values = map(np.concatenate, (users.numbers, files.numbers, weights))
    return from_pairs(rows_of, columns_of, values, field, tuple(users.names), tuple(files.names))


class _Ids:
    """Numbers the names in one column, batch by batch."""

    def __init__(self, kind: str, column: int) -> None:
        self._kind, self._column = kind, column
        self.names: dict[str, int] = {}
        self.numbers: list[Array] = []

    def add(self, row_numbers: Sequence[int], rows: Sequence[list[str]]) -> None:
        cells = [row[self._column] for row in rows] if self._column >= 0 else ["0"] * len(rows)
        local, spellings = numbered(cells)
        names = [as_text(spelling) for spelling in spellings]
        if "" in names:
            row = row_numbers[np.argmax(local == names.index(""))]
            raise InputError(
                f"{cell_name(row, self._column)} names no {self._kind}; "
                "fill it in, or delete the row if it holds totals or units"
            )
        known = [self.names.setdefault(name, len(self.names)) for name in names]
        self.numbers.append(np.array(known, dtype=np.int32)[local])
