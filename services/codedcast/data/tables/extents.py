"""Find a stray cell far out in a workbook, before calamine takes memory for every cell up to it."""

import re
import zipfile
from collections.abc import Iterator
from typing import IO
from xml.etree import ElementTree

from codedcast.data.tables.sheets import cell_name
from codedcast.errors import InputError

MAX_CELLS = 100_000_000
"""The most cells, blank or not, up to a sheet's last row and column."""

# A sheet of more cells than this is refused if its rows and columns in use span little of it.
_FEW_CELLS = 2_000_000
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]+)(\d+)["'][^>]*(?<!/)>(?!</)""")
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"

Extent = tuple[set[int], set[int]]
"""The rows and the columns of a sheet that hold something, counted from 1."""


def check_extents(archive: zipfile.ZipFile, parts: list[str] | None = None) -> None:
    for name in parts or archive.namelist():
        for pattern, extents in _SCANNERS.items():
            if re.fullmatch(pattern, name):
                with archive.open(name) as part:
                    for rows, columns in extents(part):
                        _check(rows, columns)


def _check(rows: set[int], columns: set[int]) -> None:
    height, width = max(rows, default=0), max(columns, default=0)
    if height * width > min(max(_FEW_CELLS, 4 * len(rows) * len(columns)), MAX_CELLS):
        raise _too_far(height, width)


def _too_far(height: int, width: int) -> InputError:
    return InputError(
        f"a sheet reaches to {cell_name(height, width - 1)}, which is far beyond its table or the "
        f"limit of {MAX_CELLS:,} cells. Delete stray cells, or save the demands as CSV"
    )


def column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters)))


def _xlsx_extents(part: IO[bytes]) -> Iterator[Extent]:
    """The sheet's own <dimension> may be absent or wrong, and counts cells that are only styled."""
    rows, columns = set(), set()
    for cell in _FILLED_CELL.finditer(part.read()):
        columns.add(cell[1])
        rows.add(cell[2])
    yield set(map(int, rows)), set(map(column_number, columns))


def _ods_extents(part: IO[bytes]) -> Iterator[Extent]:
    """OpenDocument gives no positions, only how often each row and cell is repeated."""
    rows: set[int] = set()
    columns: set[int] = set()
    row = 1
    for _, element in ElementTree.iterparse(part):
        if element.tag == f"{_TABLE}table":
            yield rows, columns
            rows, columns, row = set(), set(), 1
        elif element.tag == f"{_TABLE}table-row":
            height, column = int(element.get(f"{_TABLE}number-rows-repeated", 1)), 1
            for cell in element:
                width = int(cell.get(f"{_TABLE}number-columns-repeated", 1))
                if _VALUE_TYPE in cell.attrib:
                    if height * width > _FEW_CELLS:
                        raise _too_far(row + height - 1, column + width - 1)
                    rows.update(range(row, row + height))
                    columns.update(range(column, column + width))
                column += width
            row += height
            element.clear()


def _xlsb_extents(part: IO[bytes]) -> Iterator[Extent]:
    """Each record is a type, a length and a body. Type 0 starts a row, and 2 to 11 are values."""

    def number() -> int:
        value = shift = 0
        while (byte := part.read(1)) and byte[0] & 0x80:
            value, shift = value | (byte[0] & 0x7F) << shift, shift + 7
        return value | byte[0] << shift if byte else -1

    rows, columns, row = set(), set(), 0
    while (kind := number()) >= 0:
        position = int.from_bytes(part.read(number())[:4], "little") + 1
        if kind == 0:
            row = position
        elif 2 <= kind <= 11:
            rows.add(row)
            columns.add(position)
    yield rows, columns


_SCANNERS = {
    r"xl/worksheets/[^/]*\.xml": _xlsx_extents,
    r"xl/worksheets/sheet[^/]*\.bin": _xlsb_extents,
    r"content\.xml": _ods_extents,
}
