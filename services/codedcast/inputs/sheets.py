"""Delimited text and workbooks, as numbered rows of text cells."""

import csv
import datetime
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from codedcast.errors import InputError
from codedcast.fields import Field
from codedcast.inputs.numerals import Numerals, Stored, decimal_mark, is_number

Row = tuple[int, list[str]]
"""A row's number, counted from 1 as an editor shows it, and its cells."""

_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000


@dataclass(frozen=True)
class Sheet:
    """A table that can be read more than once, so that no large file is held as text."""

    read: Callable[[], Iterable[Row]]

    doubt_points: bool = False
    """Whether it may come from a locale in which 1.234 is a whole number."""

    def rows(self, start: int = 1) -> Iterator[Row]:
        """The rows that are not blank, from the row numbered `start` on."""
        return (row for row in self.read() if row[0] >= start and any(map(str.strip, row[1])))

    def sample(self) -> list[Row]:
        """The first rows, stripped and without their empty tails, to judge the layout by."""
        sample: list[Row] = []
        size = 0
        for number, cells in islice(self.rows(), _SAMPLE_ROWS):
            cells = [cell.strip() for cell in cells]
            while not cells[-1]:
                cells.pop()
            sample.append((number, cells))
            size += len(cells)
            if size > _SAMPLE_CELLS and len(sample) >= 20:
                break
        if not sample:
            raise InputError("the file is empty")
        return sample

    def body(self, start: int, width: int) -> Iterator[Row]:
        """The rows from `start` on, each of exactly `width` cells."""
        for number, cells in self.rows(start):
            if len(cells) != width:
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise InputError(
                        f"row {number}, which starts with {cells[0]!r:.40}, has {len(cells)} "
                        f"cells, but the table has {width} columns"
                    )
                cells = cells[:width]
            yield number, cells

    def numerals(self, field: Field, weights: Iterable[list[str]]) -> Numerals:
        """A reader for this sheet's numbers, given the cells that hold its weights."""
        return Numerals(field, decimal_mark(weights), self.doubt_points)


def cell_name(row: int, column: int) -> str:
    """Name a cell for a reader with an editor or a spreadsheet. Columns come counted from 0."""
    letters, rest = "", column + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"row {row}, column {column + 1} (cell {letters}{row})"


def open_text(path: Path) -> Sheet:
    """A UTF-8 table whose cells are separated by commas, semicolons, tabs, bars or spaces."""

    def read(delimiter: str, strict: bool = True) -> Iterator[Row]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = map(str.strip, file) if delimiter == " " else file
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
            try:
                for cells in reader:
                    if not (cells and cells[0].startswith(("sep=", "```"))):
                        yield reader.line_num, cells
            except csv.Error as error:
                if strict:
                    raise InputError(f"row {reader.line_num} is not valid CSV: {error}") from None

    delimiter = _delimiter(lambda candidate: Sheet(lambda: read(candidate, strict=False)))
    return Sheet(lambda: read(delimiter), doubt_points=delimiter == ";")


def _delimiter(split_by: Callable[[str], Sheet]) -> str:
    # csv.Sniffer is misled by titles and decimal commas. Commas may be part of numbers, so any
    # other mark that splits most rows wins over them, and spaces count only between numbers.
    for delimiter in "\t;|, ":
        rows = [cells for _, cells in islice(split_by(delimiter).rows(), 20)]
        split = [cells for cells in rows if len(cells) > 1]
        if delimiter == " ":
            split = [cells for cells in split if all(map(is_number, cells[1:]))]
        last_two = len(split) > 1 and split[-2:] == rows[-2:] and len(rows[-1]) == len(rows[-2])
        if 2 * len(split) > len(rows) or last_two:
            return delimiter
    return ","


def open_workbook(path: Path) -> Sheet:
    """The one visible sheet of a workbook that holds a table of numbers."""
    import python_calamine as calamine

    tables: dict[str, list[Row]] = {}
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            for about in book.sheets_metadata:
                if (about.typ, about.visible) == (
                    calamine.SheetTypeEnum.WorkSheet,
                    calamine.SheetVisibleEnum.Visible,
                ):
                    sheet = book.get_sheet_by_name(about.name)
                    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
                    tables[about.name] = [
                        (number, [_cell_text(cell) for cell in row])
                        for number, row in enumerate(rows, 1)
                    ]
    except calamine.CalamineError as error:
        raise InputError(f"this is not a workbook that can be read: {error}") from None
    names = [
        name
        for name, table in tables.items()
        if any(is_number(cell.strip()) for _, cells in table for cell in cells)
    ]
    if not names:
        raise InputError("no visible sheet holds any numbers")
    if len(names) > 1:
        raise InputError(
            f"the sheets {', '.join(map(repr, names))} all hold numbers; "
            "hide or delete all but the one with the demands"
        )
    return Sheet(lambda: tables[names[0]], doubt_points=True)


def _cell_text(cell: object) -> str:
    if isinstance(cell, str | bool):
        return str(cell)
    if isinstance(cell, int | float):
        return Stored(repr(cell).removesuffix(".0"))
    if isinstance(cell, datetime.date | datetime.time | datetime.timedelta):
        return str(cell)
    return str(getattr(cell, "value", cell))  # an error, such as #DIV/0!
