"""Wide tables, which have a row for each user and a column for each file."""

import re
from dataclasses import dataclass

import numpy as np

from codedcast.data.matrix import Demands, check_size, from_entries
from codedcast.data.tables.notes import refuse_closing_note
from codedcast.data.tables.sheets import Batch, Sheet
from codedcast.errors import InputError
from codedcast.fields import Field

_TOTAL = re.compile(r"(grand )?totals?:?|sum:?", re.IGNORECASE)


@dataclass(frozen=True)
class Wide:
    """Where a wide table's parts are."""

    start: int
    """The number of the first row of weights."""

    width: int
    weight_columns: list[int]
    user_column: int | None
    files: tuple[str, ...] | None
    blank_columns: tuple[int, ...] = ()


def read_wide(sheet: Sheet, layout: Wide, field: Field) -> Demands:
    """Read row by row, keeping only the weights that are not zero."""
    wanted = layout.weight_columns
    check_size(1, len(wanted), 0)
    users: list[str] = []
    parts, height, count, blanks = [], 0, 0, False
    for batch, weights in sheet.weights(layout.start, layout.width, wanted, field):
        _refuse_stray_cells(sheet, batch, layout.blank_columns)
        if layout.user_column is not None:
            users += sheet.names(batch, layout.user_column, "user")
        elif not blanks:
            blanks = not all(row[at] for row in batch[1] for at in wanted)
        rows, columns = (axis.astype(np.int32) for axis in np.nonzero(weights))
        parts.append((rows + height, columns, weights[rows, columns]))
        height, count = height + len(weights), count + len(rows)
        check_size(height, len(wanted), count)
    if blanks:
        _refuse_empty_rows(sheet, layout)
    if layout.user_column is not None:
        refuse_closing_note(sheet, batch, layout.user_column, wanted, users[0])
    rows, columns, values = map(np.concatenate, zip(*parts, strict=True))
    demands = from_entries(
        rows,
        columns,
        values,
        (height, len(wanted)),
        field,
        None if layout.user_column is None else tuple(users),
        layout.files,
    )
    _refuse_totals(demands, sheet.offer_to_skip(batch[0][-1]))
    return demands


def _refuse_stray_cells(sheet: Sheet, batch: Batch, blank_columns: tuple[int, ...]) -> None:
    for at in blank_columns:
        for number, cells in zip(*batch, strict=True):
            if cells[at].strip():
                raise InputError(
                    f"{sheet.cell(number, at)} is in a column that has no heading. "
                    + sheet.offer_to_skip(number)
                )


def _refuse_empty_rows(sheet: Sheet, layout: Wide) -> None:
    """Where users go by position and zeros are left empty, dropping a row could shift them."""
    empty = None
    for number, cells in sheet.read():
        if not any(map(str.strip, cells)):
            if number >= layout.start and len(cells) >= layout.width:
                empty = empty or number
        elif empty:
            raise InputError(
                f"row {empty} could be a gap, or a user whose weights are all zero. "
                f"If it is a user, write a 0 in it. {sheet.offer_to_skip(empty)}"
            )


def _refuse_totals(demands: Demands, offer_to_skip: str) -> None:
    """A last row or column that is called a total, and is one, may or may not be wanted."""
    for kind, labels, matrix, otherwise in (
        ("row", demands.users, demands.matrix, offer_to_skip),
        ("column", demands.files, demands.matrix.T, "If it is not, delete it"),
    ):
        if labels and len(labels) > 1 and _TOTAL.fullmatch(str(labels[-1])):
            last, sums = matrix[-1:].toarray()[0], matrix[:-1].sum(axis=0)
            if np.isclose(last, sums, rtol=0.01, atol=0.01)[last != 0].all():
                raise InputError(
                    f"the last {kind}, {labels[-1]!r}, holds totals. If it is part of the "
                    f"demands, rename it. {otherwise}"
                )
