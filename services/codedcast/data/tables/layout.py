"""Work out how a sheet is laid out, and read it. Where it can be read two ways, say so."""

import re
from collections.abc import Sequence
from dataclasses import replace

from codedcast.data.matrix import Demands
from codedcast.data.names import FileFinder, as_text, folded, listed, quoted
from codedcast.data.table_options import Long, are_positions
from codedcast.data.tables.headers import (
    CORNER,
    as_grid,
    could_be_ids,
    counts_up,
    from_first_row,
    has_header,
    recurs,
)
from codedcast.data.tables.long_tables import (
    FILE_HEADING,
    USER_HEADING,
    WEIGHT_HEADING,
    by_position,
    chosen_columns,
    find_columns,
    is_series,
    read_long,
)
from codedcast.data.tables.numerals import holds_names, is_name, is_number, is_whole, may_be_weight
from codedcast.data.tables.sheets import Row, Sheet
from codedcast.data.tables.wide_tables import Wide, read_wide
from codedcast.errors import InputError
from codedcast.fields import Field

_REMARK = re.compile(r"(note|comment|remark|description)s?")


def read_sheet(
    sheet: Sheet, field: Field, long: Long | None, user: str | None, files: Sequence[str]
) -> Demands:
    """The demands in a sheet. With `user`, it may also be that user's weights for some `files`."""
    sample = sheet.sample() if are_positions(long) else from_first_row(sheet, long)
    number, first = sample[0]
    width = _width(sheet, sample, long)
    grid = as_grid(sample, width)
    if long is not None:
        return _read_chosen_columns(sheet, number, grid, long, field)
    if user is not None and _is_file_list(grid, user):
        start = number + _heads_file_list(grid[0], files)
        return replace(read_long(sheet, start, 2, (None, 0, 1), field), users=None)
    if not has_header(sheet, number, grid):
        _refuse_bare_triples(grid)
        names = 0 if holds_names([row[0] for row in grid]) else None
        columns = [at for at in range(width) if at != names]
        return read_wide(sheet, Wide(number, width, columns, names, None), field)
    if len(grid) == 1:
        raise InputError(f"the table has a header, {listed(first)}, but no weights")
    full = [row for row in grid[1:] if all(row)] or grid[1:]
    chosen = find_columns(grid[0], full)
    if chosen is not None:
        return read_long(sheet, number + 1, width, chosen, field)
    demands = read_wide(sheet, _under_header(sheet, number, grid), field)
    # pandas writes an index and columns that have no names as 0, 1, 2, …
    if not first[0] and counts_up(demands.users or ()):
        demands = replace(demands, users=None)
    if not first[0] and counts_up(demands.files or ()):
        demands = replace(demands, files=None)
    return demands


def _read_chosen_columns(
    sheet: Sheet, number: int, grid: list[list[str]], long: Long, field: Field
) -> Demands:
    """A long table whose first row is a header, unless `long` gives its columns by position."""
    first = grid[0]
    user, _, weight = columns = chosen_columns(first, long)
    if are_positions(long):
        if counts_up(first):
            raise InputError(
                f"row {number} ({listed(first)}) could be data, or the header that pandas writes. "
                f"If it is data, write its weight as {first[weight]}.0. "
                + sheet.offer_to_skip(number)
            )
        return read_long(sheet, number, len(first), columns, field)
    like_data = may_be_weight(first[weight]) or recurs(
        [[row[at] for at in columns] for row in grid]
    )
    titled = CORNER.fullmatch(folded(first[user])) or WEIGHT_HEADING.fullmatch(
        folded(first[weight])
    )
    if like_data and not titled:
        raise InputError(
            f"row {number} ({listed(first)}) could be a header or weights. If it holds weights, "
            f"{by_position(columns)}. If it is the header, rename its column of users to 'user'"
        )
    return read_long(sheet, number + 1, len(first), columns, field)


def _width(sheet: Sheet, sample: list[Row], long: Long | None) -> int:
    """How many columns the table has."""
    if are_positions(long):
        return max(len(cells) for _, cells in sample)
    number, first = sample[0]
    all_wider = len(sample) > 2 and all(len(cells) > len(first) for _, cells in sample[1:])
    if first[0] and any(map(is_name, first[1:])) and not all_wider:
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
    left, right = map(folded, grid[0])
    if FILE_HEADING.fullmatch(left):
        return True
    names = [as_text(row[0]) for row in grid]
    if USER_HEADING.fullmatch(left):
        return False
    if right == "weight" or (WEIGHT_HEADING.fullmatch(right) and len(grid) > 2):
        return True
    return as_text(user) not in names and any(map(is_name, names[is_name(right) :]))


def _heads_file_list(first: list[str], files: Sequence[str]) -> bool:
    """Whether the first row of a user's list is a header, and not a file with a faulty weight."""
    left, right = first
    if not left or (FILE_HEADING.fullmatch(folded(left)) and is_name(right)):
        return True
    if WEIGHT_HEADING.fullmatch(folded(right)):
        return True
    return is_name(right) and not may_be_weight(right) and not FileFinder(files).fits(left)


def _refuse_bare_triples(grid: list[list[str]]) -> None:
    """Three columns with no header could be a long table as well as a wide one."""
    if len(grid[0]) != 3:
        return
    users, files, weights = zip(*grid, strict=True)
    if (len(grid) > 1 and all(map(is_name, files))) or (
        len(grid) >= 4
        and all(map(is_whole, users + files))
        and not all(map(is_whole, filter(None, (cell.lstrip("-") for cell in weights))))
        and len(set(users)) < len(grid) == len(set(zip(users, files, strict=True)))
    ):
        raise InputError(
            "this could be a long table of user, file and weight, or weights for three files. "
            f"If it is long, {by_position((0, 1, 2))}. If not, add a header above it: f0,f1,f2"
        )


def _under_header(sheet: Sheet, number: int, grid: list[list[str]]) -> Wide:
    """Find the columns of users and of weights in a wide table whose header is row `number`."""
    header = [grid[0][0].removeprefix("# "), *grid[0][1:]]  # np.savetxt adds that prefix.
    columns = [list(cells) for cells in zip(*grid[1:], strict=True)]
    used = [
        at
        for at, (title, cells) in enumerate(zip(header, columns, strict=True))
        if (title or any(cells))
        and not (_REMARK.fullmatch(folded(title)) and not any(map(is_number, cells)))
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
        if USER_HEADING.fullmatch(folded(header[at])):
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
    if CORNER.fullmatch(folded(header[first])):
        return first
    if len(columns[first]) > 1 and could_be_ids(columns[first]):
        raise InputError(
            f"{sheet.cell(number, first)}: the column {quoted(header[first])} could hold users' "
            "ids or weights. Head it 'user' if it holds ids; if not, put a 'user' column before it"
        )
    return None
