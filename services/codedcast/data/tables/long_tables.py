"""Long tables, which have one row for each (user, file, weight)."""

import re
import shlex
import unicodedata
from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from codedcast.data.matrix import Demands, check_size, from_pairs
from codedcast.data.names import folded, listed, quoted
from codedcast.data.table_options import Long, are_positions
from codedcast.data.tables.notes import refuse_closing_note
from codedcast.data.tables.numerals import holds_names, is_name, is_whole, may_be_weight
from codedcast.data.tables.sheets import Sheet
from codedcast.errors import InputError
from codedcast.fields import Array, Field

Columns = tuple[int, int, int]
"""Where the user, the file and the weight are."""

USER_HEADING = re.compile(r"users?([ _]?(id|name))?")
FILE_HEADING = re.compile(r"(file|subfunction)s?([ _]?(id|name))?")
WEIGHT_HEADING = re.compile(r"weights?|coef+(icient)?s?|val(ue)?|share|amount|score|count")


def chosen_columns(header: Sequence[object], long: Long) -> Columns:
    """Where the columns are that the `long` option gives."""
    # A frame's columns may have integers as their labels, which then come before positions.
    if are_positions(long) and not all(column in header for column in long):
        if max(long) >= len(header):
            raise InputError(
                f"--long: there is no column {max(long)}, since the table has {len(header)} "
                "and they are counted from 0"
            )
        return long[0], long[1], long[2]
    headings = list(map(folded, header))
    for name in long:
        if headings.count(folded(name)) != 1:
            fault = "is repeated in" if folded(name) in headings else "is not one of"
            raise InputError(
                f"--long: {quoted(name)} {fault} the columns {listed(header, 10)}. "
                "If the table has no header, give their positions from 0, such as 0,1,2"
            )
    user, file, weight = (headings.index(folded(name)) for name in long)
    return user, file, weight


def by_position(columns: Columns) -> str:
    """The advice for a long table that has no header."""
    return f"give --long {','.join(map(str, columns))} (long={columns} in Python)"


def find_columns(header: list[str], sample: list[list[str]]) -> Columns | None:
    """The columns of a long table, or None for a wide one. Doubt is an error."""
    headings = list(map(folded, header))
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
    if not header[weight] or may_be_weight(header[weight]):
        raise InputError(
            f"this looks like a long table, whose header ({listed(header)}) could be a row of "
            "weights. Give it the header user,file,weight, above that row if it holds weights"
        )
    option = shlex.quote(",".join(header[at] for at in (first, second, weight)))
    raise InputError(
        "this looks like a long table, with a row for each weight. Name its columns with "
        f"--long USER,FILE,WEIGHT (long= in Python): perhaps --long {option:.200}, or with the "
        "first two swapped. If those are not titles but a row of weights, add a header above it. "
        "If the table has a row for each user, rename its columns"
    )


def _suspects(headings: list[str], sample: list[list[str]], weights: list[int]) -> Columns | None:
    """The likely columns of user, file and weight, if the table looks long despite its headings.

    The signs are a telling heading, two columns of text, or ids that repeat in distinct pairs.
    """
    columns = list(zip(*sample, strict=True))
    ids = [at for at, cells in enumerate(columns) if all(is_whole(c) or is_name(c) for c in cells)]
    texts = [at for at in ids if holds_names(columns[at])]
    wholes = set(ids) - set(texts)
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
    pairs = list(zip(columns[first], columns[second], strict=True))
    repeats = len(set(columns[first])) < len(pairs) == len(set(pairs))
    if len(columns) == 3:
        titled = weight in weights or any(map(FILE_HEADING.fullmatch, headings))
        titled = titled or {*headings[:2]} in ({"i", "j"}, {"row", "col"}, {"row", "column"})
        signs = titled or len(texts) == 2 or (repeats and first in texts)
        if repeats and len(pairs) >= 4 and not is_series(headings):
            signs = signs or weight not in wholes or len(pairs) >= 10 or pairs == sorted(pairs)
    else:
        signs = headings[weight] in ("weight", "weights") or (
            repeats and (len(texts) > 1 or weight in weights)
        )
    return (first, second, weight) if signs else None


def is_series(titles: Sequence[str]) -> bool:
    """Whether titles are plainly of one kind, as f1, f2, f3 and a, b, c are."""
    if all(len(title) == 1 for title in titles):
        return set(np.diff([ord(title) for title in titles])) == {1}
    return len({re.sub(r"\d+|(?<=[ _-])[a-zA-Z]$", "0", title) for title in titles}) == 1


def numbered(labels: Iterable[Hashable], seen: dict[Hashable, int]) -> Array:
    """Each label's number in `seen`, to which new labels are added as they appear."""
    try:
        return np.fromiter((seen.setdefault(label, len(seen)) for label in labels), np.int32)
    except TypeError as error:
        raise InputError(f"a name must be text or a number: {error}") from None


def read_long(
    sheet: Sheet, start: int, width: int, columns: tuple[int | None, int, int], field: Field
) -> Demands:
    """Read the rows from `start` on. With no user column, they are all one user's."""
    user_at, file_at, weight_at = columns
    users: dict[Hashable, int] = {}
    files: dict[Hashable, int] = {}
    parts, count = [], 0
    for batch, weights in sheet.weights(start, width, [weight_at], field):
        names = ["0"] * len(weights) if user_at is None else sheet.names(batch, user_at, "user")
        rows = numbered(names, users)
        parts.append((rows, numbered(sheet.names(batch, file_at, "file"), files), weights[:, 0]))
        count += len(weights)
        check_size(len(users), len(files), count)
    if not parts:
        raise InputError("the table has a header but no weights")
    if user_at is not None:
        refuse_closing_note(sheet, batch, user_at, [weight_at], str(next(iter(users))))
    rows, file_numbers, values = map(np.concatenate, zip(*parts, strict=True))
    demands = from_pairs(rows, file_numbers, values, field, tuple(users), tuple(files))
    refuse_respellings(demands)
    return demands


def refuse_respellings(demands: Demands) -> None:
    """Names that are typed on every row get mistyped, which would split one user in two.

    Two that differ only in case, width, control characters or a last full stop count as different
    if they ever meet: two users in wanting one file, or two files in being wanted by one user.
    """
    for kind, labels, matrix in (
        ("user", demands.users, demands.matrix),
        ("file", demands.files, demands.matrix.T),
    ):
        seen: dict[str, int] = {}
        for at, label in enumerate(labels or ()):
            loose = unicodedata.normalize("NFKC", str(label)).casefold().removesuffix(".")
            loose = loose if loose.isprintable() else "".join(filter(str.isprintable, loose))
            first = seen.setdefault(loose, at)
            if labels and first != at and len(loose) > 1:
                if kind == "file" and folded(labels[first]) == folded(label):
                    continue  # The job's files will show whether these are one file or two.
                matrix = matrix.tocsr()
                ours, theirs = (matrix[row : row + 1].indices for row in (first, at))
                if not np.isin(ours, theirs).any():
                    raise InputError(
                        f"{quoted(labels[first])} and {quoted(label)} look like one {kind}; "
                        "spell them alike, or give them names that differ more"
                    )
