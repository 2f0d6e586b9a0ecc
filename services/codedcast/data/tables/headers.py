"""Find where a table starts, and whether its first row is a header.

A row that could hold weights is never passed over. Where that is in doubt, the caller is asked.
"""

import re
from collections.abc import Sequence
from itertools import pairwise

from codedcast.data.names import folded, listed
from codedcast.data.tables.numerals import holds_names, is_name, is_number, is_whole, may_be_weight
from codedcast.data.tables.sheets import Row, Sheet
from codedcast.errors import InputError

# These are the usual titles of the top left cell, above the users' names.
CORNER = re.compile(
    r"(user|name|id|label|index|row|client|customer|account|portfolio|region)s?"
    r"([ _]?(id|name)| ?[/\\] ?[a-z]{2,})?|.*[ _]id|unnamed: 0"
)
# Of those, "portfolio" or "index" could also be a user's name, but these could not.
_NEVER_A_USER = re.compile(r"user|unnamed|.*(id|name)s?$|.*[/\\]")


def from_first_row(sheet: Sheet, titles: Sequence[object] | None) -> list[Row]:
    """The sheet's sample, without the text above the table. `titles` are some of its header's."""
    sample = sheet.sample()
    width = max(len(cells) for _, cells in sample)
    start = _header_position(sample, width, titles)
    headed = start is not None
    if start is None:  # Only rows of one name can be titles then.
        start = next(at for at, (_, cells) in enumerate(sample) if not _is_title(cells, width))
        grid = as_grid(sample[start:], width)
        headed = start > 0 and len(grid) > 1 and has_header(sheet, sample[start][0], grid)
    named = holds_names([cells[0] for _, cells in sample[start:]])
    for (number, cells), (_, padded) in zip(sample[:start], sheet.rows(), strict=False):
        short = len(padded) < len(sample[start][1])
        # Above a header, a short row may have one number, as "Exported,2024" does. With no header,
        # a name alone could be a user who wants nothing.
        in_doubt = sum(map(may_be_weight, cells[1:])) > short if headed else (named or not short)
        if in_doubt:
            raise InputError(
                f"row {number} ({listed(cells)}) could be a title or a user's weights. If it is a "
                f"user's, put a header above it. {sheet.offer_to_skip(number)}"
            )
    return sample[start:]


def as_grid(rows: list[Row], width: int) -> list[list[str]]:
    """The rows' cells, each row padded or cut to `width`."""
    return [(cells + [""] * width)[:width] for _, cells in rows]


def _header_position(sample: list[Row], width: int, titles: Sequence[object] | None) -> int | None:
    """The first row that has the `titles`, or else the first full one, if it is a plain header."""
    wanted = set(map(folded, titles or ()))
    for at, (_, cells) in enumerate(sample):
        if wanted and wanted <= set(map(folded, cells)):
            return at
    for at, (_, cells) in enumerate(sample[:-1]):
        if len(cells) == width and all(cells[1:]):
            return at if CORNER.fullmatch(folded(cells[0])) or _are_titles(cells[1:]) else None
        if sum(map(is_number, cells)) > 1:
            break
    return None


def _is_title(cells: list[str], width: int) -> bool:
    """Whether a row is one piece of text, and narrower than the table."""
    return len(cells) < width and not may_be_weight(cells[-1]) and not any(cells[:-1])


def has_header(sheet: Sheet, number: int, grid: list[list[str]]) -> bool:
    """Whether the first row names the files. If it could also be weights, that is an error."""
    corner, *rest = first = grid[0]
    below = [row[0] for row in grid[1:]]
    if is_number(corner):
        # With two columns, 0,1 is also a usual row of a table that has only zeros and ones.
        binary = all(cell in ("", "0", "1") for row in grid for cell in row)
        if below and rest and counts_up(first) and not binary:
            raise InputError(
                f"row {number} ({listed(first)}) could be a header or weights: pandas writes such "
                "a header. If it holds weights, add a header above it, such as f0,f1,f2. "
                + sheet.offer_to_skip(number)
            )
        return holds_names(below) and _are_titles(rest)
    if CORNER.fullmatch(folded(corner)):
        words = not any(map(is_number, rest)) and not all(map(may_be_weight, filter(None, rest)))
        if (
            _NEVER_A_USER.match(folded(corner))
            or words
            or _are_titles(rest)
            or _are_consecutive(rest)
        ):
            return True
        raise _header_in_doubt(number, first)
    if not rest:
        return _are_titles(first)
    if not corner and (holds_names(below) or (counts_up(below) and counts_up(rest))):
        return True
    if any(map(is_name, rest)):
        if (_are_titles(rest) and not recurs(grid)) or (not corner and counts_up(below)):
            return True
        raise _header_in_doubt(number, first)
    if not below or not all(rest) or len(set(rest)) < len(rest) or (corner and not is_name(corner)):
        return False
    if (all(map(is_whole, rest)) or rest == sorted(rest)) and (corner or could_be_ids(below)):
        raise _header_in_doubt(number, first)
    return False


def _are_titles(cells: list[str]) -> bool:
    """Whether cells are names and not weights. Beside the codes 08 and 09, 10 is a code too."""
    padded = [len(cell) for cell in cells if cell.isdigit() and is_name(cell)]
    lengths = set(padded) if len(padded) > 1 else set()
    others = [cell for cell in cells if cell and not (cell.isdigit() and len(cell) in lengths)]
    return any(cells) and not any(map(may_be_weight, others))


def recurs(grid: list[list[str]]) -> bool:
    """Whether a name in the first row comes again in its column, as those of a long table do."""
    first, *rest = grid
    names = [at for at, cell in enumerate(first) if is_name(cell)]
    return any(row[at] == first[at] for row in rest if row != first for at in names)


def _header_in_doubt(number: int, cells: list[str]) -> InputError:
    long = ", or give --long 0,1,2 (long=(0, 1, 2)) if each row is a user, a file and a weight"
    return InputError(
        f"row {number} ({listed(cells)}) could be a header or weights. If it holds weights, add a "
        f"header above it{long if len(cells) == 3 else ''}. A header has 'user' above the users' "
        "names, and a file's name above each column of weights"
    )


def could_be_ids(cells: list[str]) -> bool:
    return len(set(cells)) == len(cells) and all(is_whole(c) or is_name(c) for c in cells)


def counts_up(labels: Sequence[object]) -> bool:
    return bool(labels) and all(label == str(at) for at, label in enumerate(labels))


def _are_consecutive(cells: list[str]) -> bool:
    """Whether the numbers among the cells follow each other, as years do."""
    numbers = list(filter(is_number, cells))
    wholes = [int(cell) for cell in numbers if is_whole(cell) and len(cell) < 20]
    return 1 < len(wholes) == len(numbers) and all(b == a + 1 for a, b in pairwise(wholes))
