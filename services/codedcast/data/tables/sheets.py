"""A table as numbered rows of text cells, and how delimited text becomes one."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from codedcast.data.names import as_text
from codedcast.data.tables.numerals import Numerals, decimal_mark, is_number
from codedcast.errors import InputError
from codedcast.fields import Array, Field

Row = tuple[int, list[str]]
"""A row's number, counted from 1 as a spreadsheet shows it, and its cells."""

Batch = tuple[list[int], list[list[str]]]
"""Some rows' numbers, and their cells."""

_BATCH_CELLS = 16_384
_SAMPLE_ROWS = 1000
_SAMPLE_CELLS = 100_000
_NOT_A_ROW = re.compile(r"sep=.?|```\w*")  # This is a hint for Excel, or a Markdown fence.


@dataclass(frozen=True)
class Sheet:
    """A table that can be read more than once, so that no large file is held as text.

    A format's reader makes it, and it lasts until the demands have been read from it.
    """

    source: Callable[[], Iterable[Row]]

    skipped: frozenset[int] = frozenset()
    """The numbers of the rows that the caller leaves out."""

    points_may_group: bool = False
    """Whether it may come from a locale in which 1.234 is a whole number."""

    left: int = 0
    """How many blank columns were cut from the start of each row."""

    def cell(self, row: int, column: int) -> str:
        return cell_name(row, column + self.left)

    def offer_to_skip(self, row: int) -> str:
        """The last sentence of an error about a row. It keeps the rows that are skipped already."""
        rows = sorted({*self.skipped, row})
        if len(rows) > 20:
            return f"If row {row} is not data, add it to --skip-rows (skip_rows=)"
        return (
            f"If row {row} is not data, leave it out with --skip-rows {','.join(map(str, rows))} "
            f"(skip_rows={rows})"
        )

    def read(self) -> Iterator[Row]:
        """Every row that the caller does not leave out."""
        number = 0
        for number, cells in self.source():
            if number not in self.skipped:
                yield number, cells
        if (last := max(self.skipped, default=0)) > number:
            raise InputError(f"--skip-rows (skip_rows=) has row {last}, but the last is {number}")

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
            raise InputError("every row is skipped" if self.skipped else "the file is empty")
        return sample

    def body(self, start: int, width: int) -> Iterator[Batch]:
        """The rows from `start` on, each of exactly `width` cells."""
        source = self.rows(start)
        while True:
            numbers, rows = [], []
            for number, cells in islice(source, 1 + _BATCH_CELLS // width):
                if len(cells) < width or any(map(str.strip, cells[width:])):
                    raise InputError(
                        f"row {number}, which starts with {cells[0]!r:.40}, has {len(cells)} "
                        f"cells, but the table has {width} columns. {self.offer_to_skip(number)}"
                    )
                numbers.append(number)
                rows.append(cells if len(cells) == width else cells[:width])
            if not rows:
                return
            yield numbers, rows

    def names(self, batch: Batch, column: int, kind: str) -> list[str]:
        """The names in one column of a batch, none of which may be missing."""
        numbers, rows = batch
        names = [as_text(row[column]) for row in rows]
        if not all(names):
            number = numbers[names.index("")]
            raise InputError(
                f"{self.cell(number, column)} names no {kind}; fill it in. "
                + self.offer_to_skip(number)
            )
        return names

    def weights(
        self, start: int, width: int, columns: list[int], field: Field
    ) -> Iterator[tuple[Batch, Array]]:
        """Each batch of the body, with the weights in `columns` as a rows × columns array."""
        run = slice(columns[0], columns[-1] + 1)

        def cells_of(rows: list[list[str]]) -> list[str]:
            if run.stop - run.start == len(columns):
                return list(chain.from_iterable(row[run] for row in rows))
            return [row[at] for row in rows for at in columns]

        def read(numbers: list[int], rows: list[list[str]]) -> Array:
            def place(at: int) -> str:
                return self.cell(numbers[at // len(columns)], columns[at % len(columns)])

            try:
                return numerals.weights(cells_of(rows), place).reshape(len(rows), -1)
            except InputError as error:
                if len(rows) == 1:
                    raise InputError(f"{error}. {self.offer_to_skip(numbers[0])}") from None
                for number, row in zip(numbers, rows, strict=True):  # Find the row to offer.
                    read([number], [row])
                raise

        mark = decimal_mark(cells_of(rows) for _, rows in self.body(start, width))
        numerals = Numerals(field, mark, self.points_may_group)
        for batch in self.body(start, width):
            yield batch, read(*batch)


def cell_name(row: int, column: int) -> str:
    """Name a cell for a reader with an editor or a spreadsheet. Columns come counted from 0."""
    letters, rest = "", column + 1
    while rest:
        rest, letter = divmod(rest - 1, 26)
        letters = chr(ord("A") + letter) + letters
    return f"row {row}, column {column + 1} (cell {letters}{row})"


def open_text(path: Path, skipped: frozenset[int]) -> Sheet:
    """A UTF-8 table whose cells are separated by commas, semicolons, tabs, bars or spaces."""

    def read(delimiter: str, strict: bool = True) -> Iterator[Row]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = map(str.strip, file) if delimiter == " " else file
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
            number = 0
            try:
                for number, cells in enumerate(reader, 1):
                    is_row = len(cells) > 2 or not _NOT_A_ROW.fullmatch("".join(cells))
                    yield number, cells if is_row else []
            except csv.Error as error:
                if strict:
                    raise InputError(f"row {number + 1} is not valid CSV: {error}") from None

    def split_by(delimiter: str) -> Sheet:
        return Sheet(lambda: (row for row in read(delimiter, False) if row[0] not in skipped))

    delimiter = _delimiter(split_by)
    return Sheet(lambda: read(delimiter), skipped, points_may_group=delimiter == ";")


def _delimiter(split_by: Callable[[str], Sheet]) -> str:
    # csv.Sniffer is misled by titles and decimal commas. Commas may be part of numbers, so any
    # other mark that splits most rows wins over them, and spaces count only between numbers.
    fallback = None
    for delimiter in "\t;|, ":
        rows = [cells for _, cells in islice(split_by(delimiter).rows(), 30)]
        split = [cells for cells in rows if len(cells) > 1]
        if delimiter == " ":
            split = [cells for cells in split if all(map(is_number, cells[1:]))]
        ends_split = len(split) > 1 and split[-2:] == rows[-2:]
        if 2 * len(split) <= len(rows) and not ends_split:
            continue
        padding = all(cells[0].endswith((",", ";")) for cells in split)
        if padding or not any(any(cells[1:]) for cells in split):
            continue
        if any(is_number(cell.strip()) for cells in split for cell in cells):
            return delimiter
        fallback = fallback or delimiter
    return fallback or ","
