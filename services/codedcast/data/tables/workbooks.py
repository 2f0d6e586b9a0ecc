"""Excel and OpenDocument workbooks, as sheets of text cells."""

import re
import zipfile
from pathlib import Path

import python_calamine as calamine

from codedcast.data.names import listed
from codedcast.data.tables.extents import check_extents, column_number
from codedcast.data.tables.numerals import Stored, is_number
from codedcast.data.tables.sheets import Sheet, cell_name
from codedcast.errors import InputError

_UNCALCULATED = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)


def open_workbook(path: Path) -> Sheet:
    """The one visible sheet that holds numbers."""
    formulas = _inspect(path)
    merges = path.suffix.lower() != ".ods"  # Only Excel's formats tell calamine of merged cells.
    try:
        with calamine.CalamineWorkbook.from_path(path) as book:
            tables = {
                about.name: _cells(
                    book.get_sheet_by_name(about.name, load_merged_cells=merges), merges
                )
                for about in book.sheets_metadata
                if about.typ == calamine.SheetTypeEnum.WorkSheet
                and about.visible == calamine.SheetVisibleEnum.Visible
            }
    except calamine.CalamineError as error:
        raise InputError(f"this is not a workbook that can be read: {error}") from None
    if formulas:
        raise InputError(
            f"{formulas} has a formula that was never calculated; "
            "open the workbook in a spreadsheet and save it"
        )
    names = [name for name, table in tables.items() if _holds_numbers(table)]
    if not names:
        raise InputError("no visible sheet holds any numbers")
    if len(names) > 1:
        raise InputError(
            f"the sheets {listed(names)} all hold numbers; "
            "hide or delete all but the one with the demands"
        )
    rows = tables[names[0]]
    left = next(at for at in range(len(rows[0])) if any(row[at].strip() for row in rows))
    return Sheet(
        lambda: enumerate((row[left:] for row in rows), 1), points_may_group=True, left=left
    )


def _inspect(path: Path) -> str | None:
    """Refuse a sheet too large for calamine, and find a formula that it would give as empty."""
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        check_extents(archive)
        for part in archive.namelist():
            xml = archive.read(part) if re.match(r"xl/worksheets/.*xml$", part) else b""
            if b"<f" in xml and (found := _UNCALCULATED.search(xml)):
                return cell_name(int(found[2]), column_number(found[1]) - 1)
    return None


def _cells(sheet: calamine.CalamineSheet, merges: bool) -> list[list[str]]:
    rows = sheet.to_python(skip_empty_area=False, preserve_errors=True)
    table = [[_text(cell) for cell in row] for row in rows]
    for (row, column), _ in sheet.merged_cell_ranges if merges else ():
        if row < len(table) and column < len(table[row]) and isinstance(table[row][column], Stored):
            raise InputError(
                f"{cell_name(row + 1, column)} of the sheet {sheet.name!r} is a number merged "
                "over several cells; unmerge it and fill in each"
            )
    return table


def _text(cell: object) -> str:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return Stored(repr(cell).removesuffix(".0"))
    return cell.value if isinstance(cell, calamine.CellError) else str(cell)


def _holds_numbers(table: list[list[str]]) -> bool:
    return any(is_number(cell.strip()) for row in table for cell in row)
