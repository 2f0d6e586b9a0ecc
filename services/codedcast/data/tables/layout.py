"""Work out how a sheet is laid out, and read it. Where it can be read two ways, say so."""

import re
from collections.abc import Sequence
from dataclasses import replace

from codedcast.data.matrix import Demands
from codedcast.data.names import as_text, listed, quoted
from codedcast.data.tables.annotations import without_closing_notes, without_descriptions
from codedcast.data.tables.long_tables import (
    FILE_HEADING,
    USER_HEADING,
    WEIGHT_HEADING,
    find_columns,
    heading,
    is_series,
    read_long,
)
from codedcast.data.tables.numerals import holds_names, is_name, is_number, is_whole
from codedcast.data.tables.sheets import Row, Sheet
from codedcast.data.tables.wide_tables import Wide, read_wide
from codedcast.errors import InputError
from codedcast.fields import Field

# The usual titles of the top left cell, above the users' names.
_CORNER = re.compile(
    r"(user|name|id|label|index|row|client|customer|account|portfolio|region)s?"
    r"([ _]?(id|name)| ?[/\\] ?[a-z]{2,})?|.*[ _]id|unnamed: 0"
)
_REMARK = re.compile(r"(note|comment|remark|description)s?")


def read_sheet(
    sheet: Sheet, field: Field, long: Sequence[str] | None, user: str | None = None
) -> Demands:
    """The demands in a sheet. With `user`, it may also be that one user's list of weights."""
    sample = _without_preamble(sheet.sample(), long)
    sheet, sample = without_descriptions(*without_closing_notes(sheet, sample))
    number, first = sample[0]
    width = _width(sheet, sample)
    grid = [(cells + [""] * width)[:width] for _, cells in sample]
    if user is not None and long is None and _is_file_list(grid, user):
        start = number + (is_name(grid[0][1]) or not grid[0][0])
        return replace(read_long(sheet, start, 2, (None, 0, 1), field), users=None)
    if long is None and not _has_header(number, grid):
        _refuse_bare_triples(grid)
        names = 0 if holds_names([row[0] for row in grid]) else None
        columns = [at for at in range(width) if at != names]
        return read_wide(sheet, Wide(number, width, columns, names, None), field)
    if len(grid) == 1:
        raise InputError(f"the table has a header, {listed(first)}, but no weights")
    full = [row for row in grid[1:] if all(row)] or grid[1:]
    chosen = find_columns(grid[0], full, long)
    if chosen is not None:
        return read_long(sheet, number + 1, width, chosen, field)
    demands = read_wide(sheet, _under_header(sheet, number, grid), field)
    # pandas writes an index and columns that have no names as 0, 1, 2, …
    if not first[0] and _counts_up(demands.users or ()):
        demands = replace(demands, users=None)
    if not first[0] and _counts_up(demands.files or ()):
        demands = replace(demands, files=None)
    return demands


def _without_preamble(sample: list[Row], long: Sequence[str] | None) -> list[Row]:
    """Drop the titles and export details above a table."""
    if long is not None:
        wanted = set(map(heading, long))
        for at, (_, cells) in enumerate(sample):
            if wanted <= set(map(heading, cells)):
                return sample[at:]
    width = max(len(cells) for _, cells in sample)
    start = 0
    while start + 1 < len(sample) and _is_title(sample[start][1], width):
        start += 1
    # Anything else that is short, such as "Exported,2024", goes only if a clear header follows.
    for at in range(start, min(len(sample) - 1, start + 30)):
        cells = sample[at][1]
        if len(cells) == width and all(cells[1:]):
            named = _CORNER.fullmatch(heading(cells[0])) or all(map(is_name, cells[1:]))
            return sample[at if named else start :]
        if is_number(cells[0]) or sum(map(is_number, cells)) > 1:
            break
    return sample[start:]


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a row is one piece of text, and narrower than the table."""
    return len(cells) < width and is_name(cells[-1]) and not any(cells[:-1])


def _width(sheet: Sheet, sample: list[Row]) -> int:
    """How many columns the table has."""
    number, first = sample[0]
    if first[0] and any(map(is_name, first[1:])):
        return len(first)  # The header sets the width, so an error blames the longer row.
    width = max(len(cells) for _, cells in sample)
    leaves_zeros_empty = any(len(cells) < width or not all(cells) for _, cells in sample)
    if leaves_zeros_empty and not any(is_name(cells[0]) for _, cells in sample):
        # In such a grid, empty cells at the end of every row are zeros too.
        return max(width, len(next(sheet.rows(number))[1]))
    return width


def _is_file_list(grid: list[list[str]], user: str) -> bool:
    """Whether two columns are one user's files and weights."""
    if len(grid[0]) != 2:
        return False
    left, right = map(heading, grid[0])
    if FILE_HEADING.fullmatch(left):
        return True
    names = [as_text(row[0]) for row in grid]
    if USER_HEADING.fullmatch(left):
        return False
    if right == "weight" or (WEIGHT_HEADING.fullmatch(right) and len(grid) > 2):
        return True
    return as_text(user) not in names and any(map(is_name, names[is_name(right) :]))


