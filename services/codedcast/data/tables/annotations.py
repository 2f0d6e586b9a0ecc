"""Rows of a table that are text for its reader: descriptions of the columns, and closing notes.

A row that might be data is never dropped. It goes on to the reader, which takes it or refuses it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import mode

from codedcast.data.tables.numerals import is_name, is_number
from codedcast.data.tables.sheets import Row, Sheet

_NOTE_MARK = re.compile(
    r"(data )?(sources?|notes?|n\.?b\.?|fonte|quelle|disclaimer)\s?:|disclaimers?$|[*†#]+ |©"
    r"|copyright (©|\(c\)|\d)",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(
    r"(?<!\b(inc|ltd|etc|llc|plc))(?<!\bco)(?<!\bcorp)(?<!\.\w)[.!]\W*$", re.I
)
_ROW_LABEL = re.compile(r"\W*(descriptions?|labels?|units?|names?|definitions?)\W*", re.IGNORECASE)
_NO_VALUE = re.compile(
    r"\b(unknown|missing|pending|none|nil|zero|tb[acd]|not|no data|error|withheld|suppressed)\b",
    re.IGNORECASE,
)
_DESCRIPTION = re.compile(r"[(\[]?([%$€£]$|[%$€£][)\]]|(% )?[^\W\d_])")


def without_descriptions(sheet: Sheet, sample: list[Row]) -> tuple[Sheet, list[Row]]:
    """Drop the row under the header, the first of `sample`, if it describes the columns."""
    if len(sample) < 3 or not _describes([cells for _, cells in sample]):
        return sheet, sample
    dropped = sample[1][0]
    rest = replace(sheet, read=lambda: (row for row in sheet.read() if row[0] != dropped))
    return rest, [sample[0], *sample[2:]]


def _describes(rows: list[list[str]]) -> bool:
    if any(map(is_number, rows[1])) or not any(map(is_name, rows[0])):
        return False
    width = len(rows[0])
    titles, cells, *body = ((row + [""] * width)[:width] for row in rows)
    above_weights, signs = [], []
    for title, cell, column in zip(titles, cells, zip(*body, strict=True), strict=True):
        if cell and cell in column:
            return False
        signs.append(_echoes(cell, title) and not any(_echoes(it, title) for it in column))
        if any(map(is_number, column)) and not any(map(is_name, column)):
            above_weights.append(cell)
        elif any(column):
            codes = all(it.isdigit() for it in column) and cell and not re.search(r"\d", cell)
            signs.append(bool(codes or _ROW_LABEL.fullmatch(cell)) or not (cell or signs[:-1]))
    filled = [cell for cell in above_weights if cell.strip("-")]
    if not filled:  # Dashes under no name are a row of units for columns that have none.
        return any(above_weights) and len(above_weights) < width and not "".join(cells).strip("-")
    if not all(_DESCRIPTION.match(it) and not _NO_VALUE.search(it) for it in filled):
        return False
    # With no other sign, several cells of words or units, where the rest have numbers, will do.
    wordy = [cell for cell in filled if re.search(r"^[(\[]|[^\W\d_] [^\W\d_]", cell)]
    return any(signs) or (len(set(wordy)) > 1 and len(wordy) == len(filled))


def _echoes(cell: str, title: str) -> bool:
    """Whether a cell repeats a word of its column's title, as "County code" does "county"."""
    return any(word in cell.casefold() for word in re.findall(r"[^\W\d_]{3,}", title.casefold()))


def without_closing_notes(sheet: Sheet, sample: list[Row]) -> tuple[Sheet, list[Row]]:
    """Drop the disclaimers, sources and footnotes that no row of data follows."""
    data = [cells for _, cells in sample if any(map(is_number, cells))]
    if not data:
        return sheet, sample
    width = max(mode(map(len, data)), len(sample[0][1]))
    wordy_names = any(_is_prose(cells[0]) for cells in data)

    def read() -> Iterator[Row]:
        held: list[Row] = []
        after_gap = False
        for row in sheet.read():
            cells = row[1]
            if len(cells) != width or not cells[-1]:
                if not any(map(str.strip, cells)):
                    after_gap = True
                    held.append(row)
                    continue
                if _is_note(cells, width, after_gap, wordy_names):
                    held.append(row)
                    continue
            if held:
                yield from held
                held, after_gap = [], False
            yield row

    trimmed = replace(sheet, read=read)
    return trimmed, [row for row in trimmed.sample() if row[0] >= sample[0][0]]


def _is_note(cells: list[str], width: int, after_gap: bool, wordy_names: bool) -> bool:
    """A wide table's row with only its first cell filled may be a user who wants nothing."""
    if any(is_number(cell.strip()) for cell in cells[1:] if cell):
        return False
    filled: Sequence[str] = [cell.strip() for cell in cells if cell.strip()]
    if _NOTE_MARK.match(filled[0]):
        return True
    text = ", ".join(filled)
    # A sentence whose commas were not quoted fills several cells.
    if not cells[0].strip() or not _is_prose(text) or (filled[1:] and " " not in filled[-1]):
        return False
    is_sentence = bool(_SENTENCE_END.search(text[-20:]))
    signs = is_sentence + after_gap + (len(cells) != width) + (not wordy_names)
    return signs >= 2 and (is_sentence or len(filled) == 1)


def _is_prose(text: str) -> bool:
    words = text.split()
    return len(words) >= 10 or (len(words) >= 4 and 2 * sum(map(str.islower, words)) > len(words))
