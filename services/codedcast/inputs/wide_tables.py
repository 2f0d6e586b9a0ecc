"""Wide tables, which have a row for each user and a column for each file."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Field
from codedcast.inputs.matrix import Demands, check_size, from_entries
from codedcast.inputs.names import as_text
from codedcast.inputs.sheets import Sheet, cell_name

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


def read_wide(sheet: Sheet, layout: Wide, field: Field) -> Demands:
    """Read row by row, keeping only the weights that are not zero."""
    wanted = layout.weight_columns
    check_size(1, len(wanted), 0)
    run = slice(wanted[0], wanted[-1] + 1)

    def body() -> Iterator[tuple[int, str, list[str]]]:
        for number, cells in sheet.body(layout.start, layout.width):
            user = "" if layout.user_column is None else as_text(cells[layout.user_column])
            if layout.user_column is not None and not user:
                raise InputError(
                    f"{cell_name(number, layout.user_column)} names no user; "
                    "fill it in, or delete the row if it holds totals or units"
                )
            adjacent = run.stop - run.start == len(wanted)
            yield number, user, cells[run] if adjacent else [cells[at] for at in wanted]

    numerals = sheet.numerals(field, (cells for _, _, cells in body()))
    users, columns, values, count = [], [], [], 0
    for number, user, cells in body():
        weights = numerals.weights(cells, lambda at: cell_name(number, wanted[at]))  # noqa: B023
        kept = np.flatnonzero(weights).astype(np.int32)
        users.append(user)
        columns.append(kept)
        values.append(weights[kept])
        count += len(kept)
        check_size(len(users), len(wanted), count)
    if not users:
        raise InputError("the table has a header but no weights")
    demands = from_entries(
        np.repeat(np.arange(len(users), dtype=np.int32), [len(kept) for kept in columns]),
        np.concatenate(columns),
        np.concatenate(values),
        (len(users), len(wanted)),
        field,
        None if layout.user_column is None else tuple(users),
        layout.files,
    )
    _refuse_totals(demands)
    return demands


def _refuse_totals(demands: Demands) -> None:
    """A last row or column that is called a total, and is one, may or may not be wanted."""
    for kind, labels, matrix in (
        ("row", demands.users, demands.matrix),
        ("column", demands.files, demands.matrix.T),
    ):
        if labels and len(labels) > 1 and _TOTAL.fullmatch(str(labels[-1])):
            last, sums = matrix[-1:].toarray()[0], matrix[:-1].sum(axis=0)
            if np.isclose(last, sums, rtol=0.01, atol=0.01)[last != 0].all():
                raise InputError(
                    f"the last {kind}, {labels[-1]!r}, holds totals; delete it, or rename it "
                    "if it is part of the demands"
                )
