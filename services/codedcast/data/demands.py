"""Users' demands, from whatever form they come in."""

import os
from collections.abc import Sequence
from dataclasses import replace

from codedcast.data.formats import from_path
from codedcast.data.matrix import Demands
from codedcast.data.names import as_text, positions, quoted, suggestion
from codedcast.data.objects import from_object, from_user_object
from codedcast.data.reading import as_path, reading
from codedcast.data.table_options import Choices, check_choices
from codedcast.errors import InputError
from codedcast.fields import CHECKED_INTEGERS, REAL, Field, parse_field


def _plannable(field: object) -> Field:
    """Checked integers have no division, so a coded plan over them would give wrong sums."""
    parsed = parse_field(field)
    if parsed is CHECKED_INTEGERS:
        raise InputError(f'the field {parsed.name!r} is only for repairs; use field="int"')
    return parsed


def load_demands(
    source: object,
    field: object = None,
    long: object = None,
    skip_rows: object = None,
    sheet: object = None,
) -> Demands:
    """Check demands given as a matrix, a DataFrame, {user: {file: weight}} or a path.

    `field` defaults to a galois array's own, or else the reals. The rest are `TableOptions`.
    """
    chosen = None if field is None else _plannable(field)
    choices = check_choices(long, skip_rows, sheet)
    if not isinstance(source, str | os.PathLike):
        choices.refuse_unused(has_rows=False)
        return from_object(source, chosen, choices.long)
    path = as_path(source)
    with reading(path):
        return from_path(path, chosen or REAL, choices)


def load_user_demand(
    source: object,
    name: str,
    field: object,
    choices: Choices | None = None,
    files: Sequence[str] = (),
) -> Demands:
    """One user's demand: its own weights, or its row in a table of many, as an object or a path.

    `files` are the names of the job's files, if they have any.
    """
    chosen, choices = _plannable(field), choices or Choices()
    if not isinstance(source, str | os.PathLike):
        choices.refuse_unused(has_rows=False)
        return _own_row(from_user_object(source, name, chosen, choices.long), name)
    path = as_path(source)
    with reading(path):
        return _own_row(from_path(path, chosen, choices, name, files), name)


def _own_row(demands: Demands, name: str) -> Demands:
    height, width = demands.matrix.shape
    if demands.users is None and width == 1 < height:
        return replace(demands, matrix=demands.matrix.T.tocsr(), users=(name,), files=None)
    row = 0
    if demands.users is not None or height > 1:
        rows = positions(demands.users or range(height), "user")
        if as_text(name) not in rows:
            hint = suggestion(as_text(name), list(rows))
            raise InputError(f"the demands have no row for the user {quoted(name)}. {hint}")
        row = rows[as_text(name)]
    return replace(demands, matrix=demands.matrix[row : row + 1], users=(name,))