def _has_header(number: int, grid: list[list[str]]) -> bool:
    """Whether the first row names the files. If it could also be weights, that is an error."""
    corner, *rest = first = grid[0]
    below = [row[0] for row in grid[1:]]
    if is_number(corner):
        if len(rest) > 1 and _counts_up(first) and any("." in "".join(row) for row in grid[1:]):
            raise _header_in_doubt(number, first)
        return 2 * sum(map(is_name, first)) > len(first)
    if _CORNER.fullmatch(heading(corner)):
        return True
    if any(map(is_name, rest)):
        weights = sum(is_number(cell) and not is_whole(cell) for cell in rest)
        if weights > sum(map(is_name, rest)):
            raise _header_in_doubt(number, first)
        return True
    if not rest:
        return is_name(corner)
    if not below or not all(rest) or len(set(rest)) < len(rest):
        return not corner and holds_names(below)
    if not corner and (holds_names(below) or (_counts_up(rest) and _counts_up(below))):
        return True
    if corner and not is_name(corner):
        return False
    if (all(map(is_whole, rest)) or rest == sorted(rest)) and (corner or _could_be_ids(below)):
        raise _header_in_doubt(number, first)
    return False


def _header_in_doubt(number: int, cells: list[str]) -> InputError:
    return InputError(
        f"row {number} ({listed(cells)}) could be a header or weights. Give the table a header "
        "that names the files, and a first column, headed 'user', that names the users"
    )


def _refuse_bare_triples(grid: list[list[str]]) -> None:
    """Three columns with no header could be a long table as well as a wide one."""
    if len(grid[0]) != 3 or len(grid) < 4:
        return
    users, files, weights = zip(*grid, strict=True)
    if (
        all(map(is_whole, users + files))
        and not all(map(is_whole, filter(None, (cell.lstrip("-") for cell in weights))))
        and len(set(users)) < len(grid) == len(set(zip(users, files, strict=True)))
    ):
        raise InputError(
            "this could be a long table of user, file and weight, or weights for three files. "
            "Add a header: user,file,weight (or others, with --long), or else f0,f1,f2"
        )


def _under_header(sheet: Sheet, number: int, grid: list[list[str]]) -> Wide:
    """Find the columns of users and of weights in a wide table whose header is row `number`."""
    header = [grid[0][0].removeprefix("# "), *grid[0][1:]]  # np.savetxt adds that prefix.
    columns = [list(cells) for cells in zip(*grid[1:], strict=True)]
    used = [
        at
        for at, (title, cells) in enumerate(zip(header, columns, strict=True))
        if (title or any(cells))
        and not (_REMARK.fullmatch(heading(title)) and not any(map(is_number, cells)))
    ]
    names = _user_column(sheet, number, header, columns, used)
    used = [at for at in used if at != names]
    for at in used:
        if not header[at]:
            raise InputError(
                f"{sheet.cell(number, at)} names no file; the header must be one row, "
                "with a name above each column of weights"
            )
    blank = tuple(at for at, title in enumerate(header) if not title and at != names)
    files = tuple(as_text(header[at]) for at in used)
    return Wide(number + 1, len(header), used, names, files, blank)


def _user_column(
    sheet: Sheet, number: int, header: list[str], columns: list[list[str]], used: list[int]
) -> int | None:
    """Which of the `used` columns names the users, if any does."""
    for at in used:
        if USER_HEADING.fullmatch(heading(header[at])):
            return at
    if len(used) < 2:
        return None
    first, last = used[0], used[-1]
    if not header[first] or holds_names(columns[first]):
        return first
    if all(map(is_name, columns[last])) and len(columns[last]) > 1:
        return last
    if is_series([header[at] for at in used]):
        return None
    if _CORNER.fullmatch(heading(header[first])):
        return first
    if len(columns[first]) > 1 and _could_be_ids(columns[first]):
        raise InputError(
            f"{sheet.cell(number, first)}: the column {quoted(header[first])} could hold users' "
            "ids or weights. Head it 'user' if it holds ids; if not, put a 'user' column before it"
        )
    return None


def _could_be_ids(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(is_whole(c) or is_name(c) for c in cells)


def _counts_up(labels: Sequence[object]) -> bool:
    return bool(labels) and all(label == str(at) for at, label in enumerate(labels))
