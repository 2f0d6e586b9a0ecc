"""Ask about a last row that could be a note under the table.

Empty cells are zeros, so such a note would otherwise be read as one more user.
"""

import re

from codedcast.data.tables.sheets import Batch, Sheet
from codedcast.errors import InputError

_MARKED = re.compile(r"^\W|:(\s|$)")  # Notes often start as "* Estimated" or "Source:" do.


def refuse_closing_note(
    sheet: Sheet, last_batch: Batch, user_column: int, weight_columns: list[int], first_user: str
) -> None:
    """Refuse a last row that stands apart, or whose name is unlike the first user's."""
    numbers, (*above, cells) = last_batch
    number, name = numbers[-1], cells[user_column].strip()

    def doubt(remedy: str) -> InputError:
        return InputError(
            f"row {number}, which starts with {name!r:.40}, could be a note or a user. "
            f"If it is a user, {remedy}. {sheet.offer_to_skip(number)}"
        )

    others = [first_user, *(row[user_column] for row in above)]
    if ": " in name and not any(": " in other for other in others):
        raise doubt("move it up")
    if cells[weight_columns[-1]].strip():
        return
    marked = _MARKED.search(name) and not _MARKED.search(first_user)
    wordy = len(name.split()) > len(first_user.split()) + 1
    if any(cells[at].strip() for at in weight_columns):
        unlike = wordy and all(row[at].strip() for row in above for at in weight_columns)
    else:
        apart = number + 1 in sheet.skipped or (bool(above) and numbers[-2] < number - 1)
        unlike = wordy or apart
    if marked or unlike:
        raise doubt("write a 0 in its last weight")
